"""Language and embedding models behind one store, budget and offline replay."""

from pomg.llm.budget import Budget, BudgetSpent, Usage
from pomg.llm.model import DEFAULT_MODEL, Model
from pomg.llm.requests import Reply, Score, Write
from pomg.llm.session import MissingReply, Session

__all__ = [
    "DEFAULT_MODEL",
    "Budget",
    "BudgetSpent",
    "MissingReply",
    "Model",
    "Reply",
    "Score",
    "Session",
    "Usage",
    "Write",
]
