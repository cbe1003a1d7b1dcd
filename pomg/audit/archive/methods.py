"""Writes methods.md: a paragraph for a paper, and all that a reader needs to rebuild the study."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pomg import __version__
from pomg.audit.archive import markdown
from pomg.audit.archive.listing import rules_text
from pomg.audit.archive.markdown import listed
from pomg.audit.archive.model_use import Use, model_use, probe_sentences
from pomg.audit.archive.writer import Archive
from pomg.audit.context import Section
from pomg.audit.design.plan import Plan
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL
from pomg.audit.report import odd
from pomg.audit.report.odd import gap
from pomg.audit.result import Audit
from pomg.audit.running import horizon, movement
from pomg.audit.running.tables import Table
from pomg.audit.stats import settling
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.verdict import amount, count, written
from pomg.kernel.config.spec import label

if TYPE_CHECKING:
    from pomg.audit.calibration.result import Calibration
    from pomg.audit.sweeps.result import Sweep

# Each reference, by the words that cite it.
_REFERENCES = {
    "Agresti": "Agresti, A. and Caffo, B. (2000). Simple and effective confidence intervals for "
    "proportions and differences of proportions result from adding two successes and two failures. "
    "The American Statistician 54(4), 280-288.",
    "Clopper": "Clopper, C. J. and Pearson, E. S. (1934). The use of confidence or fiducial limits "
    "illustrated in the case of the binomial. Biometrika 26(4), 404-413.",
    "Feuerriegel": "Feuerriegel, S. et al. (2026). A reporting checklist for large language models "
    "in behavioural science. Nature Human Behaviour 10, 1182-1186. "
    "https://doi.org/10.1038/s41562-026-02492-7",
    "Grimm et al.": "Grimm, V. et al. (2020). The ODD protocol for describing agent-based and "
    "other simulation models: a second update to improve clarity, replication, and structural "
    "realism. Journal of Artificial Societies and Social Simulation 23(2), 7. "
    "https://doi.org/10.18564/jasss.4259",
    "Li and Tao": "Li, Y. and Tao, D. (2026). AI agents alone are not (yet) sufficient for social "
    "simulation. arXiv 2603.00113.",
    "Tango": "Tango, T. (1998). Equivalence test and confidence interval for the difference in "
    "proportions for the paired-sample design. Statistics in Medicine 17(8), 891-908.",
    "pomg": "The pomg maintainers. pomg: auditable social simulation as a partially observable "
    f"Markov game. Software, version {__version__}.",
}
_VERDICTS = (
    "A design is positive if its whole interval is above the margin, negative if it is below minus "
    "the margin, negligible if it lies between the two, and otherwise undecided. The verdict is "
    "“reverses” if some design is positive and some negative; “vanishes” if some design has an "
    "effect and some is negligible; “holds” if all are positive or all negative; “negligible” if "
    "all are; and otherwise “inconclusive”. Without a treatment, each design is compared with the "
    "reference design in the same way, and the outcome is “sensitive” or “robust”. A verdict is "
    "“withheld” if the checks find that the runs cannot be trusted."
)
# For each section of tests: the column that names them, and what they are.
_TESTS = {
    "Checks": ("check", "checks of reproducibility"),
    "Controls": ("control", "control comparisons whose answer is known"),
}
# The report's short names of checks, as a paper would put them.
_PLAIN = {
    "chance": "seeding of all random numbers",
    "repeat": "repeated runs",
    "plain turns": "batched against single turns",
    "this process": "runs in another process",
}
_STILL_MOVING = (
    "An outcome is “still moving” if an arm's mean, or the difference between two, changes in the "
    f"last quarter of the run by over {movement.LEAST_MOVE:.0%} of its range, and by more than "
    f"chance (t tests on up to {horizon.WATCHED_SEEDS} seeds, at {movement.FALSE_ALARMS:.0%} for "
    "all together), or if it ends elsewhere in a sample that was “played on”. That sample is the "
    f"first {horizon.LATER_SEEDS} seeds, or all if there are fewer, run again for more rounds."
)
_PADDED = (
    "A padded t interval is pomg's own rule, supported by simulation only. Where the differences "
    "between arms are not normal, it widens the t interval to what a few more seeds, as extreme as "
    "the most extreme one seen, would give."
)


def audit_methods(archive: Archive, audit: Audit) -> str:
    """The text of methods.md for an audit."""
    plan, sections = archive.plan, audit.context.sections
    by_design = audit.runs.groupby([*plan.names, "arm"], sort=False)["seed"].size()
    paragraph = [
        *_model_sentences(plan),
        _seeds_sentence(plan, int(by_design.min()), int(by_design.max()), len(audit.runs)),
        *_failures(audit.runs),
        *_statistics(plan, audit.analyses),
        *_controls(sections),
        *dict.fromkeys(analysis.sentence for analysis in audit.analyses),
    ]
    design = [
        f"### {title}\n\n" + "\n".join(f"- {markdown.text(line)}" for line in lines)
        for title, lines in audit.context.brief[1:]
    ]
    results = [*_results(audit.analyses), *_cautions([*audit.warnings, *audit.notes])]
    results += _copied(sections, "Checks", "Controls")
    description = next(part for part in sections if part.title == odd.TITLE)
    return _document(archive, paragraph, design, results, description, sections)


def sweep_methods(archive: Archive, sweep: "Sweep", table: Table) -> str:
    """The text of methods.md for a sweep."""
    plan = archive.plan
    seeds = sweep.runs["seed"].nunique()
    paragraph = [*_model_sentences(plan), _seeds_sentence(plan, seeds, seeds, len(sweep.runs))]
    paragraph += _failures(sweep.runs)
    results = [*_cautions(sweep.warnings)]
    if sweep.withheld:
        paragraph.append(f"The results are withheld. {sweep.withheld}")
    else:
        levels = listed([f"{level:g} for {name}" for name, level in sweep.levels.items()])
        paragraph.append(
            f"Each mean has its own {plan.study.level:.0%} t interval. A boundary is where the "
            f"mean crosses a level ({levels}), interpolated between neighboring points. Its "
            "interval comes from resampling the seeds."
        )
        results += [markdown.text(sweep.summary), markdown.frame(sweep.table)]
    return _document(archive, paragraph, [], results, odd.odd(plan, table), [])


def calibration_methods(archive: Archive, found: "Calibration") -> str:
    """The text of methods.md for a calibration."""
    plan, sections = archive.plan, found.report.context.sections
    fitted = listed(list(dict.fromkeys(found.estimates["parameter"])))
    paragraph = [
        *_model_sentences(plan),
        f"{'In each design, we' if plan.factors else 'We'} fitted {fitted} to observed data by "
        "approximate Bayesian computation, from priors over the ranges that the study file gives. "
        "The fit and its checks took "
        f"{count(found.played + found.reused, 'run')}.",
        gap("describe the observed data, and give their source."),
        found.sentence,
        *_statistics(plan, found.analyses),
        *(analysis.sentence for analysis in found.analyses),
    ]
    results = [*_cautions(found.warnings), *_results(found.analyses)]
    results += _copied(sections, *(part.title for part in sections))
    note = "For the fitted parameters, the estimates above replace the values given here."
    description = odd.odd(plan)
    description = Section(
        odd.TITLE, f"{description.text} {note}", description.table, parts=description.parts
    )
    return _document(archive, paragraph, [], results, description, [])


def _document(
    archive: Archive,
    paragraph: list[str],
    design: list[str],
    results: list[str],
    description: Section,
    sections: Sequence[Section],
) -> str:
    plan, use = archive.plan, Use.of(archive)
    if use.counts:
        paragraph.append(use.sentence())
    if use.counts and any(part.title == "Probes" for part in sections):
        paragraph += probe_sentences(sections)
    paragraph += [
        "The study, its code and its runs are archived, and `pomg replay` reruns them.",
        gap("say where the folder is deposited."),
    ]
    blocks = [
        f"# Methods: {markdown.text(archive.title)}",
        "pomg wrote this file from the study and its runs. Each “GAP” marks something that only "
        "the author knows. If you edit this file, a later run writes `methods.new.md` instead.",
        "## A paragraph for a paper",
        markdown.text(plan.shortened(" ".join(filter(None, paragraph)))),
        "## The study",
        markdown.code(archive.study_text(), "toml"),
        *design,
        *_designs(plan),
        "## Results",
        *results,
        *markdown.section(description, 2),
        *rules_text(archive),
        *(model_use(archive, use, sections) if use.counts else ()),
    ]
    text = "\n\n".join(filter(None, blocks))
    cited = [f"- {entry}" for words, entry in _REFERENCES.items() if words in text]
    missing = gap("add the sources of the model, its parameters and its data.")
    return "\n\n".join([text, "## References", "\n".join(cited), missing]) + "\n"


def _model_sentences(plan: Plan) -> Iterator[str]:
    player = plan.cells[plan.reference][CONTROL].player
    length = f" for up to {count(player.rounds, 'round')}" if player.rounds else ""
    if isinstance(player, Scenario):
        length = f" for {odd.duration(player.env)}"
    yield f"We ran the model {player.name}{length} with pomg {__version__}."
    if isinstance(player, Scenario):
        yield (
            "pomg treats a model as a partially observable Markov game, in which who acts when and "
            "who sees what are explicit (Li and Tao 2026). The model is described by the ODD "
            "protocol (Grimm et al. 2020)."
        )
    yield gap("say in one sentence what the model is for.")
    factors = []
    for factor in plan.factors:
        levels = "; ".join(map(str, factor.levels))
        if factor.span:
            levels = " to ".join(map(str, factor.span))
        factors.append(f"{factor.name} ({levels})")
    if factors:
        how = "every combination of" if len(factors) > 1 else "every level of"
        if plan.study.sample:
            how = "a Sobol sample of"
        yield f"We ran {count(len(plan.designs), 'design')}: {how} {listed(factors)}."
    else:
        yield "We ran one design."
    for arm, changes in plan.arms.items():
        if arm != CONTROL:
            made = listed([f"{key} = {label(value)}" for key, value in changes.items()])
            yield f"The arm “{arm}” differs from the control by {made or 'no setting'}."
    if plan.outcomes:
        outcomes = [
            str(outcome) if str(outcome).startswith(f"{name},") else f"{name} ({outcome})"
            for name, outcome in plan.outcomes.items()
        ]
        yield f"We measured {'; and '.join(outcomes)}."
    elif not plan.study.fit:
        yield "We measured the final value of each of the model's outcomes."


def _seeds_sentence(plan: Plan, least: int, most: int, runs: int) -> str:
    seeds = plan.seeds[:most]
    which = f"0 to {most - 1}" if seeds == list(range(most)) else ", ".join(map(str, seeds))
    span = f"{least:,} to " if least < most else ""
    text = f"Each design{' and arm' * (len(plan.arms) > 1)} was run with "
    text += f"{span}{count(most, 'seed')} ({which}), "
    text += f"{count(runs, 'run')} in all."
    if plan.base.keyed:
        text += " Runs with the same seed shared their random numbers."
    if plan.study.auto or plan.study.looks:
        text += (
            " Seeds were added in steps that were fixed beforehand, until the verdict was clear or "
            "a limit was reached, and the error rate was divided among those steps."
        )
    return text


def _failures(runs: pd.DataFrame) -> Iterator[str]:
    failed = (runs["error"] != "").sum()
    if failed:
        yield f"Of these runs, {failed:,} failed and were left out."


def _statistics(plan: Plan, analyses: Sequence[Analysis]) -> Iterator[str]:
    if not analyses:
        return
    methods = listed(sorted({analysis.method for analysis in analyses if analysis.method}))
    what = "mean outcome"
    if analyses[0].treatment:
        what = "effect, the mean difference between the treated and the control run of a seed"
    joint = ", outcomes and treatments" if plan.study.joint else ""
    yield f"For each design we estimated the {what}."
    if methods:
        yield (
            f"The {plan.study.level * 100:g}% intervals (method: {methods}) are Bonferroni-"
            f"corrected to hold over all designs{joint} at once."
        )
    stated = {name for name, outcome in plan.outcomes.items() if outcome.margin}
    margins = []
    for analysis in analyses:
        if analysis.margin:
            margins.append(f"{amount(analysis.margin)} for {analysis.quantity}")
            if not plan.study.margin and analysis.outcome.partition(" (")[0] not in stated:
                margins[-1] += " (pomg's default, set from the spread of the runs)"
    if margins:
        each = listed(list(dict.fromkeys(margins)))
        yield f"The margin, the smallest effect that counts, was {each}."
        yield gap("justify the margin.")


def _controls(sections: Sequence[Section]) -> Iterator[str]:
    tables = {part.title: part.table for part in sections}
    for title, (column, words) in _TESTS.items():
        table = tables.get(title)
        if table is None or not len(table):
            yield f"pomg's {title.lower()} were not run."
            continue
        results = table.groupby(column, sort=False)["result"].unique().rename(_PLAIN)
        if (table["result"] == "passed").all():
            yield f"We ran {words} ({listed(list(results.index))}), and all passed."
        else:
            told = [f"{name}: {' and '.join(found)}" for name, found in results.items()]
            yield f"We ran {words} ({'; '.join(told)})."


def _designs(plan: Plan) -> Iterator[str]:
    if plan.factors:
        rows = [(number, *design.values()) for number, design in enumerate(plan.designs, 1)]
        yield "### All designs"
        yield f"Design {plan.reference + 1} is the reference design."
        yield markdown.table(["design", *plan.names], rows)


def _results(analyses: Sequence[Analysis]) -> Iterator[str]:
    for analysis in analyses:
        yield f"### {markdown.text(analysis.title)}"
        yield markdown.text(analysis.sentence)
        arms = analysis.values[0]
        means = [f"mean (s.e.), {arm}" if analysis.treatment else "mean (s.e.)" for arm in arms]
        numbers = zip(analysis.effects, analysis.values, written(analysis.effects), strict=True)
        rows = [
            (effect.label, effect.seeds, *map(_mean, runs.values()), " ".join(shown), effect.status)
            for effect, runs, shown in numbers
        ]
        yield markdown.table(["design", "seeds", *means, "estimate and interval", "status"], rows)
    if analyses:
        yield from ("### How verdicts are reached", _VERDICTS)
    if any("padded" in analysis.method for analysis in analyses):
        yield _PADDED
    if any(each.code in settling.CODES for analysis in analyses for each in analysis.findings):
        yield _STILL_MOVING


def _mean(values: np.ndarray) -> str:
    """A mean, with its standard error in brackets if there are two values or more."""
    if len(values) < 2:
        return f"{values[0]:.4g}" if len(values) else ""
    return f"{values.mean():.4g} ({values.std(ddof=1) / len(values) ** 0.5:.2g})"


def _cautions(texts: Iterable[str]) -> Iterator[str]:
    lines = [f"- {markdown.text(text)}" for text in dict.fromkeys(texts)]
    if lines:
        yield from ("### Warnings and notes", "\n".join(lines))


def _copied(sections: Sequence[Section], *titles: str) -> Iterator[str]:
    for part in sections:
        if part.title in titles:
            yield from markdown.section(part, 3)
