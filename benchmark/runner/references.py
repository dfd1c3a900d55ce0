"""What scoring needs of the held-out rows: their columns, and responses fitted on other rows."""

from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np

from baselines.data import Array, UpliftData
from baselines.encoding import FeatureEncoder
from baselines.nuisance import LogisticPropensity, clip_propensity, doubly_robust_scores
from benchmark.runner.fitting import split_parts
from benchmark.runner.jobs import Job, Result, Sample, Source, digest

_FITTED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Reference:
    """The validation or the test rows of one seed. The validation rows carry no true effect."""

    treatment: Array
    outcome: Array
    propensity: Array
    control: Array
    treated: Array
    true_effect: Array | None = None

    @classmethod
    def of(cls, result: Result, part: str) -> Reference:
        names = {field.name: f"{part}_{field.name}" for field in fields(cls)}
        return cls(**{n: result.arrays[key] for n, key in names.items() if key in result.arrays})

    @cached_property
    def effects(self) -> Array:
        return doubly_robust_scores(
            self.outcome, self.treatment, self.propensity, self.control, self.treated
        )


def reference_job(source: Source, randomised_test: bool) -> Job:
    return Job(
        label=f"reference models on {source.name}",
        key=digest("reference", source.key, randomised_test),
        work=partial(_references, randomised_test),
        sources=[source],
        cost=0.1 + min(source.rows, _FITTED_ROWS) * source.features * 3e-7,
        libraries=("sklearn.ensemble",),
    )


def _references(randomised_test: bool, samples: list[Sample]) -> list[Result]:
    (sample,) = samples
    parts = split_parts(sample, 0, _FITTED_ROWS)
    train, test = parts.train, sample.data.take(sample.splits[0].test)
    encoder = FeatureEncoder().fit(train.features)
    matrix = encoder.dense(train.features, one_hot=False)
    responses = [_Response(matrix[arm], train.outcome[arm]) for arm in _arms(train)]
    assignment = None
    if train.propensity is None:
        assignment = LogisticPropensity().fit(encoder.dense(train.features), train.treatment, 0)

    arrays: dict[str, Array] = {}
    for part, data in (("validation", parts.validation), ("test", test)):
        held = encoder.dense(data.features, one_hot=False)
        if part == "test" and randomised_test:
            chance = np.full(len(data), data.treatment.mean())
        elif assignment:
            chance = assignment.predict(encoder.dense(data.features))
        else:
            chance = clip_propensity(np.asarray(data.propensity))
        control, treated = (response.predict(held) for response in responses)
        reference = Reference(
            data.treatment, data.outcome, chance, control, treated, data.true_effect
        )
        arrays |= {f"{part}_{n}": v for n, v in vars(reference).items() if v is not None}
    return [Result(arrays)]


def _arms(data: UpliftData) -> tuple[Array, Array]:
    return data.treatment == 0, data.treatment == 1


class _Response:
    """One arm's outcome: ridge regression, then boosted trees on what it leaves."""

    def __init__(self, matrix: Array, outcome: Array) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.linear_model import RidgeCV

        self._linear = RidgeCV(np.logspace(-1, 5, 7)).fit(matrix.astype(float), outcome)
        self._trees = HistGradientBoostingRegressor(
            max_leaf_nodes=8,
            max_bins=63,
            early_stopping=len(outcome) >= 50,
            validation_fraction=0.2,
            n_iter_no_change=5,
            random_state=0,
        ).fit(matrix, outcome - self._linear.predict(matrix))

    def predict(self, matrix: Array) -> Array:
        parts = np.array_split(matrix, 1 + len(matrix) // _FITTED_ROWS)
        return np.concatenate([self._linear.predict(p) + self._trees.predict(p) for p in parts])
