"""Posts in the reader's language."""

from collections.abc import Sequence

import numpy as np

from pomg.exposures.embedding import ModelSource, model_of
from pomg.exposures.posts import require_posts
from pomg.exposures.wrappers import Wrapper
from pomg.kernel.api import Array, Choice, Feed, PomgError, PositiveCount, Rng, State
from pomg.kernel.rules.masked import complete
from pomg.kernel.world.keys import texts
from pomg.llm import Session, Write
from pomg.llm.requests import Call

Job = tuple[str, str, str]  # a text, the name of its language, and that of the reader's


class Translated(Wrapper):
    """A feed whose posts are translated for readers of another language. The posts stay as written.

    Languages are the names in `column`: the reader's, and the post's own or else its author's. Each
    slot gains `translated`, which is 0 where the original is shown, as it is after a failure.

    Attributes:
        translator: A translation or chat model, or a function of (text, source, target).
        prompt: What the model is asked.
        lead: How a chat model's reply is started, to keep a small one on the task.
        max_tokens: The longest translation. One that is cut off counts as a failure.
    """

    translator: ModelSource
    column: str = "language"
    prompt: str = "translate {source} to {target}: {text}"
    lead: str = ""
    max_tokens: PositiveCount = 128

    @property
    def costly(self) -> bool:
        return not callable(self.translator)

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)

    def validate(self) -> None:
        rest = self.prompt.replace("{source}", "").replace("{target}", "")
        if "{text}" not in rest or {"{", "}"} & set(rest.replace("{text}", "")):
            raise PomgError(
                f"Cannot translate with the prompt {self.prompt!r}.",
                "It must hold {text}, and may hold {source} and {target} but no other braces.",
            )

    def check(self, state: State) -> None:
        require_posts(self, state)

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        shown, target = feed["text"], _names(state, self.column, feed.readers)
        if f"posts.{self.column}" in state:
            source = _names(state, f"posts.{self.column}", feed.rows)
        else:
            source = np.where(feed["author"] < 0, "", _names(state, self.column, feed["author"]))
        slots = np.flatnonzero((source != target) & (source != "") & (target != "") & (shown != ""))
        jobs = list(zip(shown[slots], source[slots], target[slots], strict=True))
        distinct = list(dict.fromkeys(jobs))
        done = dict(zip(distinct, self.translate(distinct), strict=True))
        translated = np.zeros(len(shown), np.int64)
        for slot, job in zip(slots, jobs, strict=True):
            if done[job]:
                shown[slot], translated[slot] = done[job], 1
        return feed.showing(text=shown, translated=translated)

    def translate(self, jobs: Sequence[Job]) -> list[str]:
        """A translation for each job, or empty text where it failed."""
        if callable(self.translator):
            return [self.translator(*job) for job in jobs]
        requests = [
            Write(
                self.prompt.format(text=" ".join(text.split()), source=source, target=target),
                lead=self.lead,
                max_tokens=self.max_tokens,
                stop=("\n",),
            )
            for text, source, target in jobs
        ]
        calls: list[Call] = []
        with Session(calls=calls):
            replies = model_of(self.translator).generate(requests)
        for call in calls:
            call.purpose, call.read = "translation", "" if call.failure else call.reply.value
        return ["" if reply.failure else reply.value for reply in replies]


def _names(state: State, column: str, rows: Array) -> Array:
    kind, values = state.columns[column].kind, complete(state.read(column, rows))
    return texts(kind.labels)[values] if isinstance(kind, Choice) else texts(values)
