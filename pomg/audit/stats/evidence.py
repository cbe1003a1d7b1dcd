"""What the checks of a table of runs look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pomg.audit.stats.cells import Cells, Design
from pomg.audit.stats.intervals import Family
from pomg.audit.stats.result import Analysis


@dataclass(frozen=True, eq=False)
class Evidence:
    """An analysis before its findings, with the rows of its arms and what was made of them.

    Attributes:
        table: The rows, whose outcome is numbers on the scale that was analyzed.
        seed: The name of the table's column of seeds.
        effects: The comparisons behind `analysis.effects`.
        judged: Those behind the headline: the effects or, without a treatment, the contrasts.
        exact: No run drew anything.
        stated: The margin is the user's own.
    """

    analysis: Analysis
    table: pd.DataFrame
    seed: str
    cells: Cells
    effects: Family
    judged: Family
    looks: int
    exact: bool
    stated: bool

    @property
    def outcome(self) -> str:
        return self.analysis.outcome

    @property
    def designs(self) -> list[Design]:
        return [effect.design for effect in self.analysis.effects]

    @property
    def arms(self) -> list[Any]:
        return list(self.analysis.values[0])

    @property
    def cell_columns(self) -> list[str]:
        """The columns that name a design and an arm."""
        treatment = self.analysis.treatment
        return [*self.analysis.factors, *([treatment] if treatment else [])]

    @property
    def values(self) -> np.ndarray:
        """Every finite outcome."""
        return np.concatenate([runs for design in self.analysis.values for runs in design.values()])

    @property
    def errors(self) -> pd.Series | None:
        """Each row's error or empty text, if the table is an audit's."""
        return self.table["error"].fillna("") if {"digest", "error"} <= set(self.table) else None


def groups(table: pd.DataFrame, keys: Sequence[str]) -> Any:
    """The table by these columns, or as one group if there are none."""
    return table.groupby(list(keys) or np.zeros(len(table)), sort=False, observed=True)
