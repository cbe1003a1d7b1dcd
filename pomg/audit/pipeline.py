"""An audit from start to end: the runs, look by look, then the controls, then the report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pomg.audit.analyses import shown
from pomg.audit.archive.methods import audit_methods
from pomg.audit.archive.writer import Archive
from pomg.audit.calibration.comparison import Comparison
from pomg.audit.context import Context
from pomg.audit.design.plan import Plan
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL, Spec
from pomg.audit.report import sections
from pomg.audit.report.brief import brief
from pomg.audit.report.judges import judge_section
from pomg.audit.report.odd import odd
from pomg.audit.result import Audit
from pomg.audit.running.checks import Checked, check
from pomg.audit.running.controls import Controls
from pomg.audit.running.cost import Cost
from pomg.audit.running.diagnostics import diagnosed
from pomg.audit.running.estimate import estimate_in
from pomg.audit.running.folder import RUNS, owner
from pomg.audit.running.horizon import Horizon
from pomg.audit.running.interim_analyses import InterimAnalyses, Look
from pomg.audit.running.judging import Judging
from pomg.audit.running.models import (
    Reader,
    earlier_plan,
    first_seeds,
    models_of,
    refuse_shared_key,
)
from pomg.audit.running.probing import Probes
from pomg.audit.running.progress import Progress
from pomg.audit.running.runner import Runner
from pomg.audit.running.tables import Table, judge
from pomg.audit.running.tipping_points import Flip
from pomg.audit.stats.findings import Finding, texts
from pomg.audit.stats.verdict import count
from pomg.io import write_table
from pomg.kernel.config.errors import PomgError


def run_study(
    study: Spec,
    out: str | Path | None,
    workers: int | None,
    cluster: Any,
    progress: Progress,
    report: bool,
    replay: bool,
) -> Audit:
    """Run a study and return its audit. The arguments are those of `Study.run`."""
    if replay and not (out and (Path(out) / RUNS).exists()):
        raise PomgError(f"There is no audit to replay in {out}.", "Name the folder of one.")
    plan = Plan(study)
    refuse_shared_key(plan)
    earlier = earlier_plan(plan, out) if replay and out else None
    plan = earlier or plan
    runner_class = Reader if earlier else Runner
    # Workers get the plan once, so all that they may play is added to it first.
    controls = Controls(plan) if study.controls else None
    flips = Flip.all_of(plan)
    probes = Probes(plan)
    with runner_class.open(plan, out, workers, cluster, progress, replay) as runner:
        runner.spending.quote = partial(estimate_in, runner.folder, study, workers)
        if not (replay or runner.folder.recall("owner")):
            runner.folder.remember("owner", owner(study, runner.folder.path))
        archive = Archive("audit", study, runner) if out and not replay else None
        audit = _audit(plan, runner, controls, flips, probes)
        runner.close()  # the workers' memory is free for the report
        return _published(audit, archive, report) if archive else audit


def _published(audit: Audit, archive: Archive, report: bool) -> Audit:
    """Write the results into the folder, and add what the author should know about that folder."""
    audit.save_samples(archive.runner.folder.path)
    methods = partial(audit_methods, archive, audit)
    if report:
        archive.publish(audit, audit.save, methods)
        audit = replace(audit, path=archive.runner.folder.path / "report.html")
    else:
        archive.publish(audit, lambda draft: write_table(audit.runs, draft / "runs.csv"), methods)
    return replace(
        audit, context=replace(audit.context, notes=[*audit.context.notes, *archive.notes])
    )


def _audit(
    plan: Plan, runner: Runner, controls: Controls | None, flips: list[Flip], probes: Probes
) -> Audit:
    study, data = plan.study, Comparison(plan)
    judging = Judging(plan)
    if any(map(models_of, plan.played)) and not runner.replay:
        # In one queue, so that the model is kept busy. The checks then find their runs saved.
        seeds = first_seeds(plan)
        work = [(variant, seeds) for variant in plan.played]
        runner.play([*work, *(controls.work(seeds) if controls else ())])
    checked = check(runner)
    data.check(runner)
    cost = Cost.on_workers(runner)
    looks = InterimAnalyses(runner, checked, cost)
    look = looks.first(plan.cells)
    if not study.auto:  # which may use up a budget, and so goes on only after the rest
        look = looks.last(plan.cells, look)
    tests = [checked.section]
    if controls:
        tests.append(controls.section(runner, look.table, plan.seeds[: look.counts[0]]))
        if controls.failure and study.checks and not checked.failures:
            checked.findings.append(controls.failure)
            look = looks.take(plan.cells, look.counts)
    tests += probes.sections(runner, plan.seeds[: look.counts[0]])
    look = looks.last(plan.cells, look)
    table = look.table
    horizon = Horizon(runner, cost, plan.cells, look)
    analyses = judging.assessed(
        table,
        [horizon.assessed(analysis) for analysis in look.analyses],
        lambda each: diagnosed(plan, each, checked, judge(plan, each, len(looks.planned))),
    )
    flipped = [flip.section(looks, max(look.counts)) for flip in flips]
    parts = [
        *data.sections(runner, look.counts),
        *(judge_section(outcome, analyses) for outcome in judging.outcomes),
        *(section for section, _ in flipped),
        *([sections.indices(plan, analyses)] if study.indices and plan.factors else []),
        sections.setup(plan, table, analyses, look.counts),
        *tests,
        *([sections.exposure(plan, table)] if isinstance(plan.base, Scenario) else []),
        *sections.failures(plan, table),
        odd(plan, table),
        sections.versions(plan, table),
    ]
    notes = [
        *(note for _, note in flipped),
        *_looks(runner, looks, look),
        *_cautions(plan, table),
        *_played_again(runner, checked),
    ]
    title = study.title or f"Audit of {plan.base.name}"
    courses = sections.trajectories(plan, runner, look)
    context = Context(title, texts(notes, "note"), courses, parts, brief(plan, table, analyses))
    return Audit(
        table.runs,
        [*map(shown, analyses)],
        table.digest,
        context,
        runner.played,
        runner.reused,
        runner.differing,
        study_findings=notes,
        samples=judging.samples,
        scores=judging.scores,
    )


def _looks(runner: Runner, looks: InterimAnalyses, look: Look) -> Iterator[Finding]:
    """Say at which look the study stopped, and whether it has had looks that were not planned."""
    plan, seeds = runner.plan, max(look.counts)
    if plan.study.looks:
        planned = ", ".join(map(str, looks.planned))
        text = f"Looks were planned at {planned} seeds, and the study stopped at {seeds}."
        yield Finding("stopped", "note", text)
    undecided = any(analysis.headline == "inconclusive" for analysis in look.analyses)
    if plan.study.auto and undecided and (look.cut or seeds == len(plan.seeds)):
        why = look.cut or "that is max_seeds"
        text = f"The study stopped undecided at {seeds:,} seeds, as {why}."
        yield Finding("stopped", "note", text)
    keys = [cell[CONTROL].key for cell in plan.cells]
    shown = {(key, seen) for key, seen in runner.folder.recall("looks")}
    earlier = sorted({seen for key, seen in shown if key in keys})
    unplanned = [str(seen) for seen in earlier if seen < seeds and seen not in looks.planned]
    if unplanned:
        yield Finding(
            "extended",
            "note",
            f"This study was extended to {seeds} seeds after its results at {', '.join(unplanned)} "
            "were seen. If those results prompted that, a false verdict is more likely than the "
            'level says. With seeds = "auto" or planned `looks`, that is allowed for.',
        )
    if not runner.replay:
        runner.folder.remember("looks", sorted(shown | {(keys[0], seeds)}))


def _played_again(runner: Runner, checked: Checked) -> Iterator[Finding]:
    """Why runs that the folder had were played again."""
    yield from (finding for finding in checked.findings if finding.severity == "note")
    changes = list(runner.provenance.changes)
    if changes:
        text = f"Saved runs were played again, as this has changed: {', '.join(changes[:5])}."
        yield Finding("not-reused", "note", text)
    damaged = len(runner.folder.damaged)
    if damaged:
        done = "could not be replayed" if runner.replay else "made again"
        text = f"Damaged in the folder, and {done}: {count(damaged, 'saved run')}."
        yield Finding("damaged", "note", text)


def _cautions(plan: Plan, table: Table) -> Iterator[Finding]:
    """Note arms that equal the control, and runs that never reached an outcome's threshold."""
    for arm in plan.arms:
        same = sum(cell[arm] is cell[CONTROL] for cell in plan.cells)
        if same and arm != CONTROL:
            yield Finding(
                "same-settings",
                "note",
                f"In {same} of {len(plan.cells)} designs the arm “{arm}” has the control's "
                "settings, so its effect there is zero by construction.",
            )
    for name, (outcome, _) in table.outcomes.items():
        never = (table.runs[name] > table.rounds).sum() if outcome.timed else 0
        if never:
            yield Finding(
                "never-reached",
                "note",
                f"{never:,} of {len(table.runs):,} runs never reached the threshold of {name}, and "
                "count as reaching it one round after the end.",
            )
