import numpy as np
import pandas as pd
import pytest

from baselines.rivals import ResponseModel, SimpleRule
from benchmark import load_model, save_model

ROWS = 6000


def fitted(cls, effect, base=lambda frame: 0, propensity=lambda frame: 0.5):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 60, ROWS),
            "city": rng.choice(["Oslo", "Lima", "Pune"], ROWS),
            "score": np.where(rng.random(ROWS) < 0.3, np.nan, rng.normal(size=ROWS)),
        }
    )
    t = rng.random(ROWS) < propensity(frame)
    y = base(frame) + t * effect(frame) + rng.normal(size=ROWS)
    return cls().fit(frame, treatment=t, outcome=y), frame


@pytest.mark.parametrize(
    ("effect", "groups"),
    [
        (lambda f: 2.0 * (f["age"] > 40), ["age ≤ 40", "age > 40"]),
        (
            lambda f: 3.0 * (f["age"] > 35) + (f["age"] > 50),
            ["age ≤ 35", "age > 35 and age ≤ 50", "age > 50"],
        ),
        (lambda f: 2.0 * f["score"].isna(), ["score is not blank", "score is blank"]),
        (
            lambda f: (f["city"] == "Lima") * (2.0 + 2 * (f["age"] > 30)),
            ["city is not Lima", "city is Lima and age ≤ 30", "city is Lima and age > 30"],
        ),
    ],
)
def test_the_rule_recovers_a_planted_one_under_confounding(effect, groups):
    rule, frame = fitted(SimpleRule, effect, lambda f: f["age"] / 10, lambda f: f["age"] / 80)
    assert list(rule.describe(frame)) == groups
    assert np.abs(rule.predict(frame) - effect(frame)).mean() < 0.1


def test_the_rule_is_all_but_constant_without_a_pattern():
    rule, frame = fitted(SimpleRule, lambda f: 1.0)
    assert np.abs(rule.predict(frame) - 1).max() < 0.1


def test_the_response_model_is_calibrated_where_responders_gain_most():
    model, frame = fitted(ResponseModel, lambda f: f["age"] / 20, lambda f: f["age"] / 10)
    assert np.abs(model.predict(frame) - frame["age"] / 20).mean() < 0.1


def test_the_response_model_still_ranks_responders_first_where_they_gain_least():
    model, frame = fitted(ResponseModel, lambda f: -f["age"] / 20, lambda f: f["age"] / 5)
    assert np.corrcoef(model.predict(frame), frame["age"])[0, 1] > 0.9
    assert model.predict(frame).mean() == pytest.approx(-2, abs=0.15)


@pytest.mark.parametrize("cls", [SimpleRule, ResponseModel])
def test_a_saved_rival_predicts_as_before(cls, tmp_path):
    model, frame = fitted(cls, lambda f: f["age"] / 20)
    save_model(model, tmp_path)
    assert np.array_equal(load_model(tmp_path).predict(frame), model.predict(frame))
