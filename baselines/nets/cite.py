"""CITE (Li and Yao, 2022): TARNet with a contrastive loss guided by the propensity."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from baselines.engine.batches import Batch, StackRows
from baselines.engine.estimator import net_traits
from baselines.engine.layers import Linear
from baselines.engine.network import Outputs, Reader
from baselines.engine.stack import Stack
from baselines.nets.tarnet import TARNet, TwoHeadedNetwork, unit_rows

_TEMPERATURE = 0.1
_PROPENSITY_ROWS = 50_000


class CITENetwork(TwoHeadedNetwork):
    """Pulls each row towards rows of propensity near a half, and away from the extreme ones."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        width = self.settings.width
        self.expand = Linear(stack, width, width, bias=False, head=True)
        self.reduce = Linear(stack, width, max(1, width // 2), bias=False, head=True)

    def represent(self, x: Tensor) -> Tensor:
        return unit_rows(self.trunk.forward(x))

    def prepare(self, train: StackRows) -> None:
        logits = _propensity_logits(train, self.stack)
        # As ranks, so that there are no ties to break.
        self.constant("extremity", logits.abs().argsort(dim=1, stable=True).argsort(dim=1))
        size = min(self.stack.estimators[0].rows_per_batch(train.count), train.count // 2)
        order = logits.argsort(dim=1, stable=True)
        self.constant("negative_pool", torch.cat([order[:, :size], order[:, -size:]], dim=1))

    def loss(self, batch: Batch) -> Tensor:
        """The usual sum, with one pass through the trunk for the batch and its negatives."""
        x = torch.cat([self.inputs.forward(rows) for rows in (batch, self._negatives(batch))], 1)
        hidden = self.represent(x)
        outputs = self.respond(hidden[:, : batch.targets.shape[1]])
        return self.response_loss(outputs, batch) + self._contrast(hidden, batch)

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        negatives = self.represent(read(self._negatives(batch)))
        return self._contrast(torch.cat([outputs.hidden, negatives], dim=1), batch)

    def _negatives(self, batch: Batch) -> Batch:
        assert batch.source is not None
        size = batch.targets.shape[1]
        picks = self.stack.integers("negatives", self.negative_pool.shape[1], size)
        return batch.source.take(self.negative_pool.gather(1, picks))

    def _contrast(self, hidden: Tensor, batch: Batch) -> Tensor:
        """`hidden` has the batch's rows, which are the anchors, and then as many negatives."""
        size = batch.targets.shape[1]
        quarter = max(1, size // 4)
        _, central = self.extremity.gather(1, batch.rows).topk(quarter, largest=False)
        picks = self.stack.integers("positives", quarter, size)
        hidden = hidden.view_as(hidden)
        if hidden.requires_grad:
            hidden.register_hook(Tensor.contiguous)  # a transposed gradient slows the whole trunk
        expanded = torch.bmm(self.expand.weight.mT, hidden.mT)
        places = central.gather(1, picks)[:, None].expand(-1, expanded.shape[1], -1)
        groups = torch.cat([expanded, expanded.gather(2, places)], dim=2)
        reduced = torch.bmm(self.reduce.weight.mT, _batch_norm(groups, size).relu_().flatten(2))
        anchors, negatives, positives = _batch_norm(reduced, size).unbind(2)
        return self.contrastive * contrastive_loss(anchors, positives, negatives)


def _batch_norm(x: Tensor, size: int) -> Tensor:
    """Cut (members, units, rows) into groups of `size` rows, and standardise each by itself.

    With rows last, that is one fused layer norm. It runs in training only, so keeps no statistics.
    """
    return functional.layer_norm(x.unflatten(2, (-1, size)), (size,))


def contrastive_loss(anchors: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """InfoNCE: each anchor must pick its own positive out from among the shared negatives.

    Its loss is softplus(log Σ exp(rivals) − own). Inputs are (members, units, rows).
    """
    scaled = anchors / _TEMPERATURE
    own = (scaled * positives).sum(1)
    rivals = torch.bmm(scaled.mT, negatives)
    # log Σ exp is any logit less its log-softmax, whose fused kernel is the quicker one.
    first = (scaled * negatives[..., :1]).sum(1)
    return functional.softplus(first - rivals.log_softmax(2)[..., 0] - own).mean(1)


def _propensity_logits(train: StackRows, stack: Stack) -> Tensor:
    """The authors' class-balanced logistic regression, fitted once per distinct dataset."""
    logits = {}
    for rows in dict.fromkeys(train.members):
        step = -(-train.count // _PROPENSITY_ROWS)
        counts = stack.layout.level_counts
        levels = [
            np.eye(count)[column]
            for count, column in zip(counts, rows.features.codes[::step].T, strict=True)
        ]
        model = LogisticRegression(C=3, class_weight="balanced", max_iter=500)
        # In double precision, since the order of these logits picks the samples.
        matrix = np.hstack([rows.features.numbers[::step], *levels], dtype=float)
        model.fit(matrix, rows.targets[::step, 0])
        ends = np.cumsum([rows.features.numbers.shape[1], *counts])
        numeric, *tables = np.split(model.coef_[0], ends[:-1])
        logit = np.einsum("ij,j->i", rows.features.numbers, numeric) + model.intercept_[0]
        logits[rows] = sum(
            (t[c] for t, c in zip(tables, rows.features.codes.T, strict=True)), logit
        )
    return torch.from_numpy(np.stack([logits[rows] for rows in train.members])).to(stack.device)


class CITE(TARNet):
    """TARNet with a contrastive loss that pulls rows towards the region of overlap."""

    network = CITENetwork
    traits = net_traits(cost=4.0)
    search_space = {**TARNet.search_space, "contrastive": [1e-4, 1e-3, 1e-2, 0.1]}

    contrastive: float = 1e-3
    """The authors' 0.1 weighs against an unstandardised outcome's squared error."""
