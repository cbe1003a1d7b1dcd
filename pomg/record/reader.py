"""Opens a record to read its tables, or to replay, resume or fork its run."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pomg.kernel.config.errors import PomgError, PomgWarning, unknown
from pomg.kernel.loop.sim import Sim
from pomg.kernel.loop.watchers import Bookmark, Watcher
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.families import AsPolicy
from pomg.kernel.rules.labels import Labels
from pomg.llm.session import MissingReply, Session
from pomg.record import calls, inputs
from pomg.record.answers import Answers
from pomg.record.compare import Difference, compare, with_causes
from pomg.record.recorder import Recorder
from pomg.record.rows import DETAIL, at_least, heading
from pomg.record.script import Diverged, Script
from pomg.record.stored import Stored

if TYPE_CHECKING:
    import pandas as pd

    from pomg.record.questions import Account


def open_record(
    folder: str | Path, *, trust: bool | None = None, using: Iterable[Any] = ()
) -> "Record":
    """Open a record and check its files. This runs no code.

    Args:
        folder: What `pomg run --out` or `recording` wrote.
        trust: Whether a rerun may load the files and modules of users' code that the record names.
            By default it may if you made the record on this machine.
        using: Classes, functions and objects that the record names but could not save, such as
            one that holds an open connection.
    """
    record = Record(folder, trust, using)
    record.verify()
    return record


@dataclass(frozen=True)
class Replay:
    """A rerun compared with its record. It is true if the two agree.

    Attributes:
        digest: The rerun's, where it ended.
        difference: The first one; the record's value comes before the rerun's.
        problems: Why the rerun could not go on, and which of the record's files were edited.
        changes: The inputs, code and versions that are not as they were.
    """

    digest: str
    difference: Difference | None
    problems: tuple[str, ...]
    changes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.difference is None and not self.problems

    def __str__(self) -> str:
        first = "The rerun matches the record." if self else "The record and the rerun differ."
        found = [str(self.difference)] if self.difference else []
        return "\n".join([first, *found, *self.problems, *self.changes])


class Record(Stored):
    """An opened record. A table that its level of detail lacks is computed by a rerun."""

    def table(self, name: str, **equal: Any) -> "pd.DataFrame":
        """A table, or the rows with given values, as in `table("actions", round=12)`."""
        level = next((level for level, names in DETAIL.items() if name in names), None)
        if level is None and name not in (*self.tables, "posts"):
            raise unknown("table", name, {*self.tables, *(n for x in DETAIL.values() for n in x)})
        if level and not at_least(self.detail, level):
            round_ = equal.get("round")
            with self.detailed(level, round_, round_) as fuller:
                return fuller.table(name, **equal)
        if not (files := self.files_of(name)):
            return pa.table({}).to_pandas()
        columns = self.part(files[-1]).column_names
        if strange := equal.keys() - set(columns):
            raise unknown(f"column of {name}", min(strange), columns)
        equal = {k: str(v) if k in ("agent", "id", "source") else v for k, v in equal.items()}
        return self._with_labels(name, pa.concat_tables(self.parts(name, **equal)).to_pandas())

    def _with_labels(self, name: str, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Make each `Choice` column of a table a categorical, as in a `Sim`'s tables."""
        from pomg.kernel.loop.label_column import LabelColumn

        for full, labels in self.manifest.get("labels", {}).items():
            if name in ("states", "observations", "seen"):
                column = heading(full)
            elif table_of(full) == name.removeprefix("final_"):
                column = full.removeprefix(f"{table_of(full)}.")
            else:
                continue
            # An event may have changed the labels since the start.
            if column in frame and frame[column].dropna().isin(labels).all():
                known = Labels.of(tuple(labels), full)
                frame[column] = LabelColumn.of(frame[column].to_numpy(object), known)
        return frame

    @property
    def agents(self) -> "pd.DataFrame":
        """Each agent's id and final columns."""
        return self.table("agents")

    @property
    def measures(self) -> "pd.DataFrame":
        """The outcomes after each round, from round 0."""
        return self.table("measures")

    @property
    def calls(self) -> "pd.DataFrame":
        """Every request to a model: for whom and why, its messages, its reply, and the reading."""
        import pandas as pd

        return pd.DataFrame(self.each_call(), columns=list(calls.COLUMNS))

    def chats(self, failures: bool = True) -> Iterator[dict[str, Any]]:
        """Each call as a chat that ends with the model's answer; those that failed too, or not."""
        for call in self.each_call():
            if call["messages"] and (failures or not call["failure"]):
                chat = [*call["messages"], {"role": "assistant", "content": call["answer"]}]
                yield {
                    "messages": chat,
                    "agent": call["agent"] or "",
                    **{k: call[k] for k in ("round", "purpose", "failure")},
                }

    def each_call(self) -> Iterator[dict[str, Any]]:
        """The rows of `calls`, one by one."""
        if "calls" not in self.manifest:  # of the first release
            yield from calls.from_notes(self.rows("notes"))
        yield from calls.whole(self.rows("calls"), self.rows("lines"))
        yield from calls.unfinished(self.rows(calls.UNFINISHED))

    def account(self, agent: object, round: int) -> "Account":
        """What an agent saw and did in one round."""
        from pomg.record.questions import account

        return account(self, str(agent), round)

    def passed(self, item: str) -> "pd.DataFrame":
        """Who passed something to whom: a post, by its key; or a shown column, by its name."""
        from pomg.record.questions import passed

        return passed(self, item)

    # Reruns

    def session(self, offline: bool = True) -> Session:
        """A session that answers model calls from the record's replies.

        Offline, the agents of a record that was worded otherwise give the answers that it holds.
        """
        by_answers = Answers(self) if offline and self.reworded else None
        return Session(given=self.replies, offline=offline, answers=by_answers)

    def at(self, round: int | None = None) -> Sim:
        """The run after a round, or where the record ends, played again offline."""
        with self.session(), _quietly():
            sim = self.follow(Sim(self.env, self.seed), self._point(round))
        self._confirm(sim)
        return sim

    def follow(self, sim: Sim, until: Bookmark | int, script: Script | None = None) -> Sim:
        """Play a new run of the record's scenario as the record says, inside its `session`."""
        first = [_PolicyOutcomes(self)] if self.reworded else []
        sim.watchers[:0] = first
        try:
            for watcher in first:
                watcher.after_round(sim)
            return (script or self.script()).follow(sim, until)
        finally:
            del sim.watchers[: len(first)]

    def resume(self) -> Recorder:
        """Go on from the checkpoint, in the same folder. Play the recorder's `sim`."""
        with Recorder.opening(self.path, None) as recorder:
            latest = Stored(self.path, self._trust, self._using)
            recorder.take_up(latest, latest.env, self.seed)
        return recorder

    def fork(
        self,
        folder: str | Path,
        round: int | None = None,
        /,
        *,
        detail: str | None = None,
        **changes: Any,
    ) -> Recorder:
        """A new record of this run to the end of a round, with settings changed from there."""
        point, script = self._point(round), self.script()
        self.env.replace(**changes)  # so that a wrong setting is refused before the rerun
        with Recorder.opening(folder, detail or self.detail) as recorder:
            recorder.require_empty()
            with self.session(), _quietly():
                recorder.start(self.env, self.seed)
                with recorder.session:
                    self._confirm(self.follow(recorder.sim, point, script))
            recorder.change(changes)
        return recorder

    def replay(self) -> Replay:
        """Rerun the record offline, and compare every table."""
        problems = self.damage()
        if broken := [damage for damage in problems if "was edited" not in damage]:
            raise PomgError(
                " ".join(broken[:3]), "Restore it from a copy, or run the scenario again."
            )
        changes = self.changes(self.env)
        with self._rerun(self.detail, self.end, None, problems) as rerun:
            difference = compare(self, rerun)
        if self.reworded:
            changes.append(
                "Another version of pomg made this record, so its agents' answers were replayed. "
                "Their prompts and minds, and the outcomes that describe those, were not checked."
            )
        if difference or problems:
            changes += inputs.software_changes(self.manifest)
        return Replay(rerun.digest, difference, tuple(problems), tuple(changes))

    @contextmanager
    def detailed(
        self, detail: str = "everything", first: int | None = None, last: int | None = None
    ) -> Iterator["Record"]:
        """A temporary record of the same run with more detail, for the rounds `first` to `last`."""
        with self._rerun(detail, self._end_of(last), first) as rerun:
            yield rerun

    def _end_of(self, last: int | None) -> Bookmark | int:
        """The end of a round, or of the record if it stops within that round."""
        begun = last is not None and last == self.end.round > self.rounds
        return self._point(None if begun else last)

    @contextmanager
    def _rerun(
        self,
        detail: str,
        until: Bookmark | int,
        first: int | None,
        problems: list[str] | None = None,
        labels: bool = False,
    ) -> Iterator["Record"]:
        """With `problems`, those of the rerun are added to them instead of being raised.

        With `labels`, the rerun stores labels even if this record holds positions.
        """
        script, labels = self.script(), labels or "labels" in self.manifest
        with TemporaryDirectory(prefix="pomg-") as scratch:
            try:
                with self.session(), _quietly(), Recorder.opening(scratch, detail) as recorder:
                    recorder.start(self.env, self.seed, labels=labels)
                    with recorder:
                        if first is not None and first > 1:
                            with recorder.paused():
                                self.follow(recorder.sim, first - 1, script)
                        self.follow(recorder.sim, until, script)
            except (Diverged, MissingReply) as error:
                if problems is None or not recorder.folder.files:
                    raise
                problems.append(error.cause)
            if problems is None:
                self._confirm(recorder.sim)
            yield Record(scratch, True)

    def _point(self, round: int | None) -> Bookmark | int:
        if round is not None and not 0 <= round <= self.rounds:
            raise PomgError(
                f"The record has no round {round}.", f"Choose one from 0 to {self.rounds}."
            )
        return self.end if round is None else int(round)

    def _confirm(self, sim: Sim) -> None:
        """Raise `Diverged` unless the rerun's outcomes and digest are the recorded ones."""
        recorded = self.part("measures.parquet").slice(0, len(sim.history)).to_pylist()
        same = all(
            repr(row.get(name)) == repr(value)
            for row, outcomes in zip(recorded, sim.history, strict=False)
            for name, value in outcomes.items()
        )
        if not same or (sim.bookmark[:-1] == self.end[:-1] and sim.digest != self.digest):
            raise Diverged(
                " ".join(
                    ["This needs a rerun, which differs from the record.", *self.changes(self.env)]
                ),
                f"See where with: pomg replay {self.path}",
            )

    def __repr__(self) -> str:
        scenario = self.design["use"]
        return f"Record({scenario}, seed {self.seed}, {self.rounds} rounds, {self.status})"


class _PolicyOutcomes(Watcher):
    """Copies from the record the outcomes that a policy measures, as they depend on prompts."""

    def __init__(self, record: Record) -> None:
        self._rounds = record.part("measures.parquet").to_pylist()

    def after_round(self, sim: Sim) -> None:
        measure = AsPolicy(sim.env.policy).measure
        if measure and sim.completed < len(self._rounds):
            recorded = self._rounds[sim.completed]
            names = measure(sim.minds).keys() & recorded.keys()
            sim.history[-1].update({name: recorded[name] for name in names})


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PomgWarning)  # the recorded run has given them
        yield


def first_difference(a: Record | str | Path, b: Record | str | Path) -> Difference | None:
    """The first turn at which two runs differ, and why; None if they do not.

    Unless both records hold everything, both are rerun as far as their outcomes agree.
    """
    one, other = (x if isinstance(x, Record) else open_record(x) for x in (a, b))
    alike = ("labels" in one.manifest) == ("labels" in other.manifest)
    if alike and one.detail == other.detail == "everything":
        found = compare(one, other)
    else:
        parted = compare(one, other, only=("measures",))
        last = None if parted is None else parted.round
        lasts = [None if last is None or last > r.rounds else last for r in (one, other)]
        with (
            one._rerun("everything", one._end_of(lasts[0]), None, labels=True) as first,
            other._rerun("everything", other._end_of(lasts[1]), None, labels=True) as second,
        ):
            found = compare(first, second)
    return found and with_causes(found, one, other)
