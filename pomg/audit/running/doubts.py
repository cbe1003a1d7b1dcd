"""What a study's runs give away about themselves: reasons for no verdict, and lesser doubts."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomg.audit.design.plan import Plan
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.checks import Checked, strayed
from pomg.audit.running.slips import Slip, slips
from pomg.audit.running.tables import Facts, Table
from pomg.audit.stats.analysis import Analysis
from pomg.audit.stats.doubts import failure_of_all, uneven_lengths
from pomg.audit.stats.verdict import count
from pomg.io.fingerprint import is_shipped
from pomg.kernel.config.component import changed, code_of, settings
from pomg.kernel.config.spec import label

MOST_INVALID = 0.2  # of an arm's decisions in one design
NOTABLE_INVALID, UNEVEN_INVALID = 0.05, 0.02  # the share, and the gap between arms, that are told


@dataclass
class _Cell:
    """The runs of one design in one arm."""

    variant: Variant
    title: str
    errors: list[str] = field(default_factory=list)
    facts: list[Facts] = field(default_factory=list)  # of those that succeeded
    digests: dict[int, str] = field(default_factory=dict)  # by seed
    repeats: Sequence[Facts] = ()

    @property
    def counted(self) -> Sequence[Facts]:
        """Runs that the first release saved did not count invalid decisions; their repeats do."""
        return [facts for facts in self.facts if "invalid" in facts] or self.repeats

    @property
    def invalid(self) -> float:
        decisions = sum(facts.get("decisions", 0) for facts in self.counted)
        return sum(facts.get("invalid", 0) for facts in self.counted) / max(decisions, 1)


def doubted(
    plan: Plan, table: Table, checked: Checked, analyses: Sequence[Analysis]
) -> list[Analysis]:
    """The analyses with their warnings, and without a verdict where none can be stood behind."""
    cells, by_arm = _cells(plan, table, checked), {}
    told = bool(failure_of_all(table.runs))  # by the analyses themselves
    for arm in dict.fromkeys(analysis.treated for analysis in analyses):
        arms = [CONTROL, *([arm] if arm else [])]
        pairs = [[design[name] for name in arms] for design in cells]
        flat = [cell for pair in pairs for cell in pair]
        found = dict.fromkeys(_slips(plan, flat))
        causes = [*checked.failures, *_causes(flat, told), *(s.text for s in found if s.certain)]
        rows = table.runs["arm"].isin(arms).to_numpy()
        warnings = [
            *checked.warnings,
            *[slip.text for slip in found if not slip.certain][:5],
            *_resets(plan, arm, pairs),
            *_failures(pairs),
            *_idle(flat),
            *_unheeded(plan, flat),
            *_events(pairs),
            *_lengths(plan, table, rows),
            *(_unmeasured(plan, table, rows) if plan.base.keyed else ()),
            *list({text: 0 for c in flat for f in c.facts for text in f.get("warnings", ())})[:10],
        ]
        by_arm[arm] = [*map(plan.shortened, warnings)], plan.shortened(next(iter(causes), ""))
    return [a.doubted(*by_arm[a.treated]).doubted(_unmoved(plan, a)) for a in analyses]


def _unmoved(plan: Plan, analysis: Analysis) -> Iterator[str]:
    """In the user's own model, an outcome that they chose and that no treated run moves."""
    own = plan.outcomes and not all(is_shipped(variant.code) for variant in plan.played)
    pairs = [(e.higher, e.lower) for e in analysis.typical.effects if e.seeds]
    if own and analysis.treatment and not analysis.unchanged and {*pairs} == {(0, 0)}:
        yield (
            f"On every seed, {analysis.outcome} is exactly the same in both arms, though the runs "
            "differ. Check that what the treatment changes can reach it."
        )


def _cells(plan: Plan, table: Table, checked: Checked) -> list[dict[str, _Cell]]:
    designs: dict[Any, dict[str, _Cell]] = defaultdict(dict)
    rows = table.runs[[*plan.names, "arm", "seed", "digest", "error"]].to_numpy(object).tolist()
    for (*levels, arm, seed, digest, error), variant, facts in zip(
        rows, table.variants, table.facts, strict=True
    ):
        if arm not in (design := designs[tuple(levels)]):
            named = [f"{name} = {level}" for name, level in zip(plan.names, levels, strict=True)]
            title = ", ".join([*named, f"{arm} arm"])
            design[arm] = _Cell(variant, title, repeats=checked.facts.get(variant.key, ()))
        cell = design[arm]
        if error:
            cell.errors.append(error)
        else:
            cell.facts.append(facts)
            cell.digests[seed] = digest
    return list(designs.values())


def _causes(cells: Sequence[_Cell], told: bool) -> Iterator[str]:
    yield from filter(None, (strayed(cell.variant, cell.facts) for cell in cells))
    broken = [cell for cell in cells if len(cell.errors) > len(cell.facts)]
    if broken and not told:
        cell = broken[0]
        yield (
            f"With {cell.title}, {len(cell.errors):,} of "
            f"{count(len(cell.errors) + len(cell.facts), 'run')} failed{_others(broken)}. The "
            f"first: {cell.errors[0].rstrip('.')}. Mend that, and run the study again."
        )
    if mute := [cell for cell in cells if cell.invalid > MOST_INVALID]:
        cell = max(mute, key=lambda each: each.invalid)
        yield (
            f"With {cell.title}, {cell.invalid:.0%} of decisions were invalid or unanswered"
            f"{_others(mute)}, so those agents did nothing. {_commonest(cell)}Make the policy "
            "give actions that the scenario allows or, for a model, see what it answers."
        )


def _slips(plan: Plan, cells: Sequence[_Cell]) -> Iterator[Slip]:
    if plan.study.checks and isinstance(plan.base, Scenario):
        for cell in (cell for cell in cells if not is_shipped(cell.variant.code)):
            yield from slips(cell.variant.env, cell.facts)


def add_slips(plan: Plan, checked: Checked) -> None:
    """For a result that is no verdict: what the source gives away counts as a check's finding."""
    cells = [_Cell(v, v.title, facts=checked.facts.get(v.key, [])) for v in plan.played]
    for slip in dict.fromkeys(_slips(plan, cells)):
        (checked.failures if slip.certain else checked.warnings).append(plan.shortened(slip.text))


def _resets(plan: Plan, arm: str | None, pairs: Sequence[Sequence[_Cell]]) -> Iterator[str]:
    """A treatment that names a component anew, and so drops the settings that it had."""
    changes = plan.arms[arm] if arm else {}
    for key, given in changes.items():
        for control, treated in pairs if isinstance(given, str | Mapping) else ():
            old, new = (cell.variant.player.setting(key) for cell in (control, treated))
            if not (callable(old) and code_of(old) is code_of(new)):
                continue
            named = {*re.findall(r"\w+", f"{given} {[*changes]} {plan.study.fit}")}
            kept = changed(new).keys()
            if kept and (lost := [k for k in changed(old) if k not in named and k not in kept]):
                yield (
                    f"The treatment gives the whole {key} anew, so {lost[0]} also goes from "
                    f"{label(settings(old)[lost[0]]):.60} back to its default. To change one "
                    f"setting only, name it with a dot, as in {key}.{min(kept)}."
                )
                break


def _others(cells: Sequence[_Cell]) -> str:
    return f", and likewise in {count(len(cells) - 1, 'other case')}" if cells[1:] else ""


def _commonest(cell: _Cell) -> str:
    reasons = sum((Counter(facts.get("failures", {})) for facts in cell.counted), Counter[str]())
    return f"The commonest failure: {reasons.most_common(1)[0][0]}. " if reasons else ""


def _failures(pairs: Sequence[Sequence[_Cell]]) -> Iterator[str]:
    cells = [cell for pair in pairs for cell in pair]
    errors = [error for cell in cells for error in cell.errors]
    if errors and all(len(cell.errors) <= len(cell.facts) for cell in cells):
        total = len(errors) + sum(len(cell.facts) for cell in cells)
        yield f"{len(errors):,} of {count(total, 'run')} failed. The first: {errors[0]}"
    worst = max(cells, key=lambda cell: cell.invalid)
    a, *_, b = max(([*pair, pair[-1]] for pair in pairs), key=_gap)
    if worst.invalid > MOST_INVALID:
        return
    if _gap([a, b]) > UNEVEN_INVALID and a.facts and b.facts:
        yield (
            f"Failure rates differ by arm: with {b.title}, {b.invalid:.1%} of decisions were "
            f"invalid or unanswered, against {a.invalid:.1%} in its control. "
            f"{_commonest(max(a, b, key=lambda cell: cell.invalid))}Part of the effect may be that."
        )
    elif worst.invalid > NOTABLE_INVALID:
        yield (
            f"With {worst.title}, {worst.invalid:.0%} of decisions were invalid or unanswered. "
            f"{_commonest(worst)}".strip()
        )


def _gap(pair: Sequence[_Cell]) -> float:
    return abs(pair[0].invalid - pair[-1].invalid)


def _idle(cells: Sequence[_Cell]) -> Iterator[str]:
    played = [cell for cell in cells if any(facts["rounds"] for facts in cell.facts)]
    if idle := [c for c in played if all(facts.get("decisions") == 0 for facts in c.facts)]:
        yield f"With {idle[0].title}, no agent ever acts{_others(idle)}. Check the scheduler."
    if blind := list(filter(_sees_nothing, cells)):
        yield (
            f"With {blind[0].title}, every feed is empty{_others(blind)}: agents see nobody. "
            "A rule such as sample chooses among the network's ties, unless it is given `among`."
        )


def _unheeded(plan: Plan, cells: Sequence[_Cell]) -> Iterator[str]:
    """In the user's own scenario, feeds that are read and that differ, to no effect."""
    if not isinstance(plan.base, Scenario) or all(is_shipped(c.variant.code) for c in cells):
        return
    alike: dict[str, list[_Cell]] = defaultdict(list)
    for cell in (cell for cell in cells if any(facts.get("read") for facts in cell.facts)):
        alike[label({**cell.variant.player.settings, "exposure": ""})].append(cell)
    pairs = [(first, cell) for first, *rest in alike.values() for cell in rest]
    same = all(a.digests.get(seed, d) == d for a, b in pairs for seed, d in b.digests.items())
    if same and any(_slots(a) != _slots(b) for a, b in pairs):
        yield (
            "The feeds differ between designs, but that changed no run, so the audit says nothing "
            "about them. Check that transition() applies what the policy decides."
        )


def _slots(cell: _Cell) -> list[float]:
    return [facts["slots"] for facts in cell.facts if "slots" in facts]


def _sees_nothing(cell: _Cell) -> bool:
    watched = [facts for facts in cell.facts if "slots" in facts]
    if not any(f.get("read") for f in watched) or any(f["slots"] != 0 for f in watched):
        return False
    return label(cell.variant.env.exposure) != "nobody"


def _events(pairs: Sequence[Sequence[_Cell]]) -> Iterator[str]:
    """Events that never happened. The kernel warns of those that set what is no longer read."""
    never: dict[tuple[str, bool], list[_Cell]] = defaultdict(list)
    for control, *others in pairs:
        if not isinstance(control.variant.player, Scenario):
            return
        for cell in (cell for cell in [control, *others] if cell.facts):
            env = cell.variant.env
            for event in env.events:
                own = event not in control.variant.env.events
                if all(label(event) in facts.get("unfired", ()) for facts in cell.facts):
                    why = "its condition was never met" if event.when else "the runs ended first"
                    why = f"a run has {env.rounds} rounds" if event.round > env.rounds else why
                    never[f"{label(event):.120} never happened, as {why}", own].append(cell)
    for (what, own), cells in never.items():
        everywhere = len(cells) >= len(pairs)
        opening = "The treatment never applied" if own else "An event never applied"
        yield f"{opening}{'' if everywhere else f' with {cells[0].title}{_others(cells)}'}: {what}."


def _lengths(plan: Plan, table: Table, rows: Any) -> list[str]:
    ends = [facts.get("rounds", math.nan) for facts in table.facts]
    frame = table.runs[[*plan.names, "arm"]].assign(round=ends)[rows]
    return uneven_lengths(frame, "round", plan.names, "arm", "round")


def _unmeasured(plan: Plan, table: Table, rows: Any) -> Iterator[str]:
    """A NaN in a measure that no outcome reads fails no run, but is seldom alone."""
    runs = table.runs[rows & (table.runs["error"] == "").to_numpy()]
    summaries = tuple(o.summary.name for o, _ in table.outcomes.values() if o.summary)
    known = {*plan.names, "arm", "seed", "digest", "error", *table.outcomes}
    known |= {name for variant in plan.played for name in variant.player.undefined}
    for name in (name for name in runs if name not in known and not name.startswith(summaries)):
        if lost := int((~np.isfinite(runs[name])).sum()):
            yield f"The measure {name!r} has no finite value at the end of {count(lost, 'run')}."
