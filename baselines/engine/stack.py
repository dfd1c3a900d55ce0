"""The members of a stack: their settings, their input layout and their random streams."""

import math
import zlib
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from baselines.data import Array

SHARED = {"shared": True}
"""Field metadata for a float parameter that sets a shape, and so cannot vary within a stack."""


@dataclass(frozen=True)
class Layout:
    """What the encoded data looks like."""

    numeric: int
    flagged: tuple[int, ...]
    """The numeric features that have a was-missing column."""
    level_counts: tuple[int, ...]
    binary: bool

    @property
    def features(self) -> int:
        return self.numeric + len(self.level_counts)


def split_settings(estimator: Any) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the parameters that a stack shares, and the floats that each member sets itself."""
    shared, own = {}, {}
    for field in fields(estimator):
        if field.type in (float, "float") and not field.metadata.get("shared"):
            own[field.name] = float(getattr(estimator, field.name))
        elif field.name != "seed":
            shared[field.name] = getattr(estimator, field.name)
    return shared, own


class Stack:
    """Random draws come from each member's own seed, one stream per purpose.

    So a member draws the same numbers alone or in company, on any device.
    """

    def __init__(self, estimators: Sequence[Any], layout: Layout, device: str = "cpu") -> None:
        self.layout = layout
        self.device = torch.device(device)
        self.active = list(range(len(estimators)))
        """The members that are still training."""
        self._streams: dict[str, list[np.random.Generator]] = {}
        self._prefix = ""
        self._adopt(estimators)

    def with_settings(self, estimators: Sequence[Any]) -> Stack:
        """The same members and streams, for a net inside a net."""
        inner = copy(self)
        inner._adopt(estimators)
        return inner

    def apart(self, name: str) -> Stack:
        """The same members with streams of their own, for a net that trains beforehand."""
        other = copy(self)
        other._streams, other._prefix, other.active = {}, name, list(self.active)
        return other

    def streams(self, purpose: str) -> list[np.random.Generator]:
        if purpose not in self._streams:
            tag = zlib.crc32((self._prefix + purpose).encode())
            self._streams[purpose] = [np.random.default_rng([e.seed, tag]) for e in self.estimators]
        return [self._streams[purpose][member] for member in self.active]

    def uniform(self, purpose: str, *shape: int) -> Tensor:
        """Draw (members, *shape) numbers in [0, 1)."""
        return self._draw(purpose, lambda stream: stream.random(shape, np.float32))

    def integers(self, purpose: str, below: int, count: int) -> Tensor:
        return (self.uniform(purpose, count) * below).long().clamp_(max=below - 1)

    def normal(self, purpose: str, *shape: int) -> Tensor:
        return self._draw(purpose, lambda stream: stream.standard_normal(shape, np.float32))

    def coins(self, purpose: str, chance: float, *shape: int) -> Tensor:
        """Draw ones with this chance, and zeros. Four coins share each 64 random bits."""
        count, below = math.prod(shape), round(chance * 2**16)

        def toss(stream: np.random.Generator) -> Array:
            bits = stream.bit_generator.random_raw(-(-count // 4)).view(np.uint16)
            return (bits[:count] < below).view(np.uint8).reshape(shape)

        return self._draw(purpose, toss)

    def _draw(self, purpose: str, one_member: Callable[[np.random.Generator], Array]) -> Tensor:
        parts = [one_member(stream) for stream in self.streams(purpose)]
        joined = np.stack(parts) if len(parts) > 1 else parts[0][None]
        return torch.from_numpy(joined).to(self.device)

    def _adopt(self, estimators: Sequence[Any]) -> None:
        self.estimators = list(estimators)
        shared, own = zip(*map(split_settings, estimators), strict=True)
        self.settings = SimpleNamespace(**shared[0])
        self.each = {
            name: torch.tensor([values[name] for values in own], device=self.device)
            for name in own[0]
        }
        """Each float parameter, as one value per member."""
