"""What can be asked of a model, what comes back, and the interface of a back end."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

# Reasons for a failure. The last three are the server's trouble, not the model's answer.
TOO_LONG = "prompt too long"
NO_PROBABILITIES = "no probabilities"
REFUSAL = "refusal"
GARBAGE = "garbage"
CUT_OFF = "cut off"
EMPTY = "empty reply"
WORDY = "too many words"
TIME_OUT = "time-out"
SERVER_ERROR = "server error"
MALFORMED = "malformed reply"
PASSING = (TIME_OUT, SERVER_ERROR, MALFORMED)
FAILURES = (TOO_LONG, REFUSAL, GARBAGE, CUT_OFF, EMPTY, WORDY, *PASSING)


@dataclass(frozen=True)
class Score:
    """How likely is each option as the answer? The value is one log probability per option.

    A local model's reply is started with `lead`, which keeps a small model on the task.
    """

    prompt: str
    options: tuple[str, ...]
    system: str = ""
    lead: str = ""


@dataclass(frozen=True)
class Write:
    """Write a text. It ends at the first of `stop`; reaching `max_tokens` is a failure.

    A stop is left out of the text, except for the mark that ends a sentence.
    Take `seed` from the agent's keyed draw, so that agents who share a prompt do not share their
    luck. `schema` is a JSON schema, as text, for servers with structured output.
    """

    prompt: str
    system: str = ""
    lead: str = ""
    max_tokens: int = 64
    temperature: float = 0.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    schema: str = ""

    def __post_init__(self) -> None:
        # Without sampling the seed changes nothing, so such requests are one request.
        object.__setattr__(self, "temperature", float(self.temperature))
        object.__setattr__(self, "seed", int(self.seed) if self.temperature else 0)


@dataclass(frozen=True)
class Embed:
    """The unit vector of a text. The value is its float32 bytes in base 64."""

    prompt: str


Request = Score | Write | Embed


@dataclass(frozen=True)
class Reply:
    """A value or the reason for a failure. A text that was cut off has both."""

    value: Any = None
    failure: str = ""
    tokens_in: int = 0
    tokens_out: int = 0

    def dumps(self) -> str:
        return json.dumps([self.value, self.failure, self.tokens_in, self.tokens_out])

    @classmethod
    def loads(cls, text: str) -> "Reply":
        return cls(*json.loads(text))


class Backend(Protocol):
    """Where a model runs. `score` and `generate` return one reply per request, in order."""

    identity: dict[str, Any]  # everything outside a request that can change its reply
    batch: int  # requests in one call of `score` or `generate`
    concurrency: int  # such calls at once

    def score(self, requests: Sequence[Score]) -> list[Reply]: ...

    def generate(self, requests: Sequence[Write]) -> list[Reply]: ...

    def embed(self, requests: Sequence[Embed]) -> list[Reply]: ...

    def size(self, request: Request) -> tuple[int, int]:
        """The tokens of the prompt, without asking the model: an estimate and an upper bound."""

    def fits(self, request: Request) -> bool:
        """Whether prompt and reply fit the context, as far as is known without asking."""


def messages(request: Score | Write) -> list[dict[str, str]]:
    """The request as a chat."""
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, {"role": "user", "content": request.prompt}]


def longest_reply(request: Request) -> int:
    """An upper bound on the tokens of the reply. No token is shorter than a byte."""
    if isinstance(request, Score):
        return max(len(option.encode()) for option in request.options) + 2
    return request.max_tokens if isinstance(request, Write) else 0


def written(text: str, request: Write, ended: bool, tokens_in: int, tokens_out: int) -> Reply:
    """The reply for generated text. `ended` says that the model stopped by itself."""
    text = text.lstrip().removeprefix('"' if '"' in request.stop else "")
    stops = [text.index(stop) + (stop[0] in ".!?。") for stop in request.stop if stop in text]
    text = text[: min(stops, default=len(text))].strip()
    failure = CUT_OFF if not (ended or stops) else "" if text else EMPTY
    return Reply(text, failure, tokens_in, tokens_out)
