"""What the engine asks of a net: responses, a loss and, optionally, preparation and phases."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.engine.batches import Batch, StackRows
from baselines.engine.inputs import Inputs
from baselines.engine.stack import Stack

type Reader = Callable[[Batch], Tensor]
"""Turns rows into the net's input. A wrapping net passes its own."""


class Outputs(NamedTuple):
    """Both responses as (members, rows); logits where the net is `logistic`."""

    control: Tensor
    treated: Tensor
    hidden: Any = None
    """Whatever `extra_loss` needs, such as the representation."""

    def observed(self, treatment: Tensor) -> Tensor:
        return torch.lerp(self.control, self.treated, treatment)


@dataclass(frozen=True)
class Phase:
    optimiser: Literal["adam", "nesterov"]
    lr: Tensor
    epochs: int
    patience: int
    halve_after: int | None = None
    """Halve a member's rate after this many epochs without a better training loss."""


class Network(nn.Module):
    """A subclass builds its layers and writes `forward`; most also write `extra_loss`.

    Each float parameter of the estimator is an attribute here, with one value per member; the
    others are in `self.settings`. A loss is one number per member and never mixes members.
    """

    needs_propensity: ClassVar[bool] = False
    gives_responses: ClassVar[bool] = True
    row_cost = 1
    """How many times the memory of a plain MLP's row one of this net's rows takes."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.stack, self.settings = stack, stack.settings
        self.logistic = stack.layout.binary
        for name, values in stack.each.items():
            self.constant(name, values)
        self.inputs = self.make_inputs()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def constant(self, name: str, values: Tensor) -> None:
        """Keep a (members, ...) tensor for training. It shrinks as members stop."""
        self.register_buffer(name, values, persistent=False)

    def make_inputs(self) -> Any:
        return Inputs(self.stack)

    def prepare(self, train: StackRows) -> None:
        """Learn whatever the loss needs from the training rows, before the first step."""

    def phases(self) -> list[Phase]:
        return [Phase("adam", self.lr, self.settings.epochs, self.settings.patience)]

    def forward(self, x: Tensor) -> Outputs:
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.forward(self.inputs(batch))
        return self.response_loss(outputs, batch) + self.extra_loss(outputs, batch, self.inputs)

    def response_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        return self.errors(outputs.observed(batch.treatment), batch.outcome).mean(1)

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor | float:
        return 0.0

    def validation_loss(self, batch: Batch) -> Tensor:
        """What early stopping watches: the response loss, which no penalty can game."""
        return self.response_loss(self.forward(self.inputs(batch)), batch)

    def predict(self, batch: Batch) -> Outputs:
        return self.expected(self.forward(self.inputs(batch)))

    def expected(self, outputs: Outputs) -> Outputs:
        """Turn logits into probabilities."""
        if not self.logistic:
            return outputs
        return Outputs(outputs.control.sigmoid(), outputs.treated.sigmoid(), outputs.hidden)

    def errors(self, prediction: Tensor, outcome: Tensor) -> Tensor:
        """Each row's log loss or squared error."""
        if self.logistic:
            return log_loss(prediction, outcome)
        return functional.mse_loss(prediction, outcome, reduction="none")


def log_loss(logit: Tensor, label: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logit, label, reduction="none")
