import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmark.analysis.claims import judge_together
from benchmark.analysis.scores import agreement
from benchmark.analysis.statistics import best_group, judge


def test_the_interval_is_scipys_at_the_corrected_level():
    values = np.random.default_rng(0).normal(0.3, size=12)
    expected = stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / 7)
    judgement = judge(values, comparisons=7)
    assert (judgement.low, judgement.high) == pytest.approx(expected)


def test_the_seeds_needed_are_the_fewest_that_decide():
    def sample(count):
        return 0.3 + stats.zscore(np.arange(count), ddof=1)

    needed = judge(sample(5), 4).seeds_needed
    assert [judge(sample(n), 4).verdict for n in (needed - 1, needed)] == ["undecided", "holds"]


@pytest.mark.parametrize("values", [[], [1.0], [0.0, 0.0, 0.0]])
def test_no_evidence_is_undecided(values):
    assert judge(values).verdict == "undecided"


def verdicts(rng, seeds, gap=0.0):
    """A suite's five claims, on equal methods but for `gap`, with hard and easy realisations."""
    scale = rng.lognormal(0, 0.7, (seeds, 1))
    scores = pd.DataFrame(scale * (1 + 0.1 * rng.normal(size=(seeds, 19))))
    scores[0] += gap
    sizes = {
        "first": range(1, 10),
        "modules": range(10, 14),
        "a": [14],
        "b": [15],
        "bases": [16, 17, 18],
    }
    claims = {
        text: {str(j): scores[0] - scores[j] for j in others} for text, others in sizes.items()
    }
    return [finding.deciding[1].verdict for finding in judge_together(claims).values()]


@pytest.mark.parametrize("seeds", [5, 20])
def test_equal_methods_are_wrongly_decided_in_at_most_five_percent_of_runs(seeds):
    rng = np.random.default_rng(seeds)
    wrong = sum(set(verdicts(rng, seeds)) != {"undecided"} for _ in range(400))
    print(f"{wrong} of 400 runs had a wrong verdict")
    assert stats.binomtest(wrong, 400, 0.05, alternative="greater").pvalue > 0.01


def test_a_single_comparison_of_equal_methods_keeps_its_level():
    differences = np.random.default_rng(0).normal(size=(2000, 5))
    wrong = sum(judge(row).verdict != "undecided" for row in differences)
    assert stats.binomtest(wrong, 2000, 0.05).pvalue > 0.01


@pytest.mark.parametrize(("gap", "verdict"), [(0.5, "holds"), (-0.5, "contradicted")])
def test_a_planted_gap_is_found(gap, verdict):
    rng = np.random.default_rng(0)
    assert np.mean([set(verdicts(rng, 20, gap)) == {verdict} for _ in range(30)]) > 0.9


def test_one_clear_loss_contradicts_a_claim_of_many_wins():
    noise = pd.Series([0.01, -0.01, 0.02, -0.02, 0.0])
    (finding,) = judge_together({"c": {"win": noise + 1, "tie": noise, "loss": noise - 1}}).values()
    assert (finding.deciding[0], finding.deciding[1].verdict) == ("loss", "contradicted")


def test_the_best_is_marked_with_all_that_it_does_not_beat():
    noise = np.random.default_rng(0).normal(0, 0.1, (20, 3))
    table = pd.DataFrame(noise + np.array([1, 0.99, 0]), columns=["a", "b", "c"])
    assert best_group(table) == {"a", "b"}


def test_agreement_of_two_predictions():
    before, after = np.arange(10.0), np.array([0, 1, 2, 3, 4, 5, 6, 8, 7, 9.0])
    expected = {
        "rank_correlation": stats.spearmanr(before, after).statistic,
        "top_fifth_change": 0.5,
    }
    assert agreement(before, after) == pytest.approx(expected)
