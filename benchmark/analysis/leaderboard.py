"""Standings over many datasets, and the regret of each selection rule."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmark.analysis.scores import TEST_TIME, SuiteResults
from benchmark.analysis.selection import RULES, choose
from benchmark.metrics import root_pehe

ERROR_FLOOR = 0.05
"""In outcome standard deviations. Without a floor, ratios of negligible errors would decide."""
ROBUST_METRIC = "top_fifth_change"
_RESAMPLES = 1000


def leaderboard(results: SuiteResults) -> pd.DataFrame:
    """One row per method, best first. A method with a failed seed is unranked on that dataset."""
    rng = np.random.default_rng(0)
    ranks, resampled, relative, seconds, changes = [], [], [], [], []
    level = results.settings["robustness"]["levels"][0]
    for dataset in results.datasets:
        table = results.ranked("overall", dataset, results.main_metric(dataset))
        if table.empty:
            continue
        losses = table if results.has_truth(dataset) else -table
        draws = rng.integers(len(table), size=(_RESAMPLES, len(table)))  # the same for all methods
        means = losses.to_numpy()[draws].mean(axis=1)
        resampled.append(pd.DataFrame(rankdata(means, axis=1), columns=table.columns))
        ranks.append(losses.mean().rank())
        if results.has_truth(dataset):
            errors = table.mean().clip(lower=ERROR_FLOOR * results.outcome_sd(dataset))
            relative.append(errors / errors.min())
        seconds.append(results.by_seed("overall", dataset, "fit_seconds").mean())
        moved = results.by_seed(
            "robustness", dataset, ROBUST_METRIC, condition=TEST_TIME, level=level
        )
        changes.append(moved.mean())

    mean_ranks = pd.concat(resampled or [pd.DataFrame()]).groupby(level=0).mean()
    columns = {
        "rank": pd.DataFrame(ranks).mean(),
        "rank_low": mean_ranks.quantile(0.025),
        "rank_high": mean_ranks.quantile(0.975),
        "relative_error": _geometric_mean(pd.DataFrame(relative)),
        "worst_relative_error": pd.DataFrame(relative).max(),
        "datasets": pd.DataFrame(ranks).count(),
        "fit_seconds": _geometric_mean(pd.DataFrame(seconds)),
        ROBUST_METRIC: pd.DataFrame(changes).mean(),
    }
    table = pd.DataFrame(columns, dtype=float).dropna(subset="rank").rename_axis("method")
    return table.sort_values(["datasets", "rank"], ascending=[False, True])


def selection_regrets(results: SuiteResults) -> pd.DataFrame:
    """Datasets × rules, then a row for all: the pick's √PEHE over the best candidate's, less 1."""
    by_dataset = {}
    for dataset in filter(results.has_truth, results.datasets):
        ratios = []
        floor = ERROR_FLOOR * results.outcome_sd(dataset)
        about = results.datasets[dataset]
        every_seed = about["tuned_per_seed"] or results.settings["budget"] == 1
        for seed in about["seeds"] if every_seed else [0]:
            fitted = [
                results.result(r) for r in results.records("tuning", dataset=dataset, seed=seed)
            ]
            if len(fitted) < 2:
                continue
            truth = results.reference(dataset, seed).true_effect
            assert truth is not None
            errors = [
                max(floor, root_pehe(true_effect=truth, score=r.arrays["test"])) for r in fitted
            ]
            rows = results.reference(dataset, seed, "validation")
            ratios.append(
                {rule: errors[choose(rule, rows, fitted)] / min(errors) for rule in RULES}
            )
        if ratios:
            by_dataset[dataset] = _geometric_mean(pd.DataFrame(ratios))
    table = pd.DataFrame(by_dataset).T
    if by_dataset:
        table.loc["all"] = _geometric_mean(table)
    return table - 1


def _geometric_mean(table: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(table.astype(float)).mean())
