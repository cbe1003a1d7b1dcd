"""`pomg analyze`."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pomg.cli import common
from pomg.io.options import flag, spelled
from pomg.kernel.config.errors import PomgError

if TYPE_CHECKING:
    from pomg.audit.stats.result import Analysis

MOST_LINES = 40
_DETAILS = ("looks", "grown", "inseparable")  # the codes of notes on the method

Details = Annotated[
    bool, typer.Option("--details", help="Also print the typical effect, contrasts and variance.")
]


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def command(
    table: Annotated[Path, typer.Argument(help="A table of runs, or a NetLogo or Mesa export.")],
    outcome: Annotated[list[str], _option("COL", "What was measured; repeatable.")],
    more_factors: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    factor: Annotated[list[str] | None, _option("COL...", "A design choice; repeatable.")] = None,
    seed_column: Annotated[
        str, typer.Option(metavar="COL", help="Runs with the same value are paired.")
    ] = "seed",
    treatment: Annotated[str | None, _option("COL", "The column that holds the arms.")] = None,
    control: Annotated[str | None, _option("VALUE", "The control arm.")] = None,
    margin: Annotated[
        list[float] | None, _option("M", "The smallest effect that matters; one for each outcome.")
    ] = None,
    scale: Annotated[
        str, typer.Option(metavar="NAME", help="linear; or log or log1p, for a heavy tail.")
    ] = "linear",
    reference: Annotated[
        list[str] | None, _option("COL=LEVEL", "The design that others are compared with.")
    ] = None,
    level: Annotated[float, typer.Option(help="The confidence, for all designs at once.")] = 0.95,
    looks: Annotated[int, typer.Option(help="Planned looks at the growing data.")] = 1,
    joint: Annotated[
        bool, typer.Option("--joint", help="Hold the level over all outcomes and arms together.")
    ] = False,
    out: Annotated[Path | None, _option("DIR", "A folder for the report.")] = None,
    sheet: Annotated[str | None, _option("NAME", "The sheet of a workbook.")] = None,
    which: Annotated[
        int | None, typer.Option("--table", metavar="N", help="One of several tables on a sheet.")
    ] = None,
    header: Annotated[int | None, _option("LINE", "The line of the column names.")] = None,
    separator: Annotated[str | None, _option("MARK", "Such as comma, semicolon or tab.")] = None,
    decimal: Annotated[str | None, _option("MARK", "point or comma.")] = None,
    encoding: Annotated[str | None, _option("NAME", "The file's text encoding.")] = None,
    missing: Annotated[str | None, _option("TEXT", "What marks a failed run, such as -99.")] = None,
    details: Details = False,
    as_json: common.Json = False,
) -> None:
    """Give the audit's statistics, and its report, for a table of runs made elsewhere."""
    from pomg.audit.stats.analysis import analyze_all
    from pomg.audit.stats.exports import read_runs

    if more_factors and not factor:
        raise PomgError(f"{more_factors[0]!r} belongs to no option.", "Give one table.")
    factors = [*(factor or []), *(more_factors or [])]
    arms = [treatment] if treatment else []
    with spelled(flag):
        runs = read_runs(
            table,
            outcome,
            [*factors, *arms, seed_column],
            sheet=sheet,
            table=which,
            header=header,
            separator=separator,
            decimal=decimal,
            encoding=encoding,
            missing=missing or (),
        )
    analyses = analyze_all(
        runs.table,
        outcomes=_margins(outcome, margin),
        factors=factors,
        seed=seed_column,
        treatment=treatment,
        control=control,
        reference=_levels(reference or []),
        level=level,
        looks=looks,
        joint=joint,
        scale=scale,
    )
    # Each analysis has said for itself which tool made the table.
    notes = [note for note in runs.notes if note not in analyses[0].notes]
    report = None
    if out:
        from pomg.audit.report import Context, Report, bands

        courses = None if runs.rounds is None else bands(runs.rounds, outcome, [*factors, *arms])
        report = Report(analyses, Context(f"Audit of {table.name}", notes, courses)).save(out)
    if as_json:
        result = summary(analyses)
        result["notes"] = list(dict.fromkeys([*runs.notes, *result["notes"]]))
        common.print_json(result | ({"report": str(report)} if report else {}))
    else:
        show_all(analyses, details)
        for note in notes:
            print(wrapped(note))
        print(f"Report: {report}" if report else "Add --out DIR for a report with figures.")
    if any(analysis.withheld for analysis in analyses):
        raise typer.Exit(1)


def _margins(outcomes: list[str], margins: list[float] | None) -> dict[str, float | None]:
    if not margins:
        return dict.fromkeys(outcomes)
    if len(margins) not in (1, len(outcomes)):
        raise PomgError(
            f"There are {len(margins)} margins for {len(outcomes)} outcomes.",
            "Give one --margin for all, or one for each --outcome in the same order.",
        )
    return dict(zip(outcomes, margins * len(outcomes), strict=False))


def _levels(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise PomgError(f"--reference {pair} names no factor.", "Write --reference COL=LEVEL.")
    return dict(pair.split("=", 1) for pair in pairs)


def summary(analyses: Sequence["Analysis"]) -> dict[str, Any]:
    """The first analysis as JSON and, where there are several, all of them under `analyses`."""
    every = [analysis.to_json() for analysis in analyses]
    warnings = list(dict.fromkeys(warning for each in analyses for warning in each.warnings))
    return every[0] | {"warnings": warnings} | ({"analyses": every} if len(every) > 1 else {})


def show_all(analyses: Sequence["Analysis"], details: bool = False) -> None:
    """Print analyses for a person: a line for each if there are several, and then each in full."""
    if len(analyses) > 1:
        for analysis in analyses:
            print(f"{analysis.headline or '':13}{_line(analysis.title)}")
        print()
    told: set[str] = set()
    for analysis in analyses:
        show(analysis, details, told)
        told |= {finding.text for finding in analysis.findings}


def show(analysis: "Analysis", details: bool = False, told: Collection[str] = ()) -> None:
    """Print the headline, each arm's mean and the next step. Findings in `told` are left out."""
    new = [finding for finding in analysis.findings if finding.text not in told]
    print(wrapped(analysis.sentence), end="\n\n")
    for warning in (finding.text for finding in new if finding.severity == "warning"):
        print(wrapped(f"Warning: {warning}"), end="\n\n")
    if any(effect.seeds for effect in analysis.effects):
        print(*_table(analysis), sep="\n", end="\n\n")
    print(wrapped(f"Next: {analysis.next_step}"), end="\n\n")
    notes = [f.text for f in new if f.severity == "note" and (details or f.code not in _DETAILS)]
    lines = [*notes, *(_details(analysis) if details else ())]
    if lines:
        print(*map(wrapped, lines), sep="\n", end="\n\n")


def _table(analysis: "Analysis") -> Iterator[str]:
    """A heading, and a line for each design."""
    from pomg.audit.stats.verdict import told_apart, written

    effects, treated = analysis.effects[:MOST_LINES], analysis.treatment is not None
    rows = [["", *(["control", "treated", "effect"] if treated else ["mean"]), "interval", ""]]
    for effect, means, numbers in zip(effects, analysis.means, written(effects), strict=False):
        arms = told_apart([*means.values()]) if treated else ()
        rows.append([_line(effect.label), *arms, *numbers, effect.status or ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    how = f" ({100 * analysis.level:.4g}% for all at once)"
    yield _line(analysis.title) + (how if analysis.method not in ("", "exact") else "")
    for name, *figures, status in rows:
        aligned = (text.rjust(width) for text, width in zip(figures, widths[1:], strict=False))
        yield "  ".join(["", name.ljust(widths[0]), *aligned, status]).rstrip()
    if len(analysis.effects) > MOST_LINES:
        yield f"  and {len(analysis.effects) - MOST_LINES:,} more designs"


def _details(analysis: "Analysis") -> Iterator[str]:
    advice = [finding.text for finding in analysis.findings if finding.severity == "advice"]
    yield from advice[1:]
    if analysis.typical.sentence:
        yield analysis.typical.sentence
    if analysis.treatment and analysis.contrasts and not analysis.withheld:
        yield analysis.contrast_sentence
    shares = sorted(analysis.variance.items(), key=lambda item: -item[1])
    parts = [f"{name} {share:.0%}" for name, share in shares if share >= 0.005]
    if parts:
        yield f"Variance shares: {', '.join(parts)}."
    if analysis.method:
        yield f"Intervals: {analysis.method}."


def _line(text: str) -> str:
    """Names come from a file, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def wrapped(text: str) -> str:
    """A text wrapped for the terminal, without control characters."""
    return textwrap.fill(_line(text), 100, break_on_hyphens=False, break_long_words=False)
