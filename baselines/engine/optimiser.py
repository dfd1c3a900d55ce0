"""A stack's weights as one (members, weights) matrix, and optimisers that step it in one pass."""

from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor, nn

from baselines.engine.network import Network

_MOMENTUM = 0.9


class FlatWeights:
    """Makes a net's parameters views of one matrix, for any subset of its members."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._slots = [
            (module, name, tuple(parameter.shape[1:]))
            for module in network.modules()
            for name, parameter in module.named_parameters(recurse=False)
        ]
        self._constants = [
            (module, name, values)
            for module in network.modules()
            for name, values in module.named_buffers(recurse=False, remove_duplicate=False)
        ]
        columns = [getattr(module, name).detach().flatten(1) for module, name, _ in self._slots]
        self._sizes = [column.shape[1] for column in columns]
        self.values = torch.cat(columns, dim=1)
        self.decays = torch.cat(
            [
                torch.full_like(column[0], name == "weight" and getattr(module, "decays", False))
                for column, (module, name, _) in zip(columns, self._slots, strict=True)
            ]
        )
        self.parameters: tuple[nn.Parameter, ...] = ()

    def bind(self, members: list[int], values: Tensor) -> None:
        """Point the net at `values`, the weights of these members."""
        self.values = values
        self._network.stack.active[:] = members
        self.parameters = tuple(map(nn.Parameter, self._views(values)))
        self._gradient, self._ones = torch.empty_like(values), values.new_ones(len(values))
        self._gradient_views = self._views(self._gradient)
        for parameter, (module, name, _) in zip(self.parameters, self._slots, strict=True):
            setattr(module, name, parameter)
        for module, name, constant in self._constants:
            setattr(module, name, constant[members])

    def gradient(self, losses: Tensor) -> Tensor:
        """Return each member's gradient. The losses are summed: a mean would change the step."""
        # The call behind `torch.autograd.grad`, whose checks cost a twentieth of a small step.
        found = torch.autograd.Variable._execution_engine.run_backward(
            (losses,), (self._ones,), False, False, self.parameters, True, accumulate_grad=False
        )
        parts = [
            torch.zeros_like(parameter) if part is None else part
            for part, parameter in zip(found, self.parameters, strict=True)
        ]
        if len(losses) > 1:
            return torch.cat([part.flatten(1) for part in parts], dim=1, out=self._gradient)
        torch._foreach_copy_(self._gradient_views, parts)  # one call, where views are contiguous
        return self._gradient

    def _views(self, matrix: Tensor) -> list[Tensor]:
        blocks = zip(matrix.split(self._sizes, dim=1), self._slots, strict=True)
        return [block.view(len(matrix), *shape) for block, (_, _, shape) in blocks]


class Optimiser:
    """Adam or Nesterov SGD, with a rate, a weight decay and a clipping norm per member."""

    def __init__(self, kind: str, weights: FlatWeights, network: Network, lr: Tensor) -> None:
        self._kind, self._weights = kind, weights
        self._moments = torch.zeros((2, *weights.values.shape), device=weights.values.device)
        self._steps = torch.zeros((), device=weights.values.device)
        self._one = torch.ones_like(self._steps)
        self._decay = network.weight_decay[:, None] * weights.decays
        self._decaying = bool(self._decay.any())
        self._max_norm = network.max_grad_norm[:, None]
        self._clipping = bool(self._max_norm.isfinite().any())
        self.rates: list[float] = lr.tolist()

    def step(self, gradient: Tensor) -> None:
        values = self._weights.values
        if self._clipping:
            norms = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
            gradient *= (self._max_norm / norms).clamp_(max=1)
        if self._decaying:
            gradient.addcmul_(values, self._decay)
        self._steps.add_(self._one)
        first, second = self._moments
        for rate, rows in self._runs_of_equal_rate():
            if self._kind == "nesterov":
                first[rows].mul_(_MOMENTUM).add_(gradient[rows])
                values[rows].sub_(gradient[rows].add_(first[rows], alpha=_MOMENTUM), alpha=rate)
            else:
                # The kernel behind Adam(fused=True), whose wrapper costs as much as a small step.
                torch._fused_adam_(
                    [values[rows]],
                    [gradient[rows]],
                    [first[rows]],
                    [second[rows]],
                    [],
                    [self._steps],
                    lr=rate,
                    beta1=0.9,
                    beta2=0.999,
                    weight_decay=0.0,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                )

    def keep(self, rows: list[int]) -> None:
        self._moments = self._moments[:, rows].contiguous()
        self._decay, self._max_norm = self._decay[rows], self._max_norm[rows]
        self.rates = [self.rates[row] for row in rows]

    def _runs_of_equal_rate(self) -> Iterator[tuple[float, slice]]:
        start = 0
        for rate, run in groupby(self.rates):
            stop = start + len(list(run))
            yield rate, slice(start, stop)
            start = stop
