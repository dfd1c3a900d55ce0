"""CITE (Li and Yao, 2022): TARNet with a contrastive loss guided by the propensity."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from baselines.engine.batches import Batch, StackRows
from baselines.engine.estimator import net_traits
from baselines.engine.layers import Linear
from baselines.engine.network import Outputs, Reader
from baselines.engine.stack import Stack
from baselines.nets.contrast import Picks, contrastive_loss
from baselines.nets.tarnet import TARNet, TwoHeadedNetwork, unit_rows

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
        negatives, places = self._negatives(batch)
        hidden = self.represent(torch.cat([*map(self.inputs.forward, (batch, negatives))], dim=1))
        outputs = self.respond(hidden[:, : batch.targets.shape[1]])
        return self.response_loss(outputs, batch) + self._contrast(hidden, batch, places)

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        negatives, places = self._negatives(batch)
        hidden = torch.cat([outputs.hidden, self.represent(read(negatives))], dim=1)
        return self._contrast(hidden, batch, places)

    def _negatives(self, batch: Batch) -> tuple[Batch, Tensor]:
        """The rows that were drawn, and each draw's place among them. Members may be padded."""
        assert batch.source is not None
        pool, size = self.negative_pool, batch.targets.shape[1]
        picks = self.stack.integers("negatives", pool.shape[1], size)
        drawn = torch.zeros_like(pool).scatter_(1, picks, 1)
        places = drawn.cumsum_(1).gather(1, picks).sub_(1)
        distinct = int(places.max()) + 1 if pool.is_cpu else size  # counting would stall a GPU
        rows = pool.new_zeros(len(pool), distinct).scatter_(1, places, pool.gather(1, picks))
        return batch.source.take(rows), places

    def _contrast(self, hidden: Tensor, batch: Batch, negatives: Tensor) -> Tensor:
        size = batch.targets.shape[1]
        quarter = max(1, size // 4)
        _, central = self.extremity.gather(1, batch.rows).topk(quarter, largest=False)
        picks = Picks(negatives, central, self.stack.integers("positives", quarter, size))
        weights = self.expand.weight, self.reduce.weight
        return self.contrastive * contrastive_loss(hidden, *weights, picks)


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
    traits = net_traits(cost=4.0, kernels=["baselines.nets.contrast_kernel"])
    search_space = {**TARNet.search_space, "contrastive": [1e-4, 1e-3, 1e-2, 0.1]}

    contrastive: float = 1e-3
    """The authors' 0.1 weighs against an unstandardised outcome's squared error."""
