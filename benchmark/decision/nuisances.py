"""Each row's expected outcome and chance under each arm, from models that never saw its block.

Both start from a regression, which extrapolates well, and add boosted trees for what it misses.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from baselines.auto import family
from baselines.auto.splines import SparseSplines
from baselines.data import Array, UpliftData
from baselines.encoding import FeatureEncoder
from baselines.residuals import ridges
from benchmark.decision.blocks import BLOCKS, at_most, encoded_width
from benchmark.runner.jobs import Job, Result, Sample, Source, digest
from benchmark.runner.provenance import code_digest

_MAX_CELLS = 10_000_000
_MAX_CURVED, _MAX_LINEAR = 60, 1000
_CHUNK_ROWS, _SPLINE_ROWS = 16_384, 50_000
_SMALL_CLUSTER = 10
_UNPENALISED = 100.0
"""Scaling a column up this far all but frees it from the ridge penalty."""


def nuisance_jobs(source: Source, blocks: Array, seed: int) -> list[Job]:
    """One job per block. Its arrays are `responses` and, unless it is known, `propensity`."""
    return [
        Job(
            label=f"the outcome model of block {block + 1}",
            key=digest(code_digest("benchmark/decision"), "nuisances", source.key, block, seed),
            work=partial(_fit_block, blocks, block, seed),
            sources=[source],
            cost=min(source.rows * (source.features + 10), _MAX_CELLS) * 1e-6,
            libraries=("lightgbm",),
        )
        for block in range(BLOCKS)
    ]


def _fit_block(blocks: Array, block: int, seed: int, samples: list[Sample]) -> list[Result]:
    data = samples[0].data
    arms, held = int(data.treatment.max()) + 1, np.flatnonzero(blocks == block)
    limit = max(_MAX_CELLS // (encoded_width(data.features) + 10), 20_000)
    rows = at_most(np.flatnonzero(blocks != block), limit, data.treatment, seed)
    train = data.take(rows)
    encoder = FeatureEncoder().fit(train.features)
    matrix = encoder.dense(train.features)
    folds = [np.flatnonzero(blocks[rows] == other) for other in range(BLOCKS) if other != block]
    units = rows if train.cluster is None else train.cluster
    checking = (np.random.default_rng(seed).permutation(units.max() + 1) % 5 == 0)[units]

    models: dict[str, Any] = {"responses": _Responses(matrix, train, arms, folds, checking, seed)}
    if data.propensity is None:
        models["propensity"] = _Propensity(matrix, train.treatment, arms, checking, seed)
    parts: dict[str, list[Array]] = {name: [] for name in models}
    for start in range(0, len(held), _CHUNK_ROWS):
        chunk = encoder.dense(data.features.iloc[held[start : start + _CHUNK_ROWS]])
        for name, model in models.items():
            parts[name].append(model.predict(chunk))
    return [Result({name: np.concatenate(part) for name, part in parts.items()})]


class _Curves:
    """Adds three bends to each continuous feature."""

    def __init__(self, matrix: Array) -> None:
        sample = matrix[:: -(-len(matrix) // 5000)]
        distinct = np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
        self._columns = np.flatnonzero(distinct > 3)[:_MAX_CURVED]
        self._knots = np.quantile(sample, [0.1, 0.5, 0.9], axis=0)[:, self._columns]

    def __call__(self, matrix: Array) -> Array:
        columns = matrix[:, self._columns]
        bends = [np.abs(columns - knots.astype(np.float32)) for knots in self._knots]
        return np.hstack([matrix[:, :_MAX_LINEAR], *bends])


class _Responses:
    def __init__(
        self,
        matrix: Array,
        data: UpliftData,
        arms: int,
        folds: list[Array],
        checking: Array,
        seed: int,
    ) -> None:
        self._arms, self._curves = arms, _Curves(matrix)
        self._mean, self._spread = data.outcome.mean(), data.outcome.std() or 1.0
        self._bounds = (0, 1) if data.has_binary_outcome else (-np.inf, np.inf)
        left = (data.outcome - self._mean) / self._spread
        # A known propensity makes the scores unbiased whatever this model misses. Without one it
        # pays to search for curves and interactions, though large clusters would mislead it.
        self._splines: list[SparseSplines] = []
        units = len(data) if data.cluster is None else len(np.unique(data.cluster))
        if data.propensity is None and len(data) <= _SMALL_CLUSTER * units:
            rng = np.random.default_rng(seed)
            for arm in range(1, arms):
                treated = (data.treatment == arm).astype(float)
                sample = family.Sample(matrix, treated, left, np.zeros(len(left)), binary=False)
                sample = sample.take(np.flatnonzero(np.isin(data.treatment, (0, arm))))
                self._splines.append(SparseSplines().fit(sample.at_most(_SPLINE_ROWS, rng), rng))
        left = left - self._start(matrix)[np.arange(len(left)), data.treatment]
        self._fits = []
        for design in self._designs(matrix, data.treatment):
            weights, intercepts = zip(*ridges(design, left, folds), strict=True)
            self._fits.append((np.mean(weights, axis=0, dtype=np.float32), np.mean(intercepts)))
            left = left - design @ self._fits[-1][0] - self._fits[-1][1]
        with_arm = np.column_stack([matrix, data.treatment])
        self._trees = _boost(with_arm, left, None, checking, {"seed": seed})

    def predict(self, matrix: Array) -> Array:
        responses = self._start(matrix)
        for arm in range(self._arms):
            treatment = np.full(len(matrix), arm, np.int8)
            designs = self._designs(matrix, treatment)
            for design, (weights, intercept) in zip(designs, self._fits, strict=True):
                responses[:, arm] += design @ weights + intercept
            responses[:, arm] += self._trees(np.column_stack([matrix, treatment]))
        return np.clip(self._mean + self._spread * responses, *self._bounds)

    def _start(self, matrix: Array) -> Array:
        responses, ones = np.zeros((len(matrix), self._arms)), np.ones(len(matrix))
        for arm, splines in enumerate(self._splines, start=1):
            responses[:, 0] += splines.mean(matrix, 0 * ones) / len(self._splines)
            responses[:, arm] = splines.mean(matrix, ones)
        return responses

    def _designs(self, matrix: Array, treatment: Array) -> Iterator[Array]:
        """Straight lines for all arms, then bends, then each arm's own lines."""
        arms = np.eye(self._arms, dtype=np.float32)[treatment]
        levels = _UNPENALISED * arms[:, 1:]
        yield np.hstack([levels, matrix[:, :_MAX_LINEAR]])
        yield np.hstack([levels, self._curves(matrix)])
        shared = matrix[:, : _MAX_LINEAR // self._arms]
        yield np.hstack([levels, *(shared * arms[:, [arm]] for arm in range(self._arms))])


class _Propensity:
    def __init__(
        self, matrix: Array, treatment: Array, arms: int, checking: Array, seed: int
    ) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        self._curves = _Curves(matrix)
        curved, losses = self._curves(matrix), {}
        fitted = ~checking if len(np.unique(treatment[~checking])) == arms else slice(None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for width in dict.fromkeys([min(matrix.shape[1], _MAX_LINEAR), curved.shape[1]]):
                model = LogisticRegression(warm_start=True, tol=1e-3)
                inside, outside = curved[fitted, :width], curved[checking, :width]
                for strength in (1e-5, 0.01, 0.1, 1.0):
                    model.set_params(C=strength).fit(inside, treatment[fitted])
                    chance = model.predict_proba(outside)[
                        np.eye(arms, dtype=bool)[treatment[checking]]
                    ]
                    losses[width, strength] = -np.log(chance + 1e-6).sum()
            self._width, strength = min(losses, key=losses.__getitem__)
            self._model = LogisticRegression(C=strength).fit(curved[:, : self._width], treatment)
        settings = {"objective": "multiclass", "num_class": arms, "seed": seed}
        self._trees = _boost(matrix, treatment, self._logits(matrix), checking, settings)

    def predict(self, matrix: Array) -> Array:
        return softmax(self._logits(matrix) + self._trees(matrix), axis=1)

    def _logits(self, matrix: Array) -> Array:
        chance = self._model.predict_proba(self._curves(matrix)[:, : self._width])
        return np.log(chance.astype(np.float64) + 1e-9)


def _boost(
    matrix: Array, target: Array, start: Array | None, checking: Array, settings: dict[str, Any]
) -> Callable[[Array], Any]:
    """Grow trees until the `checking` rows stop improving. Return their raw prediction."""
    import lightgbm

    if checking.all() or not checking.any():
        return lambda matrix: 0.0
    settings = settings | {
        "learning_rate": 0.1 if len(target) < 20_000 else 0.2,
        "num_leaves": int(np.clip(np.sqrt(len(target)) / 5, 4, 31)),
        "lambda_l2": 5.0,
        "max_bin": 127,
        "early_stopping_round": 10,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    rows, held = (
        lightgbm.Dataset(matrix[m], target[m], init_score=None if start is None else start[m])
        for m in (~checking, checking)
    )
    booster = lightgbm.train(settings, rows, 400, valid_sets=[held])
    return partial(booster.predict, raw_score=True, num_threads=1)
