from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from baselines.errors import InputError
from benchmark.holdback.audit import check_slice, contrast_of, without_exempt_rows
from benchmark.holdback.reach import find_unchecked
from benchmark.holdback.simulator import NEVER_RECOMMENDED, Recommender


def log(seed=0, **options):
    data = Recommender(**{"rows": 20_000, "share": 0.1} | options).simulate(seed).data
    return data if options.get("design") == "noisy-score" else replace(data, propensity=None)


def with_column(data, values):
    return replace(data, features=data.features.assign(extra=values))


def reach(data):
    return find_unchecked(data, contrast_of(data))


def audit(data):
    data = without_exempt_rows(data)
    check_slice(data, contrast_of(data))
    return data


@pytest.mark.parametrize("design", ["holdback", "noisy-score"])
def test_the_never_recommended_topic_is_unchecked(design):
    data = log(design=design)
    found, dull = reach(data), (data.features["topic"] == NEVER_RECOMMENDED).to_numpy()
    topics = [(s.value, s.rows, s.reason) for s in found.segments if s.feature == "topic"]
    assert topics == [(NEVER_RECOMMENDED, dull.sum(), "never eligible")]
    assert found.unchecked[dull].all()
    assert found.unchecked[data.eligible == 1].mean() < 0.05


def test_a_holdback_checks_no_ineligible_row():
    data = log()
    assert reach(data).unchecked[data.eligible == 0].all()


@pytest.mark.parametrize("seed", range(3))
def test_suppress_and_express_reaches_everything(seed):
    found = reach(log(seed, design="suppress-and-express", features=30))
    assert found.segments == []
    assert not found.unchecked.any()


@pytest.mark.parametrize("kind", ["number", "date", "code", "missing"])
def test_a_stretch_that_the_slice_skipped_is_named(kind):
    data = log(design="suppress-and-express")
    day = np.random.default_rng(0).integers(0, 50, len(data))
    skipped = (day >= 20) & (day < 25)
    values, label = {
        "number": (day, "20 to 24"),
        "date": (pd.to_datetime(day, unit="D"), "1970-01-21 to 1970-01-25"),
        "code": (day // 5, "4"),
        "missing": (np.where(skipped, np.nan, day), "(missing)"),
    }[kind]
    found = reach(replace(with_column(data, values), randomized=data.randomized * ~skipped))
    assert [(s.value, s.reason) for s in found.segments] == [
        (label, "absent from the randomised slice")
    ]
    np.testing.assert_array_equal(found.unchecked, skipped)


def test_a_segment_spared_the_coin_leaves_the_contrast():
    data = log()
    vip = np.random.default_rng(0).random(len(data)) < 0.25
    data = replace(with_column(data, vip), treatment=np.where(vip, data.eligible, data.treatment))
    audited = audit(data)
    np.testing.assert_array_equal(
        audited.randomized, data.randomized * ~(vip & (data.eligible == 1))
    )
    assert ("extra", "True") in [(s.feature, s.value) for s in reach(audited).segments]


def test_a_column_recorded_after_treatment_is_refused():
    data = log()
    with pytest.raises(InputError, match="depends on 'extra'"):
        audit(with_column(data, data.treatment * data.outcome))


@pytest.mark.parametrize("features", [1, 60])
def test_a_noisy_score_needs_its_propensity(features):
    data = log(design="noisy-score", share=0.25, features=features)
    assert audit(data) is data
    with pytest.raises(InputError, match=r"still depends on.*--propensity"):
        audit(replace(data, propensity=None))


def test_a_wrong_propensity_is_refused():
    data = log(design="noisy-score")
    with pytest.raises(InputError, match="probability of being treated"):
        audit(replace(data, propensity=1 - data.propensity))


def test_sound_experiments_pass_the_audit():
    for seed in range(60):
        data = log(seed, rows=3000, features=5)
        rng = np.random.default_rng(seed)
        extra = rng.lognormal(0, 3, 3000) if seed % 2 else rng.zipf(2, 3000).astype(str)
        np.testing.assert_array_equal(audit(with_column(data, extra)).randomized, data.randomized)
