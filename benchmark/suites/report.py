"""Assemble a suite's report from its store."""

from typing import Any

from benchmark.analysis.claims import judge_claims
from benchmark.analysis.leaderboard import leaderboard, selection_regrets
from benchmark.analysis.scores import SuiteResults
from benchmark.reports.document import Block, Document, Paragraph
from benchmark.reports.writer import Report
from benchmark.runner.store import Store
from benchmark.suites.sections import accuracy, experiments, protocol, ranking, verdicts


def build_report(store: Store) -> Report:
    results = SuiteResults(store)
    settings, description = results.settings, results.description
    summary: dict[str, Any] = {"suite": settings["name"], "claims": []}
    failures = list(protocol.failures(results))
    body: list[Block]
    if settings["layout"] == "leaderboard":
        standings, regrets = leaderboard(results), selection_regrets(results)
        summary |= {
            "leaderboard": standings.reset_index().to_dict("records"),
            "selection_regret": regrets.to_dict(),
        }
        headline = [*failures, *ranking.standings(results, standings)]
        body = [*ranking.selection(results, regrets), *ranking.by_dataset(results)]
    else:
        claims = judge_claims(results)
        summary["claims"] = [claim.summary() for claim in claims]
        headline = [*failures, *verdicts.overview(results, claims), *accuracy.table_one(results)]
        body = [
            *accuracy.effect_errors(results),
            *experiments.ablation(results),
            *experiments.robustness(results),
            *experiments.compatibility(results),
            *experiments.importances(results),
            *accuracy.timing(results),
            *verdicts.comparisons(results, claims),
        ]
    summary |= {
        "results": _means(results),
        "failures": results.failures,
        "skipped": description["skipped"],
        "chosen": [
            {key: record[key] for key in ("dataset", "method", "seed", "params")}
            for record in results.records("overall")
            if record["seed"] == 0 or results.datasets[record["dataset"]]["tuned_per_seed"]
        ],
        "settings": settings,
        **{key: description[key] for key in ("libraries", "revision", "hardware")},
    }
    about = [Paragraph(f"{settings['about']}.")] if settings["about"] else []
    blocks = [*about, *headline, *body, *protocol.protocol(results)]
    document = Document(f"Suite: {settings['name']}", blocks)
    return Report(store.folder, document, headline, results.table, summary, bool(results.failures))


def _means(results: SuiteResults) -> dict[str, Any]:
    overall = results.table[results.table["experiment"] == "overall"]
    means: dict[str, Any] = {}
    grouped = overall.groupby(["dataset", "method", "metric"], sort=False)["value"].mean()
    for (dataset, method, metric), value in grouped.items():
        means.setdefault(dataset, {}).setdefault(method, {})[metric] = value
    return means
