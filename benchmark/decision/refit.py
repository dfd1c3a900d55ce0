"""The chosen method's last fit: each arm's in a worker, and the one model that they make."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from baselines.data import Array
from benchmark.decision.experiment import Experiment
from benchmark.decision.policy import Economics
from benchmark.models.model import UpliftModel
from benchmark.models.saving import load_model, save_model
from benchmark.runner.fitting import Recipe, fit_estimator, split_parts
from benchmark.runner.jobs import NO_ROWS, Result, Sample, Split

_THRESHOLD_ROWS = 200_000
_EFFECT = "effect"


def fit_and_pack(recipe: Recipe, arm: int, rows: Array, samples: list[Sample]) -> list[Result]:
    """The result's arrays are a saved model's files, and its effects on typical rows."""
    data = samples[0].data
    train = slice(None) if len(rows) == len(data) else rows
    parts = split_parts(Sample(data, [Split(train, NO_ROWS, NO_ROWS, arm)]), 0)
    estimator = fit_estimator(recipe.cls(**recipe.settings), parts)
    typical = data.features.iloc[:: -(-len(data) // _THRESHOLD_ROWS)]
    effect = estimator.predict(typical)
    if not np.isfinite(effect).all():
        raise ValueError("the model of all rows predicts NaN or infinite effects")
    with TemporaryDirectory() as folder:
        save_model(UpliftModel("", "", {"": estimator}, []), folder)
        files = {path.name: np.fromfile(path, np.uint8) for path in Path(folder).iterdir()}
    return [Result({**files, _EFFECT: np.asarray(effect)}, {"train_rows": len(rows)})]


def joined_model(
    method: str, results: Sequence[Result], experiment: Experiment, economics: Economics
) -> UpliftModel:
    control, *arms = experiment.arms
    estimators = dict(zip(arms, map(_unpack, results), strict=True))
    effect = np.column_stack([result.arrays[_EFFECT] for result in results])
    thresholds = dict(zip(arms, economics.thresholds(effect), strict=True))
    return UpliftModel.build(method, control, estimators, experiment.data.features, thresholds)


def _unpack(result: Result) -> Any:
    with TemporaryDirectory() as folder:
        for name in result.arrays.keys() - {_EFFECT}:
            result.arrays[name].tofile(Path(folder, Path(name).name))
        return load_model(folder).estimators[""]
