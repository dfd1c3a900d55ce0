"""A fitted formula, and the average of many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from baselines.auto.formulas import layout as at
from baselines.auto.terms import BOTH, CONTROL, TREATED
from baselines.data import Array
from baselines.errors import InputError


@dataclass
class Formula:
    """A sum of terms, each for one arm or both."""

    terms: Array
    arms: Array
    coefficients: Array

    @classmethod
    def average(cls, formulas: Sequence[Self]) -> Self:
        parts = zip(*((f.terms, f.arms, f.coefficients) for f in formulas), strict=True)
        terms, arms, coefficients = map(np.concatenate, parts)
        return cls(terms, arms, coefficients / len(formulas))

    def without(self, arm: int) -> Self:
        kept = self.arms != arm
        return type(self)(self.terms[kept], self.arms[kept], self.coefficients[kept])

    def scores(self, columns: Array) -> Array:
        """Return the sums without and with treatment, as (2, rows)."""
        from baselines.auto.formulas.values_kernel import add_terms

        if not self._is_sound(len(columns)):
            raise InputError("The model is damaged: one of its formulas cannot be read.")
        sums = np.zeros((3, columns.shape[1]))
        add_terms(self.terms, self.arms, self.coefficients, columns, sums)
        return np.asarray(sums[BOTH] + sums[[CONTROL, TREATED]])

    def _is_sound(self, width: int) -> bool:
        """The arrays may come from a file, and compiled code checks no index."""
        count = len(self.coefficients)
        if self.terms.shape != (count, at.MAX_FACTORS, at.FIELDS) or self.arms.shape != (count,):
            return False
        factors = self.terms[self.terms[..., at.SHAPE] != at.ABSENT]
        limits = (
            (self.arms, CONTROL),
            (factors[:, at.SHAPE], at.TABLE),
            (factors[:, at.SIZE], at.MAX_COLUMNS),
            (factors[:, at.COLUMNS : at.WEIGHTS], width - 1),
        )
        return all(((values >= 0) & (values <= most)).all() for values, most in limits)


class Guide:
    """An earlier estimate of the untreated outcome, which the effect may then be a curve of."""

    def fit(self, draws: Sequence[Formula], columns: Array) -> Self:
        self.formula_ = Formula.average(draws).without(TREATED)
        values = self.formula_.scores(columns)[0]
        self.centre_, self.spread_ = float(values.mean()), float(values.std()) + 1e-6
        self.limits_ = np.quantile(values, [0.001, 0.999])
        return self

    def fill(self, columns: Array) -> Array:
        """Write the estimate to the last column."""
        values = np.clip(self.formula_.scores(columns)[0], *self.limits_)
        columns[-1] = (values - self.centre_) / self.spread_
        return columns
