"""Collects a study's runs into a table, and analyzes that table."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pomg.audit.design.factors import Design
from pomg.audit.design.outcomes import Outcome
from pomg.audit.design.plan import RESERVED, Plan
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.play import Run
from pomg.audit.running.runner import Runner
from pomg.audit.stats.analysis import analyze_all
from pomg.audit.stats.result import Analysis
from pomg.kernel.config.errors import PomgError

Facts = dict[str, Any]


@dataclass
class Table:
    """The runs of some designs. `facts` has one entry for each row of `runs`."""

    runs: pd.DataFrame
    designs: Sequence[Design]
    outcomes: dict[str, tuple[Outcome, str]]  # each one's definition and series, by subgroup
    facts: list[Facts] = field(repr=False)
    rounds: list[int] = field(repr=False)  # the most that each run could have had
    variants: list[Variant] = field(repr=False)  # what each run played

    @property
    def digest(self) -> str:
        """A hash of the results, in the study's order. Levels are left out: they can be paths."""
        hashed = hashlib.sha256("\n".join(self.runs["digest"]).encode())
        values = self.runs[list(self.outcomes)].to_numpy("<f8")
        hashed.update(np.where(np.isnan(values), np.nan, values).tobytes())
        return hashed.hexdigest()[:32]

    @property
    def exact(self) -> bool:
        """Whether no run drew a random number or asked a language model."""
        return not any(facts.get("drew") or "requests" in facts for facts in self.facts)

    def means(self, factors: Sequence[str], **of: Callable[[Facts], Any]) -> pd.DataFrame:
        """For each design and arm, average each function in `of` over the facts of its runs."""
        values = {
            name: np.array([read(facts) if facts else None for facts in self.facts], float)
            for name, read in of.items()
        }
        keys = [self.runs[name] for name in (*factors, "arm")]
        return pd.DataFrame(values).groupby(keys, sort=False).mean().reset_index()


def tabulate(
    runner: Runner,
    designs: Sequence[Design],
    cells: Sequence[Mapping[str, Variant]],
    seeds: Sequence[int],
    what: str = "Runs",
    counts: Sequence[int] | None = None,
    judged: bool = False,
    like: Table | None = None,
) -> Table:
    """Play the runs of these designs that are not saved yet, and return a row for each run.

    With `counts`, design i plays only its first `counts[i]` seeds. If all runs fail, that is an
    error, unless `judged` is set: the caller then withholds the verdict. Runs that will be compared
    with those of another table are read over as many rounds as there, if that is given as `like`.
    """
    plan, chosen = runner.plan, [seeds[:count] for count in counts or [len(seeds)] * len(cells)]
    pairs = zip(cells, chosen, strict=True)
    runner.play(((variant, own) for cell, own in pairs for variant in cell.values()), what)
    # A function has no planned length, so its runs must show how long one can be.
    unplanned = (
        run.facts.get("rounds", 0)
        for cell, own in zip(cells, chosen, strict=True)
        for variant in cell.values()
        if variant.player.rounds is None
        for run in runner.runs(variant, own)
    )
    longest = max(like.rounds if like else unplanned, default=0)
    rows: list[dict[str, Any]] = []
    facts, lengths, variants, gaps = [], [], [], []
    finals: dict[str, None] = {}
    taken = {*_taken(plan), *plan.functions}
    found: dict[str, tuple[Outcome, str]] = {}
    sources: dict[tuple[str, ...], dict[str, tuple[Outcome, str]]] = {}
    for design, cell, own in zip(designs, cells, chosen, strict=True):
        for arm, variant in cell.items():
            for run in runner.runs(variant, own):
                measured = tuple(run.courses)
                if measured not in sources:
                    sources[measured] = _sources(plan, measured)
                    found |= sources[measured]
                    taken.update(run.facts.get("judged", ()))
                    finals |= dict.fromkeys(name for name in measured if name not in taken)
                values = {name: course[-1] for name, course in run.courses.items()}
                values |= dict.fromkeys(plan.outcomes, math.nan)
                for name, (outcome, series) in sources[measured].items():
                    rounds = rounds_read(variant, run, outcome, longest)
                    values[name] = outcome.value(run.courses[series], rounds)
                ours = {"arm": arm, "seed": run.seed, "digest": run.digest, "error": run.error}
                rows.append(values | design | ours)
                facts.append(run.facts)
                lengths.append(longest if variant.player.rounds is None else variant.player.rounds)
                variants.append(variant)
                gaps.append(dict(_gaps(variant, run, sources[measured], longest)))
    shown = dict(found)
    if not plan.outcomes:  # of those that nobody asked for, one without values is no error
        valued = {name for row in rows for name in found if math.isfinite(row.get(name, math.nan))}
        found = {name: each for name, each in found.items() if name in valued} or found
    for row, gap in zip(rows, gaps, strict=True):
        error = next((gap[name] for name in found if name in gap), "")
        if error:
            row |= dict.fromkeys([*found, *finals], math.nan) | {"error": error}
    if judged and all(row["error"] for row in rows):
        asked = plan.outcomes or {"each measure": Outcome.of("each measure", {}, plan.study.margin)}
        found = found or {name: (outcome, outcome.source(name)) for name, outcome in asked.items()}
    else:
        _check(plan, rows, found, finals)
        if len({each["rounds"] for each in facts if "rounds" in each}) == 1 and not like:
            plan.check_windows(max(lengths))  # no run of a function ended early
    order = [*plan.outcomes.values()]
    found = dict(sorted(found.items(), key=lambda item: order.index(item[1][0]) if order else 0))
    columns = [*plan.names, "arm", "seed", *(found | shown | finals), "digest", "error"]
    runs = pd.DataFrame(rows, columns=columns)
    for name in plan.names:  # pandas would turn the levels 1 and 1.5 into 1.0 and 1.5
        if len({type(design[name]) for design in designs}) > 1:
            runs[name] = pd.Series([row[name] for row in rows], dtype=object)
    return Table(runs, designs, found, facts, lengths, variants)


def rounds_read(variant: Variant, run: Run, outcome: Outcome, longest: int) -> int:
    """The rounds over which an outcome reads a run."""
    planned = variant.player.rounds
    return outcome.rounds_of(run.facts["rounds"], longest) if planned is None else planned


def _gaps(
    variant: Variant, run: Run, sources: Mapping[str, tuple[Outcome, str]], longest: int
) -> Iterator[tuple[str, str]]:
    """For each outcome whose measure is NaN or infinite in the run, its name and an error."""
    for name, (outcome, series) in sources.items():
        if outcome.measure and series not in (
            *variant.player.undefined,
            *run.facts.get("passing", ()),
        ):
            used = outcome.read(run.courses[series], rounds_read(variant, run, outcome, longest))
            bad = [at for at, value in used.items() if not math.isfinite(value)]
            if bad:
                found = f"The measure {series!r} is {used[bad[0]]} in round {bad[0]}."
                if variant.player.keyed:
                    found += f" If that is by design, declare undefined = ({series!r},)."
                yield name, found.replace(" is nan ", " is NaN ")


def _taken(plan: Plan) -> set[str]:
    return {*RESERVED, *plan.names}


def _sources(plan: Plan, measured: Sequence[str]) -> dict[str, tuple[Outcome, str]]:
    """The outcomes that a run with these measures has. A study that names none takes them all."""
    outcomes = plan.outcomes or {
        f"final {name}" if name in _taken(plan) else name: Outcome.of(name, {}, plan.study.margin)
        for name in measured
    }
    return {
        spelled: (outcome, series)
        for name, outcome in outcomes.items()
        if outcome.by or outcome.source(name) in measured
        for spelled, series in outcome.series(name, measured).items()
    }


def _check(
    plan: Plan, rows: list[dict[str, Any]], found: Mapping[str, Any], measured: Mapping[str, Any]
) -> None:
    if all(row["error"] for row in rows):
        raise PomgError(
            f"All {len(rows):,} runs failed. The first: {rows[0]['error']}",
            "With --workers 0, runs are played in this process, where a debugger sees them.",
        )
    for name, outcome in plan.outcomes.items():
        if not any(outcome == other for other, _ in found.values()):
            with plan.study.at(*plan.place_of(name)):
                outcome.series(name, measured)
                raise PomgError(f"No agent has a value of {outcome.by!r}.", "Group by another.")
    for name, outcome in plan.outcomes.items():
        own = [spelled for spelled, (other, _) in found.items() if other == outcome]
        if outcome.judge and all(math.isnan(row.get(n, math.nan)) for row in rows for n in own):
            with plan.study.at(*plan.place_of(name)):
                raise PomgError(
                    f"No run has a text in {outcome.column!r} that the judge could score.",
                    "Check that agents write texts there, and try the judge with pomg.llm.Judge.",
                )
    if not found:
        raise PomgError(
            f"{plan.base.name} measures nothing.",
            'Give it a method measure(), or the study an outcome with column = "NAME".',
        )


def judge(plan: Plan, table: Table, looks: int = 1) -> list[Analysis]:
    """Analyze the table once for each outcome and treatment."""
    study, treated, found = plan.study, len(plan.arms) > 1, []
    level = 1 - (1 - study.level) / len(table.outcomes) if study.joint else study.level
    for name, (outcome, _) in table.outcomes.items():
        runs, censored = table.runs, f"{name} is censored" if outcome.timed else None
        if censored:
            runs = runs.assign(**{censored: runs[name] > table.rounds})
        with study.at(*plan.place_of(name)):
            found += analyze_all(
                runs,
                outcomes={name: outcome.margin or "auto"},
                factors=plan.names,
                designs=table.designs,
                reference=plan.designs[plan.reference],
                treatment="arm" if treated else None,
                control=CONTROL if treated else None,
                level=level,
                looks=looks,
                joint=study.joint,
                exact=table.exact,
                scale=outcome.scale,
                censored=censored,
            )
    return found
