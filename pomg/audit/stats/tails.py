"""Checks on outcomes whose mean a few extreme runs decide, and on the log scale that suits them."""

from collections.abc import Iterator

import numpy as np

from pomg.audit.stats.evidence import Evidence
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.verdict import named, number, status_of

HEAVY_SKEW = 2  # an exponential distribution's
FURTHER = 4  # under a Pareto law of index 1, four times the seeds reach four times as far


def _skew(values: np.ndarray) -> float:
    centered = (values - values.mean()) / (np.ptp(values) or 1)
    return float((centered**3).mean() / (centered.var() ** 1.5 or 1))


def _is_tamed(runs: np.ndarray, logs: np.ndarray) -> bool:
    """Whether the runs have a long upper tail, which their logarithms do not have."""
    return _skew(runs) > max(HEAVY_SKEW, 1.5 * _skew(logs))


def _suits_log1p(values: np.ndarray) -> bool:
    """Whether they are counts, or reach well above 1. Below 1, log(1 + x) is nearly x."""
    return bool(np.allclose(values, values.round(), 0, 1e-6) or np.quantile(values, 0.9) > 1)


def log_scale(evidence: Evidence) -> Iterator[Finding]:
    """Translate effects on a log scale into ratios, and refuse log1p where it gives no ratios."""
    analysis, name = evidence.analysis, evidence.outcome
    estimates = [effect.estimate for effect in analysis.effects if effect.estimate is not None]
    if analysis.scale == "linear" or not analysis.headline or not estimates:
        return
    if analysis.scale == "log1p" and not _suits_log1p(np.expm1(evidence.values)):
        yield Finding(
            "log-scale",
            "withheld",
            f'The scale "log1p" is for counts, but {name} is a fraction below 1 in most runs, so '
            "even a halving would seem small. Measure it as a count, or leave out the scale.",
        )
    elif analysis.treatment:
        ends = dict.fromkeys(map(number, np.exp([min(estimates), max(estimates)])))
        what = name if analysis.scale == "log" else f"1 + {name}"
        yield Finding(
            "log-scale",
            "note",
            f"On a log scale, a difference of 0.1 is about 10%. The estimates multiply {what} by "
            f"{' to '.join(ends)}.",
        )


def heavy_tail(evidence: Evidence) -> Iterator[Finding]:
    """Advise a log scale if a few extreme runs keep the verdict inconclusive."""
    analysis = evidence.analysis
    if analysis.headline != "inconclusive" or analysis.scale != "linear":
        return
    for effect, comparison in zip(analysis.judged, evidence.judged.comparisons, strict=True):
        if effect.status != "undecided" or effect.seeds < 3:
            continue
        runs = max((cell.values for _, cell in comparison.terms), key=np.var)
        step = _log_advice(runs, evidence.values)
        if step:
            yield Finding(
                "heavy-tail",
                "advice",
                f"A few extreme runs decide the mean of {evidence.outcome}, so more seeds help "
                f"little. Take it on a log scale: {step}, and a margin such as 0.1, which is about "
                "10%.",
            )
            return


def _log_advice(runs: np.ndarray, every: np.ndarray) -> str:
    """How to put heavy-tailed runs on a log scale that suits `every` value, or else empty text."""
    if every.min() > 0 and _is_tamed(runs, np.log(runs)):
        return 'give the outcome scale = "log"'
    if every.min() >= 0 and _suits_log1p(every) and _is_tamed(runs, np.log1p(runs)):
        return 'give the outcome scale = "log1p"'
    sizes = runs - runs.min() if _skew(runs) > 0 else runs.max() - runs
    usual = np.median(sizes[sizes > 0]) if sizes.any() else np.inf
    # A few collapses are far from the rest too, but no tail leads out to them.
    is_gradual = np.quantile(sizes, 0.95) > FURTHER * usual
    if is_gradual and _is_tamed(sizes, np.log1p(sizes / usual)):
        return 'measure it as a size or a count that starts at 0, give it scale = "log1p"'
    return ""


def long_tail(evidence: Evidence) -> Iterator[Finding]:
    """Name the decided designs that one seed, far out in their long tail, would leave undecided.

    Where extreme seeds decide a mean, most samples have too few of them, and so err the same way.
    """
    analysis, doubtful = evidence.analysis, []
    if analysis.headline in (None, "inconclusive") or not analysis.margin:
        return
    for effect, comparison in zip(analysis.judged, evidence.judged.comparisons, strict=True):
        if effect.status == "undecided" or effect.low is None or effect.high is None:
            continue
        for values in (s.values for s in comparison.samples if not comparison.flat(s)):
            farthest = max(values - values.mean(), key=abs)
            shift = FURTHER * farthest / len(values)
            moved = status_of((effect.low + shift, effect.high + shift), analysis.margin)
            if abs(_skew(values)) > HEAVY_SKEW and moved != effect.status:
                doubtful.append(effect.design)
                break
    if doubtful:
        yield Finding(
            "long-tail",
            "note",
            f"A few seeds lie far from the rest in {named(doubtful, evidence.designs)}. One more, "
            f"{FURTHER} times as far out as the farthest, would leave the result there undecided.",
        )
