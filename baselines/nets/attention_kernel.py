"""EFIN's softmax(σ(q·k))·v and its gradient, without storing a weight for every pair of tokens.

Arrays are (members, 3, size, rows, tokens) for q, k and v, and (members, rows, tokens, size) for
the result, with a size of at most 16. One row at a time is copied into zero-padded tiles that stay
in the nearest cache.
"""

import numpy as np
from numpy import float32

from baselines.data import Array
from baselines.engine.elu_kernel import expm1_below_zero, expm1_near_zero
from baselines.engine.kernel import helper, kernel

_BLOCK = 16
_STRIDE = 128
"""A tile is `_BLOCK` lines of this many queries, flat: constant offsets let loops vectorise."""
_TOTALS, _ATTENDED, _MAPS = (f"float32[{axes * ':, '}::1]" for axes in (2, 3, 4))


@helper
def _tile() -> Array:
    """Zeros that start on a cache line."""
    cells = _BLOCK * _STRIDE
    room = np.zeros(cells + 16, float32)
    start = -(room.ctypes.data // 4) % 16
    return room[start : start + cells]


@helper
def _add_product(out: Array, left: Array, right: Array, width: int) -> None:
    """out += left·right, for a square `left`."""
    for line in range(_BLOCK):
        target, scalars = out[line * _STRIDE :], left[line]
        for query in range(width):
            total = target[query]
            for inner in range(_BLOCK):
                total += scalars[inner] * right[inner * _STRIDE + query]
            target[query] = total


@helper(fastmath={"contract", "reassoc"})
def _add_inner_products(out: Array, left: Array, right: Array, width: int) -> None:
    """out += left·rightᵀ, for a square `out`."""
    for line in range(_BLOCK):
        source = left[line * _STRIDE :]
        for inner in range(0, _BLOCK, 4):
            four = right[inner * _STRIDE :]
            a = b = c = d = float32(0)
            for query in range(width):
                a += source[query] * four[query]
                b += source[query] * four[_STRIDE + query]
                c += source[query] * four[2 * _STRIDE + query]
                d += source[query] * four[3 * _STRIDE + query]
            for offset, total in enumerate((a, b, c, d)):
                out[line, inner + offset] += total


@helper
def _load(tile: Array, source: Array, row: int, start: int, count: int) -> None:
    tile[:] = 0
    for line in range(len(source)):
        target, values = tile[line * _STRIDE :], source[line, row, start:]
        for query in range(count):
            target[query] = values[query]


@helper
def _weigh(weights: Array, centred: Array, keys: Array, queries: Array, width: int) -> None:
    """Write σ − ½ of a block of keys against the queries, and its exponential."""
    centred[:] = 0
    _add_product(centred, keys, queries, width)
    for line in range(_BLOCK):
        cells, out = centred[line * _STRIDE :], weights[line * _STRIDE :]
        for query in range(width):
            affinity = cells[query]
            excess = float32(1) / (float32(2) + expm1_below_zero(-abs(affinity))) - float32(0.5)
            cells[query] = excess if affinity > 0 else -excess
        for query in range(width):
            out[query] = float32(1) + expm1_near_zero(cells[query])


@helper
def _copy_tokens(by_token: Array, by_size: Array, source: Array, row: int) -> None:
    """Cut a row's tokens into square blocks, both ways round."""
    for line in range(len(source)):
        for token in range(source.shape[2]):
            by_token[token >> 4, token & 15, line] = source[line, row, token]
            by_size[token >> 4, line, token & 15] = source[line, row, token]


@kernel(f"void({_MAPS}, {_ATTENDED}, {_TOTALS})")
def attend(maps: Array, out: Array, totals: Array) -> None:
    """Write the attended values, and each query's total weight."""
    members, _, size, rows, tokens = maps.shape
    queries, centred, weights, sums, total = _tile(), _tile(), _tile(), _tile(), _tile()
    blocks = np.zeros((4, -(-tokens // _BLOCK), _BLOCK, _BLOCK), float32)
    keys, values = blocks[0], blocks[3]
    for member, row in np.ndindex(members, rows):
        _copy_tokens(keys, blocks[1], maps[member, 1], row)
        _copy_tokens(blocks[2], values, maps[member, 2], row)
        for start in range(0, tokens, _STRIDE):
            count = min(_STRIDE, tokens - start)
            width = count + -count % _BLOCK
            _load(queries, maps[member, 0], row, start, count)
            sums[:], total[:width] = 0, 0
            for block in range(len(keys)):
                _weigh(weights, centred, keys[block], queries, width)
                _add_product(sums, values[block], weights, width)
                for key in range(min(_BLOCK, tokens - block * _BLOCK)):
                    real = weights[key * _STRIDE :]
                    for query in range(width):
                        total[query] += real[query]
            for query in range(count):
                totals[member, row, start + query] = total[query]
                target, scale = out[member, row, start + query], float32(1) / total[query]
                for line in range(size):
                    target[line] = sums[line * _STRIDE + query] * scale


@kernel(f"void({_MAPS}, {_ATTENDED}, {_TOTALS}, {_ATTENDED}, {_MAPS})")
def attend_backward(maps: Array, out: Array, totals: Array, gradient: Array, result: Array) -> None:
    """Write the gradient of `maps` into `result`, working the weights out again."""
    members, _, size, rows, tokens = maps.shape
    queries, centred, weights = _tile(), _tile(), _tile()
    pulls, slopes, of_queries, mean_pull = _tile(), _tile(), _tile(), _tile()
    blocks = np.zeros((6, -(-tokens // _BLOCK), _BLOCK, _BLOCK), float32)
    keys, keys_by_size, values = blocks[0], blocks[1], blocks[2]
    of_keys, of_values = blocks[4], blocks[5]
    for member, row in np.ndindex(members, rows):
        _copy_tokens(keys, keys_by_size, maps[member, 1], row)
        _copy_tokens(values, blocks[3], maps[member, 2], row)
        blocks[4:] = 0
        for start in range(0, tokens, _STRIDE):
            count = min(_STRIDE, tokens - start)
            width = count + -count % _BLOCK
            _load(queries, maps[member, 0], row, start, count)
            pulls[:], of_queries[:], mean_pull[:width] = 0, 0, 0
            for query in range(count):
                place = member, row, start + query
                given, attended, scale = gradient[place], out[place], float32(1) / totals[place]
                mean = float32(0)
                for line in range(size):
                    pulls[line * _STRIDE + query] = given[line] * scale
                    mean += given[line] * attended[line]
                mean_pull[query] = mean * scale
            for block in range(len(keys)):
                _weigh(weights, centred, keys[block], queries, width)
                slopes[:] = 0
                _add_product(slopes, values[block], pulls, width)
                for key in range(0, _BLOCK * _STRIDE, _STRIDE):
                    slope, weight, excess = slopes[key:], weights[key:], centred[key:]
                    for query in range(width):
                        bend = float32(0.25) - excess[query] * excess[query]  # σ(1 − σ)
                        slope[query] = (slope[query] - mean_pull[query]) * weight[query] * bend
                _add_product(of_queries, keys_by_size[block], slopes, width)
                _add_inner_products(of_keys[block], slopes, queries, width)
                _add_inner_products(of_values[block], weights, pulls, width)
            for line in range(size):
                target, source = result[member, 0, line, row, start:], of_queries[line * _STRIDE :]
                for query in range(count):
                    target[query] = source[query]
        for line in range(size):
            for token in range(tokens):
                result[member, 1, line, row, token] = of_keys[token >> 4, token & 15, line]
                result[member, 2, line, row, token] = of_values[token >> 4, token & 15, line]
