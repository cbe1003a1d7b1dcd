"""`pomg calibrate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pomg.audit.running.folder import folder_for
from pomg.audit.study import Study
from pomg.cli import analyze, common
from pomg.cli.audit import Workers

if TYPE_CHECKING:
    from pomg.audit.calibration.result import Calibration


def command(
    study: Annotated[Path, typer.Argument(help="A study file with [observed] and [fit].")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder; by default NAME-fit-audit.", show_default=False
        ),
    ] = None,
    workers: Workers = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler.", show_default=False)
    ] = None,
    settings: common.Settings = None,
    as_json: common.Json = False,
) -> None:
    """Fit each design to observed data, and audit the treatment at the fitted values.

    Run again on the same folder, it resumes.
    """
    with common.quiet_stdout(as_json):
        asked = Study.load(study)
        asked = asked.replace(settings=asked.settings | common.pairs(settings))
        out = out or folder_for(asked, f"{study.stem}-fit")
        try:
            found = asked.calibrate(out, workers=workers, cluster=cluster)
        except KeyboardInterrupt:
            message = f"Stopped. The finished runs are in {out}: the same command goes on."
            print(message, file=sys.stderr)
            raise typer.Exit(130) from None
    common.print_json(found.to_json()) if as_json else _show(found)
    if found.withheld or any(analysis.withheld for analysis in found.analyses):
        raise typer.Exit(1)


def _show(found: "Calibration") -> None:
    from pomg.audit.stats.cells import label
    from pomg.audit.stats.verdict import number

    for text in [found.sentence, *(f"Warning: {warning}" for warning in found.warnings)]:
        print(analyze.wrapped(text), end="\n\n")
    for each in found.designs[: analyze.MOST_LINES]:
        print(analyze.wrapped(f"{label(each['design'])} (estimates and 90% intervals)"))
        rows = [*each["parameters"].items(), *each["errors"].items()]
        width = max(len(name) for name, _ in rows)
        for name, values in rows:
            estimate, low, high = (number(values[key]) for key in ("estimate", "low", "high"))
            remark = "" if values.get("identified", True) else "  unidentified"
            print(f"  {name:{width}}  {estimate:>8}  [{low}, {high}]{remark}")
    print()
    for analysis in found.analyses:
        analyze.show(analysis)
    print(f"Played {found.played:,} runs and reused {found.reused:,}.")
    print(f"Report: {found.path}")
