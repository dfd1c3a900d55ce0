import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from baselines.contract import Traits
from baselines.errors import InputError
from benchmark import compare, evaluate, load_model, metrics, registry
from benchmark.decision import roster
from benchmark.decision.report import build_report
from benchmark.runner.store import Store


def covers(interval, truth):
    return interval["low"] <= truth <= interval["high"]


class Memoriser:
    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, X, *, treatment, outcome, propensity=None):
        self.model_ = KNeighborsRegressor(1).fit(X[["age"]], outcome * (4 * treatment - 2))

    def predict(self, X):
        return self.model_.predict(X[["age"]])


class Infinite(Memoriser):
    def predict(self, X):
        return np.full(len(X), np.inf)


class Oracle(Memoriser):
    def predict(self, X):
        return 3.0 * X["member"] - 1 + X["age"] / 10


class FailsOnAllRows(Oracle):
    traits = Traits(saveable=True)

    def fit(self, X, *, treatment, outcome, propensity=None):
        if len(X) == 2000:
            raise MemoryError("too many rows")


class HoldsAFunction(Oracle):
    traits = Traits(saveable=True)

    def fit(self, X, *, treatment, outcome, propensity=None):
        self.link_ = os.getcwd


class DoesNotLoad(Oracle):
    traits = Traits(saveable=True)

    def fit(self, X, *, treatment, outcome, propensity=None):
        self.rows_ = len(X)

    def __setstate__(self, state):
        raise LookupError("gone")


@pytest.fixture(autouse=True)
def plug_ins(monkeypatch):
    for cls in (Memoriser, Infinite, Oracle, FailsOnAllRows, HoldsAFunction, DoesNotLoad):
        monkeypatch.setitem(registry._ENTRIES, cls.__name__, registry.Entry(cls, cls.__name__))


@pytest.fixture
def sloped(trial):
    """A trial whose effect the oracle knows, and no rule can match."""
    frame = trial()
    return frame.assign(y=frame["y"] + frame["t"] * frame["age"] / 10)


def test_a_planted_effect_is_found_priced_and_saved(trial, run):
    frame = trial(4000).assign(customer_id=np.arange(4000), country="NZ")
    frame.loc[:9, "y"] = np.nan
    report = run(frame, methods="hist-forest", cost=1.0, value=2.0)
    summary = json.loads((report.folder / "summary.json").read_text())
    arm, policy = summary["arms"]["1"], summary["policy"]

    assert (summary["rows"], summary["features"]) == (3990, ["age", "member", "region"])
    assert summary["data"]["rows_left_out"] == {"no value in 'y'": 10}
    assert covers(arm["ate"], 0.5)
    assert arm["heterogeneity"]["detected"]
    assert arm["drivers"][0]["feature"] == "member"
    assert [group["group"] for group in arm["rule"]] == ["member = 0", "member = 1"]
    assert "response-model" not in [summary["winner"], *summary["ties"]]
    # A member yields 2 × 2 − 1 and anyone else 2 × −1 − 1; treating all, or any half, yields 0.
    assert policy["targeting_helps"]
    assert all(abs(gain["estimate"] - 1.5) < 0.3 for gain in policy["gain"].values())
    assert repr(report).startswith("Targeting helps.")
    assert "customer_id" in (report.folder / "report.md").read_text()

    model = load_model(report.folder / "model")
    assert model.method == summary["winner"]
    assert np.mean((model.best_arm(frame) == "1") == (frame["member"] == 1)) > 0.99


def test_a_harmful_treatment_is_not_called_a_success_of_targeting(trial, run):
    frame = trial()
    report = run(frame.assign(y=frame["y"] - 4 * frame["t"]))
    assert report.summary["policy"]["gain"]["over_everyone"]["low"] > 3
    assert repr(report).startswith("No evidence that targeting helps.")
    assert "treat nobody" in repr(report)


def test_every_result_of_three_arms_states_its_contrast(trial, run):
    frame = trial(3000)
    arm = np.random.default_rng(1).choice(["blue", "green", "red"], 3000)
    effects = {"blue": 2.0 * frame["member"], "red": 2.0 * (1 - frame["member"])}
    outcome = sum(effect * (arm == label) for label, effect in effects.items())
    frame = frame.assign(t=arm, y=outcome + np.random.default_rng(2).normal(size=3000))
    with pytest.raises(InputError, match=r"'blue', 'green', 'red'.*--control"):
        run(frame)

    report = run(frame, control="green", cost="blue=0.5,red=1")
    assert list(report.summary["arms"]) == ["blue", "red"]
    assert all(covers(arm["ate"], 1) for arm in report.summary["arms"].values())
    assert covers(report.summary["policy"]["gain"]["over_everyone"], 1.25 - 0.5)
    for label in effects:
        assert repr(report).count(f"{label} against green") == 2
    assert set(report.metrics.query("metric == 'qini_auc'")["arm"]) == set(effects)
    best = load_model(report.folder).best_arm(frame)
    assert (best == np.where(frame["member"], "blue", "red")).all()


def test_a_model_that_memorises_noise_gets_no_credit(trial, run):
    frame = trial().assign(y=np.random.default_rng(3).normal(size=2000))
    summary = run(frame, methods="Memoriser").summary
    assert covers(summary["methods"]["Memoriser"]["arms"]["1"]["qini"], 0)
    assert not summary["arms"]["1"]["heterogeneity"]["detected"]
    assert summary["winner"] != "Memoriser"


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("Infinite", "infinite"),
        ("FailsOnAllRows", "too many"),
        ("HoldsAFunction", "Cannot save"),
        ("DoesNotLoad", "not load again"),
    ],
)
def test_a_failing_method_is_shown_and_not_ranked(sloped, run, name, why):
    report = run(sloped, methods=name)
    assert report.failed
    assert why in report.summary["methods"][name]["error"]
    assert name not in [report.summary["winner"], *report.summary["ties"]]
    assert f"Failed, and not ranked: {name}" in repr(report)
    assert load_model(report.folder).method == "simple-rule"


def test_a_winner_that_cannot_be_saved_gives_way_to_the_next(sloped, run):
    report = run(sloped, methods="Oracle")
    assert report.summary["winner"] == "Oracle"
    assert "Oracle cannot be saved, so simple-rule was refitted" in repr(report)


def test_a_winner_registered_in_a_script_is_saved_from_a_worker(sloped, tmp_path):
    sloped.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "script.py").write_text(
        "from baselines.contract import Traits\n"
        "from benchmark import DeclarativeEstimator, compare, load_model, register\n"
        "@register('mine')\n"
        "class Mine(DeclarativeEstimator):\n"
        "    traits = Traits(saveable=True)\n"
        "    def _fit(self, data): self.slope_ = 0.1\n"
        "    def _predict(self, X): return 3.0 * X['member'] - 1 + X['age'] * self.slope_\n"
        "report = compare('trial.csv', treatment='t', outcome='y', methods='mine', jobs=2)\n"
        "print(load_model(report.folder).method)"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path) == b"mine\n"


def test_a_new_cost_moves_the_threshold_and_fits_nothing(trial, run):
    folder = run(trial(400), cost=0.25).folder
    stored = set(folder.glob("store/*.npz"))
    assert load_model(run(trial(400), cost=0.75).folder).thresholds == {"1": 0.75}
    assert set(folder.glob("store/*.npz")) == stored


def test_arms_refitted_side_by_side_or_in_turn_make_one_model(trial, tmp_path, monkeypatch):
    frame = trial(900).assign(t=np.arange(900) % 3)

    def uplift(name):
        options = {"methods": [], "jobs": 2, "out": tmp_path / name, "quiet": True}
        report = compare(frame, treatment="t", outcome="y", **options)
        return load_model(report.folder).predict(frame)

    side_by_side = uplift("small")
    monkeypatch.setattr("benchmark.decision.comparison._LARGE_CELLS", 0)
    assert np.array_equal(uplift("large"), side_by_side)
    assert not np.array_equal(*side_by_side.T)


def test_a_rerun_that_saves_no_model_leaves_no_old_one(trial, run, monkeypatch):
    folder = run(trial(400)).folder
    monkeypatch.setattr(roster.Roster, "is_saveable", lambda self, name: False)
    assert "No model could be saved" in repr(run(trial(400, seed=1)))
    with pytest.raises(InputError, match="no saved model"):
        load_model(folder)


def test_an_interrupted_rerun_leaves_the_old_report_with_its_model(trial, run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder = run(trial(400)).folder
    files = [folder / "summary.json", folder / "model" / "model.json"]
    before = [file.read_text() for file in files]
    monkeypatch.setattr("benchmark.decision.comparison.gather_findings", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(trial(400, seed=1))
    assert [file.read_text() for file in files] == before


def test_a_name_with_a_comma_can_be_excluded(trial, run):
    frame = trial(400).rename(columns={"age": "Spend, EUR"})
    assert run(frame, exclude="region, spend, eur").summary["features"] == ["member"]


def test_a_long_run_shows_its_progress_on_standard_error(trial, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("benchmark.runner.progress._LOG_EVERY_SECONDS", -1)
    compare(trial(400), treatment="t", outcome="y", methods=[], jobs=1, out=tmp_path)
    printed = capsys.readouterr()
    assert "10 of 10 trials, about 0:00:00 left" in printed.err
    assert not printed.out


@pytest.mark.parametrize("gaps", [False, True])
def test_true_and_false_give_one_result_however_they_are_saved(trial, run, tmp_path, gaps):
    frame = trial(400).round(3).astype({"member": "boolean"})
    frame["member"] = frame["member"].mask(gaps & (frame.index % 9 == 0))
    frame.to_csv(tmp_path / "trial.csv", index=False)
    frame.to_parquet(tmp_path / "trial.parquet")
    expected = run(frame).summary["arms"]
    for name in ("trial.parquet", "trial.csv"):
        assert run(tmp_path / name).summary["arms"] == expected
    model, words = load_model(tmp_path / "run"), pd.read_csv(tmp_path / "trial.csv", dtype=str)
    assert np.array_equal(model.predict(words), model.predict(frame))


def test_row_limits_are_stated(trial, run, monkeypatch):
    for name, value in {"_ALWAYS_ROWS": 600, "_TRIAL_WORK": 1, "_FINAL_WORK": 1}.items():
        monkeypatch.setattr(roster, name, value)
    text = (run(trial()).folder / "report.md").read_text()
    assert "compared on at most 600 training rows" in text
    assert "refitted on 600 rows drawn at random" in text


def test_one_worker_and_two_agree_and_a_report_needs_no_input(trial, run, tmp_path):
    file = tmp_path / "trial.csv"
    trial().to_csv(file, index=False)
    one = run(file)
    two = compare(file, treatment="t", outcome="y", methods=[], jobs=2, out=tmp_path / "two")
    assert all(one.summary[key] == two.summary[key] for key in ("arms", "policy", "ties"))
    file.unlink()
    with Store(one.folder) as store:
        assert repr(build_report(store)) == repr(one)


def test_a_run_folder_of_the_first_format_opens(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "samples" / "compare-1", tmp_path / "run")
    with Store(tmp_path / "run") as store:
        report = build_report(store)
        report.write()
    assert "where member = 1" in (report.folder / "report.html").read_text()


def test_default_folders_do_not_collide(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial(400).to_csv("trial.csv.gz", index=False)
    shared = {"treatment": "t", "outcome": "y", "jobs": 1}
    folders = [
        compare("trial.csv.gz", methods=[], **shared).folder,
        evaluate("trial.csv.gz", score="member", **shared).folder,
        *(compare(trial(400, seed), methods=[], **shared).folder for seed in (0, 1)),
    ]
    assert folders[:2] == [Path("runs/trial"), Path("runs/trial-evaluate")]
    assert len(set(folders)) == 4


def test_hostile_names_stay_text(trial, run):
    name = "<script>alert(1)</script> $x^{$ | [a](b)"
    frame = trial().rename(columns={"member": name})
    frame["t"] = frame["t"].map({0: "control", 1: "=cmd|<b>"})
    folder = run(frame).folder
    for file in ("report.html", "report.md"):
        text = (folder / file).read_text()
        assert "alert(1)" in text
        assert "<script>" not in text
        assert "<b>" not in text
    assert set(pd.read_csv(folder / "metrics.csv")["arm"].dropna()) == {"'=cmd|<b>"}


def test_dates_gaps_and_text_reach_the_rule_and_the_saved_model(trial, run):
    frame = trial()
    days = np.random.default_rng(4).integers(0, 100, 2000) + 100 * frame.pop("member")
    frame["joined"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")
    frame.loc[::10, ["age", "region"]] = None
    report = run(frame)
    assert report.summary["arms"]["1"]["rule"][0]["group"] == "joined ≤ 2024-04-09"
    assert np.allclose(load_model(report.folder).predict(frame), 3 * (days >= 100) - 1, atol=0.3)


def test_evaluate_ranks_scores_of_any_scale(trial, tmp_path):
    frame = trial(4000)
    noise = np.random.default_rng(5).normal(size=4000)
    frame = frame.assign(good=1000 + 50 * frame["member"], noise=noise, flat=1.0)
    frame["backwards"] = -frame["good"]
    scores = ["noise", "backwards", "flat", "good"]
    shared = {"treatment": "t", "outcome": "y", "jobs": 1, "out": tmp_path / "run"}
    report = evaluate(frame, score=scores, **shared)
    assert report.summary["winner"] == "good"
    assert report.summary["ties"] == ["simple-rule"]
    assert covers(report.summary["policy"]["gain"]["over_everyone"], 0.5)
    values = report.metrics.set_index(["method", "metric"])["value"]
    expected = metrics.qini_auc(outcome=frame["y"], treatment=frame["t"], score=frame["good"])
    assert values["good", "qini_auc"] == pytest.approx(expected)
    assert values["good", "dr_qini_auc"] == pytest.approx(3 / 8, abs=0.03)
    assert values["flat", "dr_qini_auc"] == 0
    assert not (report.folder / "model").exists()

    useless = evaluate(frame, score="noise", exclude="good,backwards", **shared)
    assert not useless.summary["arms"]["1"]["heterogeneity"]["detected"]
    assert "Yet the effect varies with member" in repr(useless)


def test_a_score_may_have_a_rivals_name(trial, tmp_path):
    frame = trial(400).rename(columns={"member": "simple-rule"})
    report = evaluate(frame, treatment="t", outcome="y", score="simple-rule", jobs=1, out=tmp_path)
    assert report.summary["arms"]["1"]["heterogeneity"]["detected"]


def test_evaluate_needs_no_features_and_joins_the_columns_of_one_model(tmp_path):
    rng = np.random.default_rng(6)
    a, b = rng.normal(size=(2, 3000))
    t = rng.choice(["control", "a", "b"], 3000)
    y = a * (t == "a") + b * (t == "b") + rng.normal(size=3000)
    frame = pd.DataFrame({"t": t, "y": y, "uplift_a": a, "uplift_b": b})
    scores = ["uplift_a", "uplift_b"]
    summary = evaluate(
        frame, treatment="t", outcome="y", score=scores, jobs=1, out=tmp_path
    ).summary
    assert list(summary["methods"]) == ["uplift"]
    assert covers(summary["policy"]["gain"]["over_nobody"], np.maximum(a, b).clip(0).mean())


@pytest.fixture
def hillstrom():
    file = Path(os.environ.get("RUAD_BENCHMARK_DATA", ""), "hillstrom", "hillstrom.csv")
    if not file.exists():
        pytest.skip("RUAD_BENCHMARK_DATA does not name a folder with hillstrom/hillstrom.csv")
    return file


@pytest.mark.parametrize(
    ("methods", "seed"), [([], 1), pytest.param(None, 0, marks=pytest.mark.slow)]
)
def test_hillstrom(hillstrom, run, methods, seed):
    options = {"treatment": "segment", "outcome": "visit", "methods": methods, "seed": seed}
    with pytest.raises(InputError, match=r"^'conversion', 'spend' predict"):
        run(hillstrom, **options)
    summary = run(hillstrom, exclude=["conversion", "spend"], **options).summary
    for label, mean in {"Mens E-Mail": 0.182757, "Womens E-Mail": 0.151400}.items():
        assert summary["arms"][label]["ate"]["estimate"] == pytest.approx(mean - 0.106167, abs=1e-3)
    womens = summary["arms"]["Womens E-Mail"]
    assert womens["heterogeneity"]["p_value"] < 1e-10
    assert [group["group"] for group in womens["rule"]] == ["womens = 0", "womens = 1"]
    assert "simple-rule" in [summary["winner"], *summary["ties"]]
