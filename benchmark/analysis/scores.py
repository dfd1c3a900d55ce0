"""A finished suite, read back from its store, and the metrics of its predictions."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from baselines.data import Array
from benchmark import metrics
from benchmark.runner.jobs import Result
from benchmark.runner.references import Reference
from benchmark.runner.store import Store

PAPER_METRICS = ["qini5", "kendall5", "qini10", "kendall10"]
ACCURACY_METRICS = [*PAPER_METRICS, "qini_auc", "autoc", "root_pehe", "ate_error"]
LOWER_IS_BETTER = {"root_pehe", "ate_error"}
TRUE_EFFECT, RANDOM = "true-effect", "random-order"
RETRAINED, TEST_TIME, SEED_CONTROL = "retrained", "test time", "seed control"
_SHUFFLES = 10
_COLUMNS = [
    *("experiment", "dataset", "method", "seed", "metric", "value", "device", "train_rows"),
    *("condition", "level", "copy"),
]
type Record = dict[str, Any]
"""One use of a trial: experiment, dataset, method, seed, params, and its job and position."""


class SuiteResults:
    def __init__(self, store: Store) -> None:
        self.description = store.description
        self.settings: dict[str, Any] = self.description["settings"]
        self.datasets: dict[str, dict[str, Any]] = self.description["datasets"]
        self.titles = self.description["titles"] | {TRUE_EFFECT: "True effect", RANDOM: "Random"}
        self._job = cache(store.get)
        self.reference = cache(self._reference)
        self.outcome_sd = cache(self._outcome_sd)
        self.by_seed = cache(self._by_seed)
        self._accuracy = cache(self._accuracy_of)
        self._records: dict[tuple[str, str | None], list[Record]] = defaultdict(list)
        for record in self.description["records"]:
            if not self.result(record).error:
                self._records[record["experiment"], None].append(record)
                self._records[record["experiment"], record["dataset"]].append(record)

    def records(self, experiment: str, **match: Any) -> list[Record]:
        """The records of an experiment whose trials succeeded."""
        records = self._records[experiment, match.get("dataset")]
        return [r for r in records if all(r.get(name) == value for name, value in match.items())]

    def planned(self, experiment: str, dataset: str) -> list[str]:
        """The methods of an experiment, whether or not their trials succeeded."""
        records = self.description["records"]
        here = (r for r in records if (r["experiment"], r["dataset"]) == (experiment, dataset))
        return list(dict.fromkeys(record["method"] for record in here))

    def result(self, record: Record) -> Result:
        return self._job(record["job"])[record["position"]]

    def prediction(self, record: Record) -> Array:
        return self._prediction(record["job"], record["position"], record.get("probe"))

    def accuracy(self, record: Record) -> dict[str, float]:
        place = record["job"], record["position"], record.get("probe")
        return self._accuracy(record["dataset"], record["seed"], *place)

    def has_truth(self, dataset: str) -> bool:
        return self.reference(dataset, 0).true_effect is not None

    def main_metric(self, dataset: str) -> str:
        """What our own advice rests on: the true error if known, else doubly robust scores."""
        return "root_pehe" if self.has_truth(dataset) else "autoc"

    def _outcome_sd(self, dataset: str) -> float:
        seeds = self.datasets[dataset]["seeds"]
        return float(np.mean([self.reference(dataset, seed).outcome.std() for seed in seeds]))

    @cached_property
    def failures(self) -> list[dict[str, Any]]:
        """Each failed trial once, and each method that could not be loaded."""
        failed: dict[object, dict[str, Any]] = {
            name: {"method": name, "dataset": None, "seed": None, "error": error}
            for name, error in self.description["broken"].items()
        }
        for record in self.description["records"]:
            if error := self.result(record).error:
                named = {name: record[name] for name in ("method", "dataset", "seed")}
                failed.setdefault((record["job"], record["position"]), {**named, "error": error})
        return list(failed.values())

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of `metrics.csv`."""
        table = pd.DataFrame([*self._trial_rows(), *self._reference_rows()], columns=_COLUMNS)
        return table.astype(
            {"train_rows": "Int64", "copy": "Int64", "level": float, "value": float}
        )

    def ranked(self, experiment: str, dataset: str, metric: str) -> pd.DataFrame:
        """Only the methods with every seed: failing on a hard seed must not improve a mean."""
        table = self.by_seed(experiment, dataset, metric)
        return table.loc[:, table.count() == len(self.datasets[dataset]["seeds"])]

    def _by_seed(self, experiment: str, dataset: str, metric: str, **match: Any) -> pd.DataFrame:
        """One metric as seeds × methods, averaged over the perturbed copies if there are any."""
        rows = self._groups.get((experiment, dataset, metric), self.table.iloc[:0])
        for name, value in match.items():
            rows = rows[rows[name] == value]
        means = rows.groupby(["seed", "method"])["value"].mean().unstack()
        return means.reindex(columns=rows["method"].unique())

    @cached_property
    def _groups(self) -> dict[Any, pd.DataFrame]:
        return dict(iter(self.table.groupby(["experiment", "dataset", "metric"], sort=False)))

    def _reference(self, dataset: str, seed: int, part: str = "test") -> Reference:
        return Reference.of(self._job(self.datasets[dataset]["references"][str(seed)])[0], part)

    def _prediction(self, job: str, position: int, probe: int | None) -> Array:
        arrays = self._job(job)[position].arrays
        return arrays["test"] if probe is None else arrays["probes"][probe]

    def _accuracy_of(
        self, dataset: str, seed: int, job: str, position: int, probe: int | None
    ) -> dict[str, float]:
        return accuracy(self.reference(dataset, seed), self._prediction(job, position, probe))

    def _trial_rows(self) -> Iterator[tuple[Any, ...]]:
        clean = {(r["dataset"], r["method"], r["seed"]): r for r in self.records("overall")}
        for experiment in ("overall", "ablation", "robustness", "compatibility"):
            for record in self.records(experiment):
                facts, values = self.result(record).facts, dict(self.accuracy(record))
                identity = record["dataset"], record["method"], record["seed"]
                if "probe" not in record:
                    values |= {name: facts[name] for name in ("fit_seconds", "predict_seconds")}
                if experiment == "robustness" and identity in clean:
                    before = self.accuracy(clean[identity])
                    for name in sorted({"qini5", "root_pehe"} & before.keys()):
                        values[f"{name}_change"] = abs(values[name] - before[name])
                    values |= agreement(self.prediction(clean[identity]), self.prediction(record))
                variant = [record.get(name) for name in ("condition", "level", "copy")]
                after = facts["device"], facts["train_rows"], *variant
                yield from ((experiment, *identity, *pair, *after) for pair in values.items())

    def _reference_rows(self) -> Iterator[tuple[Any, ...]]:
        for dataset, about in self.datasets.items():
            for seed in about["seeds"]:
                rows = self.reference(dataset, seed)
                for method, values in _reference_metrics(rows, seed).items():
                    for pair in values.items():
                        yield ("reference", dataset, method, seed, *pair, *[None] * 5)


def _reference_metrics(rows: Reference, seed: int) -> dict[str, dict[str, float]]:
    """The true effect's metrics, where it is known, and their mean over random orders."""
    rng, truth = np.random.default_rng(seed), rows.true_effect
    values = np.arange(len(rows.outcome)) if truth is None else truth
    shuffled = [accuracy(rows, rng.permutation(values)) for _ in range(_SHUFFLES)]
    random = {name: float(np.mean([each[name] for each in shuffled])) for name in shuffled[0]}
    return ({} if truth is None else {TRUE_EFFECT: accuracy(rows, truth)}) | {RANDOM: random}


def accuracy(rows: Reference, score: Array) -> dict[str, float]:
    ranking = metrics.Ranking(outcome=rows.outcome, treatment=rows.treatment, score=score)
    values = {
        "qini5": ranking.qini(5),
        "kendall5": ranking.kendall(5),
        "qini10": ranking.qini(10),
        "kendall10": ranking.kendall(10),
        "qini_auc": ranking.qini_auc(),
        "autoc": metrics.autoc_of_effects(effects=rows.effects, score=score),
    }
    if rows.true_effect is not None:
        values["root_pehe"] = metrics.root_pehe(true_effect=rows.true_effect, score=score)
        values["ate_error"] = metrics.ate_error(true_effect=rows.true_effect, score=score)
    return values | {f"incomplete_bins{b}": np.sum(~ranking.bins(b).complete) for b in (5, 10)}


def agreement(before: Array, after: Array) -> dict[str, float]:
    """Spearman's correlation of two predictions, and the share of the top fifth that changed."""
    ranks = np.stack([pd.Series(values).rank().to_numpy() for values in (before, after)])
    if np.ptp(ranks, axis=1).all():
        correlation = np.corrcoef(ranks)[0, 1]
    else:
        correlation = np.array_equal(*ranks)  # a constant model is perfectly stable
    top = np.argsort(-ranks, axis=1, kind="stable")[:, : max(1, len(before) // 5)]
    changed = 1 - np.isin(*top).mean()
    return {"rank_correlation": float(correlation), "top_fifth_change": float(changed)}
