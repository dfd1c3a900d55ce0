import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from baselines.errors import InputError


def width(summary):
    ate = summary["arms"]["1"]["ate"]
    return ate["high"] - ate["low"]


def confounded(rows=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["wealth", "other"])
    frame["chance"] = expit(frame["wealth"])
    frame["t"] = (rng.random(rows) < frame["chance"]).astype(int)
    return frame.assign(y=2 * frame["wealth"] + frame["t"] + rng.normal(size=rows))


def test_a_column_that_predicts_the_treatment_stops_the_run_before_any_folder(run, tmp_path):
    with pytest.raises(InputError, match=r"^'wealth' predicts the treatment") as stop:
        run(confounded().drop(columns="chance"))
    for option in ("--exclude", "--observational", "--propensity", "--cluster"):
        assert option in str(stop.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "way_on", [{"observational": True, "exclude": "chance"}, {"propensity": "chance"}]
)
def test_each_way_on_removes_the_confounding(run, way_on):
    frame = confounded()
    right_model = sm.OLS(frame["y"], sm.add_constant(frame[["t", "wealth"]])).fit()
    ate = run(frame, **way_on).summary["arms"]["1"]["ate"]
    assert [ate["low"], ate["high"]] == pytest.approx(
        right_model.conf_int().loc["t"].tolist(), abs=0.04
    )


def test_a_propensity_excuses_no_later_measurement(run):
    frame = confounded()
    with pytest.raises(InputError, match=r"^'clicks' predicts .* beyond the given propensity"):
        run(frame.assign(clicks=frame["y"] + frame["t"]), propensity="chance")


@pytest.mark.parametrize("observational", [False, True])
def test_the_outcome_under_another_name_stops_the_run(trial, run, observational):
    frame = trial(400).assign(y=np.arange(400) % 5 == 0)
    with pytest.raises(InputError, match="'y' can be read off 'amount'"):
        run(frame.assign(amount=frame["y"] * frame["age"]), observational=observational)


def test_the_other_arms_propensity_is_refused(run):
    frame = confounded()
    with pytest.raises(InputError, match="--propensity is not the chance of the arm '1'"):
        run(frame.assign(chance=1 - frame["chance"]), propensity="chance")


def test_extreme_propensities_are_counted(trial, run):
    frame = trial().assign(chance=0.5)
    frame.loc[:29, "chance"] = np.where(frame["t"][:30], 0.999, 0.001)
    report = run(frame, propensity="chance")
    assert report.summary["data"]["clipped_rows"] == 30
    assert "30 of 2,000 rows had almost no chance" in repr(report)


def test_arms_that_do_not_overlap_are_refused(trial, run):
    frame = trial()
    with pytest.raises(InputError, match=r"hardly overlap.*'source'"):
        run(frame.assign(source=frame["t"].map({0: "survey", 1: "study"})), observational=True)


def test_a_tiny_arm_widens_the_interval_and_a_tinier_one_is_refused(trial, run):
    assert width(run(trial(1000, treated=0.98)).summary) > 2.5 * width(run(trial(1000)).summary)
    with pytest.raises(InputError, match="'0' has 2, '1' has 198"):
        run(trial(200, treated=0.99))


def test_a_small_arm_without_one_event_does_not_look_certain(trial, run):
    frame = trial(1000, treated=0.98)
    # At a rate of 10% in both arms, 20 rows hold no event one time in eight.
    frame["y"] = (np.arange(1000) % 10 == 0) * frame["t"]
    assert run(frame).summary["arms"]["1"]["ate"]["low"] < 0


@pytest.mark.parametrize("label", ["school {}".format, int])
def test_groups_that_were_assigned_together_need_a_cluster(trial, run, label):
    rng = np.random.default_rng(1)
    school = np.arange(2000) // 20
    t = rng.permutation(100)[school] % 2
    y = t + rng.normal(size=100)[school] + rng.normal(size=2000)
    frame = trial().assign(school_id=[label(number) for number in school], t=t, y=y)
    with pytest.raises(InputError, match='--cluster "school_id"'):
        run(frame)
    naive, clustered = (run(frame, **{way: "school_id"}).summary for way in ("exclude", "cluster"))
    # The design effect of 20 rows that share half their variance.
    assert width(clustered) / width(naive) == pytest.approx(np.sqrt(1 + 19 / 2), rel=0.2)


def test_uneven_loss_of_outcomes_is_on_the_first_screen(trial, run):
    frame = trial()
    frame.loc[(frame["t"] == 0) & (frame.index % 5 == 0), "y"] = np.nan
    assert "left out unevenly" in repr(run(frame))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": 1.0}, {}, "is 1 in every row"),
        ({"t": np.linspace(0.01, 1.2, 400)}, {}, "looks continuous"),
        ({}, {"outcome": "t"}, "cannot be both"),
        ({}, {"exclude": "agee"}, "Did you mean 'age'"),
        ({}, {"exclude": "age,member,region"}, "No column is left"),
        ({}, {"methods": "hist-forrest"}, "Did you mean 'hist-forest'"),
        ({}, {"propensity": "age"}, "a probability from 0 to 1"),
        ({"p": lambda f: f["t"]}, {"propensity": "p"}, "rules out an arm for 400"),
        ({}, {"cluster": "region"}, "at least 4 clusters"),
        ({}, {"cost": "cheap"}, "--cost must be a number"),
        ({}, {"cost": -1}, "--cost must be 0 or more"),
        ({}, {"value": -1}, "--value must be above 0"),
        ({}, {"budget_share": 30}, "at most 1"),
        ({}, {"seed": -1}, "--seed"),
    ],
)
def test_bad_input_gets_one_line(trial, run, change, options, message):
    with pytest.raises(InputError, match=message) as stop:
        run(trial(400).assign(**change), **options)
    assert "\n" not in str(stop.value)
