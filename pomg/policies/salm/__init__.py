"""The mind of `personality`, with a language model as its decider (Koley, arXiv 2505.09081)."""

from pomg.policies.salm.caching import Decisions
from pomg.policies.salm.layers import Layers
from pomg.policies.salm.policy import Salm

__all__ = ["Decisions", "Layers", "Salm"]
