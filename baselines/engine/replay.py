"""On a GPU, launching a step's many small kernels takes far longer than running them.

So a step is recorded once as a CUDA graph, and replayed with new rows and new random numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from baselines.contract import is_built_in
from baselines.engine.stack import Draw, Stack

Step = Callable[[Tensor], None]
"""Takes row positions, and leaves its results in tensors that outlive it."""


def can_replay(network: nn.Module, stack: Stack) -> bool:
    """A recording skips all Python, so a plug-in net, which may count or branch, is run as is."""
    kinds = {type(module) for module in network.modules()} - {nn.ModuleList}
    on_first_card = stack.device.type == "cuda" and not stack.device.index
    # torch records on one stream per process, which belongs to one card.
    return on_first_card and not torch.cuda.current_device() and all(map(is_built_in, kinds))


@dataclass
class _Recording:
    rows: Tensor
    draws: list[Draw]
    graph: torch.cuda.CUDAGraph | None = None


class Replayer:
    """Runs one step on batch after batch. Make a new one when anything else about it changes."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._recordings: dict[torch.Size, _Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def run(self, step: Step, rows: Tensor) -> None:
        recording = self._recordings.get(rows.shape)
        if recording is None:
            # The first run loads libraries and fills caches, and shows which draws the step makes.
            with self._stack.noting_draws() as draws:
                step(rows)
            self._recordings[rows.shape] = _Recording(rows.clone(), draws)
            return
        if recording.graph is None:
            recording.graph = torch.cuda.CUDAGraph()
            capture = torch.cuda.graph(
                recording.graph, self._pool, capture_error_mode="thread_local"
            )
            with self._stack.reusing_draws(recording.draws), capture:
                step(recording.rows)
        recording.rows.copy_(rows)
        self._stack.redraw(recording.draws)
        recording.graph.replay()
