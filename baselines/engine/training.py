"""The training loop: shuffled batches, and early stopping member by member."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from baselines.data import Array
from baselines.engine.batches import StackRows
from baselines.engine.network import Network, Phase
from baselines.engine.optimiser import FlatWeights, Optimiser

_DECAY_EVERY_STEPS = 100
_WARM_HEAP_BYTES = 31 << 20
_EVALUATION_ROWS = {"cpu": 4096, "cuda": 1 << 20}


def train(network: Network, rows: StackRows, validation: StackRows, batch_size: int) -> Array:
    """Leave each member at its best validation epoch, and return how many epochs each ran."""
    # Freeing one large block tells glibc to keep freed memory, not to fault it in again each step.
    torch.empty(_WARM_HEAP_BYTES, dtype=torch.uint8)
    network.prepare(rows)
    weights = FlatWeights(network)
    loop = _Loop(network, weights, rows, validation, batch_size)
    with _flushing_denormals(), torch.enable_grad():
        for phase in network.phases():
            loop.run(phase)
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

    def select(self, members: list[int], values: torch.Tensor) -> None:
        self.weights.bind(members, values)
        self.rows.follow(self.network.stack)
        self.validation.follow(self.network.stack)

    def run(self, phase: Phase) -> None:
        self.select(self.everyone, self.best.clone())
        optimiser = Optimiser(phase.optimiser, self.weights, self.network, phase.lr)
        members = np.array(self.everyone)
        waited, stalled = np.zeros((2, len(members)), int)
        best_training = np.full(len(members), np.inf)
        self._steps = 0
        for _ in range(phase.epochs):
            training = self._epoch(optimiser)
            self.epochs[members] += 1

            loss = self._validation_loss()
            improved = loss < self.best_loss[members]
            self.best_loss[members[improved]] = loss[improved]
            places = np.stack([members[improved], np.flatnonzero(improved)])
            targets, sources = torch.from_numpy(places).to(self.best.device)
            self.best.index_copy_(0, targets, self.weights.values.index_select(0, sources))
            waited = np.where(improved, 0, waited + 1)

            if phase.halve_after is not None:
                stalled = np.where(training < best_training, 0, stalled + 1)
                best_training = np.minimum(best_training, training)
                halve = stalled >= phase.halve_after
                optimiser.rates = np.divide(optimiser.rates, 1 + halve).tolist()
                stalled[halve] = 0

            going = np.flatnonzero(waited < phase.patience).tolist()
            if not going:
                break
            if len(going) < len(members):
                members, waited = members[going], waited[going]
                stalled, best_training = stalled[going], best_training[going]
                self.select(members.tolist(), self.weights.values[going])
                optimiser.keep(going)
        # A member whose loss was never finite has diverged; NaN weights make its trial fail.
        self.best[np.flatnonzero(np.isinf(self.best_loss))] = torch.nan

    def _epoch(self, optimiser: Optimiser) -> Array:
        self.network.train()
        total = torch.zeros_like(self.network.lr)
        for batch in self.rows.shuffled(self.batch_size):
            losses = self.network.loss(batch)
            optimiser.step(self.weights.gradient(losses))
            total += losses.detach()
            self._steps += 1
            if self._steps % _DECAY_EVERY_STEPS == 0:
                factors = self.network.lr_decay.cpu().numpy()
                optimiser.rates = np.multiply(optimiser.rates, factors).tolist()
        return total.cpu().numpy()

    @torch.no_grad()
    def _validation_loss(self) -> Array:
        self.network.eval()
        total = torch.zeros_like(self.network.lr)
        for batch in self.validation.in_order(evaluation_rows(self.network)):
            total += self.network.validation_loss(batch) * batch.targets.shape[1]
        return total.cpu().numpy() / self.validation.count


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Decaying weights and moments end as denormal numbers, which slow a CPU down severalfold."""
    already = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
