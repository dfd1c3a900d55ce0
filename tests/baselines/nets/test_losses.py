"""Each net's whole loss against its formula, written out literally in NumPy."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from baselines.nets import cfr
from tests.support import array, confounded, fit, untrained


def parts(network, batch):
    outputs = network.forward(batch.numbers)
    t, y = array(batch.treatment), array(batch.outcome)
    return outputs, t, y, np.where(t == 1, array(outputs.treated), array(outputs.control))


def bce(chance, label):
    return -(label * np.log(chance) + (1 - label) * np.log(1 - chance))


def assert_loss(network, batch, expected):
    assert network.loss(batch).item() == pytest.approx(expected, rel=2e-4)


def weighted_error(batch, t, y, observed):
    share = array(batch.source.targets)[:, 0].mean()
    return np.mean((t / (2 * share) + (1 - t) / (2 * (1 - share))) * (y - observed) ** 2)


def sinkhorn(treated, control):
    distance = cdist(treated, control)
    sharpness = 10 / distance.mean()
    distance = np.pad(distance, (0, 1), constant_values=distance.max())
    distance[-1, -1] = 0
    a, b = (np.append(np.full(len(arm), 0.5 / len(arm)), 0.5) for arm in (treated, control))
    kernel, s = np.exp(-sharpness * distance) + 1e-6, a
    for _ in range(10):
        s = a / (kernel @ (b / (kernel.T @ s)))
    return 2 * np.sum(np.diag(s) @ kernel @ np.diag(b / (kernel.T @ s)) * distance)


@pytest.mark.parametrize("name", ["s-nn", "t-nn"])
@pytest.mark.parametrize("binary", [False, True])
def test_plain_nets(name, binary):
    network, batch = untrained(name, binary=binary)
    _, _, y, observed = parts(network, batch)
    assert_loss(network, batch, np.mean(bce(expit(observed), y) if binary else (y - observed) ** 2))


def test_transformed_outcome_net():
    network, batch = untrained("to-nn")
    outputs, t, y, _ = parts(network, batch)
    e = array(batch.propensity)
    assert_loss(
        network, batch, np.mean((array(outputs.treated) - y * (t / e - (1 - t) / (1 - e))) ** 2)
    )


def test_tarnet():
    network, batch = untrained("tarnet")
    outputs, t, y, observed = parts(network, batch)
    assert np.linalg.norm(array(outputs.hidden), axis=1) == pytest.approx(1, abs=1e-5)
    assert_loss(network, batch, weighted_error(batch, t, y, observed))


@pytest.mark.parametrize(
    ("name", "distance"),
    [("cfr-wass", sinkhorn), ("cfr-mmd", lambda a, b: np.sum((a.mean(0) - b.mean(0)) ** 2))],
)
def test_cfr(name, distance):
    network, batch = untrained(name, balance=0.7)
    outputs, t, y, observed = parts(network, batch)
    r = array(outputs.hidden)
    assert_loss(
        network, batch, weighted_error(batch, t, y, observed) + 0.7 * distance(r[t == 1], r[t == 0])
    )


def test_distances_of_members_with_unequal_arms():
    rng = np.random.default_rng(0)
    points = 0.05 * rng.normal(size=(2, 20, 3))
    arms = np.array([np.arange(20) % 5 == 0, np.arange(20) % 3 > 0])
    hidden, treatment = torch.tensor(points).float(), torch.tensor(arms).float()
    for member in range(2):
        a, b = points[member][arms[member]], points[member][~arms[member]]
        assert cfr.wasserstein(hidden, treatment, True)[member] == pytest.approx(
            sinkhorn(a, b), rel=1e-3
        )
        aa, bb, ab = (
            np.exp(-cdist(u, v, "sqeuclidean") / 0.01) for u, v in ((a, a), (b, b), (a, b))
        )
        within = sum(k[~np.eye(len(k), dtype=bool)].mean() for k in (aa, bb))
        assert cfr.rbf_mmd(hidden, treatment)[member] == pytest.approx(
            within - 2 * ab.mean(), abs=1e-4
        )


@pytest.mark.parametrize("distance", ["wasserstein", "mmd", "mmd-rbf"])
def test_a_batch_with_one_arm_has_no_balance_term(distance):
    network, batch = untrained("cfr-wass", distance=distance, backprop_transport=True)
    batch.targets[..., 0] = 0
    term = network.extra_loss(network.forward(batch.numbers), batch, network.inputs)
    assert term.item() == 0
    assert all(
        g.isfinite().all() for g in torch.autograd.grad(term, list(network.trunk.parameters()))
    )


def test_dragonnet():
    network, batch = untrained("dragonnet")
    network.epsilon.data.fill_(0.3)
    outputs, t, y, observed = parts(network, batch)
    g = expit(array(network.propensity(outputs.hidden)))
    softened = (g + 0.01) / 1.02
    h = t / softened - (1 - t) / (1 - softened)
    terms = (y - observed) ** 2 + bce((g + 0.001) / 1.002, t) + (y - observed - 0.3 * h) ** 2
    assert_loss(network, batch, terms.mean())


def test_cite():
    network, batch = untrained("cite", contrastive=0.1)
    twin, _ = untrained("cite")  # the same seed, so the same draws
    outputs, _, y, observed = parts(network, batch)
    (rows,) = batch.source.members
    model = LogisticRegression(C=3, class_weight="balanced")
    e = model.fit(rows.features.numbers, rows.targets[:, 0]).predict_proba(rows.features.numbers)[
        :, 1
    ]
    nearest = np.argsort(np.abs(e[:48] - 0.5))[:12]
    extreme = np.concatenate([np.argsort(e)[:48], np.argsort(e)[-48:]])
    positives = nearest[twin.stack.integers("positives", 12, 48)[0]]
    negatives = extreme[twin.stack.integers("negatives", 96, 48)[0]]

    def project(picked):
        r = array(network.represent(torch.from_numpy(rows.features.numbers[picked])[None]))
        for layer in (network.expand, network.reduce):
            r = (r if layer is network.expand else np.maximum(r, 0)) @ array(layer.weight)
            r = (r - r.mean(0)) / np.sqrt(r.var(0) + 1e-5)
        return r

    z, plus, minus = project(np.arange(48)), project(positives), project(negatives)
    own = np.sum(z * plus, axis=1) / 0.1
    contrast = np.mean(logsumexp(np.column_stack([own, z @ minus.T / 0.1]), axis=1) - own)
    assert_loss(network, batch, np.mean((y - observed) ** 2) + 0.1 * contrast)
    assert outputs.hidden.shape[2] == 8


def test_flextenet():
    network, batch = untrained("flextenet", orthogonality=0.2, private_decay=0.3)
    _, _, y, observed = parts(network, batch)
    shared = [array(layer.weight) for layer in network.shared]
    private = [[array(layer.weight) for layer in arm] for arm in network.private]
    pairs = [(s, p[: len(s)]) for arm in private for s, p in zip(shared, arm, strict=True)]
    overlap = sum(np.sum((s.T @ p) ** 2) for s, p in [*pairs, (private[0][0], private[1][0])])
    size = sum(np.sum(p**2) for arm in private for p in arm)
    assert_loss(network, batch, np.mean((y - observed) ** 2) + 0.2 * overlap + 0.3 / 2 * size)


def test_snet():
    network, batch = untrained("snet")
    outputs, t, y, observed = parts(network, batch)
    use = [np.abs(array(encoder.layers[0].weight)).sum(1) for encoder in network.encoders]
    overlap = sum(a @ b for a, b in combinations(use, 2))
    assignment = bce(expit(array(network.propensity(outputs.hidden))), t)
    assert_loss(network, batch, np.mean((y - observed) ** 2 + assignment) + 0.01 * overlap)


def test_euen_keeps_treated_rows_out_of_the_control_tower():
    network, batch = untrained("euen", binary=True)
    t, y = array(batch.treatment), array(batch.outcome)
    control, uplift = (array(tower(batch.numbers)) for tower in (network.control, network.uplift))
    assert_loss(network, batch, np.mean((y - control - t * uplift) ** 2))
    batch.targets[..., 0] = 1
    network.loss(batch).backward()
    assert not network.control.output.weight.grad.any()
    assert network.uplift.output.weight.grad.any()


def test_descn():
    network, batch = untrained("descn", binary=True, dropout=0.0)
    outputs, t, y, _ = parts(network, batch)
    l0, l1, (le, lt) = array(outputs.control), array(outputs.treated), map(array, outputs.hidden)
    e, u = expit(le), array(batch.source.targets)[:, 0].mean()
    w = t / (2 * u) + (1 - t) / (2 * (1 - u))
    expected = (
        0.5 * np.mean(w * bce(e, t))
        + 0.5 * np.mean(w * bce(e * expit(l1), y * t))
        + np.mean(w * bce((1 - e) * expit(l0), y * (1 - t)))
        + bce(expit(l0 + lt), y)[t == 1].mean()
        + 0.5 * bce(expit(l1 - lt), y)[t == 0].mean()
    )
    assert_loss(network, batch, expected)


def test_efin():
    network, batch = untrained("efin")
    outputs, t, y, observed = parts(network, batch)
    tokens = array(batch.numbers)[..., None] * array(network.vectors)
    unit = tokens / np.sqrt((tokens**2).sum(1, keepdims=True) + 1e-6)
    q, k, v = (unit @ array(f.weight) for f in (network.query, network.key, network.value))
    attended = softmax(expit(q @ k.transpose(0, 2, 1) / 4), axis=2) @ v
    control = network.control(torch.tensor(attended).float().flatten(1)[None])
    assert array(outputs.control) == pytest.approx(array(control), abs=1e-4)
    inverted = bce(expit(array(network.assignment(outputs.hidden))), 1 - t)
    assert_loss(network, batch, np.mean((y - observed) ** 2 + inverted))


def representation(model, data):
    network = model.fitted_network()
    return array(network.forward(model.batches(network, data.features)[0].numbers).hidden)


@pytest.mark.parametrize("name", ["cfr-wass", "cfr-mmd"])
def test_the_balance_term_brings_the_arms_together(name):
    data = confounded(1000)
    gaps = []
    for balance in (0.0, 1.0):
        r = representation(fit(name, data, balance=balance, epochs=10), data)
        gaps.append(np.linalg.norm(r[data.treatment == 1].mean(0) - r[data.treatment == 0].mean(0)))
    assert gaps[1] < gaps[0] / 2


def test_the_targeted_term_alone_trains_epsilon():
    data = confounded(600)
    start = fit("dragonnet", data, lr=0.0, epochs=1).weights_["epsilon"]
    assert fit("dragonnet", data, targeted=0.0, epochs=3).weights_["epsilon"] == start
    assert abs(fit("dragonnet", data, epochs=3).weights_["epsilon"] - start) > 1e-3


def test_dragonnet_goes_on_with_sgd():
    model = fit("dragonnet", confounded(300), epochs=2, sgd_epochs=6)
    assert model.epochs_ == 8


def test_the_contrastive_term_changes_what_cite_learns():
    data = confounded(600)
    with_term, without = (fit("cite", data, contrastive=c, epochs=3) for c in (0.1, 0.0))
    assert np.abs(representation(with_term, data) - representation(without, data)).mean() > 0.01
