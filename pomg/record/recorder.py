"""Writing a record while a run goes on."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self

import numpy as np

from pomg.io.fingerprint import fingerprint
from pomg.kernel.adapters.env import make
from pomg.kernel.config.errors import PomgError, PomgWarning, unknown
from pomg.kernel.config.spec import label
from pomg.kernel.loop.observation import Turn
from pomg.kernel.loop.sim import Sim
from pomg.kernel.loop.snapshot import restore, snapshot
from pomg.kernel.loop.watchers import Step, Watcher
from pomg.kernel.rules.events import Event
from pomg.kernel.world.keys import texts
from pomg.llm.session import Session, setting
from pomg.record import answers, design, inputs, packing, tables, trust
from pomg.record.calls import UNFINISHED, Calls
from pomg.record.code import CodeCopy, copy_code, remove_code
from pomg.record.folder import FORMAT, MANIFEST, Folder
from pomg.record.rows import DETAIL, Rows, final_tables, labels_by_column, measures
from pomg.record.script import Diverged, Script, outside_row
from pomg.record.stored import Stored

_SECONDS = 2.0  # between checkpoints, unless they would take more than the share below
_SHARE = 0.02
# The parts of the manifest that stay the same while a run goes on.
_LASTING = (
    "format",
    "detail",
    "seed",
    "design",
    "inputs",
    "software",
    "calls",
    "wording",
    "labels",
    "source",
)


def recording(
    run: Any,
    folder: str | Path,
    *,
    detail: str | None = None,
    seed: int = 0,
    existing: Literal["refuse", "resume", "replace"] = "refuse",
) -> "Recorder":
    """Record a run into a folder, from round 0, for as long as the `with` block lasts.

    Args:
        run: A `Sim`, whose past is played again for the record; or a scenario, to start with
            `seed`. Either way the run is the recorder's `sim`.
        folder: A new or empty folder.
        detail: "outcomes" (the default), "actions", "feeds" or "everything".
        seed: Of a run that starts here.
        existing: What to do if the folder holds a record. Only the same run is resumed.
    """
    if existing not in ("refuse", "resume", "replace"):
        raise unknown("choice for an existing record", existing, ("refuse", "resume", "replace"))
    sim = run if isinstance(run, Sim) else None
    env, seed = (sim.origin, sim.state.seed) if sim else (make(run), seed)
    if sim and sim.steered:
        raise PomgError(
            "This run has had actions from outside its policy, which no record has kept.",
            "Start recording before the first of them; recorder.fork() forks a recorded run.",
        )
    with Recorder.opening(folder, detail) as recorder:
        old = Stored(folder) if (recorder.folder.path / MANIFEST).exists() else None
        if old and existing == "resume" and not (sim and (sim.state.round or sim.fired)):
            recorder.take_up(old, env, seed, sim, detail)
            return recorder
        if old and existing != "replace":
            raise PomgError(
                f"{old.path} already holds a record.",
                'Name another folder, or pass existing="replace"; existing="resume" takes a '
                "new run to where that record stopped.",
            )
        recorder.start(env, seed, again=sim is not None)
        if old:  # only now that the new run is known to start
            for copy in inputs.copies(old.manifest, old.path).values():
                Path(copy).unlink(missing_ok=True)
            remove_code(old.manifest, old.path)
            old.folder.clear()
        if sim:
            recorder.catch_up(sim)
        recorder.save()
    return recorder


class Recorder(Watcher):
    """Writes the record of `sim`. Model calls reach it only inside its `with` block.

    A thread that plays the run elsewhere enters `with recorder.session:` for that.
    """

    sim: Sim

    def __init__(self, folder: str | Path, detail: str | None) -> None:
        if detail is not None and detail not in DETAIL:
            raise unknown("level of detail", detail, DETAIL)
        self.folder, self.detail = Folder(folder), detail or "outcomes"
        self._calls = Calls(self.folder, self._add)
        self.session = Session(calls=self._calls.pending)
        self.resumed = False  # whether it went on from an earlier record
        self._rows, self._writer = Rows(self.detail, self._add), design.Writer()
        self._streams: dict[str, tables.Stream] = {}
        self._manifest: dict[str, Any] = {}  # its lasting part
        self._on_disk: Mapping[str, Any] = {}
        self._code: CodeCopy | None = None
        self._recorded: dict[str, str] = {}  # replies from before the run was resumed
        self._replies = self._events = 0  # how many are in the tables
        self._rounds, self._writing, self._due = 0, False, np.inf
        self._lock = self.folder.claim()

    @classmethod
    @contextmanager
    def opening(cls, folder: str | Path, detail: str | None) -> Iterator["Recorder"]:
        """A recorder that frees its folder if it cannot be set up."""
        recorder = cls(folder, detail)
        try:
            yield recorder
        except BaseException:
            recorder.abandon()
            raise

    # The ways to begin

    def start(self, env: Any, seed: int, again: bool = False, labels: bool = True) -> None:
        """Begin a new run. Nothing is written until it is saved.

        Without `labels`, its tables hold each `Choice` as a position, as earlier releases did.
        """
        with self.session, warnings.catch_warnings() if again else nullcontext():
            if again:  # the first start has given its warnings
                warnings.simplefilter("ignore", PomgWarning)
            self.sim = Sim(env, seed)
        self._manifest = {
            "format": FORMAT,
            "detail": self.detail,
            "calls": True,  # records of the first release lack them
            "seed": self.sim.state.seed,
            "design": self._writer(env),
            "inputs": fingerprint(env),
            "software": inputs.software(),
        }
        self._rows.labels = labels
        if labels:
            self._manifest["labels"] = labels_by_column(self.sim)
        if setting("answers"):  # its past comes from another record's answers, and has no calls
            self._manifest["wording"] = "earlier"
        self._capture_code()
        self.sim.watchers.append(self)
        with self.session:
            self.after_round(self.sim)

    def _capture_code(self) -> None:
        """Copy and hash the user's code as it is loaded, which its files may no longer be."""
        in_memory, made = self._writer.in_memory, self._manifest["inputs"]
        if not made["code"] and not in_memory:
            return
        self._code = CodeCopy({code.__module__ for code in self._writer.code}, in_memory)
        loaded = {name: self._code.digests.get(name, now) for name, now in made["code"].items()}
        self._manifest |= {"inputs": made | {"code": loaded}, "source": self._code.entry}
        for problem in self._code.warnings:
            warnings.warn(problem, PomgWarning, stacklevel=4)

    def catch_up(self, sim: Sim) -> None:
        """Play a run's past again, which also shows that the record will replay."""
        with self.session:
            Script(sim.interventions).follow(self.sim, sim.bookmark)
        if self.sim.digest != sim.digest:
            raise Diverged(
                "This run is not what its scenario and seed give, so its record would not replay.",
                "Change a run with sim.intervene() only, and let policies draw from their `rng`.",
            )
        self._move_to(sim)

    def take_up(
        self, old: Stored, env: Any, seed: int, sim: Sim | None = None, detail: str | None = None
    ) -> None:
        """Resume from the record's checkpoint. A record of another run is refused."""
        old.require_same(env, design.plain(self._writer(env)), seed, detail or old.detail)
        self.detail, self._rows = old.detail, Rows(old.detail, self._add)
        if not old.folder.names("checkpoint"):  # killed while the first one was written
            self.start(env, seed)
            if sim:
                self._move_to(sim)
            self.save()
            return
        old.verify()
        for change in inputs.software_changes(old.manifest):
            warnings.warn(f"Since this run was stopped: {change}", PomgWarning, stacklevel=3)
        self._recorded = self.session.given = old.replies
        if old.reworded:
            told = "This run began with another version of pomg, whose prompts may have differed."
            warnings.warn(told, PomgWarning, stacklevel=3)
        saved = old.checkpoint(env, using=self._writer.code)
        with self.session:
            self.sim = sim or Sim(env, seed)
            restore(self.sim, saved["run"])
        self._inherit(old.manifest, old.folder.files, saved["rows"])
        self._manifest |= {"design": self._writer(env)}
        for part in self._manifest.keys() & {"inputs", "source"}:
            self._manifest[part] = inputs.relocated(old.manifest[part], old.moved)
        self._on_disk, self.resumed = old.manifest, True

    def fork(self, folder: str | Path, /, **changes: Any) -> "Recorder":
        """Fork the run here, into a record of its own that starts with a copy of this one."""
        twin = self.sim.fork()
        twin.fork(**changes)  # so that a change that does not fit leaves no folder behind
        self.save()
        with Recorder.opening(folder, self.detail) as recorder:
            recorder.require_empty()
            recorder.sim, recorder._manifest = twin, dict(self._manifest)
            recorder._commit("running")
            kept = inputs.copies(self._manifest, self.folder.path)
            inputs.keep(self._manifest, recorder.folder.path, kept)
            copy_code(self._manifest, self.folder.path, recorder.folder.path)
            for name in self.folder.files:
                recorder.folder.write(name, self.folder.read(name))
            recorder._recorded = recorder.session.given = self._recorded | self.session.replies
            recorder._inherit(self._manifest, recorder.folder.files, self._memory())
            recorder.change(changes)
        return recorder

    def require_empty(self) -> None:
        """Refuse a folder that already holds a record."""
        if (self.folder.path / MANIFEST).exists():
            raise PomgError(f"{self.folder.path} already holds a record.", "Name another folder.")

    def change(self, changes: Mapping[str, Any]) -> None:
        """Make a fork's changes, and save."""
        if changes:
            with self.session:
                self.sim.intervene(Event(set=dict(changes)))
        self.save()

    def _inherit(
        self, manifest: Mapping[str, Any], files: Mapping[str, Any], memory: Mapping[str, Any]
    ) -> None:
        self._manifest = {name: manifest[name] for name in _LASTING if name in manifest}
        # The run goes on from the checkpoint, and so makes the calls that came after it again.
        self.folder.files = {k: v for k, v in files.items() if not k.startswith(f"{UNFINISHED}/")}
        self._calls.pending.clear()
        self._rows.earned, self._rows.labels = memory["earned"], "labels" in manifest
        self._rows.graph = self.sim.state.graph if memory["ties written"] else None
        self._events, self._due = len(self.sim.fired), time.monotonic() + _SECONDS
        self._rounds = self.sim.completed
        self.sim.watchers.append(self)

    def _memory(self) -> dict[str, Any]:
        written = self._rows.graph is self.sim.state.graph
        return {"earned": self._rows.earned, "ties written": written}

    def _move_to(self, sim: Sim) -> None:
        if self._rows.graph is self.sim.state.graph:
            self._rows.graph = sim.state.graph
        self.sim = sim
        sim.watchers.append(self)

    # Watching

    @property
    def watches_steps(self) -> bool:
        return self._rows.actions

    def before_step(self, sim: Sim, turn: Turn) -> None:
        if time.monotonic() > self._due:
            self.save()
        if self._rows.actions:
            self._guarded(self._rows.before_step, sim, turn)

    def after_step(self, sim: Sim, step: Step) -> None:
        self._rows.after_step(sim, step)
        self._calls.write(sim.state, step)
        if step.outside:
            self._add("outside", 1, outside_row(sim, step))

    def after_event(self, sim: Sim, event: Event, planned: bool) -> None:
        state = sim.state
        clock = {"round": state.round, "stage": state.stage_number, "turn": state.turn}
        told = {"stage_name": state.stage, "event": label(event), "planned": planned}
        self._add("events", 1, {**clock, **told})
        if event.set or not planned:
            found, known = fingerprint(sim.env, event), self._manifest["inputs"]
            self._manifest["inputs"] = {part: found[part] | known[part] for part in known}
        self._events += 1

    def after_round(self, sim: Sim) -> None:
        if self._rows.actions:
            self._rows.after_round(sim)
        self._calls.write(sim.state)
        self._rounds = sim.completed
        if time.monotonic() > self._due or any(s.full for s in self._streams.values()):
            self.save()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep no rows inside the block. It is for temporary records that answer a query."""
        self.sim.watchers.remove(self)
        yield
        memory = {"earned": self.sim.state.earned, "ties written": False}
        self._inherit(self._manifest, self.folder.files, memory)

    def _guarded(self, write: Callable[..., None], *arguments: Any) -> None:
        self._writing = True  # and it stays so if this is interrupted
        write(*arguments)
        self._writing = False

    def _add(self, table: str, size: int, columns: Mapping[str, Any]) -> None:
        if size:
            if table not in self._streams:
                self._streams[table] = tables.Stream(table, self.folder)
            self._streams[table].add(size, columns, self.sim.state["id"])

    # Saving

    def save(self) -> None:
        """Write a checkpoint now. This also happens every few seconds, and at the end."""
        self._guarded(self._save, "running")

    def _save(self, status: str) -> None:
        began, sim, folder = time.monotonic(), self.sim, self.folder
        if not self._on_disk:
            self._commit("running")  # so that the folder is known as a record from its first file
        elif self._on_disk["status"] != "running":  # its final tables are about to be replaced
            folder.commit({**self._on_disk, "status": "running", "signature": ""})
        with self.session:
            final = final_tables(sim.state, self._rows.labels)
        run = snapshot(sim)
        final["measures"] = measures(run["history"])
        self._add_replies()
        for stream in self._streams.values():
            stream.write(sim.state.round == sim.completed)
        checkpoint = packing.pack({"run": run, "rows": self._memory()}, self._describe)
        for name in folder.names("checkpoint"):
            del folder.files[name]
        folder.write(f"checkpoint/{sim.completed:06d}-*.npz", checkpoint)
        for name, table in final.items():
            folder.write(f"{name}.parquet", tables.to_bytes(table))
        for name, content in self._writer.objects.items():
            if name not in folder.files:
                folder.write(name, content)
        inputs.keep(self._manifest, folder.path, {})
        if self._code:
            self._code.write(folder.path)
        self._commit(status)
        self._calls.unsaved.clear()
        now = time.monotonic()
        self._due = now + max(_SECONDS, (now - began) / _SHARE)

    def _describe(self, value: Any) -> Any:
        return self._writer(value) if isinstance(value, Event) else packing.refuse(value)

    def _add_replies(self) -> None:
        new = dict(islice(self.session.replies.items(), self._replies, None))
        if any(self._recorded.get(key, reply) != reply for key, reply in new.items()):
            raise PomgError(
                "The model is not the one that this record began with: its revision, precision or "
                "device has changed.",
                "Go on where the run began, or start anew in another folder.",
            )
        if new and not self._recorded:  # so that a rerun knows whether prompts can be compared
            self._manifest.setdefault("wording", answers.wording())
        self._replies += len(new)
        keys = [key for key in new if key not in self._recorded]
        self._add("replies", len(keys), {"key": texts(keys), "reply": texts(map(new.get, keys))})

    def _commit(self, status: str) -> None:
        sim, made = self.sim, self._manifest["inputs"]
        interventions = [
            {"at": moment._asdict(), "event": self._writer(event)}
            for moment, event in sim.interventions
        ]
        manifest = self._manifest | {
            "status": status,
            "at": sim.bookmark._asdict(),
            "digest": sim.digest,
            "failures": sim.failures,
            "interventions": interventions,
            "software": inputs.software() | self._manifest["software"],
            "folder": str(self.folder.path) if made["files"] or made["code"] else "",
            "files": dict(self.folder.files),
        }
        self.folder.commit({**manifest, "signature": trust.signature(manifest)})
        self._on_disk = manifest

    # Ending

    def close(self) -> None:
        """Save, and stop recording. The run may be finished or not."""
        if not self._lock.is_locked:
            return
        try:
            self._save_last()
        finally:
            self.abandon()

    def _save_last(self) -> None:
        status, saved = "finished" if self.sim.done else "stopped", self._on_disk
        if (saved.get("status"), saved.get("at")) != (status, self.sim.bookmark._asdict()):
            self._guarded(self._save, status)

    def abandon(self) -> None:
        """Stop recording without saving. The last checkpoint stands."""
        if hasattr(self, "sim") and self in self.sim.watchers:
            self.sim.watchers.remove(self)
        self.folder.release(self._lock)

    def __enter__(self) -> Self:
        self.session.__enter__()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.session.__exit__()
        sim = self.sim
        # An error in the middle of a step leaves a state that no run passes through.
        resting = sim.state.round == self._rounds
        whole = (resting or sim.turn is not None) and self._events == len(sim.fired)
        if error is None or not self._lock.is_locked:
            self.close()
            return
        try:
            if whole and not self._writing:
                self._save_last()
            with suppress(OSError):  # it must not hide why the run stopped
                self._keep_unfinished()
        finally:
            self.abandon()

    def _keep_unfinished(self) -> None:
        """Add the calls that were made since the last checkpoint, which stays as it is."""
        table = self._calls.unfinished(self.sim.state)
        if table and self._on_disk:
            self.folder.files = dict(self._on_disk["files"])
            self.folder.write(f"{UNFINISHED}/000000-*.parquet", table)
            manifest = {**self._on_disk, "files": dict(self.folder.files)}
            self.folder.commit({**manifest, "signature": trust.signature(manifest)})
