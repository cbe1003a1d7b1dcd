"""Checks that add caveats, notes and advice to an analysis. `diagnostics.CHECKS` lists them."""

import math
from collections.abc import Iterator

from pomg.audit.stats.evidence import Evidence
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.intervals import FEW_SEEDS, SAME_SCALE
from pomg.audit.stats.margins import SHARE_OF_SPREAD, spread
from pomg.audit.stats.sequential import grew_by_looks
from pomg.audit.stats.variance import INSEPARABLE
from pomg.audit.stats.verdict import MOST_SEEDS, amount, count, named


def _run_counts(evidence: Evidence) -> list[int]:
    return [
        len(evidence.cells.runs(design, arm))
        for design in evidence.designs
        for arm in evidence.arms
    ]


def _grew_by_looks(evidence: Evidence) -> bool:
    return grew_by_looks(_run_counts(evidence), evidence.looks)


def gaps(evidence: Evidence) -> list[str]:
    """Sentences on the runs and designs that are missing from the table."""
    comparisons, listed, sentences = evidence.effects.comparisons, sum(_run_counts(evidence)), []
    finite = sum(len(cell.seeds) for c in comparisons for _, cell in c.terms)
    used = sum(
        len(sample.seeds) * (len(evidence.arms) if c.paired else 1)
        for c in comparisons
        for sample in c.samples
    )
    if listed > finite:
        lost = count(listed - finite, "run")
        sentences.append(f"Left out for having no finite outcome: {lost} of {listed}.")
    if finite > used:
        sentences.append(
            f"Left out for having no partner on the same seed: {count(finite - used, 'run')}."
        )
    absent = [effect.design for effect in evidence.analysis.effects if not effect.seeds]
    if absent:
        sentences.append(f"There are no usable runs for {named(absent, evidence.designs)}.")
    counts = [c.seeds for c in comparisons if c.seeds]
    if len(set(counts)) > 1 and not _grew_by_looks(evidence):
        sentences.append(f"The designs have from {min(counts)} to {max(counts)} usable seeds.")
    return sentences


def missing_runs(evidence: Evidence) -> Iterator[Finding]:
    """Say that the verdict is conditional on the runs that succeeded, and list what is missing."""
    if evidence.analysis.complete:
        return
    yield Finding("incomplete", "caveat", "This is conditional on the runs that succeeded.")
    yield from (Finding("missing-runs", "note", text) for text in gaps(evidence))
    for alike in evidence.cells.lookalikes():
        text = f"{' and '.join(map(repr, alike))} count as different levels. Is one a typo?"
        yield Finding("lookalike-levels", "note", text)


def few_seeds(evidence: Evidence) -> Iterator[Finding]:
    """Note a single seed, unpaired arms, and how rare an event the seeds could have missed."""
    if evidence.exact:
        return
    effects = evidence.analysis.effects
    single = [effect.design for effect in effects if effect.seeds == 1]
    if single:
        yield Finding(
            "one-seed",
            "note",
            f"There is only one seed for {named(single, evidence.designs)}. An interval or a "
            "variance share needs at least two.",
        )
    if not all(c.paired for c in evidence.judged.comparisons):
        sides = "arms" if evidence.analysis.treatment else "designs"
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
    rows = zip(evidence.designs, evidence.effects.comparisons, strict=True)
    same = [design for design, c in rows if c.constant]
    if same:
        yield Finding(
            "constant",
            "note",
            f"Every seed gave the same result in {named(same, evidence.designs)}. That does not "
            "prove determinism.",
        )


def censoring(evidence: Evidence) -> Iterator[Finding]:
    """Name the designs in which most runs end before the timed event, and advise longer runs."""
    censored = [effect.design for effect in evidence.analysis.judged if effect.censored]
    if censored:
        yield Finding(
            "censored",
            "caveat",
            f"Most runs end before {evidence.outcome} is reached in "
            f"{named(censored, evidence.designs)}, so the times are not known.",
        )
        yield Finding(
            "longer-runs",
            "advice",
            "Raise `rounds` until most runs reach the threshold, or take the measure's final value "
            "as the outcome. More seeds would not help.",
        )


def default_margin(evidence: Evidence) -> Iterator[Finding]:
    """Report a default margin, and withdraw `vanishes` where designs may differ in scale only."""
    analysis = evidence.analysis
    if evidence.stated or analysis.margin is None or not analysis.headline:
        return
    source = (
        f"a fifth of the spread of {analysis.quantity} between runs, in the design where that is "
        "least"
    )
    if not spread([cell for c in evidence.effects.comparisons for _, cell in c.terms]):
        source = f"an arbitrary number, since {analysis.quantity} does not vary"
    yield Finding(
        "default-margin",
        "note",
        f"No margin was given, so it is {amount(analysis.margin)}: {source}. Give the smallest "
        "effect that matters to you as `margin`.",
    )
    if analysis.verdict == "vanishes" and not _is_absent_somewhere(evidence):
        text = "The designs may differ in scale only, and no margin says what is too small."
        yield Finding("scale", "inconclusive", text)
        text = "Give the smallest effect that matters to you as `margin`."
        yield Finding("state-margin", "advice", text)


def _is_absent_somewhere(evidence: Evidence) -> bool:
    """Whether a design shows no effect, where one of about its scale has a large effect."""
    absent, large = [], []  # the scales of such designs
    for effect, c in zip(evidence.analysis.effects, evidence.effects.comparisons, strict=True):
        if effect.low is None or effect.high is None:
            continue
        (_, treated), (_, control) = c.terms
        least = max(effect.low, -effect.high)  # the interval's distance from zero
        if effect.status == "negligible" and least <= c.rounding:
            # An effect that is zero on every seed is absent at any scale.
            absent.append(math.inf if c.constant else spread([control]))
        elif effect.status != "negligible" and least > SHARE_OF_SPREAD * spread([control, treated]):
            large.append(spread([control]))
    return bool(absent and large) and min(large) <= SAME_SCALE * max(absent)


def more_seeds(evidence: Evidence) -> Iterator[Finding]:
    """Say how many more seeds would decide an inconclusive verdict."""
    seeds = [c.seeds for c in evidence.judged.comparisons]
    if evidence.analysis.headline != "inconclusive" or min(seeds) < 2:
        return
    needed = evidence.analysis.seeds_needed
    if needed is None and any(c.censored for c in evidence.judged.comparisons):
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
    if evidence.looks > 1:
        caveat = "Looks beyond the planned ones make"
    yield Finding(
        "more-seeds",
        "advice",
        f"About {count(needed - max(seeds), 'more seed')} ({needed:,} in all) would decide, if "
        f"means and spreads stay as they are. {caveat} false verdicts more likely.",
    )


def method(evidence: Evidence) -> Iterator[Finding]:
    """Note an incomplete cross of factors, and how planned looks shared the error rate."""
    if INSEPARABLE in evidence.analysis.variance:
        yield Finding(
            "inseparable",
            "note",
            "The designs are not a full cross, so each variance share is what that term alone "
            f"explains; the rest of the spread between designs is listed as {INSEPARABLE}.",
        )
    if evidence.looks > 1:
        rate = (1 - evidence.analysis.level) * evidence.looks
        text = f"The error rate of {rate:.3g} is divided among {evidence.looks} planned looks."
        yield Finding("looks", "note", text)
    if _grew_by_looks(evidence):
        sizes = _run_counts(evidence)
        text = f"Undecided designs got more seeds: each has {min(sizes)} to {max(sizes):,}."
        yield Finding("grown", "note", text)
