"""The feature selection module (Eqs. 5–7): a soft k-hot mask for every row."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from baselines.engine.compiled import arrays, suits_a_kernel
from baselines.engine.layers import MLP, Linear
from baselines.engine.stack import Stack

PREDICTION_DRAWS = 16
VALIDATION_DRAWS = 4
_HIDDEN_WIDTH = 32
_CELLS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 28}


class Masker(nn.Module):
    """Masks are (members, features, rows), so that the maximum over picks vectorises by row."""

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
            peaks += _peaks(sharpened, noise.expand(len(x), -1, -1))
        return sharpened * peaks / draws

    def sharpened(self, x: Tensor) -> Tensor:
        """softmax(log z / ζ), where z is the net's probability for each feature."""
        assert self.logits.bias is not None
        scale = 1 / self.temperature
        hidden, weight, bias = self.hidden.forward(x), self.logits.weight, self.logits.bias
        return torch.baddbmm(bias.mT, weight.mT, hidden.mT, beta=scale, alpha=scale).softmax(1)


def sharpened_noise(uniform: Tensor, temperature: float) -> Tensor:
    """softmax(g / ζ) over the features, for Gumbel noise g = −log(−log u)."""
    negated = uniform.clamp(1e-7, 1 - 1e-7).log_().neg_().log_()
    return negated.mul_(-1 / temperature).softmax(-1).clamp_(min=1e-15)


def factored_mask(sharpened: Tensor, noise: Tensor) -> Tensor:
    """Eq. 6, without its (rows, picks, features) softmax.

    With a = `sharpened` (members, features, rows) and w = `noise` (members, picks, features),
    pick l gives feature j the weight aⱼ·wₗⱼ / sₗ, where sₗ = Σⱼ aⱼ·wₗⱼ.
    """
    return sharpened * _peaks(sharpened, noise)


def _peaks(sharpened: Tensor, noise: Tensor) -> Tensor:
    return _LargestRatio.apply(torch.bmm(noise, sharpened), noise)


class _LargestRatio(torch.autograd.Function):
    """maxₗ wₗⱼ / sₗ. Only the winning sₗ has a gradient: minus the maximum over sₗ."""

    @staticmethod
    def forward(context: Any, sums: Tensor, noise: Tensor) -> Tensor:
        inverses = sums.reciprocal()
        peaks, picks = _largest_products(inverses, noise, context.needs_input_grad[0])
        context.save_for_backward(inverses, peaks, picks)
        return peaks

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        inverses, peaks, picks = context.saved_tensors
        by_pick = torch.zeros_like(inverses).scatter_add_(1, picks, gradient * peaks)
        return by_pick.mul_(inverses).neg_(), None


def _largest_products(by_row: Tensor, by_feature: Tensor, indexed: bool) -> tuple[Tensor, Tensor]:
    """maxₗ by_row[l, row]·by_feature[l, feature] and, if `indexed`, its l. Shaped as masks are."""
    if suits_a_kernel(by_row):
        from ruad.mask_kernel import write_largest_products

        shape = by_feature.shape[2], by_row.shape[2]
        peaks = torch.empty(len(by_row), *shape)
        picks = torch.empty(len(by_row) if indexed else 0, *shape, dtype=torch.int64)
        write_largest_products(*arrays(by_row, by_feature, peaks, picks))
        return peaks, picks
    pieces = by_row.split(max(1, _CELLS_AT_ONCE[by_row.device.type] // by_feature.numel()), dim=2)
    maxima = [(piece[:, :, None] * by_feature[..., None]).max(1) for piece in pieces]
    peaks, picks = (torch.cat(parts, dim=2) for parts in zip(*maxima, strict=True))
    return peaks, picks


def _balanced_uniforms(draws: int, picks: int, features: int) -> Tensor:
    """Every feature gets the same evenly spaced values in its own order, so luck favours none."""
    count = draws * picks
    grid = np.tile((np.arange(count, dtype=np.float32) + 0.5) / count, (features, 1))
    # RandomState's stream is frozen, which saved models rely on.
    order = np.random.RandomState(0).random_sample(grid.shape).argsort(axis=1, kind="stable")
    return torch.from_numpy(
        np.take_along_axis(grid, order, axis=1).T.reshape(draws, picks, features)
    )
