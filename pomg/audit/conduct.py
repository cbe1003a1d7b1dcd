"""An audit from start to end: the runs, look by look, then the controls, then the report."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pomg.audit.folder import RUNS, Folder
from pomg.audit.plan import Plan
from pomg.audit.report import Context
from pomg.audit.result import Audit
from pomg.audit.runner import Runner
from pomg.audit.study import Study
from pomg.audit.tables import default_margin, headline, judge, tabulate
from pomg.kernel.errors import PomgError


def conduct(
    study: Study,
    out: str | Path | None,
    workers: int | None,
    cluster: Any,
    progress: bool,
    replay: bool,
) -> Audit:
    if replay and not (out and (Path(out) / RUNS).exists()):
        raise PomgError(f"There is no audit to replay in {out}.", "Name the folder of one.")
    plan = Plan(study)
    with ExitStack() as stack:
        path = Path(out or stack.enter_context(tempfile.TemporaryDirectory()))
        folder = stack.enter_context(Folder.open(path))
        with closing(Runner(plan, folder, workers, cluster, progress, replay)) as runner:
            audit = _audit(plan, runner)
        if not out or replay:
            return audit
        folder.publish(audit.save)
        return replace(audit, path=path / "report.html")


def _audit(plan: Plan, runner: Runner) -> Audit:
    margins: dict[str, float | None] = {}
    for count in plan.study.looks or [len(plan.seeds)]:
        table = tabulate(runner, plan.designs, plan.cells, plan.seeds[:count])
        for name, margin in table.margins.items():
            margins.setdefault(name, margin or default_margin(table, name, plan.names))
        analyses = judge(plan, table, margins)
        if all(headline(analysis) != "inconclusive" for analysis in analyses):
            break
    context = Context(plan.study.title or f"Audit of {type(plan.base).__name__}")
    counts = runner.played, runner.reused
    return Audit(table.runs, analyses, table.digest, context, *counts, runner.differing)
