"""`pomg sweep`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from pomg.audit.study import as_study
from pomg.audit.sweeps import Sweep, sweep
from pomg.audit.sweeps.ranges import listed
from pomg.cli import audit, common


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def command(
    scenario: Annotated[
        str, typer.Argument(help="A scenario, mesa:..., function:..., or a study file.")
    ],
    over: Annotated[
        list[str] | None,
        _option("KEY=VALUES", "A parameter, with LOW:HIGH:STEPS[:log] or a,b,c; once or twice."),
    ] = None,
    factor: Annotated[
        list[str] | None, _option("KEY=A,B", "Designs to set side by side; repeatable.")
    ] = None,
    outcome: Annotated[list[str] | None, _option("NAME", "What is plotted; repeatable.")] = None,
    boundary: Annotated[float | None, _option("LEVEL", "The level that parts two phases.")] = None,
    seeds: Annotated[int | None, _option("N", "Seeds for each point.")] = None,
    settings: common.Settings = None,
    out: Annotated[Path | None, _option("DIR", "The folder; by default NAME-sweep.")] = None,
    workers: audit.Workers = None,
    cluster: Annotated[str | None, _option("ADDRESS", "A Dask scheduler.")] = None,
    as_json: common.Json = False,
) -> None:
    """Plot an outcome over one or two parameters. Run again on the same folder, it resumes."""
    with common.quiet_stdout(as_json):
        study = as_study(scenario)
        levels = {name: listed(text) for name, text in common.pairs(factor).items()}
        given = {"outcome": outcome or None, "seeds": seeds}
        study = study.replace(
            settings=study.settings | common.pairs(settings),
            factors=(study.factors or {}) | levels,
            **{key: value for key, value in given.items() if value is not None},
        )
        foreign = scenario.startswith(("mesa:", "function:"))
        name = scenario if study.folder else scenario.split(":")[-1 if foreign else 0]
        out = out or Path(f"{Path(name).stem}-sweep")
        try:
            found = sweep(
                study,
                common.pairs(over),
                boundary=boundary,
                out=out,
                workers=workers,
                cluster=cluster,
            )
        except KeyboardInterrupt:
            print(f"Stopped. The same command goes on from the runs in {out}.", file=sys.stderr)
            raise typer.Exit(130) from None
    if as_json:
        common.print_json(_as_data(found))
    else:
        print(found.summary, f"Tables: {found.path}", sep="\n")
        if found.plots:
            print("Plot:", *found.plots)
    if found.withheld:
        raise typer.Exit(1)


def _as_data(found: Sweep) -> dict[str, Any]:
    tables: dict[str, Any] = {
        name: [] if found.withheld else getattr(found, name).to_dict("records")
        for name in ("table", "boundaries", "shifts")
    }
    return tables | {
        "withheld": found.withheld or None,
        "levels": found.levels,
        "runs": len(found.runs),
        "failed": int((found.runs["error"] != "").sum()),
        "warnings": found.warnings,
        "plots": list(map(str, found.plots)),
    }
