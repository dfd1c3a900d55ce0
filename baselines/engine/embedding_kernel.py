"""Join numbers and embeddings in one pass. torch needs an index for every cell, and a copy."""

import numpy as np

from baselines.data import Array
from baselines.engine.kernel import kernel

_TYPES = "uint8[:, :, ::1], int64[::1], float32[:, :, ::1], float32[:, :, ::1]"


@kernel(f"void(float32[:, :, ::1], {_TYPES})")
def write_inputs(numbers: Array, codes: Array, starts: Array, table: Array, inputs: Array) -> None:
    """`table` is (members, levels, size), and `starts` has each text feature's first level."""
    members, rows, first = numbers.shape
    size = table.shape[2]
    for member in range(members):
        for row in range(rows):
            for feature in range(first):
                inputs[member, row, feature] = numbers[member, row, feature]
            for text in range(len(starts)):
                level = np.uint64(starts[text] + codes[member, row, text])
                for cell in range(size):
                    column = np.uint64(first + text * size + cell)
                    inputs[member, row, column] = table[member, level, cell]


@kernel(f"void({_TYPES})")
def add_slopes(codes: Array, starts: Array, table: Array, inputs: Array) -> None:
    """The reverse of `write_inputs`, where `table` and `inputs` hold gradients."""
    members, rows, texts = codes.shape
    size = table.shape[2]
    first = inputs.shape[2] - texts * size
    for member in range(members):
        for row in range(rows):
            for text in range(texts):
                level = np.uint64(starts[text] + codes[member, row, text])
                for cell in range(size):
                    column = np.uint64(first + text * size + cell)
                    table[member, level, cell] += inputs[member, row, column]
