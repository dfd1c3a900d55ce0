"""The parts of the inference, each against a closed form or a peer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from baselines.data import UpliftData
from benchmark.decision.association import ScoreTest, holm, simes
from benchmark.decision.blocks import BLOCKS, at_most, deal_blocks
from benchmark.decision.choice import Candidate, Contest
from benchmark.decision.groups import Groups
from benchmark.decision.heterogeneity import weigh_evidence
from benchmark.decision.policy import Economics
from benchmark.decision.scores import Scores

quick = settings(max_examples=40, derandomize=True, deadline=None)


def plain_scores(treatment, outcome, cluster=None):
    data = UpliftData(pd.DataFrame(), treatment, outcome, cluster=cluster)
    means = [outcome[treatment == arm].mean() for arm in (0, 1)]
    responses, shares = (np.tile(v, (len(outcome), 1)) for v in (means, [0.5, 0.5]))
    return Scores(data, responses, shares)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_average_effect_matches_a_robust_regression(clustered):
    rng = np.random.default_rng(0)
    cluster = np.arange(5000) // 10
    t = rng.integers(0, 2, 500)[cluster]
    y = t + rng.normal(size=500)[cluster] + rng.normal(size=5000) * (1 + t)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": cluster}} if clustered else {}
    peer = sm.OLS(y, sm.add_constant(t)).fit(**robust or {"cov_type": "HC1"})
    ours = plain_scores(t, y, cluster if clustered else None).effect(1)
    assert ours["estimate"] == pytest.approx(peer.params[1])
    assert [ours["low"], ours["high"]] == pytest.approx(peer.conf_int()[1], abs=0.003)


@pytest.mark.parametrize("p_values", [[0.2], [0.04, 0.01, 0.04, 0.9], [0.6, 0.03, 0.02]])
def test_corrections_match_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert simes(p_values) == pytest.approx(multipletests(p_values, method="fdr_bh")[1].min())


def test_a_group_without_the_rare_event_is_no_finding():
    values = np.zeros(10_000)
    values[100::100] = 1
    groups = {"small": Groups.of(pd.Series(np.arange(10_000) < 60))}
    assert ScoreTest(values, np.ones(10_000), None).varies_with(groups).by_feature["small"] > 0.3


def test_an_interaction_is_found_by_a_model_and_a_curve_by_its_feature():
    rng = np.random.default_rng(1)
    x, t = rng.normal(size=(2000, 2)), rng.integers(0, 2, 2000)
    groups = {str(j): Groups.of(pd.Series(x[:, j])) for j in range(2)}

    def p_value(effect, score):
        candidate = Candidate(score[:, None], score[:, None], np.zeros(2000))
        scores = plain_scores(t, t * effect + rng.normal(size=2000))
        return weigh_evidence(scores, 1, groups, [candidate]).p_value

    crossed, flat = np.sign(x[:, 0] * x[:, 1]) / 2, np.zeros(2000)
    assert p_value(crossed, flat) > 0.05
    assert p_value(crossed, crossed) < 1e-6
    assert p_value(np.abs(x[:, 0]), flat) < 1e-6


def test_the_model_for_a_block_is_chosen_without_that_block():
    rng = np.random.default_rng(2)
    t, blocks = rng.integers(0, 2, 2000), np.arange(2000) % BLOCKS
    scores = plain_scores(t, rng.normal(size=2000))
    # A candidate that peeks at the last block wins overall, but must not be credited with it.
    peeking = np.where(blocks == 3, scores.effects(1), 0.5)[:, None]
    effects = {"peeking": peeking, "honest": np.zeros((2000, 1))}
    contest = Contest({n: Candidate(e, e, blocks) for n, e in effects.items()}, scores, blocks)
    assert contest.ranking()[0] == "peeking"
    assert contest.leaders == {2: "honest", 3: "honest"}
    assert (contest.chosen().scored == (blocks >= 2)).all()


@quick
@given(st.lists(st.integers(-3, 3), min_size=2, max_size=60), st.floats(0.01, 0.99))
def test_a_budget_goes_to_the_largest_margins_and_is_never_exceeded(effects, budget):
    effect = np.array(effects, float)[:, None]
    economics = Economics.of(["0", "1"], 0.5, None, budget)
    treated = economics.assign(effect)[:, 1]
    assert treated.mean() == pytest.approx(min(budget, np.mean(effect > 0.5)))
    assert (np.diff(treated[np.argsort(effect[:, 0])]) >= 0).all()
    assert np.mean(effect > economics.thresholds(effect)) <= budget


@quick
@given(st.integers(0, 1000), st.integers(1, 9))
def test_blocks_keep_clusters_whole_and_share_out_a_rare_arm(seed, size):
    cluster = np.arange(60 * size) // size
    t = (cluster < 8).astype(int)
    blocks = deal_blocks(UpliftData(pd.DataFrame(), t, t, cluster=cluster), seed)
    assert (pd.Series(blocks).groupby(cluster).nunique() == 1).all()
    assert np.bincount(blocks[t == 1]).tolist() == [2 * size] * BLOCKS
    assert t[at_most(np.arange(len(t)), 30, t, seed)].sum() == 4


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.0] * 97 + [5, 6, np.nan] + list(range(7, 17)), ["0", "5 to 16", "blank"]),
        ([100] * 990 + list(range(10, 20)), ["10 to 19", "100"]),
        (["a"] * 20 + ["Jo Bloggs"], ["a", "other values"]),
    ],
)
def test_a_common_value_gets_its_own_group_and_a_rare_label_none(values, labels):
    assert Groups.of(pd.Series(values), 4).labels == labels
