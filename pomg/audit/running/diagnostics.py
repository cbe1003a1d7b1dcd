"""Checks on a study's runs. Each function in `CHECKS` yields its findings on one analysis.

What a bare table of runs can show is checked in `pomg.audit.stats.diagnostics`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pomg.audit.design.plan import Plan
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL
from pomg.audit.running.checks import Checked, global_generator_failure
from pomg.audit.running.evidence import Cell, Evidence, cells_of, likewise
from pomg.audit.running.models import earlier_prompts, ignored_factors, model_versions
from pomg.audit.running.tables import Table
from pomg.audit.stats.failures import failure_of_all
from pomg.audit.stats.findings import Finding, texts
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.verdict import count
from pomg.io.fingerprint import is_shipped
from pomg.kernel.config.component import changed, code_of, settings
from pomg.kernel.config.spec import label

MOST_INVALID = 0.2  # of an arm's decisions in one design
NOTABLE_INVALID, UNEVEN_INVALID = 0.05, 0.02  # the share, and the gap between arms, that are told
MOST_RUN_WARNINGS = 10


def diagnosed(
    plan: Plan, table: Table, checked: Checked, analyses: Sequence[Analysis]
) -> list[Analysis]:
    """Run every check on each analysis, and return the analyses with the findings added."""
    cells, results = cells_of(plan, table, checked), []
    for analysis in analyses:
        arms = [CONTROL, *([analysis.treated] if analysis.treatment else [])]
        designs = [[design[arm] for arm in arms] for design in cells]
        evidence = Evidence(plan, table, checked, analysis, designs)
        found = (finding for check in CHECKS for finding in check(evidence))
        shortened = (replace(each, text=plan.shortened(each.text)) for each in found)
        results.append(analysis.with_findings(shortened))
    return results


def withheld(plan: Plan, table: Table, checked: Checked) -> str:
    """The cause and remedy if a sweep's runs cannot be trusted, or else empty text.

    Some points of a sweep may lie where the model fails, so failed runs count only if all fail.
    """
    cells = [cell for design in cells_of(plan, table, checked) for cell in design.values()]
    found = [*checked.findings, *_global_generators(cells), *_too_many_invalid(cells)]
    if table.runs["error"].all():
        found.append(failure_of_all(table.runs["error"]))
    return plan.shortened(next(iter(texts(found, "withheld")), ""))


def repeats(evidence: Evidence) -> Iterator[Finding]:
    """Pass on the findings of the reproducibility checks and of the lint."""
    return (each for each in evidence.checked.findings if each.severity != "note")


def global_generators(evidence: Evidence) -> Iterator[Finding]:
    """Withhold the verdict if any run drew from `random` or `numpy.random`."""
    return _global_generators(evidence.cells)


def _global_generators(cells: Sequence[Cell]) -> Iterator[Finding]:
    for cell in cells:
        cause = global_generator_failure(cell.variant, cell.facts)
        if cause:
            yield Finding("global-generator", "withheld", cause)
            return


def failed_runs(evidence: Evidence) -> Iterator[Finding]:
    """Warn of failed runs, and withhold the verdict if most runs of a design's arm failed."""
    cells = evidence.cells
    errors = [error for cell in cells for error in cell.errors]
    succeeded = sum(len(cell.facts) for cell in cells)
    if not errors or not succeeded:  # if all failed, the table's own check says so
        return
    broken = [cell for cell in cells if len(cell.errors) > len(cell.facts)]
    if broken:
        cell = broken[0]
        yield Finding(
            "mostly-failed",
            "withheld",
            f"With {cell.title}, {len(cell.errors):,} of "
            f"{count(len(cell.errors) + len(cell.facts), 'run')} failed{likewise(broken)}. The "
            f"first: {cell.errors[0].rstrip('.')}. Mend that, and run the study again.",
        )
    else:
        total = count(len(errors) + succeeded, "run")
        text = f"{len(errors):,} of {total} failed. The first: {errors[0]}"
        yield Finding("failed-runs", "warning", text)


def undeclared_gaps(evidence: Evidence) -> Iterator[Finding]:
    """Withhold the verdict if runs lack the outcome unevenly, and the scenario does not say so."""
    analysis = evidence.analysis
    outcome, series = evidence.table.outcomes[analysis.outcome]
    name = outcome.column or series
    is_declared = any(name in cell.variant.player.undefined for cell in evidence.cells)
    # A measure that only one policy or model has leaves a design without any pair of runs.
    is_foreign = not all(effect.seeds for effect in analysis.effects)
    # Designs may differ in who is there from the start, which arms do not.
    if is_declared or is_foreign or (outcome.by and not analysis.treatment):
        return
    for finding in analysis.findings:
        if finding.code == "uneven-gaps":
            text = f"{finding.text} Give such runs a value, such as 0 for a collapse."
            if evidence.plan.base.keyed and not (outcome.function or outcome.judge):
                text += f" If they lack it by design, declare undefined = ({name!r},)."
            yield Finding("uneven-failures", "withheld", text)


def _too_many_invalid(cells: Sequence[Cell]) -> Iterator[Finding]:
    failing = [cell for cell in cells if cell.invalid > MOST_INVALID]
    if failing:
        worst = max(failing, key=lambda cell: cell.invalid)
        yield Finding(
            "invalid-decisions",
            "withheld",
            f"With {worst.title}, {worst.invalid:.0%} of decisions were invalid or unanswered"
            f"{likewise(failing)}, so those agents did nothing. {_commonest(worst)}Make the policy "
            "give actions that the scenario allows or, for a model, see what it answers.",
        )


def invalid_decisions(evidence: Evidence) -> Iterator[Finding]:
    """Warn of many invalid decisions, or of more in one arm. Over a fifth withhold the verdict."""
    worst = max(evidence.cells, key=lambda cell: cell.invalid)
    uneven = max(evidence.designs, key=lambda arms: abs(arms[0].invalid - arms[-1].invalid))
    control, treated = uneven[0], uneven[-1]
    gap = abs(control.invalid - treated.invalid) if control.facts and treated.facts else 0
    if worst.invalid > MOST_INVALID:
        yield from _too_many_invalid(evidence.cells)
    elif gap > UNEVEN_INVALID:
        yield Finding(
            "uneven-invalid-decisions",
            "warning",
            f"Failure rates differ by arm: with {treated.title}, {treated.invalid:.1%} of "
            f"decisions were invalid or unanswered, against {control.invalid:.1%} in its control. "
            f"{_commonest(max(uneven, key=lambda cell: cell.invalid))}Part of the effect may be "
            "that.",
        )
    elif worst.invalid > NOTABLE_INVALID:
        yield Finding(
            "invalid-decisions",
            "warning",
            f"With {worst.title}, {worst.invalid:.0%} of decisions were invalid or unanswered. "
            f"{_commonest(worst)}".strip(),
        )


def _commonest(cell: Cell) -> str:
    return f"The commonest failure: {cell.failures.most_common(1)[0][0]}. " if cell.failures else ""


def reset_settings(evidence: Evidence) -> Iterator[Finding]:
    """Warn if a treatment replaces a whole component, and so resets its other settings."""
    plan = evidence.plan
    changes = plan.arms[evidence.analysis.treated] if evidence.analysis.treatment else {}
    for key, given in changes.items():
        for control, treated in evidence.designs if isinstance(given, str | Mapping) else ():
            old, new = (cell.variant.player.setting(key) for cell in (control, treated))
            if not (callable(old) and code_of(old) is code_of(new)):
                continue
            named = {*re.findall(r"\w+", f"{given} {[*changes]} {plan.study.fit}")}
            kept = changed(new).keys()
            lost = [name for name in changed(old) if name not in named and name not in kept]
            if kept and lost:
                yield Finding(
                    "reset-setting",
                    "warning",
                    f"The treatment gives the whole {key} anew, so {lost[0]} also goes from "
                    f"{label(settings(old)[lost[0]]):.60} back to its default. To change one "
                    f"setting only, name it with a dot, as in {key}.{min(kept)}.",
                )
                break


def idle_agents(evidence: Evidence) -> Iterator[Finding]:
    """Warn of designs in which no agent ever acts."""
    played = [cell for cell in evidence.cells if any(facts["rounds"] for facts in cell.facts)]
    idle = [c for c in played if all(facts.get("decisions") == 0 for facts in c.facts)]
    if idle:
        text = f"With {idle[0].title}, no agent ever acts{likewise(idle)}. Check the scheduler."
        yield Finding("idle", "warning", text)


def empty_feeds(evidence: Evidence) -> Iterator[Finding]:
    """Warn of designs in which every feed is empty, unless filling them is the treatment."""
    if not any(map(_sees_nothing, evidence.cells)):
        return
    empty: list[Cell] = []
    every = cells_of(evidence.plan, evidence.table, evidence.checked)
    for ours, arms in zip(evidence.designs, every, strict=True):
        filled = _sees_nothing(arms[CONTROL]) and not all(map(_sees_nothing, arms.values()))
        empty += [] if filled else filter(_sees_nothing, ours)
    if empty:
        yield Finding(
            "empty-feeds",
            "warning",
            f"With {empty[0].title}, every feed is empty{likewise(empty)}: agents see nobody. "
            "A rule such as sample chooses among the network's ties, unless it is given `among`.",
        )


def _sees_nothing(cell: Cell) -> bool:
    watched = [facts for facts in cell.facts if "slots" in facts]
    if not any(f.get("read") for f in watched) or any(f["slots"] != 0 for f in watched):
        return False
    return label(cell.variant.env.exposure) != "nobody"


def unheeded_feeds(evidence: Evidence) -> Iterator[Finding]:
    """Warn if the feeds of a user's scenario differ between designs and change no run."""
    if not isinstance(evidence.plan.base, Scenario) or not _is_users(evidence):
        return
    alike: dict[str, list[Cell]] = defaultdict(list)
    for cell in (cell for cell in evidence.cells if any(facts.get("read") for facts in cell.facts)):
        alike[label({**cell.variant.player.settings, "exposure": ""})].append(cell)
    pairs = [(first, cell) for first, *rest in alike.values() for cell in rest]
    same = all(a.digests.get(seed, d) == d for a, b in pairs for seed, d in b.digests.items())
    if same and any(_slots(a) != _slots(b) for a, b in pairs):
        yield Finding(
            "unheeded-feeds",
            "warning",
            "The feeds differ between designs, but that changed no run, so the audit says nothing "
            "about them. Check that transition() applies what the policy decides.",
        )


def _is_users(evidence: Evidence) -> bool:
    return not all(is_shipped(cell.variant.code) for cell in evidence.cells)


def _slots(cell: Cell) -> list[float]:
    return [facts["slots"] for facts in cell.facts if "slots" in facts]


def unfired_events(evidence: Evidence) -> Iterator[Finding]:
    """Warn of events that never happened in any run."""
    if not isinstance(evidence.plan.base, Scenario):
        return
    never: dict[tuple[str, bool], list[Cell]] = defaultdict(list)
    for design in evidence.designs:
        for cell in (cell for cell in design if cell.facts):
            env = cell.variant.env
            for event in env.events:
                if not all(label(event) in facts.get("unfired", ()) for facts in cell.facts):
                    continue
                why = "its condition was never met" if event.when else "the runs ended first"
                if event.round > env.rounds:
                    why = f"a run has {env.rounds} rounds"
                own = event not in design[0].variant.env.events
                never[f"{label(event):.120} never happened, as {why}", own].append(cell)
    for (what, own), cells in never.items():
        opening = "The treatment never applied" if own else "An event never applied"
        if len(cells) < len(evidence.designs):
            opening += f" with {cells[0].title}{likewise(cells)}"
        yield Finding("unfired-event", "warning", f"{opening}: {what}.")


def undefined_measures(evidence: Evidence) -> Iterator[Finding]:
    """Warn of measures that are no outcome, and that end as NaN or infinite."""
    plan, table = evidence.plan, evidence.table
    if not plan.base.keyed:
        return
    ours = table.runs["arm"].isin([CONTROL, evidence.analysis.treated])
    runs = table.runs[ours & (table.runs["error"] == "")]
    summaries = tuple(o.summary.name for o, _ in table.outcomes.values() if o.summary)
    known = {*plan.names, "arm", "seed", "digest", "error", *table.outcomes}
    known |= {name for variant in plan.played for name in variant.player.undefined}
    for name in (name for name in runs if name not in known and not name.startswith(summaries)):
        lost = int((~np.isfinite(runs[name])).sum())
        if lost:
            text = f"The measure {name!r} has no finite value at the end of {count(lost, 'run')}."
            yield Finding("undefined-measure", "warning", text)


def run_warnings(evidence: Evidence) -> Iterator[Finding]:
    """Pass on the warnings that were raised during the runs."""
    said = (text for cell in evidence.cells for f in cell.facts for text in f.get("warnings", ()))
    for text in list(dict.fromkeys(said))[:MOST_RUN_WARNINGS]:
        yield Finding("run-warning", "warning", text)


def unmoved_outcome(evidence: Evidence) -> Iterator[Finding]:
    """Warn if the treatment changes the runs of a user's model, and never the chosen outcome."""
    analysis = evidence.analysis
    if not (evidence.plan.outcomes and analysis.treatment) or analysis.unchanged:
        return
    moved = {(e.higher, e.lower) for e in analysis.typical.effects if e.seeds}
    censored = any(effect.censored for effect in analysis.effects)
    if moved == {(0, 0)} and not censored and _is_users(evidence):
        yield Finding(
            "unmoved-outcome",
            "warning",
            f"On every seed, {analysis.outcome} is exactly the same in both arms, though the runs "
            "differ. Check that what the treatment changes can reach it.",
        )


# The first cause to withhold is the one that the headline gives.
CHECKS: tuple[Callable[[Evidence], Iterable[Finding]], ...] = (
    repeats,
    global_generators,
    failed_runs,
    undeclared_gaps,
    invalid_decisions,
    reset_settings,
    idle_agents,
    empty_feeds,
    unheeded_feeds,
    unfired_events,
    undefined_measures,
    model_versions,
    ignored_factors,
    earlier_prompts,
    run_warnings,
    unmoved_outcome,
)
