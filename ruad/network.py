"""RUAD around a base net: masked inputs, the joint loss and the adversary (Eq. 4)."""

import torch
from torch import Tensor

from baselines.engine.batches import Batch, StackRows
from baselines.engine.inputs import Inputs
from baselines.engine.network import Network, Outputs, Phase
from baselines.engine.stack import Stack
from ruad.adversary import adversarial_loss, adversarial_shift
from ruad.joint_loss import joint_loss
from ruad.masker import PREDICTION_DRAWS, VALIDATION_DRAWS, Masker


class RUADNetwork(Network):
    needs_propensity = True

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.row_cost = self.base.row_cost
        self.masker = None
        if self.settings.mask:
            self.masker = Masker(stack, self.inputs.width, self.settings.kappa, self.settings.zeta)
        self._attacks = any(estimator.beta for estimator in stack.estimators)

    def make_inputs(self) -> Inputs:
        # The base is built first, so that it starts from the weights it would have alone.
        bases = [estimator.base_estimator() for estimator in self.stack.estimators]
        self.base: Network = bases[0].network(self.stack.with_settings(bases))
        return self.base.inputs

    def prepare(self, train: StackRows) -> None:
        self.base.prepare(train)

    def phases(self) -> list[Phase]:
        return self.base.phases()

    def loss(self, batch: Batch) -> Tensor:
        x, mask = self.masked(batch)
        if self._attacks and not x.requires_grad:
            x = x.detach().requires_grad_()
        outputs = self.base.forward(x)
        uplift = self._uplift(outputs)
        loss = self._joint_loss(outputs, uplift, batch)
        loss = loss + self.base.extra_loss(outputs, batch, lambda rows: self.masked(rows)[0])
        if not self._attacks:
            return loss
        coin, gamma = self.stack.uniform("adversary", 2, x.shape[1]).unbind(1)
        reach = self.epsilon[:, None, None] * mask.detach()
        side = torch.where(coin < 0.5, -1.0, 1.0)
        shift = adversarial_shift(self.uplift_of, x, uplift, reach, side, self.settings.steps)
        return loss + self.beta * adversarial_loss(self.uplift_of, x, uplift, shift, gamma)

    def validation_loss(self, batch: Batch) -> Tensor:
        outputs = self.base.forward(self.masked(batch, VALIDATION_DRAWS)[0])
        return self._joint_loss(outputs, self._uplift(outputs), batch)

    def predict(self, batch: Batch) -> Outputs:
        return self.base.expected(self.base.forward(self.masked(batch, PREDICTION_DRAWS)[0]))

    def masked(self, batch: Batch, draws: int | None = None) -> tuple[Tensor, Tensor]:
        """Return xₘ and its mask, by input column: a random one, or the mean of fixed `draws`."""
        x = self.inputs.forward(batch)
        if self.masker is None:
            return x, x.new_ones(())
        mask = self.masker.forward(x) if draws is None else self.masker.average(x, draws)
        if x.shape[2] != mask.shape[1]:
            mask = mask.index_select(1, self.inputs.owners)
        mask = mask.mT.contiguous()
        return x * mask, mask

    def uplift_of(self, x: Tensor) -> Tensor:
        return self._uplift(self.base.forward(x))

    def _uplift(self, outputs: Outputs) -> Tensor:
        responses = self.base.expected(outputs)
        return responses.treated - responses.control

    def _joint_loss(self, outputs: Outputs, uplift: Tensor, batch: Batch) -> Tensor:
        response_loss = self.base.response_loss(outputs, batch)
        return joint_loss(uplift, batch.transformed_outcome, response_loss, self.alpha)
