"""What people do without an uplift model: follow a short rule, or target likely responders."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from baselines.contract import Traits, UpliftEstimator
from baselines.data import Array, UpliftData
from baselines.nuisance import propensity_of
from baselines.trees import Forest, Tree

type Condition = tuple[int, float, bool]
"""A column of the encoded features, a cut, and whether a row must lie above it."""
_LEAST_TRUST = 0.01
"""An unproven pattern is shrunk this far, and no further, so that its ranking survives."""


class SimpleRule(UpliftEstimator):
    """One split, or two if the second is beyond chance, that minimise the R-loss."""

    traits = Traits(saveable=True, libraries=("sklearn.tree",), cost=0.2)

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit(self, data: UpliftData) -> None:
        from sklearn.tree import DecisionTreeRegressor

        matrix = self.encoder_.dense(data.features)
        treatment = data.treatment - propensity_of(data, matrix, self.seed)
        centred = data.outcome - data.outcome.mean()
        outcome = centred - Ridge(alpha=100.0).fit(matrix, centred).predict(matrix)
        weight = treatment**2 / np.mean(treatment**2)
        ratio = outcome / treatment
        average = np.average(ratio, weights=weight)
        noise = np.mean(weight * (ratio - average) ** 2) or 1.0
        standard = (ratio - average) / np.sqrt(noise)
        grower = DecisionTreeRegressor(
            max_leaf_nodes=3, min_weight_fraction_leaf=0.05, random_state=self.seed
        )
        tree = grower.fit(matrix, standard, sample_weight=weight).tree_

        # On this scale a split's gain is a chi-square; this is about the largest that noise gives.
        by_chance = 2 * np.log(20 * matrix.shape[1])
        explained = tree.weighted_n_node_samples * tree.value[:, 0, 0] ** 2
        self.conditions_: list[list[Condition]] = []
        effects = []
        pending: list[tuple[int, list[Condition], float]] = [(0, [], 0.0)]
        for node, path, effect in pending:
            children = [tree.children_left[node], tree.children_right[node]]
            gain = explained[children].sum() - explained[node]
            if children[0] < 0 or (path and gain < by_chance + 2):
                self.conditions_.append(path)
                effects.append(effect)
                continue
            trust = max(1 - (by_chance / max(gain, 1e-9)) ** 2, _LEAST_TRUST)
            for child, above in zip(children, (False, True), strict=True):
                condition = int(tree.feature[node]), float(tree.threshold[node]), above
                step = tree.value[child, 0, 0] - tree.value[node, 0, 0]
                pending.append((child, [*path, condition], effect + trust * step))
        self.effects_ = average + np.sqrt(noise) * np.array(effects)

    def _predict(self, features: pd.DataFrame) -> Array:
        return self.effects_[self._groups(features)]

    def describe(self, features: pd.DataFrame) -> dict[str, Array]:
        """Return each group in words, such as "age ≤ 40", and which of these rows are in it."""
        groups = np.concatenate([self._groups(chunk) for chunk in self._chunks(features)])
        return {
            " and ".join(self._words(features, *part) for part in self._needed(path)): groups
            == group
            for group, path in enumerate(self.conditions_)
        }

    def _needed(self, path: list[Condition]) -> list[Condition]:
        """Drop a first condition that the second implies, as "age > 50" does "age > 30"."""
        if len(path) < 2:
            return path
        (first, _, was_above), (second, _, above) = path
        owners = self.encoder_.owners()
        names_level = above and owners[second] in self.encoder_.text_
        implied = (names_level and owners[first] == owners[second]) or (
            (first, was_above) == (second, above)
        )
        return path[1:] if implied else path

    def _groups(self, features: pd.DataFrame) -> Array:
        matrix = self.encoder_.dense(features)
        groups = np.zeros(len(matrix), np.int8)
        for group, path in enumerate(self.conditions_):
            met = [(matrix[:, column] > np.float64(cut)) == above for column, cut, above in path]
            groups[np.all(met, axis=0)] = group
        return groups

    def _words(self, features: pd.DataFrame, column: int, cut: float, above: bool) -> str:
        encoder = self.encoder_
        name = encoder.owners()[column]
        if column >= len(encoder.numeric_):
            levels = [level for levels in encoder.levels_ for level in levels]
            place = column - len(encoder.numeric_) - len(encoder.flagged_)
            level = "blank" if place < 0 or levels[place].startswith("\0") else levels[place]
            return f"{name} is {level}" if above else f"{name} is not {level}"

        chunks = self._chunks(features)
        high = np.concatenate([encoder.dense(c)[:, column] > np.float64(cut) for c in chunks])
        values = features[name]
        side = values[high == above]
        if side.nunique() == 1:
            words = f"{name} = {show_value(side.dropna().iloc[0])}"
        else:
            words = f"{name} {'>' if above else '≤'} {show_value(values[~high].max())}"
        return f"({words} or blank)" if side.isna().any() else words


class ResponseModel(UpliftEstimator):
    """Ranks rows by their expected outcome, whatever their arm, as a purchase model does.

    A straight line turns that into an effect, so that a loss is fair to it. It always rises.
    """

    traits = Traits(saveable=True, libraries=("lightgbm",), cost=0.2)

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit(self, data: UpliftData) -> None:
        import lightgbm

        matrix = self.encoder_.dense(data.features)
        spread = data.outcome.std() or 1.0
        target = (data.outcome - data.outcome.mean()) / spread
        settings = {
            "learning_rate": 0.2,
            "num_leaves": 8,
            "max_bin": 63,
            "boost_from_average": False,
            "early_stopping_round": 5,
            "force_col_wise": True,
            "num_threads": 1,
            "seed": self.seed,
            "verbosity": -1,
        }
        first = np.random.default_rng(self.seed).permutation(len(data)) % 2 == 0
        response = np.zeros(len(data))
        trees = []
        for fitted in (first, ~first):
            rows, held = (lightgbm.Dataset(matrix[m], target[m]) for m in (fitted, ~fitted))
            booster = lightgbm.train(settings, rows, 60, valid_sets=[held])
            response[~fitted] = booster.predict(matrix[~fitted], num_threads=1)
            for index, tree in enumerate(booster.dump_model()["tree_info"]):
                leaves = [booster.get_leaf_output(index, k) for k in range(tree["num_leaves"])]
                trees.append((Tree.from_lightgbm(tree["tree_structure"]), np.array(leaves) / 2))
        self.forest_ = Forest.of(trees)

        treatment = data.treatment - propensity_of(data, matrix, self.seed)
        design = np.column_stack([treatment, treatment * response])
        average, slope = np.linalg.lstsq(design, target - response)[0]
        if slope < _LEAST_TRUST:
            slope = _LEAST_TRUST
            average = treatment @ (target - response - slope * design[:, 1]) / np.sum(treatment**2)
        self.intercept_, self.slope_ = float(average * spread), float(slope * spread)

    def _predict(self, features: pd.DataFrame) -> Array:
        return self.intercept_ + self.slope_ * self.forest_.predict(self.encoder_.dense(features))


def show_value(value: Any) -> str:
    """Write a feature's value as a person would."""
    if isinstance(value, float | np.floating):
        number = float(value)
        whole = number % 1 == 0 or abs(number) >= 1e4
        return f"{number:.0f}" if whole and abs(number) < 1e15 else f"{number:.4g}"
    if isinstance(value, pd.Timestamp):
        return value.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    return str(value)
