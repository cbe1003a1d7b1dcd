"""What a worker does: play one design and arm on some seeds, and say what came of each."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pomg.audit.design.loaded import Loaded
from pomg.audit.design.opened import opened
from pomg.audit.design.player import Ask, Played, TooMuchWork, Unplayable
from pomg.audit.design.variant import Variant
from pomg.audit.running import rng_guard
from pomg.audit.running.work import counting_calls
from pomg.io.fingerprint import value_digest
from pomg.kernel.config.errors import PomgError, PomgWarning, SlowRun, explained
from pomg.llm import Budget, BudgetSpent, Model, Session, Usage, call_stats
from pomg.llm.answer_stats import summarize
from pomg.llm.shared_state import SharedState


@dataclass(frozen=True)
class Job:
    """Replicates of one variant. With `replies`, by seed, no model is asked."""

    key: str
    seeds: Sequence[int]
    watched: Sequence[int] = ()  # the seeds on which attention is counted
    replies: Mapping[int, Mapping[str, str]] | None = None
    origin: str = ""  # with `values`, for a variant that was made after the workers started
    values: Mapping[str, Any] = field(default_factory=dict)
    ask: Ask = field(default_factory=Ask)
    lengths: Mapping[int, int] = field(default_factory=dict)  # rounds to play, by seed
    trial: bool = False  # it is played for the checks, which want to know more of it
    interleaved: bool = False  # it asks a model, and shares its process with others that do
    shared: SharedState | None = None  # where the study's processes agree on a server's limits
    free_only: bool = False  # nobody has agreed to pay for calls


@dataclass
class Run:
    """A finished run, or the `error` of one that failed."""

    seed: int
    digest: str = ""
    courses: dict[str, list[float]] = field(default_factory=dict)  # each measure, from round 0
    facts: dict[str, Any] = field(default_factory=dict)
    replies: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    calls: list[dict[str, Any]] = field(default_factory=list)  # to models, with their messages
    opened: dict[str, str] = field(default_factory=dict)  # a hash of each file that it read
    error: str = ""
    refusal: PomgError | None = None  # why it could not start, or could not be paid for
    spent: Usage = field(default_factory=Usage)  # on new requests; it is not saved
    models: list[Model] = field(default_factory=list)  # those that it asked; not saved either
    slow: str = ""  # why it was slow. That follows the clock, so it is no part of the results


# The session and the rounds of each run that this process is playing, by `run_name`.
PLAYING: dict[str, tuple[Session, int | None]] = {}


def run_name(key: str, seed: int) -> str:
    """The name under which a run reports its progress."""
    return f"{key} {seed}"


def play(variants: Mapping[str, Variant], job: Job, budget: Budget | None = None) -> list[Run]:
    """Play a job's runs in turn, and stop after one that the budget does not cover."""
    variant = variants[job.origin or job.key]
    runs: list[Run] = []
    with opened() as files:
        for at, seed in enumerate(job.seeds, 1):
            # The plain turns repeat parts of a run, so they are left to a trial's last.
            turns = job.ask.plain_turns if at == len(job.seeds) else 0
            ask = replace(job.ask, summaries=variant.summaries, watched=seed in job.watched)
            ask = replace(ask, plain_turns=turns, rounds=job.lengths.get(seed, ask.rounds))
            runs.append(_run(variant, job, seed, ask, budget))
            if isinstance(runs[-1].refusal, BudgetSpent):
                break
    runs[0].opened = files
    return runs


def _run(variant: Variant, job: Job, seed: int, ask: Ask, budget: Budget | None) -> Run:
    """Play one run in a session of its own. An error becomes part of the result."""
    run = Run(seed)
    began = time.perf_counter()
    given = {} if job.replies is None else job.replies[seed]
    session = Session(given=given, offline=job.replies is not None, budget=budget, calls=[])
    session.shared, session.free_only = job.shared, job.free_only
    PLAYING[run_name(job.key, seed)] = session, variant.player.rounds
    with session, _collected_warnings(run) as caught:
        try:
            if variant.task == "probe":
                _probe(variant, job, run)
            else:
                play_once = _play_for_checks if job.trial else _play
                play_once(variant, job, run, ask)
                _confirm_global_draws(variant, job, run, session)
        except BudgetSpent as error:
            return Run(seed, error=str(error), refusal=error, spent=session.spent)
        except TooMuchWork:
            run.error, run.facts = "It took too much work.", {"too much work": True}
        except Unplayable as error:
            run.error = explained(error)
            run.refusal = PomgError(error.cause, error.remedy)
        except (Exception, SystemExit) as error:
            run.error = explained(error)
        finally:
            PLAYING.pop(run_name(job.key, seed), None)
    run.spent = session.spent
    # Plain copies, since a subclass may hold what cannot be sent back from a worker.
    run.models = [model.connection() for model in session.models.values()]
    call_stats.record(session)
    run.facts |= _warned(run.facts.pop("warnings", ()), caught)
    if session.requests:
        run.facts |= {"requests": session.requests, "tokens": session.tokens}
    if session.calls:
        from pomg.record.calls import call_rows  # a study of rules need not import pyarrow

        run.calls = call_rows(session.calls)
        run.facts["answers"] = summarize(session.calls)
    run.replies, run.seconds = session.replies, time.perf_counter() - began
    return run


@contextmanager
def _collected_warnings(run: Run) -> Iterator[list[str]]:
    """Gives the texts of pomg's warnings. An interleaved run keeps `showwarning` to itself."""
    caught: list[str] = []

    def collect(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, SlowRun):
            run.slow = str(message)
        elif issubclass(category, PomgWarning):
            caught.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", PomgWarning)
        warnings.showwarning = collect
        yield caught


def _warned(own: Sequence[str], caught: Sequence[str]) -> dict[str, list[str]]:
    said = list(dict.fromkeys([*own, *caught]))
    return {"warnings": said[:10]} if said else {}


def _probe(variant: Variant, job: Job, run: Run) -> None:
    """`job.values` has the most `calls` that the probe may make, or the `size` that it once had."""
    from pomg.audit.probe import probe_within

    result = probe_within(variant.env, **job.values)
    run.facts = {"rows": result.rows, "size": result.size, "most calls": job.values.get("calls")}


def _play(variant: Variant, job: Job, run: Run, ask: Ask) -> None:
    player = variant.player.changed(job.values) if job.values else variant.player
    counted: dict[str, Any] = {}
    with ExitStack() as stack:
        used = stack.enter_context(rng_guard.drawn()) if player.keyed else []
        if ask.most_work and not player.keyed:
            stack.enter_context(counting_calls(ask.most_work, counted))
        played = player.play(run.seed, ask)
    courses = courses_of(played)
    digest = played.digest or value_digest(courses)[:32]
    courses |= {name: [_number(name, of(played.final))] for name, of in variant.functions.items()}
    run.digest, run.courses = digest, courses
    run.facts = {"drew": True, "rounds": len(played.rows) - 1, **played.facts, **counted}
    if used:
        run.facts["strays"] = used
    if not ask.batch:
        run.facts["plain"] = True


def _play_for_checks(variant: Variant, job: Job, run: Run, ask: Ask) -> None:
    """Play, and note the user's code as this process has it, and the seeds that it hands out."""
    loaded = Loaded()
    code = loaded.of(variant.code)
    with rng_guard.seeded(loaded.namespaces) as seedings:
        _play(variant, job, run, ask)
    run.facts |= {"loaded": code, "seedings": seedings, "at start": []}
    if seedings and variant.player.keyed:
        with rng_guard.seeded(loaded.namespaces) as run.facts["at start"]:
            variant.player.play(run.seed, Ask(rounds=0))


def _confirm_global_draws(variant: Variant, job: Job, run: Run, session: Session) -> None:
    """Keep a draw from a global generator on record only if an offline rerun draws too.

    A library may draw once, as it loads or retries a request.
    """
    if "strays" in run.facts:
        again = Run(run.seed)
        with Session(given=session.replies, offline=True), suppress(Exception):
            _play(variant, job, again, replace(job.ask, plain_turns=0))
        if "strays" not in again.facts:
            del run.facts["strays"]


def courses_of(played: Played) -> dict[str, list[float]]:
    """Each measure's values by round, with NaN where it was not taken."""
    measures = dict.fromkeys(name for row in played.rows for name in row)
    return {name: [float(row.get(name, math.nan)) for row in played.rows] for name in measures}


def _number(series: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise Unplayable(f"The {series} returned {value!r:.80}.", "Return one number.") from None
