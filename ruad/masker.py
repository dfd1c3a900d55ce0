"""The feature selection module (Eqs. 5–7): a soft k-hot mask for every row."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from baselines.engine.layers import MLP, Linear
from baselines.engine.stack import Stack

PREDICTION_DRAWS = 16
VALIDATION_DRAWS = 4
_HIDDEN_WIDTH = 32
_LOG_RANGE = 64
_CELLS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 28}


class Masker(nn.Module):
    """Masks are (members, features, rows): with rows last, every step here vectorises."""

    def __init__(self, stack: Stack, inputs: int, kappa: float, temperature: float) -> None:
        super().__init__()
        self.stack, self.temperature = stack, temperature
        self.features = stack.layout.features
        self.picks = max(1, int(kappa * self.features + 1e-9))
        self.hidden = MLP(stack, inputs, [_HIDDEN_WIDTH])
        self.logits = Linear(stack, _HIDDEN_WIDTH, self.features)
        self._fixed_noise: dict[int, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        """A random mask, from one draw of noise that the batch shares."""
        uniform = self.stack.uniform("mask", self.picks, self.features)
        return factored_mask(self.sharpened(x), sharpened_noise(uniform, self.temperature))

    def average(self, x: Tensor, draws: int) -> Tensor:
        """The mean mask over fixed draws, so that a row's depends on that row alone."""
        if draws not in self._fixed_noise:
            uniform = _balanced_uniforms(draws, self.picks, self.features).to(x.device)
            self._fixed_noise[draws] = sharpened_noise(uniform, self.temperature)
        sharpened = self.sharpened(x)
        peaks = torch.zeros_like(sharpened)
        for noise in self._fixed_noise[draws]:
            noise = noise.expand(len(x), -1, -1)
            peaks += _max_product(torch.bmm(noise, sharpened).reciprocal_(), noise, torch.mul)
        return sharpened * peaks / draws

    def sharpened(self, x: Tensor) -> Tensor:
        """softmax(log z / ζ), where z is the net's probability for each feature."""
        assert self.logits.bias is not None
        scale = 1 / self.temperature
        hidden, weight, bias = self.hidden.forward(x), self.logits.weight, self.logits.bias
        return torch.baddbmm(bias.mT, weight.mT, hidden.mT, beta=scale, alpha=scale).softmax(1)


def sharpened_noise(uniform: Tensor, temperature: float) -> Tensor:
    """softmax(g / ζ) over the features, for Gumbel noise g."""
    gumbel = -torch.log(-torch.log(uniform.clamp(1e-7, 1 - 1e-7)))
    return (gumbel / temperature).softmax(-1).clamp_(min=1e-15)


def factored_mask(sharpened: Tensor, noise: Tensor) -> Tensor:
    """Eq. 6, without its (rows, picks, features) softmax.

    With a = `sharpened` (members, features, rows) and w = `noise` (members, picks, features),
    pick l gives feature j the weight aⱼ·wₗⱼ·rₗ, where rₗ = 1 / Σⱼ aⱼ·wₗⱼ.
    """
    normalisers = torch.bmm(noise, sharpened).reciprocal()
    with torch.no_grad():
        best = _best_pick(normalisers, noise)
    return sharpened * noise.mT.gather(2, best) * normalisers.gather(1, best)


def _best_pick(normalisers: Tensor, noise: Tensor) -> Tensor:
    """The l that maximises rₗ·wₗⱼ, for each feature and row.

    torch's `argmax` is ten times slower than its `amax`. So add the logarithms as integers, with
    l in their lowest bits, and read it off the maximum.
    """
    picks = noise.shape[1]
    bits = (picks - 1).bit_length()
    unit = 2.0 ** (30 - bits) / _LOG_RANGE
    labels = torch.arange(picks, dtype=torch.int32, device=noise.device)[:, None]
    by_row = normalisers.log().mul_(unit).int() << bits
    by_feature = (noise.log().mul_(unit).int() << bits) + labels
    return (_max_product(by_row, by_feature, torch.add) & ((1 << bits) - 1)).long()


def _max_product(by_row: Tensor, by_feature: Tensor, combine: Callable[..., Tensor]) -> Tensor:
    """maxₗ combine(by_row[l, row], by_feature[l, feature]), in pieces that fit the cache."""
    members, picks, features = by_feature.shape
    rows = by_row.shape[2]
    room = max(1, _CELLS_AT_ONCE[by_row.device.type] // (picks * rows))
    member_step, feature_step = max(1, room // features), min(features, room)
    result = by_row.new_empty(members, features, rows)
    for first in range(0, members, member_step):
        some = slice(first, first + member_step)
        for start in range(0, features, feature_step):
            part = slice(start, start + feature_step)
            pairs = combine(by_row[some, :, None], by_feature[some, :, part, None])
            torch.amax(pairs, dim=1, out=result[some, part])
    return result


def _balanced_uniforms(draws: int, picks: int, features: int) -> Tensor:
    """Every feature gets the same evenly spaced values in its own order, so luck favours none."""
    count = draws * picks
    grid = np.tile((np.arange(count, dtype=np.float32) + 0.5) / count, (features, 1))
    # RandomState's stream is frozen, which saved models rely on.
    order = np.random.RandomState(0).random_sample(grid.shape).argsort(axis=1, kind="stable")
    return torch.from_numpy(
        np.take_along_axis(grid, order, axis=1).T.reshape(draws, picks, features)
    )
