"""`auto`, and each of its families as a method of its own."""

from typing import ClassVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from baselines.auto.bayesian_net import BayesianNet
from baselines.auto.boosting import BoostedTrees
from baselines.auto.components import Components
from baselines.auto.family import Family, Sample
from baselines.auto.formulas.family import Formulas
from baselines.auto.gaussian_process import GaussianProcess
from baselines.auto.log_splines import LogSplines
from baselines.auto.propensity import estimate_propensity
from baselines.auto.ridge_splines import RidgeSplines
from baselines.auto.single_index import SingleIndex
from baselines.auto.splines import SparseSplines
from baselines.auto.stacking import cross_validate, weigh
from baselines.contract import Traits, UpliftEstimator
from baselines.data import Array, UpliftData
from baselines.nuisance import clip_propensity

_LEVEL_ROWS = 100_000
_SAMPLER = ("baselines.auto.formulas.chain_kernel",)


class Stack(UpliftEstimator):
    """A constant effect, plus each family's variation about it, weighted by cross-validation.

    After `fit`, `weights_` maps the name of each family, and "constant", to its share.
    """

    families: ClassVar[tuple[type[Family], ...]]
    components_: Components | None = None
    """A saved model may have none."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit(self, data: UpliftData) -> None:
        self.unit_ = 1.0 if self.binary_ else float(data.outcome.std())
        self.members_: list[tuple[float, Family]] = []
        self.offset_, self.weights_ = 0.0, {"constant": 1.0}
        if np.ptp(data.outcome) > 0:
            # The matrices are too small to gain from threads, whose number would change rounding.
            with threadpool_limits(1):
                self._stack(data, np.random.default_rng(self.seed))

    def _stack(self, data: UpliftData, rng: np.random.Generator) -> None:
        x, treatment = self.encoder_.dense(data.features), data.treatment.astype(np.float64)
        self.components_ = Components().fit(x)
        x = self.components_.widen(x)
        outcome = data.outcome
        if not self.binary_:
            # Samplers amplify the last digits, which depend on the outcome's units.
            outcome = ((outcome - outcome.mean()) / self.unit_).astype(np.float32).astype(float)
        if data.propensity is None:
            propensity = estimate_propensity(x, treatment, rng)
        else:
            propensity = clip_propensity(data.propensity)
        sample = Sample(x, treatment, outcome, propensity, self.binary_)
        suited = [family for family in self.families if family.suits(sample)]
        held = cross_validate(suited or self.families, sample, rng)
        weights = weigh(held)

        levels, typical = held.levels.mean(axis=0), sample.at_most(_LEVEL_ROWS, rng).x
        varying = np.zeros(len(typical))
        self.weights_ = {"constant": max(0.0, float(1 - weights.effect.sum()))}
        self.weights_ |= {family.name: 0.0 for family in self.families}
        for index, (earlier, stream) in enumerate(
            zip(held.fits, rng.spawn(len(levels)), strict=True)
        ):
            family, weight = type(earlier[0]), float(weights.effect[index])
            self.weights_[family.name] = weight
            if weight > 0:
                fit = family().fit(sample, stream, earlier)
                effect = fit.effect(typical)
                levels[index] = effect.mean()
                varying += weight * effect
                self.members_.append((weight, fit))
        average = weights.settle_average(float(weights.outcome @ levels), varying.var())
        self.offset_ = float(average - weights.effect @ levels)

    def _predict(self, features: pd.DataFrame) -> Array:
        x = self.encoder_.dense(features)
        if self.components_ is not None:
            x = self.components_.widen(x)
        effect = np.full(len(x), self.offset_)
        for weight, fit in self.members_:
            effect += weight * fit.effect(x)
        return self.unit_ * effect


class Auto(Stack):
    """The default method. It has no settings."""

    families = (
        Formulas,
        SparseSplines,
        SingleIndex,
        RidgeSplines,
        LogSplines,
        GaussianProcess,
        BayesianNet,
        BoostedTrees,
    )
    traits = Traits(saveable=True, libraries=_SAMPLER, cost=4.0)


class AutoNoIndex(Stack):
    """`auto` without the single index, a family that contains IHDP's true surface."""

    families = tuple(family for family in Auto.families if family is not SingleIndex)
    traits = Auto.traits


class FormulasAlone(Stack):
    """Short sums of products of parametric curves, averaged over their posterior."""

    families = (Formulas,)
    traits = Traits(saveable=True, libraries=_SAMPLER, cost=2.0)


class SparseSplinesAlone(Stack):
    """Short sums of products of hinges and steps, averaged over their posterior."""

    families = (SparseSplines,)
    traits = Traits(saveable=True, cost=1.0)


class SingleIndexAlone(Stack):
    """Each arm as a learned curve of one weighted sum."""

    families = (SingleIndex,)
    traits = Traits(saveable=True, cost=0.3)


class RidgeSplinesAlone(Stack):
    """Sparse splines on the features and on directions that a small net finds."""

    families = (RidgeSplines,)
    traits = Traits(saveable=True, cost=2.0)


class LogSplinesAlone(Stack):
    """Sparse splines with a log link, for counts and spending."""

    families = (LogSplines,)
    traits = Traits(saveable=True, cost=1.0)


class BayesianNetAlone(Stack):
    """A small net with horseshoe priors, averaged over its posterior."""

    families = (BayesianNet,)
    traits = Traits(saveable=True, cost=2.0)


class GaussianProcessAlone(Stack):
    """Low-rank Gaussian processes for the baseline and the effect."""

    families = (GaussianProcess,)
    traits = Traits(saveable=True, cost=1.0)


class BoostedTreesAlone(Stack):
    """An R-learner on LightGBM, stopped early."""

    families = (BoostedTrees,)
    traits = Traits(saveable=True, cost=0.3)
