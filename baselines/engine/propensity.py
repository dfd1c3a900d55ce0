"""A small propensity net, trained before the main one and then frozen."""

import torch
from torch import Tensor

from baselines.engine.batches import Batch, StackRows
from baselines.engine.layers import Head
from baselines.engine.network import Network, Phase, log_loss
from baselines.engine.stack import Stack
from baselines.engine.training import evaluation_rows, train
from baselines.nuisance import PROPENSITY_CLIP


class PropensityNetwork(Network):
    def __init__(self, stack: Stack, treated_share: Tensor) -> None:
        super().__init__(stack)
        self.head = Head(stack, self.inputs.width, [16])
        # It starts at the treated share, and is held near it: y* divides by what it predicts.
        self.constant("start", treated_share.logit()[:, None])
        self.weight_decay = torch.full_like(treated_share, 1e-2)

    def phases(self) -> list[Phase]:
        return [Phase("adam", torch.full_like(self.lr, 3e-3), epochs=30, patience=3)]

    def logit(self, batch: Batch) -> Tensor:
        return self.start + self.head(self.inputs(batch))

    def loss(self, batch: Batch) -> Tensor:
        return log_loss(self.logit(batch), batch.treatment).mean(1)

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch)


def estimate_propensity(
    stack: Stack, rows: StackRows, validation: StackRows, batch_size: int
) -> None:
    """Fill in the propensity of the training and the validation rows."""
    network = PropensityNetwork(stack.apart("propensity"), rows.targets[..., 0].mean(1))
    train(network, rows, validation, batch_size)
    with torch.no_grad():
        for part in (rows, validation):
            logits = torch.cat(
                [network.logit(b) for b in part.in_order(evaluation_rows(network))], 1
            )
            part.targets[..., 3] = logits.sigmoid().clamp(PROPENSITY_CLIP, 1 - PROPENSITY_CLIP)
