import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baselines.errors import InputError
from benchmark import estimate_effects, plan_holdback


@pytest.mark.parametrize(
    ("outcome", "width"),
    [({"rate": 0.2}, 0.05), ({"rate": 0.2, "log_odds": True}, 0.3), ({"sd": 3.0}, 0.4)],
)
def test_the_planned_share_gives_the_width(outcome, width):
    rows = 100_000
    plan = plan_holdback(rows=rows, eligible=0.4, width=width, effect=0.1, held_back=0.3, **outcome)
    rng = np.random.default_rng(0)
    eligible, randomized = rng.random(rows) < 0.4, rng.random(rows) < plan.share
    treatment = eligible & ~(randomized & (rng.random(rows) < 0.3))
    mean = 0.2 + 0.1 * treatment
    found = estimate_effects(
        np.zeros((rows, 1)),
        treatment=treatment,
        outcome=rng.normal(mean, 3) if "sd" in outcome else rng.random(rows) < mean,
        randomized=randomized,
        eligible=eligible,
        estimators=["holdback"],
    )["holdback"]
    interval = found.link if "log_odds" in outcome else found.outcome
    assert interval.high - interval.low == pytest.approx(width, rel=0.05)
    assert plan.held_back_rows == pytest.approx((eligible & ~treatment).sum(), rel=0.06)


@settings(max_examples=30, derandomize=True)
@given(st.floats(0.05, 0.95), st.floats(0.002, 0.02))
def test_half_the_width_takes_four_times_the_share(rate, width):
    wide, narrow = (
        plan_holdback(rows=10**9, eligible=0.3, rate=rate, width=w) for w in (width, width / 2)
    )
    assert narrow.share == pytest.approx(4 * wide.share)


def test_a_rare_outcome_gets_enough_events():
    plan = plan_holdback(rows=10**7, eligible=0.3, rate=0.001, width=0.5)
    assert plan.held_back_rows == pytest.approx(10_000, abs=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 0.001}, "Collect rows for longer"),
        ({"sd": 1.0}, "either --rate"),
        ({"eligible": 30}, "--eligible"),
        ({"width": float("nan")}, "--width"),
        ({"effect": 0.9}, "--rate plus --effect"),
    ],
)
def test_impossible_plans_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        plan_holdback(**{"rows": 100_000, "eligible": 0.3, "width": 0.1, "rate": 0.2} | change)
