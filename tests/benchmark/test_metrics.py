import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from benchmark import InputError, metrics

WORKED = {
    "treatment": [1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0],
    "outcome": [5, 1, 3, 1, 1, 2, 2, 0, 2, 0, 3, 1, 2, 0, 1, 1, 2, 1, 3, 1],
    "score": np.arange(20, 0, -1),
}
RANKING_METRICS = [metrics.qini, metrics.kendall, metrics.qini_auc, metrics.autoc]


@st.composite
def experiments(draw, binary=False):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, levels = draw(st.integers(20, 200)), draw(st.integers(2, 400))
    treatment = np.append([0, 1], rng.random(rows - 2) < 0.4)
    outcome = np.append([1, 1, 0], rng.random(rows - 3) < 0.4) if binary else rng.normal(size=rows)
    return {"outcome": outcome, "treatment": treatment, "score": rng.integers(levels, size=rows)}


def test_the_worked_fixture():
    assert metrics.qini(**WORKED, bins=5) == pytest.approx(0.425)
    assert metrics.qini(**WORKED, bins=5, treated_share=True) == pytest.approx(0.4296875)
    assert metrics.kendall(**WORKED, bins=5) == pytest.approx(0.8)
    assert metrics.uplift_by_bin(**WORKED).uplift == pytest.approx([3, 1, 2, 0, -1])


def test_the_tied_fixture():
    tied = {
        "outcome": [1, 0, 1, 0, 0, 0, 0, 1],
        "treatment": [1, 0] * 4,
        "score": np.repeat([4, 3, 2, 1], 2),
    }
    assert metrics.qini_auc(**tied, normalize=True) == pytest.approx(0.736842, abs=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(experiments(binary=True))
def test_normalised_qini_auc_is_scikit_uplifts(data):
    from sklift.metrics import qini_auc_score

    expected = qini_auc_score(data["outcome"], data["score"], data["treatment"])
    assert metrics.qini_auc(**data, normalize=True) == pytest.approx(expected)


@given(experiments())
def test_qini_auc_by_brute_force(data):
    y, t, s = data["outcome"], data["treatment"], data["score"]
    points = [(0, 0)]
    for cut in np.unique(s)[::-1]:
        treated, control = y[(s >= cut) & (t == 1)], y[(s >= cut) & (t == 0)]
        if len(control):
            points.append(
                ((s >= cut).mean(), (treated.sum() - control.mean() * len(treated)) / t.sum())
            )
    share, gain = np.transpose(points)
    assert metrics.qini_auc(**data) == pytest.approx(np.trapezoid(gain, share) - gain[-1] / 2)


@given(experiments())
def test_autoc_by_brute_force(data):
    y, t, s = data["outcome"], data["treatment"], data["score"]
    m0, m1, e = y[t == 0].mean(), y[t == 1].mean(), t.mean()
    effects = m1 - m0 + t * (y - m1) / e - (1 - t) * (y - m0) / (1 - e)
    ranked = np.array([effects[s == value].mean() for value in np.sort(s)[::-1]])
    expected = np.mean([ranked[:k].mean() - ranked.mean() for k in range(1, len(y) + 1)])
    assert metrics.autoc(**data) == pytest.approx(expected)


@given(experiments(binary=True), st.sampled_from([3, 5, 10]))
def test_kendall_is_tau_b_of_the_complete_bins(data, bins):
    y, t, s = data["outcome"], data["treatment"], data["score"]
    last_rank = np.array([(s >= value).sum() for value in s])
    place = -(-last_rank * bins // len(s))
    groups = [(y[(place == j) & (t == 1)], y[(place == j) & (t == 0)]) for j in np.unique(place)]
    uplift = [round(a.mean() - b.mean(), 10) for a, b in groups if len(a) and len(b)]
    expected = kendalltau(-np.arange(len(uplift)), uplift).statistic if len(set(uplift)) > 1 else 0
    assert metrics.kendall(**data, bins=bins) == pytest.approx(expected)


@pytest.mark.parametrize("metric", RANKING_METRICS)
@given(data=experiments())
def test_row_order_score_scale_and_outcome_level_do_not_matter(metric, data):
    order = np.random.default_rng(0).permutation(len(data["score"]))
    moved = {name: column[order] for name, column in data.items()}
    moved |= {"score": np.sqrt(moved["score"]), "outcome": moved["outcome"] + 100}
    assert metric(**moved) == pytest.approx(metric(**data), abs=1e-8)


@pytest.mark.parametrize("metric", RANKING_METRICS)
def test_tied_rows_count_as_a_block(metric):
    data = np.array([[0, 0, 0, 0, 1, 0, 0, 1, 1, 1], [0] * 5 + [1] * 5, [1] + [0] * 9])
    orders = (np.random.default_rng(seed).permutation(10) for seed in range(20))
    values = [metric(outcome=y, treatment=t, score=s) for y, t, s in (data[:, o] for o in orders)]
    assert np.ptp(values) < 1e-12


@pytest.mark.parametrize("metric", RANKING_METRICS)
@given(data=experiments())
def test_a_constant_score_gives_exactly_zero(metric, data):
    assert metric(**data | {"score": np.ones(len(data["score"]))}) == 0


@pytest.mark.parametrize("metric", RANKING_METRICS)
def test_a_zero_average_effect_still_has_a_positive_score(metric):
    value = metric(outcome=[1, 0, 0, 1] * 50, treatment=[1, 0, 1, 0] * 50, score=[1, 1, 0, 0] * 50)
    assert 0 < value < np.inf


@pytest.mark.parametrize("metric", RANKING_METRICS)
def test_unequal_arms_alone_are_no_gain(metric):
    score = np.random.default_rng(0).random(1000)
    value = metric(outcome=np.ones(1000), treatment=np.arange(1000) < 900, score=score)
    assert value == pytest.approx(0, abs=1e-12)


def test_real_outcomes_reach_the_closed_forms():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=400_000), rng.integers(2, size=400_000)
    data = {"outcome": 2 * t + x * t + rng.normal(size=400_000), "treatment": t, "score": x}
    assert metrics.qini_auc(**data) == pytest.approx(1 / (2 * np.sqrt(np.pi)), abs=0.005)
    assert metrics.autoc(**data) == pytest.approx(0.9032, abs=0.015)  # ∫ φ(z)² / (1 − Φ(z)) dz


def test_a_bin_without_controls_is_flagged():
    data = {
        "outcome": np.arange(100) % 3,
        "treatment": [1] * 10 + [0, 1] * 45,
        "score": -np.arange(100),
    }
    assert metrics.uplift_by_bin(**data, bins=10).complete.tolist() == [False] + [True] * 9
    assert np.isfinite([metrics.qini(**data, bins=10), metrics.kendall(**data, bins=10)]).all()


@pytest.mark.parametrize("metric", RANKING_METRICS)
def test_a_missing_outcome_is_an_error_with_the_count(metric):
    with pytest.raises(InputError, match="in 2 of 4 rows"):
        metric(outcome=[1, None, np.nan, 0], treatment=[0, 1, 0, 1], score=[1, 2, 3, 4])


def test_normalising_needs_a_binary_outcome():
    with pytest.raises(InputError, match="0s and 1s"):
        metrics.qini_auc(**WORKED, normalize=True)


def test_errors_against_the_truth():
    assert metrics.root_pehe(true_effect=[1, 2], score=[4, -2]) == pytest.approx(np.sqrt(12.5))
    assert metrics.ate_error(true_effect=[1, 2], score=[4, -2]) == pytest.approx(0.5)


@given(
    st.lists(
        st.sampled_from(
            [0.0, -0.0, 5e-324, -5e-324, 1.0, 1 + 2e-16, 1 + 5e-16, -1.0, -1 - 2e-16, 1e308]
        ),
        min_size=8,
        max_size=8,
    )
)
def test_scores_that_differ_in_their_last_bit_keep_their_order(score):
    rows = {"outcome": [3, 1, 4, 1, 5, 9, 2, 6], "treatment": [0, 1] * 4}
    ranks = np.unique(score, return_inverse=True)[1]
    for metric in RANKING_METRICS:
        assert metric(**rows, score=score) == pytest.approx(metric(**rows, score=ranks))
