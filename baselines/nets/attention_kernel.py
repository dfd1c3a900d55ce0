"""EFIN's self-attention and its gradient, without storing anything per pair of tokens.

The arguments are those of `efin.gated_attention`, for at most 512 tokens of size at most 16. A few
rows at a time are worked out in tiles, which stay in the nearest cache. A tile has 16 lines, and
holds the rows side by side: each is padded to `width` tokens, and together they take up `span`.
"""

from typing import Any

import numpy as np
from numpy import float32

from baselines.data import Array
from baselines.engine.kernel import helper, kernel, light
from baselines.engine.maths_kernel import centred_sigmoid, expm1_near_zero
from baselines.nets.block_kernel import LINES, STRIDE, block_product, use_widest_vectors

_STEP = 2 * LINES
"""Rows are padded to a multiple of this, since two blocks side by side share their loads."""
_SPAN = 128
"""Rows share a tile up to this many tokens."""
_QUERY, _KEY, _VALUE, _UNIT, _WEIGHT, _CENTRED, _PAIRS, _REAL, _IDENTITY = range(9)
_PULLS = 4
"""Among the turned tiles, which have no weights."""
_AXES_3, _AXES_4 = "float32[:, :, ::1]", "float32[:, :, :, ::1]"
_INPUTS = f"{_AXES_4}, {_AXES_3}, {_AXES_3}"


@helper
def _tiles(count: int) -> Array:
    """Zeros that start on a cache line."""
    cells = count * LINES * STRIDE
    room = np.zeros(cells + 16, float32)
    start = -(room.ctypes.data // 4) % 16
    return room[start : start + cells].reshape(count, -1)


@light
def _clear(tile: Array, span: int) -> None:
    for line in range(LINES):
        cells = tile[line * STRIDE :]
        for token in range(span):
            cells[token] = 0


def _by_rows(transposed: bool, adding: bool) -> Any:
    product = block_product(_STEP // LINES, transposed, adding)

    def multiply(out: Array, square: Array, right: Array, width: int, span: int) -> None:
        for start in range(0, span, width):
            for block in range(start, start + width, _STEP):
                product(out[block:], square[start:], right[block:])

    return light(multiply)


_add_product = _by_rows(transposed=False, adding=True)
"""For each row, out += square·right."""
_add_transposed = _by_rows(transposed=True, adding=True)
_write_transposed = _by_rows(transposed=True, adding=False)
_add_block = block_product(1, transposed=False, adding=True)
_write_transposed_block = block_product(1, transposed=True, adding=False)


@light
def _add_inner_products(square: Array, left: Array, turned: Array, width: int, span: int) -> None:
    """For each row, square += left·rightᵀ, where `turned` is `right` after `_turn`."""
    for start in range(0, span, width):
        for block in range(start, start + width, LINES):
            _add_block(square[start:], left[block:], turned[block:])


@light
def _turn(out: Array, tile: Array, tiles: Array, span: int) -> None:
    """Transpose each block where it lies. A product with the identity is the quickest way."""
    for block in range(0, span, LINES):
        _write_transposed_block(out[block:], tile[block:], tiles[_IDENTITY])


@light
def _exchange(tile: Array, rows: Array, width: int, into_tile: bool) -> None:
    """Copy (rows, size, tokens) into a tile or out of it."""
    for row, line in np.ndindex(rows.shape[:2]):
        inside, outside = tile[row * width + line * STRIDE :], rows[row, line]
        target, source = (inside, outside) if into_tile else (outside, inside)
        for token in range(len(outside)):
            target[token] = source[token]


@helper
def _start_member(weight: Array, tokens: int) -> tuple[Array, int]:
    """Return tiles that hold the maps' weights and mark the real tokens, and the padded width."""
    tiles, size, width = _tiles(9), len(weight), tokens + -tokens % _STEP
    for line, kind, output in np.ndindex(size, 3, size):
        tiles[_WEIGHT, line * STRIDE + kind * LINES + output] = weight[line, kind * size + output]
    for token in range(STRIDE):
        tiles[_REAL, token] = token % width < tokens
    for line in range(LINES):
        tiles[_IDENTITY, line * STRIDE + line] = 1
    return tiles, width


@light
def _map_tokens(tiles: Array, unit: Array, bias: Array, width: int) -> int:
    """Write the queries, keys and values of these rows, and return their span."""
    size, span, real = unit.shape[1], len(unit) * width, tiles[_REAL]
    _exchange(tiles[_UNIT], unit, width, True)
    for kind in (_QUERY, _KEY, _VALUE):
        for line in range(LINES):  # spare lines too, or they would keep an earlier row's NaN
            target = tiles[kind, line * STRIDE :]
            start = bias[kind * size + line] if line < size else float32(0)
            for token in range(span):
                target[token] = start * real[token]
        _add_transposed(tiles[kind], tiles[_WEIGHT, kind * LINES :], tiles[_UNIT], span, span)
    return span


@light
def _weigh_pairs(tiles: Array, first_key: int, width: int, span: int) -> None:
    """Write σ − ½ of a block of keys against every query, and its exponential."""
    use_widest_vectors()
    _write_transposed(tiles[_CENTRED], tiles[_KEY, first_key:], tiles[_QUERY], width, span)
    # In one loop, the chain of dependent steps would be too long to overlap with the next.
    for line in range(LINES):
        cells = tiles[_CENTRED, line * STRIDE :]
        for query in range(span):
            cells[query] = centred_sigmoid(cells[query])
    for line in range(LINES):
        cells, out = tiles[_CENTRED, line * STRIDE :], tiles[_PAIRS, line * STRIDE :]
        for query in range(span):
            out[query] = float32(1) + expm1_near_zero(cells[query])


@light
def _divide(tile: Array, total: Array, span: int) -> None:
    use_widest_vectors()
    for line in range(LINES):
        cells = tile[line * STRIDE :]
        for query in range(span):
            cells[query] /= total[query]


@kernel(f"void({_INPUTS}, {_AXES_4}, {_AXES_4})")
def attend(unit: Array, weight: Array, bias: Array, out: Array, totals: Array) -> None:
    """Write the attended values, and each query's total over its pairs."""
    use_widest_vectors()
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
            for first in range(0, tokens, LINES):
                _weigh_pairs(tiles, first, width, span)
                _add_product(sums, tiles[_VALUE, first:], tiles[_PAIRS], width, span)
                for key in range(min(LINES, tokens - first)):
                    pairs = tiles[_PAIRS, key * STRIDE :]
                    for query in range(span):
                        total[query] += pairs[query]
            _divide(sums, total, span)
            _exchange(sums, out[member, some], width, False)
            _exchange(total, totals[member, some], width, False)


@light
def _pull_on_maps(
    tiles: Array,
    slopes: Array,
    turned: Array,
    pulls: Array,
    out: Array,
    tokens: int,
    width: int,
    span: int,
) -> None:
    """From the pulls on the weighted sums, write the slopes in the queries, keys and values."""
    use_widest_vectors()
    mean = slopes[_CENTRED]
    mean[:span] = 0
    for line in range(0, LINES * STRIDE, STRIDE):
        pull, value = pulls[line:], out[line:]
        for query in range(span):
            mean[query] += pull[query] * value[query]
    for tile in (slopes[_QUERY], turned[_KEY], turned[_VALUE]):
        _clear(tile, span)
    _turn(turned[_QUERY], tiles[_QUERY], tiles, span)
    _turn(turned[_PULLS], pulls, tiles, span)
    for first in range(0, tokens, LINES):
        _weigh_pairs(tiles, first, width, span)
        _write_transposed(slopes[_PAIRS], tiles[_VALUE, first:], pulls, width, span)
        for key in range(0, LINES * STRIDE, STRIDE):
            slope, pairs, excess = slopes[_PAIRS, key:], tiles[_PAIRS, key:], tiles[_CENTRED, key:]
            for query in range(span):
                bend = float32(0.25) - excess[query] * excess[query]  # σ(1 − σ)
                slope[query] = (slope[query] - mean[query]) * pairs[query] * bend
        _add_product(slopes[_QUERY], tiles[_KEY, first:], slopes[_PAIRS], width, span)
        _add_inner_products(turned[_KEY, first:], slopes[_PAIRS], turned[_QUERY], width, span)
        _add_inner_products(turned[_VALUE, first:], tiles[_PAIRS], turned[_PULLS], width, span)
    for kind in (_KEY, _VALUE):
        _turn(slopes[kind], turned[kind], tiles, span)


@light
def _pull_on_tokens(tiles: Array, slopes: Array, turned: Array, summed: Array, span: int) -> None:
    """Write the slopes in the tokens, and add to those in the weights and to their `summed` own."""
    use_widest_vectors()
    _clear(slopes[_UNIT], span)
    _turn(turned[_UNIT], tiles[_UNIT], tiles, span)
    for kind in (_QUERY, _KEY, _VALUE):
        square = kind * LINES
        _add_product(slopes[_UNIT], tiles[_WEIGHT, square:], slopes[kind], span, span)
        _add_inner_products(slopes[_WEIGHT, square:], slopes[kind], turned[_UNIT], span, span)
        for line in range(0, LINES * STRIDE, STRIDE):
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
        slopes, turned, summed, given = _tiles(7), _tiles(5), _tiles(3), _tiles(3)
        pulls, attended, total = given[0], given[1], given[2]
        total[:STRIDE] = 1
        group = max(1, _SPAN // width)
        for row in range(0, rows, group):
            some = slice(row, row + group)
            span = _map_tokens(tiles, unit[member, some], bias[member, 0], width)
            for tile, values in ((pulls, gradient), (attended, out), (total, totals)):
                _exchange(tile, values[member, some], width, True)
            _divide(pulls, total, span)
            _pull_on_maps(tiles, slopes, turned, pulls, attended, tokens, width, span)
            _pull_on_tokens(tiles, slopes, turned, summed, span)
            _exchange(slopes[_UNIT], of_unit[member, some], width, False)
        for kind, output in np.ndindex(3, size):
            column = kind * size + output
            of_bias[member, 0, column] = summed[kind, output * STRIDE :][: group * width].sum()
            for line in range(size):
                place = output * STRIDE + kind * LINES + line
                of_weight[member, line, column] = slopes[_WEIGHT, place]
