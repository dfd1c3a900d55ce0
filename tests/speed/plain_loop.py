"""How these nets are usually trained: one at a time, with a DataLoader and torch's Adam."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from baselines.engine.batches import Batch, StackRows
from baselines.engine.preparation import prepare
from baselines.engine.stack import Stack
from ruad.masker import VALIDATION_DRAWS
from tests.ruad.literal import literal_adversary, literal_mask


def mlp(*widths):
    layers = [layer for a, b in zip(widths, widths[1:]) for layer in (nn.Linear(a, b), nn.ELU())]  # noqa: B905, RUF007
    return nn.Sequential(*layers[:-1])


def tensors(data):
    x, y = data.features.to_numpy("float32"), data.outcome
    columns = (x - x.mean(0)) / (x.std(0) + 1e-9), data.treatment, (y - y.mean()) / y.std()
    return [torch.tensor(column, dtype=torch.float32) for column in columns]


def loop(parameters, loss_of, columns, held_out, epochs, batch_size):
    optimiser = torch.optim.Adam(parameters, lr=3e-3, weight_decay=3e-3)
    loader = DataLoader(TensorDataset(*columns), batch_size=batch_size, shuffle=True)
    for _ in range(epochs):
        for batch in loader:
            optimiser.zero_grad()
            loss_of(*batch).backward()
            optimiser.step()
        with torch.no_grad():
            held_out().item()


def plain_s_nn(train, validation, epochs, batch_size):
    """S-NN at width 64 in ordinary torch. Returns the uplift of the validation rows."""
    net, checking = mlp(train.features.shape[1] + 1, 64, 64, 1), tensors(validation)

    def response(x, t):
        return net(torch.cat([x, t[:, None]], 1))[:, 0]

    def loss(x, t, y):
        return nn.functional.mse_loss(response(x, t), y)

    loop(net.parameters(), loss, tensors(train), lambda: loss(*checking), epochs, batch_size)
    x, ones = checking[0], torch.ones(len(validation))
    return (response(x, ones) - response(x, 0 * ones)).detach().numpy() * train.outcome.std()


def literal_ruad(train, validation, epochs, batch_size, kappa=0.6):
    """RUAD on S-NN as the paper writes it, with Gumbel noise for every row."""
    features = train.features.shape[1]
    checking = tensors(validation)[0]
    net, masker = mlp(features + 1, 64, 64, 1), mlp(features, 32, features)

    def responses(x):
        return [net(nn.functional.pad(x, (0, 1), value=arm))[:, 0] for arm in (0.0, 1.0)]

    def uplift_of(x):
        control, treated = responses(x)
        return treated - control

    def draw_mask(x):
        gumbel = -torch.log(-torch.log(torch.rand(len(x), int(kappa * features), features) + 1e-12))
        return literal_mask(masker(x).log_softmax(1), gumbel)

    def validate():
        """Under the mean of as many masks as our own validation pass averages."""
        for x in checking.split(batch_size):
            uplift = uplift_of(
                x * sum(draw_mask(x) for _ in range(VALIDATION_DRAWS)) / VALIDATION_DRAWS
            )
        return uplift.sum()

    def loss(x, t, y):
        mask = draw_mask(x)
        masked, gamma = x * mask, torch.rand(len(x), 1)
        control, treated = responses(masked)
        offset = 1e-2 * nn.functional.normalize(torch.randn_like(x))
        attacked = literal_adversary(uplift_of, masked, mask.detach(), 0.3, 1, offset)
        moved = uplift_of(gamma * masked + (1 - gamma) * attacked) - (treated - control).detach()
        joint = 0.1 * (treated - control - y * (4 * t - 2)) ** 2
        return (joint + 0.9 * (torch.lerp(control, treated, t) - y) ** 2 + moved**2).mean()

    parameters = [*net.parameters(), *masker.parameters()]
    loop(parameters, loss, tensors(train), validate, epochs, batch_size)


def in_plain_loop(estimator, train, validation):
    """One of our own modules, which shows what the engine alone gains."""
    ready = prepare(train, validation, 0, True)
    stack = Stack([estimator], ready.layout)
    rows, checking = StackRows(stack, [ready.train]), StackRows(stack, [ready.validation])
    network = estimator.network(stack)
    network.prepare(rows)
    everything = rows.take(torch.arange(rows.count)[None])
    columns = [
        c[0] for c in (everything.numbers, everything.codes, everything.targets, everything.rows)
    ]
    loop(
        network.parameters(),
        lambda *batch: network.loss(Batch(*(column[None] for column in batch), rows)).sum(),
        columns,
        lambda: sum(map(network.validation_loss, checking.in_order(4096))),
        estimator.epochs,
        estimator.batch_size,
    )
