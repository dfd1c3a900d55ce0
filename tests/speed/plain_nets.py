"""The heavy nets that no library packages, in ordinary torch, at the sizes of our defaults."""

import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn import functional

from tests.speed.plain_loop import loop, mlp, tensors


def body(*widths, dropout=0.0):
    layers = []
    for linear in mlp(*widths)[::2]:
        layers += [linear, nn.ELU(), *([nn.Dropout(dropout)] if dropout else [])]
    return nn.Sequential(*layers)


def arm_weights(t, share):
    return t / (2 * share) + (1 - t) / (2 * (1 - share))


class PlainNet(nn.Module):
    """`forward` gives both responses, and whatever else `loss` needs."""

    def __init__(self, x, t, batch_size):
        super().__init__()
        self.share = t.mean()

    def columns(self):
        return []

    def response_loss(self, x, t, y):
        control, treated, _ = self(x)
        return functional.mse_loss(torch.lerp(control, treated, t), y)


class TwoHeads(PlainNet):
    def __init__(self, x, t, batch_size):
        super().__init__(x, t, batch_size)
        self.trunk = body(x.shape[1], 64, 64)
        self.control, self.treated = mlp(64, 32, 32, 1), mlp(64, 32, 32, 1)

    def represent(self, x):
        return functional.normalize(self.trunk(x))

    def forward(self, x):
        hidden = self.represent(x)
        return self.control(hidden)[:, 0], self.treated(hidden)[:, 0], hidden


class CFR(TwoHeads):
    def loss(self, x, t, y):
        control, treated, hidden = self(x)
        errors = arm_weights(t, self.share) * (torch.lerp(control, treated, t) - y) ** 2
        distances = torch.cdist(hidden[t == 1], hidden[t == 0])
        cost = functional.pad(distances, (0, 1, 0, 1), value=distances.max().item())
        cost[-1, -1] = 0
        with torch.no_grad():
            a, b = (torch.tensor([0.5 / count] * count + [0.5]) for count in distances.shape)
            kernel, scale = torch.exp(-10 / distances.mean() * cost) + 1e-6, a
            for _ in range(10):
                scale = a / (kernel @ (b / (scale @ kernel)))
            transport = scale[:, None] * kernel * (b / (scale @ kernel))
        return errors.mean() + 0.1 * 2 * (transport * cost).sum()


class CITE(TwoHeads):
    def __init__(self, x, t, batch_size):
        super().__init__(x, t, batch_size)
        layers = []
        for width in (64, 32):
            norm = nn.BatchNorm1d(width, affine=False, track_running_stats=False)
            layers += [nn.Linear(64, width, bias=False), norm, nn.ReLU()]
        self.project = nn.Sequential(*layers[:-1])
        model = LogisticRegression(C=3, class_weight="balanced", max_iter=500).fit(x, t)
        self.logits = torch.as_tensor(model.decision_function(x))
        order = self.logits.argsort()
        self.pool = x[torch.cat([order[:batch_size], order[-batch_size:]])]

    def columns(self):
        return [self.logits.abs()]

    def loss(self, x, t, y, extremity):
        control, treated, hidden = self(x)
        size = len(x)
        positives = hidden[extremity.argsort()[torch.randint(max(1, size // 4), (size,))]]
        negatives = self.represent(self.pool[torch.randint(len(self.pool), (size,))])
        anchors, positives, negatives = map(self.project, (hidden, positives, negatives))
        logits = torch.cat([(anchors * positives).sum(1, keepdim=True), anchors @ negatives.T], 1)
        contrast = functional.cross_entropy(logits / 0.1, torch.zeros(size, dtype=torch.long))
        return functional.mse_loss(torch.lerp(control, treated, t), y) + 1e-3 * contrast


class DESCN(PlainNet):
    def __init__(self, x, t, batch_size):
        super().__init__(x, t, batch_size)
        self.trunk = body(x.shape[1], 64, 64, 32, dropout=0.1)
        self.heads = nn.ModuleList(
            nn.Sequential(body(32, 32, 32, dropout=0.1), nn.Linear(32, 1)) for _ in range(4)
        )

    def forward(self, x):
        hidden = functional.normalize(self.trunk(x))
        control, treated, *rest = (head(hidden)[:, 0] for head in self.heads)
        return control, treated, rest

    def loss(self, x, t, y):
        control, treated, (logit, effect) = self(x)
        chance, weights = logit.sigmoid(), arm_weights(t, self.share)
        return (
            functional.binary_cross_entropy_with_logits(logit, t, weights) / 2
            + (weights * (chance * treated - y * t) ** 2).mean() / 2
            + (weights * ((1 - chance) * control - y * (1 - t)) ** 2).mean()
            + ((control + effect - y)[t == 1] ** 2).mean()
            + ((treated - effect - y)[t == 0] ** 2).mean() / 2
        )


class EFIN(PlainNet):
    def __init__(self, x, t, batch_size):
        super().__init__(x, t, batch_size)
        self.vectors = nn.Parameter(torch.randn(x.shape[1], 16))
        self.query, self.key, self.value, self.gate = (nn.Linear(16, 16) for _ in range(4))
        self.control, self.attention = mlp(x.shape[1] * 16, 64, 32, 16, 1), nn.Linear(16, 1)
        self.uplift_body, self.outputs = body(16, 64, 32, 16), nn.Linear(16, 2)

    def forward(self, x):
        tokens = x[..., None] * self.vectors
        unit = functional.normalize(tokens, dim=1)
        affinity = self.query(unit) / 4 @ self.key(unit).mT
        control = self.control((affinity.sigmoid().softmax(2) @ self.value(unit)).flatten(1))[:, 0]
        pooled = (self.attention(self.gate(tokens).sigmoid()).softmax(1) * tokens).sum(1)
        uplift, logit = self.outputs(self.uplift_body(pooled)).T
        return control, control.detach() + uplift, logit

    def loss(self, x, t, y):
        control, treated, logit = self(x)
        inverted = functional.binary_cross_entropy_with_logits(logit, 1 - t)
        return functional.mse_loss(torch.lerp(control, treated, t), y) + inverted


PLAIN_NETS = {"cfr-wass": CFR, "cite": CITE, "descn": DESCN, "efin": EFIN}


def fit_plain_net(name, train, validation, epochs, batch_size):
    columns, checking = tensors(train), tensors(validation)
    net = PLAIN_NETS[name](*columns[:2], batch_size)

    def held_out():
        net.eval()
        batches = zip(*(column.split(batch_size) for column in checking), strict=True)
        loss = sum(net.response_loss(*batch) for batch in batches)
        net.train()
        return loss

    loop(net.parameters(), net.loss, columns + net.columns(), held_out, epochs, batch_size)
    return net
