"""Agents who decide by asking a language model."""

from pomg.policies.llm.answers import Answer, Respondent
from pomg.policies.llm.policy import LLM
from pomg.policies.llm.prompt import DEFAULT_TEMPLATE, Prompt
from pomg.policies.llm.questions import Question
from pomg.policies.llm.view import quote, views
from pomg.policies.llm.wording import Wording

__all__ = [
    "DEFAULT_TEMPLATE",
    "LLM",
    "Answer",
    "Prompt",
    "Question",
    "Respondent",
    "Wording",
    "quote",
    "views",
]
