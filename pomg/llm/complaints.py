"""What a server's error means: a field to do without, one prompt's failure, or a run's end."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_OVERFLOW = re.compile(
    r"context.{0,12}(length|size|window)|model.len|too many tokens|input token count"
    r"|(?<!took )(?<!takes )(?<!taking )(?<!waited )too long",
    re.I,
)
_MODERATED = re.compile(
    r"content.{0,12}(filter|policy|risk)|moderat|flagged|usage polic|invalid_prompt|inappropriate"
    r"|prohibited",
    re.I,
)
_UNPAID = re.compile(
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit|out of credit",
    re.I,
)
_TOO_LARGE = re.compile(
    r"too (large|big|high)|at most|less than|maximum|range|between|exceed|<", re.I
)
# How servers speak of the fields that a request can do without.
_NAMED = {
    "top_logprobs": r"top.?log.?prob",
    "logprobs": r"log.?prob",
    "response_format": r"response.?format|json.?(schema|mode)|structured output",
    "reasoning_effort": r"reasoning.?effort|support thinking",
    "temperature": r"temperature",
    "top_p": r"top.?p\b",
    "seed": r"\bseed\b",
    "max_tokens": r"max.?(output.)?tokens",
    "max_completion_tokens": r"max.?(completion.)?tokens",
    "system": r"system.{0,3}(role|message|prompt|instruction)|developer instruction|'system'",
}


@dataclass(frozen=True)
class Complaint:
    """An error, be it an HTTP status or one inside a reply. `said` is the server's own words."""

    status: int
    said: str

    @classmethod
    def of(cls, status: int, text: str) -> "Complaint":
        try:
            return cls(status, _words(json.loads(text)) or text)
        except (ValueError, RecursionError):
            return cls(status, " ".join(text.split()))

    @classmethod
    def inside(cls, body: Any) -> "Complaint | None":
        """The error that a reply holds although its status is 200."""
        choice = (body.get("choices") or [{}])[0]
        error = body.get("error") or choice.get("error")
        if error:
            code = str(error.get("code")) if isinstance(error, dict) else ""
            return cls(int(code) if re.fullmatch(r"[45]\d\d", code) else 502, _words(error))
        if (reason := choice.get("finish_reason")) in (
            "error",
            "abort",
            "insufficient_system_resource",
        ):
            return cls(502, f"the reply ended with finish_reason {reason!r}")
        return None

    @property
    def unpaid(self) -> bool:
        return self.status == 402 or bool(_UNPAID.search(self.said))

    @property
    def passing(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500

    @property
    def overflow(self) -> bool:
        slow = self.status in (408, 429, 504)  # "too many tokens per minute"
        return self.status == 413 or (not slow and bool(_OVERFLOW.search(self.said)))

    @property
    def moderated(self) -> bool:
        return self.status in (400, 403, 422, 451) and bool(_MODERATED.search(self.said))

    @property
    def too_large(self) -> bool:
        return bool(_TOO_LARGE.search(self.said))

    def field(self, sent: Iterable[str]) -> str:
        """Which of the fields that were sent it objects to: the one that it names first."""
        if self.status not in (400, 403, 422, 501):
            return ""
        found = {name: re.search(_NAMED[name], self.said, re.I) for name in sent if name in _NAMED}
        places = {name: match.start() for name, match in found.items() if match}
        return min(places, key=places.__getitem__, default="")

    @property
    def remedy(self) -> str:
        if self.unpaid:
            return "Add credit to the account, and run again: every reply so far is stored."
        if self.status == 401 or re.search(r"api.?key", self.said, re.I):
            return "Put a valid key in POMG_API_KEY."
        if self.status == 403:
            return "Check that the key in POMG_API_KEY may use this model, and from where you are."
        if self.status in (404, 405) or re.search(
            r"model.{0,60}(found|exist)|model name", self.said
        ):
            return (
                "Check the model's name, that the address ends in /v1, and the key in POMG_API_KEY."
            )
        return "Change the setting that it objects to; extra_body is sent as it is."


def _words(error: Any) -> str:
    """The telling parts of an error. Some echo the request, which would name every field."""
    if isinstance(error, list):
        return " ".join(filter(None, map(_words, error)))
    if not isinstance(error, dict):
        return "" if error is None else str(error)
    parts = ("param", "loc", "error", "detail", "message", "msg", "code", "type", "metadata", "raw")
    return " ".join(dict.fromkeys(filter(None, (_words(error.get(part)) for part in parts))))
