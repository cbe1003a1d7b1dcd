"""Sends runs to workers, saves them as they come back, and keeps track of those that fail."""

import math
import queue
import sqlite3
import tempfile
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pomg.audit.design.plan import Plan
from pomg.audit.design.player import Ask
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.bundle import Bundle
from pomg.audit.running.folder import Folder
from pomg.audit.running.play import Job, Run
from pomg.audit.running.progress import Progress, Show, bar
from pomg.audit.running.provenance import Provenance, first_difference
from pomg.audit.running.spending import Meter, Spending
from pomg.audit.running.workers import Inline, Local, Lost, Pool, count_workers
from pomg.io.fingerprint import is_shipped
from pomg.kernel.config.errors import PomgError, PomgWarning
from pomg.llm import Budget, BudgetSpent, Model
from pomg.llm.model import models_in

JOB_SECONDS = 0.25  # quick runs go out in groups this long, which is also what a kill can lose
LARGEST_JOB = 1000
WATCHED_SEEDS = 1
# Runs that ask a model are played side by side. With several for each of a server's slots, the
# last of them to start leave it idle for only a small part of the time.
RUNS_PER_SLOT = 4
LOCAL_RUNS = 16  # in each worker, which fill a local model's batch
MOST_RUNS, MOST_AGENTS = 1024, 200_000

Work = Iterable[tuple[Variant, Sequence[int]]]
Ended = list[tuple[Job, list[Run] | Lost]]
Land = Callable[[Ended, deque[Job]], PomgError | None]  # gives a reason to stop, if there is one


@dataclass
class _Backlog:
    """The seeds of one variant that are still to be handed out."""

    key: str
    seeds: deque[int]


class Runner:
    """Plays what the folder lacks. With `replay`, it plays what the folder has, and compares."""

    def __init__(
        self,
        plan: Plan,
        folder: Folder,
        workers: int,
        cluster: Any,
        progress: Progress,
        replay: bool,
    ) -> None:
        self.plan, self.folder, self.replay = plan, folder, replay
        self.errors: dict[tuple[str, int], Run] = {}
        self.differing: list[str] = []
        self.watched_seeds = WATCHED_SEEDS
        self.played, self.began = 0, time.monotonic()
        self.spending = Spending(plan, folder.path, replay, inline=not workers and cluster is None)
        self._workers, self._cluster = workers, cluster
        self._pool: Pool | None = None
        self._variants: dict[str, Variant] = {}
        self._models_by_key: dict[str, list[Model]] = {}
        self._models_seen: list[Model] = []  # in runs; `pomg.llm.ask` can name any model
        self._side_by_side = 0  # how many runs are kept under way for their models' sake
        self._met: dict[str, set[int]] = {}
        self._seconds: dict[str, float] = {}
        self._deaths: Counter[tuple[str, int]] = Counter()
        self._warned: set[str] = set()
        self._is_slow = False  # whether the user has been told how to speed up their rules
        self.batch = True  # false once the checks have found that the fast path changes runs
        self.provenance = Provenance(plan, folder)
        self.kept: set[tuple[str, int]] = set()  # the runs that were reused
        self._stamps = _stamps([*map(str, plan.files), *self.provenance.files])
        self._progress = progress

    @classmethod
    @contextmanager
    def open(
        cls,
        plan: Plan,
        out: str | Path | None = None,
        workers: int | None = None,
        cluster: Any = None,
        progress: Progress = True,
        replay: bool = False,
    ) -> Iterator["Runner"]:
        """A runner on the folder `out`, or on a temporary one. Workers get `plan.variants` once."""
        workers = count_workers(workers)
        with ExitStack() as stack:
            path = Path(out or stack.enter_context(tempfile.TemporaryDirectory()))
            folder = stack.enter_context(Folder.open(path, temporary=not out))
            yield stack.enter_context(
                closing(cls(plan, folder, workers, cluster, progress, replay))
            )

    def play(self, work: Work, what: str = "Runs", again: bool = False) -> None:
        """Finish these runs: each is then saved in the folder, or named in `errors`.

        With `again`, they are played even if the folder has them.
        """
        backlogs = (self._backlog(variant, seeds, again) for variant, seeds in work)
        todo = deque(filter(None, backlogs))
        if not todo:
            return
        models = [model for backlog in todo for model in self._models(backlog.key)]
        self.spending.confirm(models)
        total, before = sum(len(backlog.seeds) for backlog in todo), self.played
        meter = Meter(self.spending, total) if models and not self.replay else None
        with bar(total, self._progress, timed=not meter) as show:
            for flying in self._dispatch(todo, deque(), self._land):
                assert self._pool is not None
                text = what if self._pool.staffed else "Waiting for workers"
                if self.errors:
                    text += f" ({len(self.errors):,} failed)"
                if meter:
                    text += meter.text(self._pool.shared, flying, self.played - before, self._warn)
                show(text, self.played - before)

    def try_out(self, jobs: Sequence[Job], what: str = "Checks") -> dict[str, list[Run] | Lost]:
        """Play jobs on the workers, one for each variant, and neither save nor count their runs."""
        results: dict[str, list[Run] | Lost] = {}

        def land(ended: Ended, again: deque[Job]) -> None:
            results.update((job.key, result) for job, result in ended)

        with self.bar(len(jobs)) as show:
            for _ in self._dispatch(deque(), deque(jobs), land) if jobs else ():
                assert self._pool is not None
                show(what if self._pool.staffed else "Waiting for workers", len(results))
        return results

    def bar(self, total: int) -> AbstractContextManager[Show]:
        """A progress bar over `total` steps, in the form that the study asked for."""
        return bar(total, self._progress)

    @property
    def reused(self) -> int:
        """How many runs were taken from the folder."""
        return len(self.kept)

    @property
    def inline(self) -> bool:
        """Whether runs are played in this process."""
        return self._workers == 0 and self._cluster is None

    def start_over(self) -> None:
        """Forget which runs have been met, after a change to which saved ones are good."""
        self._met, self.errors, self.kept = {}, {}, set()

    def saved(self, variant: Variant, seeds: Iterable[int]) -> Iterator[Run]:
        """Those of these runs that the folder has, and that can be trusted."""
        for run in self.folder.runs(variant.key, seeds):
            fits = self.batch or "plain" in run.facts or variant.task != "run"
            if self.replay or (fits and self.provenance.holds(variant, run)):
                yield run

    def runs(self, variant: Variant, seeds: Iterable[int]) -> Iterator[Run]:
        """These runs, once they have been played. One that failed has its `error`."""
        for seed in seeds:
            if (variant.key, seed) in self.errors:
                yield self.errors[variant.key, seed]
            else:
                yield from self.folder.runs(variant.key, [seed])

    def close(self) -> None:
        """Stop the workers. The runs that they had under way are lost."""
        if self._pool:
            self._pool.close()
            self._pool = None
            if not self.replay:
                with suppress(sqlite3.Error):  # it must not hide why the study stopped
                    self.provenance.scratch()

    def _backlog(self, variant: Variant, seeds: Sequence[int], again: bool) -> _Backlog | None:
        self._variants[variant.key] = variant
        if again:
            return _Backlog(variant.key, deque(seeds))
        met = self._met.setdefault(variant.key, set())
        new = [seed for seed in seeds if seed not in met]
        met.update(new)
        saved = {run.seed for run in self.saved(variant, new)}
        wanted = deque(seed for seed in new if (seed in saved) == self.replay)
        if self.replay:
            for seed in set(new) - saved:
                self.errors[variant.key, seed] = Run(seed, error="It is not among the saved runs.")
        else:
            self.kept.update((variant.key, seed) for seed in saved)
        return _Backlog(variant.key, wanted) if wanted else None

    def _models(self, key: str) -> list[Model]:
        """The models among a variant's settings; without any, those that runs were seen to ask."""
        if key not in self._models_by_key:
            self._models_by_key[key] = list(models_in(self._variants[key].player.identity))
        return self._models_by_key[key] or self._models_seen

    def _interleaves(self, key: str) -> bool:
        """Whether its runs share a process. A model from outside pomg may keep state in globals."""
        return bool(self._models(key)) and self._variants[key].player.keyed and not self.replay

    def _at_once(self, key: str) -> int:
        """How many runs of this variant keep its models busy, as far as memory allows."""
        if not self._interleaves(key):
            return 0
        workers = self._workers or 1
        wanted = max(
            RUNS_PER_SLOT * model.concurrency if model.server else LOCAL_RUNS * workers
            for model in self._models(key)
        )
        agents = self._variants[key].player.setting("n") or 1
        return min(wanted, MOST_RUNS, MOST_AGENTS // agents)

    def _dispatch(
        self, todo: deque[_Backlog], again: deque[Job], land: Land
    ) -> Iterator[list[Job]]:
        """Keep the workers busy. After each wait for runs, yield the jobs that are under way."""
        pool = self._pool = self._pool or self._start()
        flying: dict[Any, Job] = {}
        landed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        stop: PomgError | None = None
        waited = time.monotonic()
        self._side_by_side = max((self._at_once(backlog.key) for backlog in todo), default=0)
        while flying or (not stop and (todo or again)):
            capacity = max(pool.capacity, self._side_by_side)
            while not stop and (todo or again) and len(flying) < capacity:
                job = again.popleft() if again else self._next_job(todo, capacity)
                job = replace(job, shared=pool.shared, free_only=self.spending.free_only)
                future = pool.submit(job)
                flying[future] = job
                future.add_done_callback(landed.put)
            if not pool.staffed and time.monotonic() > waited + 5:
                self._warn("The cluster has no workers. The study waits until one joins.")
            arrived = _arrivals(landed, 0 if pool.advance() else 0.5)
            ended = [(flying.pop(future), future.result()) for future in arrived]
            stop = land(ended, again) or stop
            if stop and not isinstance(stop, BudgetSpent):
                break  # what is in flight is worth waiting for only if it has been paid for
            yield list(flying.values())
        if stop:
            raise stop

    def _land(self, ended: Ended, again: deque[Job]) -> PomgError | None:
        """Save the runs of these jobs, and give a reason to stop if one of them has one."""
        runs: list[tuple[str, Run]] = []
        for job, result in ended:
            own = self._after_loss(job, result, again) if isinstance(result, Lost) else result
            runs += [(job.key, run) for run in own]
        self._keep(runs)
        return next(filter(None, (self._reason_to_stop(*each) for each in runs)), None)

    def _start(self) -> Pool:
        plan, limit = self.plan, self.plan.study.time_limit
        if self._cluster is not None:
            from pomg.audit.running.cluster import Cluster

            def pack(budget: Budget | None) -> Bundle:
                return Bundle.pack(plan.variants, budget, plan.study.folder, plan.files)

            return Cluster(self._cluster, pack, limit, self.spending.budget)
        if self._workers == 0:
            return Inline(plan.variants, self.spending.budget, plan.study.folder)
        bundle = Bundle.pack(plan.variants, self.spending.budget, plan.study.folder)
        return Local(bundle, limit, self._workers)

    def _next_job(self, todo: deque[_Backlog], capacity: int) -> Job:
        """Variants take turns, so that a design that cannot run shows itself at once."""
        backlog = todo.popleft()
        each = self._seconds.get(backlog.key, math.inf)
        longest = (self.plan.study.time_limit or math.inf) / 4
        fitting = 1 if self._interleaves(backlog.key) else int(min(JOB_SECONDS, longest) / each)
        fair = len(backlog.seeds) * (len(todo) + 1) // capacity
        size = max(1, min(fitting, fair, LARGEST_JOB, len(backlog.seeds)))
        job = self._job(backlog.key, [backlog.seeds.popleft() for _ in range(size)])
        if backlog.seeds:
            todo.append(backlog)
        return job

    def _job(self, key: str, seeds: Sequence[int]) -> Job:
        replies = {seed: self.folder.replies(key, seed) for seed in seeds} if self.replay else None
        variant = self._variants[key]
        watched = () if variant.origin else self.plan.seeds[: self.watched_seeds]
        saved = self.folder.runs(key, seeds) if self.replay else ()
        ask = Ask(batch=self.batch and not any("plain" in run.facts for run in saved))
        job = Job(key, seeds, watched, replies, variant.origin, variant.values, ask)
        return replace(job, interleaved=self._interleaves(key))

    def _after_loss(self, job: Job, lost: Lost, again: deque[Job]) -> list[Run]:
        """Find the run to blame. A worker can die of other causes, so a run gets a second try."""
        if len(job.seeds) > 1:
            again.extend(self._job(job.key, [seed]) for seed in job.seeds)
            return []
        self._deaths[job.key, job.seeds[0]] += 1
        if lost.timed_out or self._deaths[job.key, job.seeds[0]] > 1:
            return [Run(job.seeds[0], error=lost.reason)]
        again.append(job)
        return []

    def _keep(self, ended: list[tuple[str, Run]]) -> None:
        if not ended:
            return
        for _, run in ended:
            self.provenance.opened(run.opened)
        stamps = _stamps([*self._stamps, *self.provenance.files])
        self._stamps = stamps | self._stamps
        changed = [path for path, _ in stamps.items() - self._stamps.items()]
        if changed and self._cluster is None:  # a cluster has its own copies
            raise PomgError(
                f"{changed[0]} changed while the study ran.", "Run it again, and leave it as it is."
            )
        for key, run in ended:
            self.played += 1
            self.spending.spent += run.spent
            if run.models and not self._models(key):
                self._models_seen = run.models
                self._side_by_side = max(self._side_by_side, self._at_once(key))
            self._seconds[key] = max(run.seconds, 1e-5) if not run.error else JOB_SECONDS
            for message in run.facts.get("warnings", ()):
                self._warn(message)
            if run.slow and not self._is_slow and not is_shipped(self._variants[key].code):
                self._is_slow = True
                self._warn(run.slow)
            if self.replay:
                self._compare(key, run)
            elif run.error:
                self.errors[key, run.seed] = Run(run.seed, error=run.error)
            else:
                self.provenance.mark(self._variants[key], run)
        if not self.replay:
            self.folder.save(ended)

    def _compare(self, key: str, run: Run) -> None:
        saved = next(self.folder.runs(key, [run.seed]))
        if run.error or run.digest != saved.digest or repr(run.courses) != repr(saved.courses):
            how = run.error or first_difference(saved, run)
            self.differing.append(f"{self._variants[key].title}, seed {run.seed}: {how}")
            self.folder.reruns[key, run.seed] = run  # so that the verdict is the rerun's
        elif not self.folder.calls.matches(key, run.seed, run.calls):
            self.differing.append(
                f"{self._variants[key].title}, seed {run.seed}: Its calls differ."
            )

    def _reason_to_stop(self, key: str, run: Run) -> PomgError | None:
        """An empty budget, or a study that is wrong as written, as its first seed shows."""
        plan = self.plan
        if isinstance(run.refusal, BudgetSpent):
            return run.refusal
        if run.seed != plan.seeds[0]:
            return None
        if run.refusal and any(variant.key == key for variant in plan.played):
            title = plan.variants[key].title
            return PomgError(f"With {title}: {run.refusal.cause}", run.refusal.remedy)
        if key == plan.cells[0][CONTROL].key and not run.error:
            for name, outcome in plan.outcomes.items():
                with plan.study.at(*plan.place_of(name)):
                    outcome.series(name, run.courses)
        return None

    def _warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < 10:
            self._warned.add(message)
            warnings.warn(message, PomgWarning, stacklevel=2)


def _stamps(paths: Iterable[str]) -> dict[str, tuple[int, int] | None]:
    found = {path: Path(path).stat() if Path(path).exists() else None for path in paths}
    return {path: stat and (stat.st_mtime_ns, stat.st_size) for path, stat in found.items()}


def _arrivals(landed: "queue.SimpleQueue[Any]", seconds: float) -> list[Any]:
    """All that have come back, after waiting a moment for the first."""
    try:
        first = landed.get(timeout=seconds)
    except queue.Empty:
        return []
    return [first, *(landed.get() for _ in range(landed.qsize()))]
