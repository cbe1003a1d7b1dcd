"""Checks on failed runs. The runs that are left can differ only because of which ones failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from pomg.audit.stats.cells import Design, label, spoken
from pomg.audit.stats.evidence import Evidence
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.verdict import count

FALSE_ALARMS = 0.01  # the chance of withholding a verdict where both sides fail alike
SUSPECT = 0.25  # a split of the failures that is this likely by chance calls for another look
ONE_SIDED = 5  # so many seeds that fail on one side, and none on the other, are no chance


@dataclass(frozen=True)
class _Side:
    """One side of a comparison. `lost` says for each of its runs, by seed, whether it failed."""

    name: str
    lost: pd.Series

    @property
    def by_seed(self) -> pd.Series:
        """A seed that fails in many designs is one piece of evidence."""
        return self.lost.groupby(level=0).mean()

    def __str__(self) -> str:
        return f"{self.lost.sum():,} of {count(len(self.lost), 'run')} with {self.name}"


@dataclass(frozen=True)
class _Split:
    """Two sides that should fail equally often. It is one of `tests` such pairs."""

    sides: tuple[_Side, _Side]
    tests: int
    where: str = ""

    @cached_property
    def p(self) -> float:
        """The chance of so uneven a split: by a sign test or, without shared seeds, Fisher's."""
        shares = pd.concat([side.by_seed for side in self.sides], axis=1)
        failing = (shares > 0).sum().to_numpy()
        seeds = shares.count().to_numpy()
        is_one_sided = failing.min() == 0 and failing.max() >= ONE_SIDED
        if self.tests == 1 and is_one_sided and seeds[failing.argmin()] >= seeds.max():
            return 0.0
        paired = shares.dropna().to_numpy()
        if not len(paired):
            table = np.column_stack([failing, seeds - failing])
            return float(self.tests * stats.fisher_exact(table).pvalue)
        signs = np.sign(paired[:, 1] - paired[:, 0])
        trials = int(np.abs(signs).sum())
        if not trials:
            return 1.0
        return float(self.tests * stats.binomtest(int((signs > 0).sum()), trials).pvalue)

    def __str__(self) -> str:
        return f"{self.sides[0]} and {self.sides[1]}{self.where}"


def failure_of_all(errors: pd.Series) -> Finding:
    """The finding that withholds a verdict because every run failed with these errors."""
    return Finding(
        "all-failed",
        "withheld",
        f"All {len(errors):,} runs failed. The first: {str(errors.iloc[0]).rstrip('.')}. Mend "
        "that, and run it again. With 0 workers, a debugger sees the runs.",
    )


def all_failed(evidence: Evidence) -> Iterator[Finding]:
    """Withhold the verdict if every run failed."""
    errors = evidence.errors
    if errors is not None and errors.all():
        yield failure_of_all(errors)


def uneven_failures(evidence: Evidence) -> Iterator[Finding]:
    """Withhold the verdict if more runs fail in one arm or, without a treatment, in one design."""
    errors = evidence.errors
    missing = ~np.isfinite(evidence.table[evidence.outcome])
    if not (evidence.analysis.headline and missing.any()):
        return
    side = "arm" if evidence.analysis.treatment else "design"
    # In an audit, a run can also lack its outcome without an error.
    failed = missing if errors is None else errors != ""
    split = _most_uneven(evidence, failed)
    if split and split.p < FALSE_ALARMS / 2:
        first = "" if errors is None else f" The first: {errors[failed].iloc[0].rstrip('.')}."
        yield Finding(
            "uneven-failures",
            "withheld",
            f"Failed runs differ by {side}: {split}.{first} Those that are left may differ for "
            "that reason alone. Give such runs an outcome, such as 0 for a collapse, or mend them.",
        )
        return
    split = _most_uneven(evidence, missing)
    if split and split.p < FALSE_ALARMS / 2:
        yield Finding(
            "uneven-gaps",
            "warning",
            f"Runs without a value of {evidence.outcome} differ by {side}: {split}. Those that "
            "are left may differ for that reason alone.",
        )
    elif split and split.p <= SUSPECT:
        yield Finding(
            "suspect-failures",
            "note",
            f"Runs without a value may differ by {side}, though chance could explain it: {split}.",
        )


def _most_uneven(evidence: Evidence, lost: pd.Series) -> _Split | None:
    """Of all that the headline compares, the pair whose `lost` runs differ most."""
    splits = _splits(evidence, lost.set_axis(evidence.table[evidence.seed]))
    tested = (each for each in splits if any(side.lost.any() for side in each.sides))
    return min(tested, key=lambda split: split.p, default=None)


def _splits(evidence: Evidence, lost: pd.Series) -> Iterator[_Split]:
    """The arms over all designs and in each or, without arms, each design and the reference."""
    analysis = evidence.analysis
    if not analysis.treatment:
        reference = _Side(label(analysis.reference), lost[evidence.rows(analysis.reference)])
        for design in (contrast.design for contrast in analysis.contrasts):
            other = _Side(label(design), lost[evidence.rows(design)])
            yield _Split((reference, other), len(analysis.contrasts))
        return

    def arm(value: object, design: Design) -> _Side:
        name = str(analysis.treatment)
        return _Side(f"{name} = {spoken(value)}", lost[evidence.rows(design | {name: value})])

    yield _Split((arm(analysis.control, {}), arm(analysis.treated, {})), 1)
    designs = evidence.designs
    for design in designs if len(designs) > 1 else ():
        sides = arm(analysis.control, design), arm(analysis.treated, design)
        yield _Split(sides, len(designs), f", in {label(design)}")
