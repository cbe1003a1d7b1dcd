"""The input of the checks in `diagnostics.CHECKS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pomg.audit.stats.cells import Cells, Design, levels_in
from pomg.audit.stats.intervals import Family
from pomg.audit.stats.result import Analysis


@dataclass(frozen=True, eq=False)
class Evidence:
    """An analysis that has no findings yet, with the table and the comparisons behind it.

    Attributes:
        table: The rows, whose outcome is numbers on the scale that was analyzed.
        seed: The name of the table's column of seeds.
        effects: The comparisons behind `analysis.effects`.
        judged: Those behind the headline: the effects or, without a treatment, the contrasts.
        exact: Whether no run drew a random number.
        stated: Whether the user gave the margin.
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
        """The name of the outcome's column."""
        return self.analysis.outcome

    @property
    def designs(self) -> list[Design]:
        """The planned designs, in the order of the effects."""
        return [effect.design for effect in self.analysis.effects]

    @property
    def arms(self) -> list[Any]:
        """The control and the treated value, or `[None]` without a treatment."""
        return list(self.analysis.values[0])

    @property
    def cell_columns(self) -> list[str]:
        """The columns that name a design and an arm."""
        treatment = self.analysis.treatment
        return [*self.analysis.factors, *([treatment] if treatment else [])]

    def rows(self, levels: Design) -> np.ndarray:
        """For each row of the table, whether it has these levels of the `cell_columns`."""
        chosen = np.ones(len(self.table), bool)
        for name, level in levels.items():
            chosen &= self._levels[name] == level
        return chosen

    @cached_property
    def _levels(self) -> dict[str, np.ndarray]:
        return {name: np.array(levels_in(self.table, name), object) for name in self.cell_columns}

    @property
    def values(self) -> np.ndarray:
        """Every finite outcome."""
        return np.concatenate([runs for design in self.analysis.values for runs in design.values()])

    @property
    def errors(self) -> pd.Series | None:
        """Each row's error or empty text, if the table is an audit's."""
        return self.table["error"].fillna("") if {"digest", "error"} <= set(self.table) else None


def groups(table: pd.DataFrame, keys: Sequence[str]) -> Any:
    """Group the table by these columns. With no columns, all rows form one group."""
    return table.groupby(list(keys) or np.zeros(len(table)), sort=False, observed=True)
