"""The chosen method's last fit: each arm's in a worker, and the one model that they make."""

from collections.abc import Sequence

import numpy as np

from baselines.data import Array
from baselines.errors import InputError
from benchmark.decision.experiment import Experiment
from benchmark.decision.policy import Economics
from benchmark.models.model import UpliftModel
from benchmark.models.saving import pack, unpack
from benchmark.runner.fitting import Recipe, fit_estimator, split_parts
from benchmark.runner.jobs import NO_ROWS, Result, Sample, Split, first_error

_THRESHOLD_ROWS = 200_000


def fit_and_pack(recipe: Recipe, arm: int, rows: Array, samples: list[Sample]) -> list[Result]:
    """The result's arrays are the estimator's bytes, and its effects on typical rows."""
    data = samples[0].data
    train = slice(None) if len(rows) == len(data) else rows
    parts = split_parts(Sample(data, [Split(train, NO_ROWS, NO_ROWS, arm)]), 0)
    estimator = fit_estimator(recipe.cls(**recipe.settings), parts)
    typical = data.features.iloc[:: -(-len(data) // _THRESHOLD_ROWS)]
    effect = estimator.predict(typical)
    if not np.isfinite(effect).all():
        raise ValueError("the model of all rows predicts NaN or infinite effects")
    arrays = {"estimator": np.frombuffer(pack([estimator]), np.uint8), "effect": np.asarray(effect)}
    return [Result(arrays, {"train_rows": len(rows)})]


def joined_model(
    method: str, results: Sequence[Result], experiment: Experiment, economics: Economics
) -> UpliftModel:
    """Raise `InputError` if an arm's fit failed, or holds what a saved model may not."""
    if error := first_error(results):
        raise InputError(error)
    control, *arms = experiment.arms
    fitted = [unpack(result.arrays["estimator"].tobytes())[0] for result in results]
    estimators = dict(zip(arms, fitted, strict=True))
    effect = np.column_stack([result.arrays["effect"] for result in results])
    thresholds = dict(zip(arms, economics.thresholds(effect), strict=True))
    return UpliftModel.build(method, control, estimators, experiment.data.features, thresholds)
