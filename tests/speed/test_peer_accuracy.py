"""Our Dragonnet and causalml's, each with its defaults for the authors' net, on the same rows."""

import numpy as np
import pytest
from scipy import stats

from benchmark import metrics
from benchmark.data.catalog import find_dataset
from benchmark.suites.settings import build_suite, read_suite_file
from tests.speed.timing import note

REALISATIONS = 20


def test_dragonnet_agrees_with_causalml(benchmark, public_data):
    peer = pytest.importorskip("causalml.inference.jax", reason="needs the peers extra")
    method = build_suite(read_suite_file("authors"), {}).methods["dragonnet"]
    # causalml stops its two phases at 30 and 100 epochs.
    settings = method.fixed | {"epochs": 30, "sgd_epochs": 100}
    errors, correlations = [], []

    def compare():
        for seed in range(REALISATIONS):
            sample = find_dataset("ihdp-50").sample(seed)
            split = sample.splits[0]
            train, test = map(
                sample.data.take, (np.append(split.train, split.validation), split.test)
            )
            ours = method.entry.make(seed=seed, **settings)
            ours.fit(train.features, treatment=train.treatment, outcome=train.outcome)
            theirs = peer.DragonNet(verbose=False, seed=seed)
            # The authors standardise the outcome; without that causalml's SGD can diverge.
            standard = stats.zscore(train.outcome)
            theirs.fit(X=train.features.to_numpy(), treatment=train.treatment, y=standard)
            scores = (
                ours.predict(test.features),
                np.ravel(theirs.predict_tau(test.features.to_numpy())) * train.outcome.std(),
            )
            errors.append(
                [metrics.root_pehe(true_effect=test.true_effect, score=s) for s in scores]
            )
            correlations.append(np.corrcoef(scores)[0, 1])

    benchmark.pedantic(compare, rounds=1)
    ours, theirs = np.mean(errors, axis=0)
    ratio = stats.gmean(np.divide(*np.transpose(errors)))
    note(benchmark, ours=ours, causalml=theirs, ratio=ratio, correlation=np.median(correlations))
    assert 0.75 < ratio < 1.25
    assert np.median(correlations) > 0.9
