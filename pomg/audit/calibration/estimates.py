"""Summarizes each design's posterior as estimates, intervals and sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np

from pomg.audit.calibration import comparison
from pomg.audit.calibration.fitting import Fitted
from pomg.audit.calibration.posterior import ENDS, LEAST_COVERAGE, LEVEL, Posterior
from pomg.audit.design.factors import Design
from pomg.audit.design.ranges import Range
from pomg.audit.stats.cells import label
from pomg.audit.stats.verdict import named, number
from pomg.kernel.fast import Array

UNIDENTIFIED = 0.75  # the share of the prior's interval that is left
ENTANGLED = 0.9  # the correlation of two parameters' draws
# An interval's gap to an end of the range, over its width. At the first, the draws in the gap are
# as dense as those in the interval.
AT_END, NEAR_END = ENDS[0] / LEVEL, 0.1
STILL_SHRINKING = 0.6  # the share of an interval that the last wave left
MUCH_WIDENED = 1.5


@dataclass(frozen=True, eq=False)
class Estimates:
    """The fits of all designs of a study, which share the `ranges` of their parameters."""

    designs: Sequence[Design]
    ranges: Sequence[Range]
    fits: Sequence[Fitted]

    @cached_property
    def ends(self) -> Array:
        """By design and parameter: the low end, estimate and high end, as shares of its range."""
        return np.array([_ends(fit.posterior)[: len(self.ranges)] for fit in self.fits])

    @cached_property
    def identified(self) -> Array:
        """By design and parameter, whether the interval is clearly narrower than the prior's."""
        widths = [_widths(fit.posterior)[: len(self.ranges)] for fit in self.fits]
        return np.array(widths) < UNIDENTIFIED * LEVEL

    def to_json(self) -> Iterator[dict[str, Any]]:
        """Plain data for each design: estimates, errors, modes, coverage and predictive checks."""
        for design, fit, identified in zip(self.designs, self.fits, self.identified, strict=True):
            found, count = fit.posterior, len(self.ranges)
            assert found.coverage is not None and found.widened is not None
            parameters = _values(self.ranges, _ends(found)[:count])
            coverage = {}
            for at, name in enumerate(parameters):
                parameters[name]["identified"] = bool(identified[at])
                coverage[name] = {
                    "covered": found.coverage[at].item(),
                    "widened": found.widened[at].item(),
                }
            yield {
                "design": design,
                "parameters": parameters,
                "errors": _values(found.errors.ranges, _ends(found)[count:]),
                "modes": [
                    {
                        "share": len(draws) / len(found.draws),
                        "parameters": _values(self.ranges, _quantiles(draws)[:count]),
                    }
                    for draws in _by_mode(found)
                ],
                "coverage": coverage,
                "check": fit.checks[0].to_json(),
                "held_out": fit.checks[1].to_json() if fit.checks[1:] else None,
            }

    @property
    def uncovered(self) -> str:
        """Why the estimates are withheld, if even widened intervals covered too seldom."""
        for at, span in enumerate(self.ranges):
            coverage = [
                fit.posterior.coverage[at]
                for fit in self.fits
                if fit.posterior.coverage is not None
            ]
            # An unidentified parameter's interval is about the prior's, and cannot be widened.
            short = (np.array(coverage) < LEAST_COVERAGE) & self.identified[:, at]
            if any(short):
                return (
                    f"Even when widened, the intervals of {span.name} held the truth in only "
                    f"{min(coverage):.0%} of held-out simulations{self._where(short)}. Raise "
                    "`points` under [fit], or narrow the ranges."
                )
        return ""

    def sentences(self) -> Iterator[str]:
        """Say whether the model fits the data, and what the data tell about its parameters."""
        yield from self._on_fit()
        yield from self._on_modes()
        yield from self._on_parameters()
        yield from self._on_trade_offs()
        yield from self._on_cuts()
        fixed = [not fit.has_chance for fit in self.fits]
        if any(fixed):
            yield f"The model has no chance of its own{self._where(fixed)}, or ignores its seed."
        coarse = [self._wants_points(fit) for fit in self.fits]
        if any(coarse):
            yield f"More `points` under [fit] would narrow the intervals{self._where(coarse)}."

    def warnings(self) -> Iterator[str]:
        """Warn of patterns of misfit, of ranges that are too narrow, and of failed runs."""
        yield from self._on_misfits()
        yield from self._on_ranges()
        failed = [bool(fit.failures) for fit in self.fits]
        if any(failed):
            failures = [failure for fit in self.fits for failure in fit.failures]
            yield (
                f"At {len(failures):,} points a run failed{self._where(failed)}, so the posterior "
                f"leaves such values out. The first: {failures[0]}"
            )

    def _where(self, chosen: Sequence[bool] | Array) -> str:
        """Such as " in 2 of 3 designs (...)", and nothing if that is all of them."""
        some = [design for design, yes in zip(self.designs, chosen, strict=True) if yes]
        return "" if all(chosen) else f" in {named(some, self.designs)}"

    def _on_fit(self) -> Iterator[str]:
        first, *held = zip(*(fit.checks for fit in self.fits), strict=True)
        missed = [check.ruled_out for check in first]
        doubted = [bool(fit.correlated or fit.partial) for fit in self.fits]
        if any(missed):
            check = first[missed.index(True)]
            yield (
                f"The model cannot reach the data{self._where(missed)}: even at the values that "
                f"fit best, {check.miss}. Its estimates there say only where it comes nearest."
            )
            if check.is_rough:
                yield "If that is an error of observation, name its `errors` under [observed]."
        elif any(doubted):
            yield (
                f"The model comes near the data, but misses them in a pattern"
                f"{self._where(doubted)}, so its intervals may not hold the true values."
            )
        else:
            everywhere = " in every design" if first[1:] else ""
            yield f"At its fitted values, the model could have given the data{everywhere}."
            yield from self._on_unnamed_errors()
        for checks in held:
            yield comparison.verdict(self.designs, checks, "The held-out data")

    def _on_unnamed_errors(self) -> Iterator[str]:
        largest = dict[str, float]()
        for found in (fit.posterior for fit in self.fits):
            sizes = _values(found.errors.ranges, _ends(found)[len(self.ranges) :])
            for name in found.errors.unnamed:
                largest[name] = max(largest.get(name, 0), sizes[f"noise.{name}"]["high"])
        if largest:
            listed = " and ".join(f"{number(size)} in {name}" for name, size in largest.items())
            yield (
                f"That allows for errors of observation, with a standard deviation of up to "
                f'{listed}. If the data are exact, write errors = "none" under [observed].'
            )

    def _on_misfits(self) -> Iterator[str]:
        for name in dict.fromkeys(series.name for fit in self.fits for series in fit.correlated):
            where = self._where([name in [s.name for s in fit.correlated] for fit in self.fits])
            yield (
                f"The residuals of {name} are correlated{where}: the model is too high or too low "
                "for rounds on end, which errors of observation do not explain. The intervals are "
                "too narrow. The model may lack a mechanism, or chance of its own."
            )
        for measure in dict.fromkeys(name for fit in self.fits for name in fit.partial):
            where = self._where([measure in fit.partial for fit in self.fits])
            yield (
                f"The counts of {measure} look as if only a part were reported{where}, and the "
                "estimates would then be off. To fit that share, write reported = [0.2, 1] under "
                '[observed]. If all are counted, write errors = "poisson" or "none".'
            )

    def _on_modes(self) -> Iterator[str]:
        several = [fit.posterior.modes.max() > 0 for fit in self.fits]
        if not any(several):
            return
        modes = _by_mode(self.fits[several.index(True)].posterior)
        ends = np.array([_quantiles(draws)[: len(self.ranges)] for draws in modes])
        at = int((ends[:, :, 0].max(axis=0) - ends[:, :, 2].min(axis=0)).argmax())
        span = self.ranges[at]
        places = " or ".join(number(span.at(share)) for share in ends[:, at, 1])
        yield (
            f"The posterior has {'two' if len(modes) == 2 else len(modes)} modes"
            f"{self._where(several)}: {span.name} is near {places}, and hardly between. The "
            "estimate is that of the largest mode, and the interval spans the gap."
        )

    def _on_parameters(self) -> Iterator[str]:
        ends, unknown = self.ends, dict[str, list[str]]()
        for span, identified in zip(self.ranges, self.identified.T, strict=True):
            if not identified.all():
                unknown.setdefault(self._where(~identified), []).append(span.name)
        for where, names in unknown.items():
            listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            yield f"The data leave {listed} unidentified{where}."
        apart = np.flatnonzero(ends[:, :, 0].max(axis=0) > ends[:, :, 2].min(axis=0))
        for at in apart.tolist():
            span, medians = self.ranges[at], ends[:, at, 1]
            least, most = (
                f"{number(span.at(medians[i]))} with {label(self.designs[int(i)])}"
                for i in (medians.argmin(), medians.argmax())
            )
            yield f"The estimate of {span.name} hangs on the design: it is {least}, and {most}."
        if len(ends) > 1 and not len(apart):
            yield "No estimate is known to hang on the design: the designs' intervals overlap."

    def _on_trade_offs(self) -> Iterator[str]:
        largest = [_by_mode(fit.posterior)[0] for fit in self.fits]
        for (a, one), (b, other) in combinations(enumerate(self.ranges), 2):
            tied = [_entangled(draws[:, a], draws[:, b]) for draws in largest]
            if any(tied):
                yield (
                    f"The data tell {one.name} and {other.name} apart poorly{self._where(tied)}: "
                    "a change in one makes up for a change in the other."
                )

    def _on_cuts(self) -> Iterator[str]:
        """Say where the range ends an interval, and not the data. Sound fits often have that."""
        for span, side, where in self._at_ends((self._gaps <= AT_END) & ~self._beyond):
            yield f"The interval of {span.name} stops at {where}; {side}er values might fit too."

    def _on_ranges(self) -> Iterator[str]:
        for span, side, where in self._at_ends((self._gaps <= NEAR_END) & self._beyond):
            yield (
                f"The draws of {span.name} gather at {where}, and the data point beyond it. If it "
                f"can be {side}er, widen the range."
            )

    @cached_property
    def _gaps(self) -> Array:
        """By design, end and parameter: how far the nearest mode's interval is, in its widths."""
        gaps = []
        for fit in self.fits:
            low, _, high = np.transpose([_quantiles(draws) for draws in _by_mode(fit.posterior)])
            gaps.append((np.array([low, 1 - high]) / (high - low + 1e-9)).min(axis=-1))
        return np.array(gaps)[..., : len(self.ranges)]

    @cached_property
    def _beyond(self) -> Array:
        """By design, end and parameter: whether the data speak against a value at that end."""
        past = np.array([fit.posterior.beyond for fit in self.fits])[..., : len(self.ranges)]
        return past | np.reshape([fit.checks[0].ruled_out for fit in self.fits], (-1, 1, 1))

    def _at_ends(self, chosen: Array) -> Iterator[tuple[Range, str, str]]:
        """Each identified parameter with an end that is `chosen`, that end, and its description."""
        for (at, span), (end, side) in product(enumerate(self.ranges), enumerate(("low", "high"))):
            designs = chosen[:, end, at] & self.identified[:, at]
            if designs.any():
                value = f"{getattr(span, side):g}{self._where(designs)}"
                yield span, side, f"the {side} end of its range, {value}"

    def _wants_points(self, fit: Fitted) -> bool:
        """Whether the last wave still narrowed an interval much, or one had to be widened much."""
        count, widened = len(self.ranges), fit.posterior.widened
        before, after = (_widths(wave)[:count] for wave in fit.waves[-2:])
        known = after < UNIDENTIFIED * LEVEL
        is_coarse = widened is not None and any(widened[:count][known] >= MUCH_WIDENED)
        return not fit.checks[0].ruled_out and (is_coarse or any(after < STILL_SHRINKING * before))


def _by_mode(found: Posterior) -> list[Array]:
    """The draws of each mode, the largest first."""
    modes = [found.draws[found.modes == mode] for mode in np.unique(found.modes)]
    return sorted(modes, key=len, reverse=True)


def _quantiles(draws: Array) -> Array:
    return np.quantile(draws, [ENDS[0], 0.5, ENDS[1]], axis=0).T


def _ends(found: Posterior) -> Array:
    """For each column, the interval of all draws around the median of the largest mode."""
    ends = _quantiles(found.draws)
    ends[:, 1] = np.clip(np.median(_by_mode(found)[0], axis=0), ends[:, 0], ends[:, 2])
    return ends


def _widths(found: Posterior) -> Array:
    """For each column, the width of its interval without the gaps between modes."""
    each = sum(np.ptp(_quantiles(draws), axis=1) for draws in _by_mode(found))
    return np.minimum(each, np.ptp(_quantiles(found.draws), axis=1))


def _values(ranges: Sequence[Range], ends: Array) -> dict[str, dict[str, Any]]:
    return {
        span.name: {"estimate": span.at(middle), "low": span.at(low), "high": span.at(high)}
        for span, (low, middle, high) in zip(ranges, ends.tolist(), strict=True)
    }


def _entangled(a: Array, b: Array) -> bool:
    return bool(np.ptp(a) and np.ptp(b) and abs(np.corrcoef(a, b)[0, 1]) > ENTANGLED)
