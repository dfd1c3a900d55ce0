"""The mask's maximum over picks, without storing a value for every row, pick and feature."""

import numpy as np

from baselines.data import Array
from baselines.engine.kernel import kernel

_LANES = 16
_PICKS_AT_ONCE = 8
"""These are compared in registers. Picks and features are padded with zeros, which never win."""


@kernel("void(float32[:, :, ::1], float32[:, :, ::1], float32[:, :, ::1], int64[:, :, ::1])")
def write_largest_products(by_row: Array, by_feature: Array, peaks: Array, picks: Array) -> None:
    members, rows, features = peaks.shape
    count = by_row.shape[2]
    height, width = count + -count % _PICKS_AT_ONCE, features + -features % _LANES
    table, scales = np.zeros((height, width), np.float32), np.zeros(height, np.float32)
    peak, best = np.empty(width, np.float32), np.empty(width, np.int32)
    for member in range(members):
        for pick in range(count):
            for feature in range(features):
                table[pick, feature] = by_feature[member, pick, feature]
        for row in range(rows):
            for pick in range(count):
                scales[pick] = by_row[member, row, pick]
            peak[:], best[:] = 0, 0
            for first in range(0, height, _PICKS_AT_ONCE):
                some_table, some_scales = table[first:], scales[first:]
                for feature in range(width):
                    value, label = peak[feature], best[feature]
                    for offset in range(_PICKS_AT_ONCE):
                        product = some_table[offset, feature] * some_scales[offset]
                        label = np.int32(first + offset) if product > value else label
                        value = product if product > value else value
                    peak[feature], best[feature] = value, label
            for feature in range(features):
                peaks[member, row, feature] = peak[feature]
                picks[member, row, feature] = best[feature]
