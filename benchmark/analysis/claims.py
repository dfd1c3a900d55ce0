"""The paper's five claims, judged on each dataset from paired differences over seeds."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from benchmark.analysis.scores import LOWER_IS_BETTER, RETRAINED, SEED_CONTROL, SuiteResults
from benchmark.analysis.statistics import Judgement, deciding, judge

type Differences = dict[str, pd.Series]
"""Each comparison of a claim, by its label; positive supports the claim."""


@dataclass(frozen=True)
class Finding:
    """A claim on one metric: every comparison, and the one that decides."""

    comparisons: dict[str, Judgement]

    @property
    def deciding(self) -> tuple[str, Judgement]:
        return list(self.comparisons.items())[deciding(list(self.comparisons.values()))]

    def summary(self) -> dict[str, Any]:
        label, judgement = self.deciding
        parts = [{"comparison": name, **asdict(part)} for name, part in self.comparisons.items()]
        return {**asdict(judgement), "comparison": label, "comparisons": parts}


@dataclass(frozen=True)
class Claim:
    text: str
    dataset: str
    qini: Finding
    root_pehe: Finding | None

    def summary(self) -> dict[str, Any]:
        named = {"claim": self.text, "dataset": self.dataset, "metric": "qini5"}
        pehe = self.root_pehe and self.root_pehe.summary()
        return {**named, **self.qini.summary(), "root_pehe": pehe}


def judge_claims(results: SuiteResults) -> list[Claim]:
    """Judge every claim that the suite has trials for."""
    claims = []
    for dataset in results.datasets:
        qini, pehe = (
            judge_together(dict(_differences(results, dataset, metric)))
            for metric in ("qini5", "root_pehe")
        )
        claims += [Claim(text, dataset, finding, pehe.get(text)) for text, finding in qini.items()]
    return claims


def judge_together(claims: dict[str, Differences]) -> dict[str, Finding]:
    """Correct for all comparisons at once, so the chance of any wrong verdict is at most 5%."""
    count = sum(map(len, claims.values()))
    return {
        text: Finding({label: judge(values, count) for label, values in differences.items()})
        for text, differences in claims.items()
        if differences
    }


def _differences(
    results: SuiteResults, dataset: str, metric: str
) -> Iterator[tuple[str, Differences]]:
    sign = -1 if metric in LOWER_IS_BETTER else 1

    def gains(experiment: str, pairs: list[list[str]] | None = None) -> Differences:
        """A comparison with a failed trial has no differences, so it stays undecided."""
        planned = results.planned(experiment, dataset)
        table = results.ranked(experiment, dataset, metric).reindex(columns=planned)
        pairs = [[name, "ruad"] for name in planned if name != "ruad"] if pairs is None else pairs
        return {
            f"{results.titles[new]} against {results.titles[old]}": sign * (table[new] - table[old])
            for old, new in pairs
            if old in planned and new in planned
        }

    if metric == "root_pehe" and not results.has_truth(dataset):
        return
    yield "RUAD ranks first", gains("overall")
    yield "Each module helps", gains("ablation")

    level = results.settings["robustness"]["levels"][0]
    change = f"{metric}_change"
    noisy = results.by_seed("robustness", dataset, change, condition=RETRAINED, level=level)
    reseeded = results.by_seed("robustness", dataset, change, condition=SEED_CONTROL)
    if "s-nn" in noisy and "s-nn" in reseeded:
        excess = {
            "S-NN's change under noise, beyond a new seed's": noisy["s-nn"] - reseeded["s-nn"]
        }
        yield "S-NN is sensitive to slight perturbation", excess
    if "s-nn" in noisy and "ruad" in noisy:
        excess = {"S-NN's change under noise, beyond RUAD's": noisy["s-nn"] - noisy["ruad"]}
        yield "RUAD is less sensitive", excess

    yield "RUAD improves each base", gains("compatibility", results.description["wrapped"])
