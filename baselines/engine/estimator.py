"""The estimator behind every net. It sorts fits into stacks and trains each in one pass."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from baselines.contract import DeclarativeEstimator, ResponseEstimator, SearchSpace, Traits
from baselines.data import Array, Features, UpliftData, checked_data
from baselines.engine.batches import Batch, StackRows
from baselines.engine.network import Network
from baselines.engine.preparation import Prepared, prepare
from baselines.engine.propensity import estimate_propensity
from baselines.engine.stack import Stack, split_settings
from baselines.engine.training import evaluation_rows, train
from baselines.errors import InputError, unknown_name

# Weights × batch rows in one step. Up to here, a CPU is quicker per member with more members.
_CPU_STEP_WORK = 80_000_000
_GPU_BYTES_PER_CELL = 256
_KERNELS = ("baselines.engine.elu_kernel", "baselines.engine.embedding_kernel")


def net_traits(cost: float, max_rows: int | None = None, kernels: Sequence[str] = ()) -> Traits:
    """`kernels` names the net's own compiled modules, which load before the clock starts."""
    return Traits(
        takes_validation=True,
        stacks=True,
        saveable=True,
        libraries=("torch", *_KERNELS, *kernels),
        cost=cost,
        max_rows=max_rows,
    )


class NetEstimator(DeclarativeEstimator, ResponseEstimator):
    """Set `network`, and declare any further parameters. Those of type float may be stacked."""

    network: ClassVar[type[Network]]
    traits: ClassVar[Traits] = net_traits(cost=1.0)
    search_space: ClassVar[SearchSpace] = {
        "lr": [1e-3, 3e-3, 1e-2],
        "weight_decay": [3e-4, 3e-3, 1e-2, 3e-2],
    }

    width: int = 64
    depth: int = 2
    embedding_width: int = 4
    epochs: int = 30
    patience: int = 5
    batch_size: int | None = None
    """By default the power of two nearest twice the root of the training rows, from 32 to 2048."""
    lr: float = 3e-3
    lr_decay: float = 1.0
    """The rate is multiplied by this every 100 steps."""
    weight_decay: float = 3e-3
    """λ in a penalty of λ/2 times the sum of squared weights."""
    decay_heads_only: bool = False
    max_grad_norm: float = math.inf
    init_scale: float = 0.5
    """Weights start as normal with this standard deviation over the root of their fan-in."""
    scale_outcome: bool = True
    device: str = "cpu"

    def fit(
        self,
        X: Features,
        *,
        treatment: ArrayLike,
        outcome: ArrayLike,
        propensity: ArrayLike | None = None,
        validation: UpliftData | None = None,
    ) -> Self:
        """Train, stopping early on `validation` or else on a held-out fifth of the rows."""
        data = UpliftData(X, treatment, outcome, propensity)  # type: ignore[arg-type]
        self.fit_many([self], [data], [validation])
        if not all(np.isfinite(values).all() for values in self.weights_.values()):
            del self.weights_
            raise InputError(f"Training diverged. Try a lower `lr` than {self.lr:g}.")
        return self

    @classmethod
    def fit_many(
        cls,
        estimators: Sequence[Self],
        data: Sequence[UpliftData],
        validation: Sequence[UpliftData | None] | None = None,
    ) -> None:
        """Fit each estimator on its own data. Those of one shape train together."""

        @cache
        def prepared(rows: UpliftData, held: UpliftData | None, seed: int, scale: bool) -> Prepared:
            checked = checked_data(rows.features, rows.treatment, rows.outcome, rows.propensity)
            return prepare(checked, held, seed, scale)

        groups: dict[str, list[tuple[Self, Prepared]]] = defaultdict(list)
        for estimator, rows, held in zip(
            estimators, data, validation or [None] * len(data), strict=True
        ):
            started = time.perf_counter()
            estimator.check_parameters()
            ready = prepared(rows, held, estimator.seed * (held is None), estimator.scale_outcome)
            sizes = len(ready.train.targets), len(ready.validation.targets)
            shape = estimator.stack_key(), ready.layout, ready.knows_propensity, sizes
            groups[repr(shape)].append((estimator, ready))
            estimator.fit_seconds_ = time.perf_counter() - started
        for group in groups.values():
            group.sort(key=lambda member: member[0].lr)  # equal rates share an optimiser call
            stacks = math.ceil(len(group) / _most_members(*group[0])) if len(group) > 1 else 1
            for members in np.array_split(np.arange(len(group)), stacks):
                _fit_stack(*zip(*(group[member] for member in members), strict=True))

    def stack_key(self) -> object:
        """Estimators with equal keys can share a stack."""
        return type(self), split_settings(self)[0]

    def check_parameters(self) -> None:
        super().check_parameters()
        if str(self.device).partition(":")[0] not in ("cpu", "cuda"):
            raise unknown_name("device", self.device, ("cpu", "cuda"))
        if self.device != "cpu" and not torch.cuda.is_available():
            raise InputError("torch finds no CUDA GPU here. Use device='cpu'.")

    def rows_per_batch(self, rows: int) -> int:
        return self.batch_size or min(max(2 ** round(1 + math.log2(rows) / 2), 32), 2048)

    @available_if(lambda self: self.network.gives_responses)
    def predict_responses(self, X: Features) -> Array:
        return super().predict_responses(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def fitted_network(self) -> Network:
        """Rebuild the net from `weights_`, on the CPU where its own device is absent."""
        device = self.device if torch.cuda.is_available() else "cpu"
        network = self.network(Stack([self], self.layout_, device))
        for name, parameter in network.named_parameters():
            if self.weights_[name].shape != parameter.shape[1:]:  # compiled code would not notice
                raise InputError(f"The model is damaged: {name!r} has the wrong shape.")
            parameter.data = torch.tensor(self.weights_[name], device=device)[None]
        return network.eval().requires_grad_(False)

    def batches(self, network: Network, features: pd.DataFrame) -> list[Batch]:
        """Encode rows for a fitted net."""
        encoded, device = self.encoder_.transform(features), network.stack.device
        columns = torch.from_numpy(encoded.numbers), torch.from_numpy(encoded.codes)
        pieces = [
            column.to(device)[None].split(evaluation_rows(network), dim=1)
            for column in (*columns, torch.zeros(len(features), 4))
        ]
        return [Batch(*piece) for piece in zip(*pieces, strict=True)]

    def _responses(self, features: pd.DataFrame) -> Array:
        network = self.fitted_network()
        with torch.no_grad():
            pairs = [torch.cat(network.predict(b)[:2]) for b in self.batches(network, features)]
        responses = torch.cat(pairs, dim=1).T.cpu().numpy().astype(np.float64)
        return self.outcome_shift_ + self.outcome_scale_ * responses

    def _keep(self, ready: Prepared, weights: dict[str, Array], epochs: int) -> None:
        self.encoder_, self.layout_ = ready.encoder, ready.layout
        self.outcome_shift_, self.outcome_scale_ = ready.outcome_shift, ready.outcome_scale
        self.binary_ = ready.layout.binary
        self.weights_, self.epochs_ = weights, epochs

    def learn_from(self, network: Network, rows: StackRows) -> dict[str, Array]:
        """Further fitted attributes, as (members, ...) arrays, read off a trained stack."""
        return {}


def _most_members(estimator: NetEstimator, ready: Prepared) -> int:
    """Size a stack by its work, never by free memory: rounding depends on a stack's shape."""
    network = estimator.network(Stack([estimator], ready.layout))
    weights = sum(parameter.numel() for parameter in network.parameters())
    rows = estimator.rows_per_batch(len(ready.train.targets))
    if estimator.device == "cpu":
        return max(1, _CPU_STEP_WORK // (weights * rows))
    card = torch.cuda.get_device_properties(estimator.device).total_memory
    row_cells = network.row_cost * (network.inputs.width + estimator.width * estimator.depth)
    cells = weights + rows * (row_cells + rows)
    return max(
        1, card // 2 // (_GPU_BYTES_PER_CELL * cells + 2 * ready.train.features.numbers.nbytes)
    )


def _fit_stack(estimators: Sequence[NetEstimator], prepared: Sequence[Prepared]) -> None:
    started = time.perf_counter()
    first = estimators[0]
    stack = Stack(estimators, prepared[0].layout, first.device)
    rows = StackRows(stack, [ready.train for ready in prepared])
    validation = StackRows(stack, [ready.validation for ready in prepared])
    batch_size = first.rows_per_batch(rows.count)
    network = first.network(stack)
    if network.needs_propensity and not prepared[0].knows_propensity:
        estimate_propensity(stack, rows, validation, batch_size)
    epochs = train(network, rows, validation, batch_size)
    # Copying to the host waits for the GPU, so the clock below sees all of its work.
    weights = {name: p.detach().cpu().numpy() for name, p in network.named_parameters()}
    learned = first.learn_from(network, validation)
    seconds = time.perf_counter() - started
    for member, (estimator, ready) in enumerate(zip(estimators, prepared, strict=True)):
        own = {name: values[member].copy() for name, values in weights.items()}
        estimator._keep(ready, own, int(epochs[member]))
        for name, values in learned.items():
            setattr(estimator, name, values[member])
        estimator.fit_seconds_ += seconds * float(epochs[member] / epochs.sum())
