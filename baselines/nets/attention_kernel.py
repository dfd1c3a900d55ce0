"""EFIN's self-attention and its gradient, without storing anything per pair of tokens.

The arguments are those of `efin.gated_attention`, for at most 512 tokens of size at most 16. A few
rows at a time are worked out in tiles, which stay in the nearest cache. A tile has 16 lines, and
holds the rows side by side: each is padded to `width` tokens, and together they take up `span`.
"""

from typing import Any

import numpy as np
from numpy import float32

from baselines.data import Array
from baselines.engine.kernel import helper, kernel
from baselines.engine.maths_kernel import expm1, expm1_near_zero

_LINES = 16
_STRIDE = 528
"""A tile is flat, with its lines this far apart: constant offsets let loops vectorise."""
_SPAN = 128
"""Rows share a tile up to this many tokens."""
_QUERY, _KEY, _VALUE, _UNIT, _WEIGHT, _CENTRED, _PAIRS, _REAL = range(8)
_AXES_3, _AXES_4 = "float32[:, :, ::1]", "float32[:, :, :, ::1]"
_INPUTS = f"{_AXES_4}, {_AXES_3}, {_AXES_3}"


@helper
def _tiles(count: int) -> Array:
    """Zeros that start on a cache line."""
    cells = count * _LINES * _STRIDE
    room = np.zeros(cells + 16, float32)
    start = -(room.ctypes.data // 4) % 16
    return room[start : start + cells].reshape(count, -1)


@helper
def _clear(tile: Array, span: int) -> None:
    for line in range(_LINES):
        cells = tile[line * _STRIDE :]
        for token in range(span):
            cells[token] = 0


def _multiplier(line_step: int, inner_step: int) -> Any:
    def add_product(out: Array, square: Array, right: Array, width: int, span: int) -> None:
        # Two lines by half of the inner ones fill the registers, and share their loads.
        for start in range(0, span, width):
            for half in range(0, _LINES, _LINES // 2):
                source = right[start + half * _STRIDE :]
                for line in range(0, _LINES, 2):
                    target = out[start + line * _STRIDE :]
                    scalars = square[start + line * line_step + half * inner_step :]
                    for token in range(width):
                        upper, lower = target[token], target[_STRIDE + token]
                        for inner in range(_LINES // 2):
                            value = source[inner * _STRIDE + token]
                            upper += scalars[inner * inner_step] * value
                            lower += scalars[inner * inner_step + line_step] * value
                        target[token], target[_STRIDE + token] = upper, lower

    return helper(add_product)


_add_product, _add_transposed = _multiplier(_STRIDE, 1), _multiplier(1, _STRIDE)
"""For each row, out += square·right, and out += squareᵀ·right."""


@helper(fastmath={"contract", "reassoc"})
def _add_inner_products(square: Array, left: Array, right: Array, width: int, span: int) -> None:
    """For each row, square += left·rightᵀ."""
    for start in range(0, span, width):
        for line in range(start, start + _LINES * _STRIDE, _STRIDE):
            source, target = left[line:], square[line:]
            for inner in range(0, _LINES, 4):
                four = right[start + inner * _STRIDE :]
                a = b = c = d = float32(0)
                for token in range(width):
                    a += source[token] * four[token]
                    b += source[token] * four[_STRIDE + token]
                    c += source[token] * four[2 * _STRIDE + token]
                    d += source[token] * four[3 * _STRIDE + token]
                for offset, total in enumerate((a, b, c, d)):
                    target[inner + offset] += total


@helper
def _exchange(tile: Array, rows: Array, width: int, into_tile: bool) -> None:
    """Copy (rows, size, tokens) into a tile or out of it."""
    for row, line in np.ndindex(rows.shape[:2]):
        inside, outside = tile[row * width + line * _STRIDE :], rows[row, line]
        target, source = (inside, outside) if into_tile else (outside, inside)
        for token in range(len(outside)):
            target[token] = source[token]


@helper
def _start_member(weight: Array, tokens: int) -> tuple[Array, int]:
    """Return tiles that hold the maps' weights and mark the real tokens, and the padded width."""
    tiles, size, width = _tiles(8), len(weight), tokens + -tokens % _LINES
    for line, kind, output in np.ndindex(size, 3, size):
        tiles[_WEIGHT, line * _STRIDE + kind * _LINES + output] = weight[line, kind * size + output]
    for token in range(_STRIDE):
        tiles[_REAL, token] = token % width < tokens
    return tiles, width


@helper
def _map_tokens(tiles: Array, unit: Array, bias: Array, width: int) -> int:
    """Write the queries, keys and values of these rows, and return their span."""
    size, span, real = unit.shape[1], len(unit) * width, tiles[_REAL]
    _exchange(tiles[_UNIT], unit, width, True)
    for kind in (_QUERY, _KEY, _VALUE):
        for line in range(size):
            target, start = tiles[kind, line * _STRIDE :], bias[kind * size + line]
            for token in range(span):
                target[token] = start * real[token]
        _add_transposed(tiles[kind], tiles[_WEIGHT, kind * _LINES :], tiles[_UNIT], span, span)
    return span


@helper
def _weigh_pairs(tiles: Array, first_key: int, width: int, span: int) -> None:
    """Write σ − ½ of a block of keys against every query, and its exponential."""
    _clear(tiles[_CENTRED], span)
    _add_transposed(tiles[_CENTRED], tiles[_KEY, first_key:], tiles[_QUERY], width, span)
    for line in range(_LINES):
        cells = tiles[_CENTRED, line * _STRIDE :]
        for query in range(span):
            cells[query] = float32(0.5) - float32(1) / (float32(2) + expm1(cells[query]))
    for line in range(_LINES):
        cells, out = tiles[_CENTRED, line * _STRIDE :], tiles[_PAIRS, line * _STRIDE :]
        for query in range(span):
            out[query] = float32(1) + expm1_near_zero(cells[query])


@helper
def _divide(tile: Array, total: Array, span: int) -> None:
    for line in range(_LINES):
        cells = tile[line * _STRIDE :]
        for query in range(span):
            cells[query] /= total[query]


@kernel(f"void({_INPUTS}, {_AXES_4}, {_AXES_4})")
def attend(unit: Array, weight: Array, bias: Array, out: Array, totals: Array) -> None:
    """Write the attended values, and each query's total over its pairs."""
    members, rows, _, tokens = unit.shape
    sums, total = _tiles(1)[0], _tiles(1)[0]
    for member in range(members):
        tiles, width = _start_member(weight[member], tokens)
        group = max(1, _SPAN // width)
        for row in range(0, rows, group):
            some = slice(row, row + group)
            span = _map_tokens(tiles, unit[member, some], bias[member, 0], width)
            _clear(sums, span)
            total[:span] = 0
            for first in range(0, tokens, _LINES):
                _weigh_pairs(tiles, first, width, span)
                _add_product(sums, tiles[_VALUE, first:], tiles[_PAIRS], width, span)
                for key in range(min(_LINES, tokens - first)):
                    pairs = tiles[_PAIRS, key * _STRIDE :]
                    for query in range(span):
                        total[query] += pairs[query]
            _divide(sums, total, span)
            _exchange(sums, out[member, some], width, False)
            _exchange(total, totals[member, some], width, False)


@helper
def _pull_on_maps(
    tiles: Array, slopes: Array, pulls: Array, out: Array, width: int, span: int
) -> None:
    """From the pulls on the weighted sums, write the slopes in the queries, keys and values."""
    mean = slopes[_CENTRED]
    mean[:span] = 0
    for line in range(0, _LINES * _STRIDE, _STRIDE):
        pull, value = pulls[line:], out[line:]
        for query in range(span):
            mean[query] += pull[query] * value[query]
    for kind in (_QUERY, _KEY, _VALUE):
        _clear(slopes[kind], span)
    for first in range(0, width, _LINES):
        _weigh_pairs(tiles, first, width, span)
        _clear(slopes[_PAIRS], span)
        _add_transposed(slopes[_PAIRS], tiles[_VALUE, first:], pulls, width, span)
        for key in range(0, _LINES * _STRIDE, _STRIDE):
            slope, pairs, excess = slopes[_PAIRS, key:], tiles[_PAIRS, key:], tiles[_CENTRED, key:]
            for query in range(span):
                bend = float32(0.25) - excess[query] * excess[query]  # σ(1 − σ)
                slope[query] = (slope[query] - mean[query]) * pairs[query] * bend
        _add_product(slopes[_QUERY], tiles[_KEY, first:], slopes[_PAIRS], width, span)
        _add_inner_products(slopes[_KEY, first:], tiles[_QUERY], slopes[_PAIRS], width, span)
        _add_inner_products(slopes[_VALUE, first:], pulls, tiles[_PAIRS], width, span)


@helper
def _pull_on_tokens(tiles: Array, slopes: Array, summed: Array, span: int) -> None:
    """Write the slopes in the tokens, and add to those in the weights and to their `summed` own."""
    _clear(slopes[_UNIT], span)
    for kind in (_QUERY, _KEY, _VALUE):
        square = kind * _LINES
        _add_product(slopes[_UNIT], tiles[_WEIGHT, square:], slopes[kind], span, span)
        _add_inner_products(slopes[_WEIGHT, square:], tiles[_UNIT], slopes[kind], span, span)
        for line in range(0, _LINES * _STRIDE, _STRIDE):
            target, source, real = summed[kind, line:], slopes[kind, line:], tiles[_REAL]
            for token in range(span):
                target[token] += source[token] * real[token]


@kernel(f"void({_INPUTS}, {_AXES_4}, {_AXES_4}, {_AXES_4}, {_INPUTS})")
def attend_backward(
    unit: Array,
    weight: Array,
    bias: Array,
    out: Array,
    totals: Array,
    gradient: Array,
    of_unit: Array,
    of_weight: Array,
    of_bias: Array,
) -> None:
    """Write the three inputs' gradients, working the pairs out again."""
    members, rows, size, tokens = unit.shape
    for member in range(members):
        tiles, width = _start_member(weight[member], tokens)
        slopes, summed, given = _tiles(7), _tiles(3), _tiles(3)
        pulls, attended, total = given[0], given[1], given[2]
        total[:_STRIDE] = 1
        group = max(1, _SPAN // width)
        for row in range(0, rows, group):
            some = slice(row, row + group)
            span = _map_tokens(tiles, unit[member, some], bias[member, 0], width)
            for tile, values in ((pulls, gradient), (attended, out), (total, totals)):
                _exchange(tile, values[member, some], width, True)
            _divide(pulls, total, span)
            _pull_on_maps(tiles, slopes, pulls, attended, width, span)
            _pull_on_tokens(tiles, slopes, summed, span)
            _exchange(slopes[_UNIT], of_unit[member, some], width, False)
        for kind, output in np.ndindex(3, size):
            column = kind * size + output
            of_bias[member, 0, column] = summed[kind, output * _STRIDE :][: group * width].sum()
            for line in range(size):
                place = line * _STRIDE + kind * _LINES + output
                of_weight[member, line, column] = slopes[_WEIGHT, place]
