"""The mask's maximum over picks, without storing a value for every row, pick and feature."""

import numpy as np

from baselines.data import Array
from baselines.engine.kernel import helper, kernel

_BLOCK_ROWS = 256


@helper(inline="always")
def _extremes(positive: Array) -> tuple[np.float32, np.float32]:
    """Positive floats are ordered as their bits are, and only a search of integers vectorises."""
    bits = positive.view(np.int32)
    least, most = bits[0], bits[0]
    for index in range(len(bits)):
        least, most = min(least, bits[index]), max(most, bits[index])
    return np.int32(least).view(np.float32), np.int32(most).view(np.float32)


@helper(inline="always")
def _list_contenders(weights: Array, highest: Array, floor: float, contenders: Array) -> int:
    """List the picks that can reach `floor`. The last is repeated, to fill a group of four."""
    count = 0
    for pick in range(len(weights)):
        contenders[count] = pick
        count += not weights[pick] * highest[pick] < floor
    for place in range(count, count + 4):
        contenders[place] = contenders[count - 1]
    return count


@helper(inline="always")
def _compare_four(block: Array, weights: Array, picks: Array, peak: Array, best: Array) -> None:
    """Raise each row's `peak` and its pick, `best`. The four stay in registers as tuples."""
    rivals = picks[0], picks[1], picks[2], picks[3]
    factors = weights[picks[0]], weights[picks[1]], weights[picks[2]], weights[picks[3]]
    for row in range(len(peak)):
        value, label = peak[row], best[row]
        for place in range(4):
            product = block[rivals[place], row] * factors[place]
            label = np.int32(rivals[place]) if product > value else label
            value = product if product > value else value
        peak[row], best[row] = value, label


@kernel("void(float32[:, :, ::1], float32[:, :, ::1], float32[:, :, ::1], int64[:, :, ::1])")
def write_largest_products(by_row: Array, by_feature: Array, peaks: Array, picks: Array) -> None:
    """The noise is so heavy-tailed that a block's bounds rule out most picks for each feature.

    `picks` may be empty, and is then not written.
    """
    members, count, rows = by_row.shape
    features = by_feature.shape[2]
    highest, floors = np.empty(count, np.float32), np.empty(features, np.float32)
    block = np.empty((count, _BLOCK_ROWS), np.float32)
    peak, best = np.empty(_BLOCK_ROWS, np.float32), np.empty(_BLOCK_ROWS, np.int32)
    contenders = np.zeros(count + 4, np.uint32)
    for member in range(members):
        table = by_feature[member]
        for start in range(0, rows, _BLOCK_ROWS):
            size = min(_BLOCK_ROWS, rows - start)
            floors[:] = 0
            for pick in range(count):
                scales = by_row[member, pick, start : start + size]
                for row in range(size):
                    block[pick, row] = scales[row]
                lowest, highest[pick] = _extremes(scales)
                for feature in range(features):
                    floors[feature] = max(floors[feature], table[pick, feature] * lowest)
            for feature in range(features):
                weights = table[:, feature]
                listed = _list_contenders(weights, highest, floors[feature], contenders)
                peak[:size], best[:size] = 0, 0
                for first in range(0, listed, 4):
                    _compare_four(block, weights, contenders[first:], peak[:size], best)
                out = peaks[member, feature, start : start + size]
                for row in range(size):
                    out[row] = peak[row]
                if picks.size:
                    labels = picks[member, feature, start : start + size]
                    for row in range(size):
                        labels[row] = best[row]
