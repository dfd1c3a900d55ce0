"""A stack's rows, resident on its device, and batches of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from baselines.data import Array
from baselines.encoding import Encoded
from baselines.engine.stack import Stack
from baselines.nuisance import transformed_outcome


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """One dataset, ready for a net. Members that train on the same rows share it."""

    features: Encoded
    targets: Array
    """float32 (rows, 4): treatment, scaled outcome, the same centred, and propensity or NaN."""


@dataclass(frozen=True)
class Batch:
    """Every tensor is (members, rows, ...). When predicting, the targets are zeros."""

    numbers: Tensor
    codes: Tensor
    targets: Tensor
    rows: Tensor | None = None
    """Each row's position in `source`."""
    source: StackRows | None = None

    @property
    def treatment(self) -> Tensor:
        return self.targets[..., 0]

    @property
    def outcome(self) -> Tensor:
        return self.targets[..., 1]

    @property
    def propensity(self) -> Tensor:
        """Filled in for a net that sets `needs_propensity`."""
        return self.targets[..., 3]

    @property
    def transformed_outcome(self) -> Tensor:
        """y*. Centring the outcome keeps its expectation and removes most of its variance."""
        return transformed_outcome(self.targets[..., 2], self.treatment, self.propensity)


class StackRows:
    """The training or the validation rows of every member; all have equally many."""

    def __init__(self, stack: Stack, members: Sequence[EncodedRows]) -> None:
        self._stack, self.members = stack, members
        self.count = len(members[0].targets)
        distinct = list(dict.fromkeys(members))
        self._numbers = self._resident([rows.features.numbers for rows in distinct])
        self._codes = self._resident([rows.features.codes for rows in distinct])
        self._targets = self._resident([rows.targets for rows in members], copy=True)
        self.targets = self._targets.view(len(members), self.count, -1)
        places = [[distinct.index(rows), member] for member, rows in enumerate(members)]
        self._starts = torch.tensor(places, device=stack.device).T[..., None] * self.count
        self.follow(stack)

    def follow(self, stack: Stack) -> None:
        """Serve the members of `stack` that are active now."""
        self._stack = stack
        self._active_starts = self._starts[:, stack.active]

    def take(self, rows: Tensor) -> Batch:
        """Gather each member's rows, given as (members, count) positions."""
        features, targets = (rows + self._active_starts).flatten(1).unbind()
        return Batch(
            _select(self._numbers, features, rows.shape).float(),
            _select(self._codes, features, rows.shape),
            _select(self._targets, targets, rows.shape),
            rows,
            self,
        )

    def shuffled(self, batch_size: int) -> Iterator[Batch]:
        """One epoch. Full batches suit vector units; the last two even out, so none is tiny."""
        orders = np.stack([rng.permutation(self.count) for rng in self._stack.streams("order")])
        starts = list(range(batch_size, self.count, batch_size))
        if starts and self.count - starts[-1] < batch_size // 2:
            starts[-1] = (starts[-1] - batch_size + self.count) // 2
        rows = torch.from_numpy(orders).to(self._stack.device)
        return map(self.take, rows.tensor_split(starts, dim=1))

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        rows = torch.arange(self.count, device=self._stack.device)
        return map(self.take, rows.expand(len(self._stack.active), -1).split(batch_size, dim=1))

    def _resident(self, arrays: list[Array], copy: bool = False) -> Tensor:
        joined = np.concatenate(arrays) if copy or len(arrays) > 1 else arrays[0]
        return torch.from_numpy(joined).to(self._stack.device)


def _select(table: Tensor, rows: Tensor, shape: torch.Size) -> Tensor:
    if not table.shape[1]:
        return table.new_empty(*shape, 0)
    return table.index_select(0, rows).view(*shape, -1)
