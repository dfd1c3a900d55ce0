"""A causal forest on LightGBM's histogram trees.

The outcome and the treatment are first reduced to residuals, by cross-fitting. A tree on the
ratio of the two, weighted by the squared treatment residual, then minimises the R-loss of Nie and
Wager (2021). Trees grow on halves of the rows, and the other halves decide how far their leaves
are shrunk, and whether a further forest on the remaining error helps.
"""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from baselines.contract import SearchSpace, Traits, UpliftEstimator
from baselines.data import Array, UpliftData, shuffled_by_group
from baselines.errors import InputError
from baselines.residuals import cross_fitted, labelled
from baselines.trees import MAX_LEAVES, Forest, Tree, by_column

if TYPE_CHECKING:
    from lightgbm import Dataset

_HALVINGS = 4
_CHUNK_ROWS = 65_536
_MARGIN = 1e-3
"""The R-loss has no inverse weights to bound: this only keeps a residual away from 0."""
_SHRINKAGE = np.array([0.0, 0.01, 0.03, 0.1, 0.3, 1.0])
"""Penalties tried, as shares of the weight that a tree was grown on."""
_SCALES = (0.1, 2.0)
"""Bounds on a forest's scale. The floor keeps a ranking where the signal is too weak to prove."""


class HistForest(UpliftEstimator):
    """Causal forests grown on binned features, shrunk as far as held-out rows advise."""

    traits = Traits(saveable=True, cost=0.5)
    search_space: ClassVar[SearchSpace] = {
        "leaves": [32, 8],
        "feature_share": [0.8, 0.4],
        "min_leaf_rows": [5, 50],
    }

    def __init__(
        self,
        trees: int = 96,
        leaves: int = 32,
        min_leaf_rows: int = 5,
        feature_share: float = 0.8,
        forests: int = 3,
        seed: int = 0,
    ) -> None:
        self.trees = trees
        self.leaves = leaves
        self.min_leaf_rows = min_leaf_rows
        self.feature_share = feature_share
        self.forests = forests
        self.seed = seed

    def _fit(self, data: UpliftData) -> None:
        from lightgbm import Dataset

        rng = np.random.default_rng(self.seed)
        matrix = self.encoder_.dense(data.features, one_hot=False)
        numeric = matrix.shape[1] - len(self.encoder_.text_)
        binned = Dataset(
            matrix,
            np.zeros(len(matrix)),
            categorical_feature=list(range(numeric, matrix.shape[1])),
            params=self._settings(rng),
            free_raw_data=True,
        ).construct()

        # A matrix product's rounding depends on its threads, and rounding can move a split.
        with threadpool_limits(1, user_api="blas"):
            folds = _folds(data.treatment, 5 if len(data) < 10_000 else 3, rng)
            shared = matrix[:, :numeric], binned
            outcome = data.outcome - cross_fitted(*shared, data.outcome, folds, self._settings(rng))
            propensity = data.propensity
            if propensity is None:
                propensity = cross_fitted(*shared, data.treatment, folds, self._settings(rng))
            treatment = data.treatment - np.clip(propensity, _MARGIN, 1 - _MARGIN)

            weight = treatment**2 / np.mean(treatment**2)
            ratio = outcome / treatment
            self.average_ = float(np.average(ratio, weights=weight))
            error = ratio - self.average_
            trees: list[tuple[Tree, Array]] = []
            for _ in range(self.forests):
                grown, explained, is_proven = self._forest(
                    matrix, binned, error, weight, data.treatment, rng
                )
                if is_proven or not trees:
                    shift = np.average(explained, weights=weight)
                    trees += grown
                    self.average_ -= float(shift)
                    error = error - (explained - shift)
                if not is_proven:
                    break
        self.forest_ = Forest.of(trees)

    def _forest(
        self,
        matrix: Array,
        binned: Dataset,
        target: Array,
        weight: Array,
        treatment: Array,
        rng: np.random.Generator,
    ) -> tuple[list[tuple[Tree, Array]], Array, bool]:
        """Return trees with leaf values, out-of-bag predictions, and whether these beat chance."""
        trees, values = [], []
        held_out = np.zeros((len(_SHRINKAGE), len(target)), np.float32)
        unit = np.sqrt(np.average(target**2, weights=weight)) or 1.0
        target = target / unit
        for _ in range(_HALVINGS):
            halves = _folds(treatment, 2, rng)
            grown = [self._grow(labelled(binned, rows, target, weight), rng) for rows in halves]
            leaves = _leaves(grown[0] + grown[1], matrix)
            for side, group in enumerate(grown):
                inside, outside = halves[side], halves[1 - side]
                weights, totals = weight[inside], (weight * target)[inside]
                predicted = np.zeros((len(outside), len(_SHRINKAGE)), np.float32)
                for tree, leaf in zip(group, leaves[side * len(grown[0]) :], strict=False):
                    own, size = leaf[inside], len(tree.feature) + 1
                    sums = np.bincount(own, totals, size), np.bincount(own, weights, size)
                    value = tree.shrunk_means(*sums, _SHRINKAGE * weights.sum()) / len(group)
                    predicted += value.astype(np.float32).take(leaf[outside], axis=0)
                    trees.append(tree)
                    values.append(value / (2 * _HALVINGS))
                held_out[:, outside] += predicted.T / _HALVINGS

        gains, scales, proofs = zip(*(_calibrate(p, target, weight) for p in held_out), strict=True)
        best = int(np.argmax(gains))
        scale = np.float64(unit * scales[best])
        chosen = [scale * value[:, best] for value in values]
        return list(zip(trees, chosen, strict=True)), scale * held_out[best], proofs[best]

    def _grow(self, rows: Dataset, rng: np.random.Generator) -> list[Tree]:
        from lightgbm import Booster

        settings = self._settings(rng) | {
            "boosting": "rf",
            "num_leaves": self.leaves,
            "min_data_in_leaf": max(self.min_leaf_rows, rows.num_data() // 500),
            # Weights average 1. Where one arm is rare, rows of the other weigh almost nothing.
            "min_sum_hessian_in_leaf": self.min_leaf_rows,
            "feature_fraction": min(1, max(self.feature_share, 3 / rows.num_feature())),
            "bagging_fraction": 0.7,
            "bagging_freq": 1,
        }
        booster = Booster(settings, rows)
        for _ in range(-(-self.trees // (2 * _HALVINGS))):
            booster.update()
        return [Tree.from_lightgbm(t["tree_structure"]) for t in booster.dump_model()["tree_info"]]

    def _predict(self, features: pd.DataFrame) -> Array:
        return self.average_ + self.forest_.predict(self.encoder_.dense(features, one_hot=False))

    def _settings(self, rng: np.random.Generator) -> dict[str, Any]:
        return {
            "objective": "l2",
            "metric": "none",
            "max_bin": 63,
            "bin_construct_sample_cnt": 20_000,
            "data_random_seed": 1,
            "feature_pre_filter": False,
            "max_cat_to_onehot": 256,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,  # trials run side by side, and OpenMP crawls on a busy machine
            "seed": int(rng.integers(2**31)),
            "verbosity": -1,
        }

    def check_parameters(self) -> None:
        if not 2 <= self.leaves <= MAX_LEAVES:
            raise InputError(f"leaves must be from 2 to {MAX_LEAVES}, not {self.leaves}.")
        if not 0 < self.feature_share <= 1:
            raise InputError(f"feature_share must be above 0 and at most 1: {self.feature_share}.")
        for name in ("trees", "min_leaf_rows", "forests"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1, not {getattr(self, name)}.")


def _folds(treatment: Array, count: int, rng: np.random.Generator) -> list[Array]:
    """Deal each arm's rows into sorted folds."""
    order = shuffled_by_group(treatment, rng)
    return [np.sort(order[fold::count]) for fold in range(count)]


def _leaves(trees: list[Tree], matrix: Array) -> Array:
    leaves = np.empty((len(trees), len(matrix)), np.uint8)
    for start in range(0, len(matrix), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        columns = by_column(matrix[rows])
        for tree, leaf in zip(trees, leaves, strict=True):
            leaf[rows] = tree.leaves(columns)
    return leaves


def _calibrate(held_out: Array, target: Array, weight: Array) -> tuple[float, float, bool]:
    """Return the predictions' gain in R-loss, their scale, and whether they beat chance."""
    centred = held_out - np.average(held_out, weights=weight)
    products = weight * target * centred
    covariance, variance = products.sum(), max(weight @ centred**2, 1e-300)
    scale = float(np.clip(covariance / variance, *_SCALES))
    z = covariance / (np.linalg.norm(products) or 1.0)
    trust = 1 - 1 / z**2 if z > 1 else 0.0
    return 2 * scale * covariance - scale**2 * variance, max(scale * trust, _SCALES[0]), bool(z > 2)
