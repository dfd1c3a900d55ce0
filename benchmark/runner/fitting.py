"""What a worker does with a trial: take its rows, fit, predict, and time both."""

import time
import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from baselines.contract import Traits, check_outcome_kind, one_per_row, traits_of
from baselines.data import Array, UpliftData
from benchmark.runner.jobs import Result, Sample
from benchmark.runner.perturbation import Perturbation, continuous_scales

_TEST_PART = 2


@dataclass(frozen=True, eq=False)
class Recipe:
    cls: type
    settings: dict[str, Any]
    sample: int
    split: int
    noise: Perturbation | None = None
    probes: tuple[Perturbation, ...] = ()


@dataclass(frozen=True, eq=False)
class Parts:
    """All that a method may see of a split. True effects and test outcomes are not here."""

    train: UpliftData
    validation: UpliftData
    test: pd.DataFrame
    available_rows: int
    """The training rows before any subsampling."""


def split_parts(sample: Sample, split: int, max_rows: int | None = None) -> Parts:
    rows, data = sample.splits[split], replace(sample.data, true_effect=None)
    train = data.take(rows.train).contrast(rows.arm)
    available = len(train)
    if max_rows is not None and len(train) > max_rows:
        train = train.take(np.sort(np.random.default_rng(0).permutation(len(train))[:max_rows]))
    validation = data.take(rows.validation).contrast(rows.arm)
    return Parts(train, validation, data.features.iloc[rows.test], available)


def fit_estimator(estimator: Any, parts: Parts) -> Any:
    """Fit on the training rows, passing whatever else the method declares that it takes."""
    traits, train = traits_of(estimator), parts.train
    check_outcome_kind(traits, train)
    extras = {name: getattr(train, name) for name in traits.columns}
    if traits.takes_validation and len(parts.validation):
        extras["validation"] = parts.validation
    # Copies, since a cluster's worker keeps the sample for later jobs.
    estimator.fit(
        train.features.copy(deep=False),
        treatment=train.treatment.copy(),
        outcome=train.outcome.copy(),
        propensity=copy(train.propensity),
        **{name: value for name, value in extras.items() if value is not None},
    )
    return estimator


class _JobRows:
    """The rows of a job's trials. Trials on the same rows get the same objects, to share work."""

    def __init__(self, samples: list[Sample], max_rows: int | None) -> None:
        @cache
        def clean(sample: int, split: int) -> Parts:
            return split_parts(samples[sample], split, max_rows)

        @cache
        def scales(sample: int, split: int) -> pd.Series:
            return continuous_scales(clean(sample, split).train.features)

        @cache
        def noisy_test(sample: int, split: int, noise: Perturbation) -> pd.DataFrame:
            return noise.apply(clean(sample, split).test, scales(sample, split), _TEST_PART)

        self._clean, self._scales, self._noisy_test = clean, scales, noisy_test

    def parts(self, recipe: Recipe) -> Parts:
        place, noise = (recipe.sample, recipe.split), recipe.noise
        parts = self._clean(*place)
        if noise is None:
            return parts
        train, validation = (
            replace(data, features=noise.apply(data.features, self._scales(*place), index))
            for index, data in enumerate((parts.train, parts.validation))
        )
        test = self._noisy_test(*place, noise)
        return replace(parts, train=train, validation=validation, test=test)

    def probes(self, recipe: Recipe) -> list[pd.DataFrame]:
        return [self._noisy_test(recipe.sample, recipe.split, probe) for probe in recipe.probes]


def run_recipes(recipes: Sequence[Recipe], samples: list[Sample]) -> list[Result]:
    """Fit a job's trials, as one stack where the method offers that.

    A result's arrays are `test` and `validation` (predicted uplift) and, where they apply,
    `probes`, `validation_responses` and `importances`.
    """
    traits = traits_of(recipes[0].cls)
    rows = _JobRows(samples, traits.max_rows)
    try:
        parts = [rows.parts(recipe) for recipe in recipes]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            estimators = [recipe.cls(**recipe.settings) for recipe in recipes]
            if recipes[0].settings.get("device") == "cuda":
                import torch

                torch.zeros(1, device="cuda")  # starting CUDA is no part of a fit's time
            seconds = _fit(estimators, parts, traits)
            results = list(
                map(_predictions, estimators, parts, map(rows.probes, recipes), strict=True)
            )
    except Exception as error:
        # One bad member must not fail its stack; but free memory must not decide a stack's shape.
        if len(recipes) > 1 and not type(error).__name__.endswith("MemoryError"):
            return [result for recipe in recipes for result in run_recipes([recipe], samples)]
        return [Result.failure(error)] * len(recipes)
    notes = sorted({str(w.message)[:300] for w in caught if issubclass(w.category, UserWarning)})
    for result, recipe, spent in zip(results, recipes, seconds, strict=True):
        device = recipe.settings.get("device", "cpu")
        result.facts.update(fit_seconds=spent, device=device, warnings=notes)
    return results


def _fit(estimators: list[Any], parts: list[Parts], traits: Traits) -> list[float]:
    """Fit, and divide the time among the estimators in proportion to their own accounts of it."""
    started = time.perf_counter()
    if traits.stacks:
        validation = [part.validation if len(part.validation) else None for part in parts]
        estimators[0].fit_many(estimators, [part.train for part in parts], validation)
    else:
        for estimator, part in zip(estimators, parts, strict=True):
            fit_estimator(estimator, part)
    shares = np.array([getattr(estimator, "fit_seconds_", 1.0) for estimator in estimators])
    return list((time.perf_counter() - started) * shares / shares.sum())


def _predictions(estimator: Any, parts: Parts, probes: list[pd.DataFrame]) -> Result:
    try:
        started = time.perf_counter()
        arrays = {"test": _checked(estimator.predict, parts.test)}
        seconds = time.perf_counter() - started
        held_out = parts.validation.features
        if hasattr(estimator, "predict_responses") and len(held_out):
            responses = _checked(estimator.predict_responses, held_out, columns=(2,))
            arrays["validation_responses"] = responses.astype(np.float32)
            arrays["validation"] = responses[:, 1] - responses[:, 0]
        else:
            arrays["validation"] = _checked(estimator.predict, held_out)
        if probes:
            arrays["probes"] = np.stack([_checked(estimator.predict, probe) for probe in probes])
        if (importances := getattr(estimator, "feature_importances_", None)) is not None:
            arrays["importances"] = np.asarray(importances, dtype=float)
    except Exception as error:
        return Result.failure(error)
    rows = {"train_rows": len(parts.train), "available_rows": parts.available_rows}
    return Result(arrays, {"predict_seconds": seconds, **rows})


def _checked(
    predict: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, columns: tuple[int, ...] = ()
) -> Array:
    found = np.asarray(predict(frame), dtype=float) if len(frame) else np.empty((0, *columns))
    values = one_per_row(found, len(frame), columns)
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(f"{bad:,} of {values.size:,} predictions are NaN or infinite")
    return values
