import json
import re
import shutil

import pandas as pd
import pytest

from benchmark import metrics, run_suite
from benchmark.analysis.scores import SuiteResults
from benchmark.data.catalog import find_dataset
from benchmark.runner.store import Store
from tests.support import command


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    methods = ["s-nn", "t-nn", "ruad"]
    out = tmp_path_factory.mktemp("paper")
    return run_suite("paper", methods=methods, seeds=2, rows=400, budget=2, jobs=1, out=out)


def test_the_files_keep_their_contract(paper):
    table = pd.read_csv(paper.folder / "metrics.csv")
    assert ",".join(table).startswith(
        "experiment,dataset,method,seed,metric,value,device,train_rows"
    )
    assert {"overall", "ablation", "robustness", "compatibility"} <= set(table["experiment"])
    assert table["value"].notna().all()
    summary = json.loads((paper.folder / "summary.json").read_text())
    assert {"format", "settings", "libraries", "revision", "hardware"} <= summary.keys()
    assert len(summary["claims"]) == 10
    assert {claim["verdict"] for claim in summary["claims"]} <= {
        "holds",
        "contradicted",
        "undecided",
    }
    text = (paper.folder / "report.md").read_text()
    assert "0.9021 ± 0.0967" in text
    assert all((paper.folder / image).is_file() for image in re.findall(r"\((figures/.*?)\)", text))


def test_metrics_and_verdicts_follow_from_the_stored_predictions(paper):
    with Store(paper.folder) as store:
        results = SuiteResults(store)
    qini, pehe = {}, {}
    for record in results.records("compatibility", dataset="ihdp"):
        sample = find_dataset("ihdp").sample(record["seed"], 400)
        test, score = sample.data.take(sample.splits[0].test), results.prediction(record)
        cell = record["method"], record["seed"]
        qini[cell] = metrics.qini(outcome=test.outcome, treatment=test.treatment, score=score)
        pehe[cell] = metrics.root_pehe(true_effect=test.true_effect, score=score)
    qini, pehe = (pd.Series(values).unstack().mean(axis=1) for values in (qini, pehe))
    claim = paper.summary["claims"][4]
    assert claim["comparisons"][1]["difference"] == pytest.approx(qini["ruad-t-nn"] - qini["t-nn"])
    lower_error = pehe["t-nn"] - pehe["ruad-t-nn"]
    assert claim["root_pehe"]["comparisons"][1]["difference"] == pytest.approx(lower_error)


def test_experiments_share_trials_and_tuned_configurations(paper):
    with Store(paper.folder) as store:
        results = SuiteResults(store)

    def record(experiment, method):
        return results.records(experiment, dataset="ihdp", method=method, seed=1)[0]

    shared = [record(e, "ruad") for e in ("overall", "ablation", "robustness", "compatibility")]
    assert len({(r["job"], r["position"]) for r in shared}) == 1
    tuned = shared[0]["params"]
    assert record("ablation", "ruad-no-afd")["params"] == tuned | {"beta": 0.0}
    around = record("compatibility", "ruad-t-nn")["params"]
    assert (around["kappa"], around["lr"]) == (
        tuned["kappa"],
        record("overall", "t-nn")["params"]["lr"],
    )


def test_report_rewrites_the_same_files(paper, tmp_path):
    folder = shutil.copytree(paper.folder / "store", tmp_path / "store").parent
    done = command("report", folder)
    assert done.returncode == 0
    assert "Table I" in done.stdout
    for name in ("report.md", "metrics.csv", "summary.json"):
        assert (folder / name).read_text() == (paper.folder / name).read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [375, 1280])
def test_the_page_is_self_contained_and_fits_the_screen(paper, width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((paper.folder / "report.html").as_uri())
        assert page.locator("h2").first.inner_text() == "Verdicts on the paper's claims"
        sizes = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(sizes) >= 9
        assert min(sizes) > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert len([url for url in requests if not url.startswith("data:")]) == 1
        browser.close()


def test_noise_can_be_swept_for_any_method(suite_file, tmp_path):
    suite = suite_file({"slope": {}}, experiments=["overall", "robustness"])
    suite.write_text(suite.read_text() + "\n[robustness]\nlevels = [0.05, 1.0]")
    report = run_suite(suite, out=tmp_path / "run", jobs=1)
    rows = report.metrics.query("metric == 'rank_correlation'")
    means = rows.fillna({"level": 0}).groupby(["condition", "level"])["value"].mean()
    assert means["seed control", 0] == pytest.approx(1)
    assert means["test time", 1.0] < means["test time", 0.05] < 1
    assert (tmp_path / "run" / "figures" / "noise-sweep-1.png").exists()


def test_the_leaderboard_ranks_a_planted_order(suite_file, tmp_path):
    methods = {"slope-wild": {"scale": 5.0}, "slope": {}, "slope-backwards": {"scale": -1.0}}
    datasets = ["ihdp", "surface-sparse-linear"]
    suite = suite_file(methods, datasets=datasets, layout="leaderboard")
    summary = run_suite(suite, out=tmp_path / "run", jobs=1).summary
    board = pd.DataFrame(summary["leaderboard"])
    assert list(board["method"]) == ["slope", "slope-backwards", "slope-wild"]
    assert board.loc[0, ["rank", "rank_high", "relative_error"]].tolist() == [1, 1, 1]
    regret = {rule: values["all"] for rule, values in summary["selection_regret"].items()}
    assert regret["dr_loss"] == 0
    assert regret["qini5"] > 1, "a ranking metric cannot see a wrong scale"


def test_a_rival_that_failed_keeps_the_first_claim_from_holding(suite_file, tmp_path):
    methods = {"ruad": {"epochs": 2}, "slope-wild": {"scale": 50.0, "fault": "raise"}}
    (claim,) = run_suite(suite_file(methods), out=tmp_path / "run", jobs=1).summary["claims"]
    assert (claim["root_pehe"]["verdict"], claim["root_pehe"]["seeds"]) == ("undecided", 0)
