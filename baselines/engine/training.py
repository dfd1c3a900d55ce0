"""The training loop: shuffled batches, and early stopping member by member."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from baselines.data import Array
from baselines.engine.batches import StackRows
from baselines.engine.network import Network, Phase
from baselines.engine.optimiser import FlatWeights, Optimiser
from baselines.engine.replay import Replayer, Step, can_replay

_DECAY_EVERY_STEPS = 100
_REPLAYED_SHRINK_SHARE = 0.3
_WARM_HEAP_BYTES = 31 << 20
_EVALUATION_ROWS = {"cpu": 4096, "cuda": 1 << 17}


def train(network: Network, rows: StackRows, validation: StackRows, batch_size: int) -> Array:
    """Leave each member at its best validation epoch, and return how many epochs each ran."""
    # Freeing one large block tells glibc to keep freed memory, not to fault it in again each step.
    torch.empty(_WARM_HEAP_BYTES, dtype=torch.uint8)
    network.prepare(rows)
    weights = FlatWeights(network)
    loop = _Loop(network, weights, rows, validation, batch_size)
    with _flushing_denormals(), torch.enable_grad():
        phases = network.phases()
        for phase in phases:
            loop.run(phase, last=phase is phases[-1])
    loop.select(loop.everyone, loop.best)
    network.eval()
    return loop.epochs


def evaluation_rows(network: Network) -> int:
    """Rows per member in a pass without gradients: enough to be quick, few enough for the cache."""
    room = _EVALUATION_ROWS[network.stack.device.type] // network.row_cost
    return max(64, room // len(network.stack.active))


class _Loop:
    def __init__(
        self,
        network: Network,
        weights: FlatWeights,
        rows: StackRows,
        validation: StackRows,
        batch_size: int,
    ) -> None:
        self.network, self.weights = network, weights
        self.rows, self.validation, self.batch_size = rows, validation, batch_size
        self.everyone = list(network.stack.active)
        self.best = weights.values.clone()
        self.best_loss = np.full(len(self.best), np.inf)
        self.epochs = np.zeros(len(self.best), int)
        self._replays = can_replay(network, network.stack)

    def select(self, members: list[int], values: Tensor) -> None:
        self.weights.bind(members, values)
        self.rows.follow(self.network.stack)
        self.validation.follow(self.network.stack)
        self._total = torch.zeros_like(self.network.lr)
        self._run_training, self._run_validation = self._runner(), self._runner()

    def run(self, phase: Phase, last: bool) -> None:
        self.select(self.everyone, self.best.clone())
        optimiser = Optimiser(phase.optimiser, self.weights, self.network, phase.lr)
        members = np.array(self.everyone)
        waited, stalled = np.zeros((2, len(members)), int)
        going = np.ones(len(members), bool)
        best_training = np.full(len(members), np.inf)
        # A smaller stack must be recorded anew, so stopped members idle until they are many.
        # That uses up their random streams, which only a later phase would notice.
        shrink_below = _REPLAYED_SHRINK_SHARE if self._replays and last else 1
        self._steps = 0
        for _ in range(phase.epochs):
            training = self._epoch(optimiser)
            self.epochs[members[going]] += 1

            loss = self._validation_loss()
            improved = going & (loss < self.best_loss[members])
            self.best_loss[members[improved]] = loss[improved]
            self._keep_best(members, improved)
            waited = np.where(improved, 0, waited + 1)

            if phase.halve_after is not None:
                stalled = np.where(training < best_training, 0, stalled + 1)
                best_training = np.minimum(best_training, training)
                halve = stalled >= phase.halve_after
                self._scale_rates(optimiser, 1 / (1 + halve))
                stalled[halve] = 0

            going = waited < phase.patience
            if not going.any():
                break
            if going.mean() < shrink_below:
                kept = np.flatnonzero(going).tolist()
                members, waited, going = members[kept], waited[kept], going[kept]
                stalled, best_training = stalled[kept], best_training[kept]
                self.select(members.tolist(), self.weights.values[kept])
                optimiser.keep(kept)
        # A member whose loss was never finite has diverged; NaN weights make its trial fail.
        self.best[np.flatnonzero(np.isinf(self.best_loss))] = torch.nan

    def _runner(self) -> Callable[[Step, Tensor], None]:
        return Replayer(self.network.stack).run if self._replays else operator.call

    def _keep_best(self, members: Array, improved: Array) -> None:
        places = np.stack([members[improved], np.flatnonzero(improved)])
        targets, sources = torch.from_numpy(places).to(self.best.device)
        self.best.index_copy_(0, targets, self.weights.values.index_select(0, sources))

    def _scale_rates(self, optimiser: Optimiser, factors: Array) -> None:
        if (factors != 1).any():
            optimiser.rates = np.multiply(optimiser.rates, factors).tolist()
            self._run_training = self._runner()

    def _epoch(self, optimiser: Optimiser) -> Array:
        def step(rows: Tensor) -> None:
            losses = self.network.loss(self.rows.take(rows))
            optimiser.step(self.weights.gradient(losses))
            self._total += losses.detach()

        self.network.train()
        self._total.zero_()
        for rows in self.rows.shuffled_rows(self.batch_size):
            self._run_training(step, rows)
            self._steps += 1
            if self._steps % _DECAY_EVERY_STEPS == 0:
                self._scale_rates(optimiser, self.network.lr_decay.cpu().numpy())
        return self._total.cpu().numpy().copy()

    @torch.no_grad()
    def _validation_loss(self) -> Array:
        def step(rows: Tensor) -> None:
            self._total += self.network.validation_loss(self.validation.take(rows)) * rows.shape[1]

        self.network.eval()
        self._total.zero_()
        for rows in self.validation.ordered_rows(evaluation_rows(self.network)):
            self._run_validation(step, rows)
        return self._total.cpu().numpy() / self.validation.count


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Decaying weights and moments end as denormal numbers, which slow a CPU down severalfold."""
    already = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
