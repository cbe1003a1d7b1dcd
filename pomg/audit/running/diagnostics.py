"""The checks of a study's runs. `CHECKS` lists them; each gives its findings on the evidence.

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
from pomg.audit.running.checks import Checked, strayed
from pomg.audit.running.evidence import Cell, Evidence, cells_of, likewise
from pomg.audit.running.models import earlier_prompts, ignored_factors, model_versions
from pomg.audit.running.tables import Table
from pomg.audit.stats.diagnostics import failure_of_all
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
    """The analyses with what every check finds, and with the verdicts that this leaves."""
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
    """For runs that get no verdict, as in a sweep: why nothing may be made of them, if so.

    Some points of a sweep may lie where the model fails, so only failure at all of them counts.
    """
    cells = [cell for design in cells_of(plan, table, checked) for cell in design.values()]
    found = [*checked.findings, *_global_generators(cells), *_mute(cells)]
    if table.runs["error"].all():
        found.append(failure_of_all(table.runs["error"]))
    return plan.shortened(next(iter(texts(found, "withheld")), ""))


def repeats(found: Evidence) -> Iterator[Finding]:
    """What came of playing a sample again, and of reading the user's source."""
    return (each for each in found.checked.findings if each.severity != "note")


def global_generators(found: Evidence) -> Iterator[Finding]:
    return _global_generators(found.cells)


def _global_generators(cells: Sequence[Cell]) -> Iterator[Finding]:
    for cell in cells:
        if cause := strayed(cell.variant, cell.facts):
            yield Finding("global-generator", "withheld", cause)
            return


def failed_runs(found: Evidence) -> Iterator[Finding]:
    cells = found.cells
    errors = [error for cell in cells for error in cell.errors]
    succeeded = sum(len(cell.facts) for cell in cells)
    if not errors or not succeeded:  # if all failed, the table's own check says so
        return
    if broken := [cell for cell in cells if len(cell.errors) > len(cell.facts)]:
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


def _mute(cells: Sequence[Cell]) -> Iterator[Finding]:
    if mute := [cell for cell in cells if cell.invalid > MOST_INVALID]:
        worst = max(mute, key=lambda cell: cell.invalid)
        yield Finding(
            "invalid-decisions",
            "withheld",
            f"With {worst.title}, {worst.invalid:.0%} of decisions were invalid or unanswered"
            f"{likewise(mute)}, so those agents did nothing. {_commonest(worst)}Make the policy "
            "give actions that the scenario allows or, for a model, see what it answers.",
        )


def invalid_decisions(found: Evidence) -> Iterator[Finding]:
    worst = max(found.cells, key=lambda cell: cell.invalid)
    uneven = max(found.designs, key=lambda arms: abs(arms[0].invalid - arms[-1].invalid))
    control, treated = uneven[0], uneven[-1]
    gap = abs(control.invalid - treated.invalid) if control.facts and treated.facts else 0
    if worst.invalid > MOST_INVALID:
        yield from _mute(found.cells)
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


def reset_settings(found: Evidence) -> Iterator[Finding]:
    """A treatment that names a component anew, and so drops the settings that it had."""
    plan = found.plan
    changes = plan.arms[found.analysis.treated] if found.analysis.treatment else {}
    for key, given in changes.items():
        for control, treated in found.designs if isinstance(given, str | Mapping) else ():
            old, new = (cell.variant.player.setting(key) for cell in (control, treated))
            if not (callable(old) and code_of(old) is code_of(new)):
                continue
            named = {*re.findall(r"\w+", f"{given} {[*changes]} {plan.study.fit}")}
            kept = changed(new).keys()
            if kept and (lost := [k for k in changed(old) if k not in named and k not in kept]):
                yield Finding(
                    "reset-setting",
                    "warning",
                    f"The treatment gives the whole {key} anew, so {lost[0]} also goes from "
                    f"{label(settings(old)[lost[0]]):.60} back to its default. To change one "
                    f"setting only, name it with a dot, as in {key}.{min(kept)}.",
                )
                break


def idle_agents(found: Evidence) -> Iterator[Finding]:
    played = [cell for cell in found.cells if any(facts["rounds"] for facts in cell.facts)]
    if idle := [c for c in played if all(facts.get("decisions") == 0 for facts in c.facts)]:
        text = f"With {idle[0].title}, no agent ever acts{likewise(idle)}. Check the scheduler."
        yield Finding("idle", "warning", text)


def empty_feeds(found: Evidence) -> Iterator[Finding]:
    """Where a treatment is what fills the feeds, the control's are empty by design."""
    if not any(map(_sees_nothing, found.cells)):
        return
    blind: list[Cell] = []
    every = cells_of(found.plan, found.table, found.checked)
    for ours, arms in zip(found.designs, every, strict=True):
        filled = _sees_nothing(arms[CONTROL]) and not all(map(_sees_nothing, arms.values()))
        blind += [] if filled else filter(_sees_nothing, ours)
    if blind:
        yield Finding(
            "empty-feeds",
            "warning",
            f"With {blind[0].title}, every feed is empty{likewise(blind)}: agents see nobody. "
            "A rule such as sample chooses among the network's ties, unless it is given `among`.",
        )


def _sees_nothing(cell: Cell) -> bool:
    watched = [facts for facts in cell.facts if "slots" in facts]
    if not any(f.get("read") for f in watched) or any(f["slots"] != 0 for f in watched):
        return False
    return label(cell.variant.env.exposure) != "nobody"


def unheeded_feeds(found: Evidence) -> Iterator[Finding]:
    """In the user's own scenario, feeds that are read and that differ, to no effect."""
    if not isinstance(found.plan.base, Scenario) or not _is_users(found):
        return
    alike: dict[str, list[Cell]] = defaultdict(list)
    for cell in (cell for cell in found.cells if any(facts.get("read") for facts in cell.facts)):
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


def _is_users(found: Evidence) -> bool:
    return not all(is_shipped(cell.variant.code) for cell in found.cells)


def _slots(cell: Cell) -> list[float]:
    return [facts["slots"] for facts in cell.facts if "slots" in facts]


def unfired_events(found: Evidence) -> Iterator[Finding]:
    """Events that never happened. The kernel warns of those that set what is no longer read."""
    if not isinstance(found.plan.base, Scenario):
        return
    never: dict[tuple[str, bool], list[Cell]] = defaultdict(list)
    for design in found.designs:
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
        if len(cells) < len(found.designs):
            opening += f" with {cells[0].title}{likewise(cells)}"
        yield Finding("unfired-event", "warning", f"{opening}: {what}.")


def undefined_measures(found: Evidence) -> Iterator[Finding]:
    """A NaN in a measure that no outcome reads fails no run, but is seldom alone."""
    plan, table = found.plan, found.table
    if not plan.base.keyed:
        return
    ours = table.runs["arm"].isin([CONTROL, found.analysis.treated])
    runs = table.runs[ours & (table.runs["error"] == "")]
    summaries = tuple(o.summary.name for o, _ in table.outcomes.values() if o.summary)
    known = {*plan.names, "arm", "seed", "digest", "error", *table.outcomes}
    known |= {name for variant in plan.played for name in variant.player.undefined}
    for name in (name for name in runs if name not in known and not name.startswith(summaries)):
        if lost := int((~np.isfinite(runs[name])).sum()):
            text = f"The measure {name!r} has no finite value at the end of {count(lost, 'run')}."
            yield Finding("undefined-measure", "warning", text)


def run_warnings(found: Evidence) -> Iterator[Finding]:
    """What the runs themselves warned of."""
    said = (text for cell in found.cells for f in cell.facts for text in f.get("warnings", ()))
    for text in list(dict.fromkeys(said))[:MOST_RUN_WARNINGS]:
        yield Finding("run-warning", "warning", text)


def unmoved_outcome(found: Evidence) -> Iterator[Finding]:
    """In the user's own model, an outcome that they chose and that no treated run moves."""
    analysis = found.analysis
    if not (found.plan.outcomes and analysis.treatment) or analysis.unchanged:
        return
    moved = {(e.higher, e.lower) for e in analysis.typical.effects if e.seeds}
    censored = any(effect.censored for effect in analysis.effects)
    if moved == {(0, 0)} and not censored and _is_users(found):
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
