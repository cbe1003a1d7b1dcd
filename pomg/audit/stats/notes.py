"""Checks that tell a reader how far to trust an analysis, and what to do next."""

from collections.abc import Iterator

import numpy as np

from pomg.audit.stats.evidence import Evidence
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.intervals import FEW_SEEDS
from pomg.audit.stats.margins import SHARE_OF_SPREAD, spread
from pomg.audit.stats.sequential import grew_by_looks
from pomg.audit.stats.variance import INSEPARABLE
from pomg.audit.stats.verdict import MOST_SEEDS, amount, count, named, number

HEAVY_SKEW = 2  # an exponential distribution's


def _sizes(found: Evidence) -> list[int]:
    return [len(found.cells.runs(design, arm)) for design in found.designs for arm in found.arms]


def _grown(found: Evidence) -> bool:
    return grew_by_looks(_sizes(found), found.looks)


def gaps(found: Evidence) -> list[str]:
    """What is missing from the table."""
    comparisons, listed, said = found.effects.comparisons, sum(_sizes(found)), []
    finite = sum(len(cell.seeds) for c in comparisons for _, cell in c.terms)
    used = sum(
        len(sample.seeds) * (len(found.arms) if c.paired else 1)
        for c in comparisons
        for sample in c.samples
    )
    if listed > finite:
        lost = count(listed - finite, "run")
        said.append(f"Left out for having no finite outcome: {lost} of {listed}.")
    if finite > used:
        said.append(
            f"Left out for having no partner on the same seed: {count(finite - used, 'run')}."
        )
    if absent := [effect.design for effect in found.analysis.effects if not effect.seeds]:
        said.append(f"There are no usable runs for {named(absent, found.designs)}.")
    counts = [c.seeds for c in comparisons if c.seeds]
    if len(set(counts)) > 1 and not _grown(found):
        said.append(f"The designs have from {min(counts)} to {max(counts)} usable seeds.")
    return said


def missing_runs(found: Evidence) -> Iterator[Finding]:
    if found.analysis.complete:
        return
    yield Finding("incomplete", "caveat", "This is conditional on the runs that succeeded.")
    yield from (Finding("missing-runs", "note", text) for text in gaps(found))
    for alike in found.cells.lookalikes():
        text = f"{' and '.join(map(repr, alike))} count as different levels. Is one a typo?"
        yield Finding("lookalike-levels", "note", text)


def few_seeds(found: Evidence) -> Iterator[Finding]:
    """What the seeds that were played cannot show."""
    if found.exact:
        return
    effects = found.analysis.effects
    if single := [effect.design for effect in effects if effect.seeds == 1]:
        yield Finding(
            "one-seed",
            "note",
            f"There is only one seed for {named(single, found.designs)}. An interval or a variance "
            "share needs at least two.",
        )
    if not all(c.paired for c in found.judged.comparisons):
        sides = "arms" if found.analysis.treatment else "designs"
        text = f"Some or all {sides} share no seeds, so they are compared unpaired."
        yield Finding("unpaired", "note", text)
    fewest = min((effect.seeds for effect in effects if effect.seeds > 1), default=0)
    if not fewest:
        return
    # At this chance, all of so many seeds miss the event in one study of twenty.
    share = 1 - 0.05 ** (1 / fewest)
    text = (
        f"With {fewest:,} seeds, an event in up to {100 * share:.2g}% of runs could have gone "
        "unseen."
    )
    if fewest < FEW_SEEDS:
        text += f" Below {FEW_SEEDS} seeds, the intervals can therefore be too narrow."
    yield Finding("unseen", "note", text)
    rows = zip(found.designs, found.effects.comparisons, strict=True)
    if same := [design for design, c in rows if c.constant]:
        yield Finding(
            "constant",
            "note",
            f"Every seed gave the same result in {named(same, found.designs)}. That does not "
            "prove determinism.",
        )


def censoring(found: Evidence) -> Iterator[Finding]:
    analysis = found.analysis
    judged = analysis.effects if analysis.treatment else analysis.contrasts
    if hidden := [effect.design for effect in judged if effect.censored]:
        yield Finding(
            "censored",
            "caveat",
            f"Most runs end before {found.outcome} is reached in {named(hidden, found.designs)}, "
            "so the times are not known.",
        )
        yield Finding(
            "longer-runs",
            "advice",
            "Raise `rounds` until most runs reach the threshold, or take the measure's final value "
            "as the outcome. More seeds would not help.",
        )


def default_margin(found: Evidence) -> Iterator[Finding]:
    """Say what the margin is, and keep it from making an effect vanish that is only smaller."""
    analysis = found.analysis
    if found.stated or analysis.margin is None or not analysis.headline:
        return
    yield Finding(
        "default-margin",
        "note",
        f"No margin was given, so it is {amount(analysis.margin)}: a fifth of the spread of "
        f"{analysis.quantity} between runs, in the design where that is least. Give the smallest "
        "effect that matters to you as `margin`.",
    )
    if analysis.verdict != "vanishes":
        return
    absent = large = False
    for effect, c in zip(analysis.effects, found.effects.comparisons, strict=True):
        if effect.low is None or effect.high is None:
            continue
        own = SHARE_OF_SPREAD * spread([cell for _, cell in c.terms])
        least = max(effect.low, -effect.high)  # the interval's distance from zero
        absent |= effect.status == "negligible" and least <= c.rounding
        large |= effect.status != "negligible" and least > own
    if not (absent and large):
        text = "The designs may differ in scale only, and no margin says what is too small."
        yield Finding("scale", "inconclusive", text)
        text = "Give the smallest effect that matters to you as `margin`."
        yield Finding("state-margin", "advice", text)


def log_scale(found: Evidence) -> Iterator[Finding]:
    analysis = found.analysis
    estimates = [effect.estimate for effect in analysis.effects if effect.estimate is not None]
    if analysis.scale == "linear" or not analysis.treatment or not estimates:
        return
    ends = dict.fromkeys(map(number, np.exp([min(estimates), max(estimates)])))
    what = found.outcome if analysis.scale == "log" else f"1 + {found.outcome}"
    yield Finding(
        "log-scale",
        "note",
        f"On a log scale, a difference of 0.1 is about 10%. The estimates multiply {what} by "
        f"{' to '.join(ends)}.",
    )


def _skew(values: np.ndarray) -> float:
    centered = (values - values.mean()) / (np.ptp(values) or 1)
    return float((centered**3).mean() / (centered.var() ** 1.5 or 1))


def heavy_tail(found: Evidence) -> Iterator[Finding]:
    """Advise a log scale where it would tame the runs that keep the verdict open."""
    analysis = found.analysis
    if analysis.headline != "inconclusive" or analysis.scale != "linear":
        return
    if not len(found.values) or found.values.min() < 0:
        return
    scale, log = ("log", np.log) if found.values.min() > 0 else ("log1p", np.log1p)
    judged = analysis.effects if analysis.treatment else analysis.contrasts
    for effect, comparison in zip(judged, found.judged.comparisons, strict=True):
        if effect.status != "undecided" or effect.seeds < 3:
            continue
        runs = max((cell.values for _, cell in comparison.terms), key=np.var)
        if _skew(runs) > max(HEAVY_SKEW, 1.5 * _skew(log(runs))):
            yield Finding(
                "heavy-tail",
                "advice",
                f"A few very large runs decide the mean of {found.outcome}, so more seeds help "
                f'little. Take it on a log scale: give the outcome scale = "{scale}", and a margin '
                "such as 0.1, which is about 10%.",
            )
            return


def more_seeds(found: Evidence) -> Iterator[Finding]:
    seeds = [c.seeds for c in found.judged.comparisons]
    if found.analysis.headline != "inconclusive" or min(seeds) < 2:
        return
    needed = found.analysis.seeds_needed
    if needed is None and any(c.censored for c in found.judged.comparisons):
        return
    if needed is None:
        yield Finding(
            "more-seeds",
            "advice",
            f"Even {MOST_SEEDS:,} seeds would not decide if the estimates stay where they are: "
            "some are too close to the margin. Report the intervals.",
        )
        return
    caveat = "Plan the looks first: adding seeds until the verdict is clear makes"
    if found.looks > 1:
        caveat = "Looks beyond the planned ones make"
    yield Finding(
        "more-seeds",
        "advice",
        f"About {count(needed - max(seeds), 'more seed')} ({needed:,} in all) would decide, if "
        f"means and spreads stay as they are. {caveat} false verdicts more likely.",
    )


def method(found: Evidence) -> Iterator[Finding]:
    if INSEPARABLE in found.analysis.variance:
        yield Finding(
            "inseparable",
            "note",
            "The designs are not a full cross, so each variance share is what that term alone "
            f"explains; the rest of the spread between designs is listed as {INSEPARABLE}.",
        )
    if found.looks > 1:
        rate = (1 - found.analysis.level) * found.looks
        text = f"The error rate of {rate:.3g} is divided among {found.looks} planned looks."
        yield Finding("looks", "note", text)
    if _grown(found):
        sizes = _sizes(found)
        text = f"Undecided designs got more seeds: each has {min(sizes)} to {max(sizes):,}."
        yield Finding("grown", "note", text)
