"""The steps of CITE's contrastive loss that lie between its matrix products, with their gradients.

A row that was drawn several times has one place, and a share of its group's draws. The groups are
anchors, negatives and positives, and `edges` says where each starts and ends. `moments` is
(members, groups, 2, units): each group's mean, and one over its spread.
"""

import numpy as np
from numpy import float32, uint64

from baselines.data import Array
from baselines.engine.kernel import kernel
from baselines.engine.maths_kernel import dot, exp_plus

_AXES_3, _PLACES = "float32[:, :, ::1]", "int64[:, ::1]"
_GROUPS = "float32[:, ::1], UniTuple(int64, 4)"
_NORM = f"{_AXES_3}, {_PLACES}, {_GROUPS}, float32, float32[:, :, :, ::1]"


@kernel(f"void({_PLACES}, {_PLACES}, {_GROUPS})")
def tally(negatives: Array, positives: Array, shares: Array, edges: Array) -> None:
    share = float32(1 / edges[1])
    shares[:] = 0
    for member, anchor in np.ndindex(negatives.shape):
        shares[member, anchor] = share
        shares[member, edges[1] + negatives[member, anchor]] += share
        shares[member, edges[2] + positives[member, anchor]] += share


@kernel(f"void({_NORM}, {_AXES_3})")
def normalise(
    x: Array, rows: Array, shares: Array, edges: Array, floor: float32, moments: Array, out: Array
) -> None:
    """Batch norm of these `rows` of `x`, group by group. A `floor` of zero adds a ReLU."""
    units = x.shape[2]
    for member, group in np.ndindex(moments.shape[:2]):
        values, results = x[member], out[member]
        places = range(uint64(edges[group]), uint64(edges[group + 1]))
        mean, scale = np.zeros(units, float32), np.zeros(units, float32)
        for place in places:
            row, share = uint64(rows[member, place]), shares[member, place]
            for unit in range(units):
                mean[unit] += share * values[row, unit]
        for place in places:
            row, share = uint64(rows[member, place]), shares[member, place]
            for unit in range(units):
                scale[unit] += share * (values[row, unit] - mean[unit]) ** 2
        for unit in range(units):
            scale[unit] = 1 / np.sqrt(scale[unit] + 1e-5)
            moments[member, group, 0, unit] = mean[unit]
            moments[member, group, 1, unit] = scale[unit]
        for place in places:
            row = uint64(rows[member, place])
            for unit in range(units):
                results[place, unit] = max((values[row, unit] - mean[unit]) * scale[unit], floor)


@kernel(f"void({_NORM}, {_AXES_3})")
def normalise_backward(
    x: Array,
    rows: Array,
    shares: Array,
    edges: Array,
    floor: float32,
    moments: Array,
    slopes: Array,
) -> None:
    """Overwrite `x` with its gradient. Its rows are the first places; later ones repeat some."""
    units = x.shape[2]
    for member in range(len(x)):
        values, gradient = x[member], slopes[member]
        for group in range(3):
            places = range(uint64(edges[group]), uint64(edges[group + 1]))
            mean, scale = moments[member, group, 0].copy(), moments[member, group, 1].copy()
            level, along = np.zeros(units, float32), np.zeros(units, float32)
            for place in places:
                row = uint64(rows[member, place])
                for unit in range(units):
                    standard = (values[row, unit] - mean[unit]) * scale[unit]
                    gradient[place, unit] = slope = gradient[place, unit] * (standard > floor)
                    level[unit] += slope
                    along[unit] += slope * standard
            for place in places:
                row, share = uint64(rows[member, place]), shares[member, place]
                for unit in range(units):
                    standard = (values[row, unit] - mean[unit]) * scale[unit]
                    pull = share * (level[unit] + standard * along[unit])
                    gradient[place, unit] = (gradient[place, unit] - pull) * scale[unit]
        values[:] = 0
        for place in range(edges[3]):
            row = uint64(rows[member, place])
            for unit in range(units):
                values[row, unit] += gradient[place, unit]


@kernel(f"void({_AXES_3}, {_PLACES}, {_GROUPS}, float32, {_AXES_3}, {_AXES_3}, float32[::1])")
def info_nce(
    projected: Array,
    positives: Array,
    shares: Array,
    edges: Array,
    sharpness: float32,
    pairs: Array,
    slopes: Array,
    losses: Array,
) -> None:
    """Write each member's loss, and overwrite `pairs`, negative·anchor, with its gradient.

    `slopes` gets the gradient of `projected` that passes through anchor·positive.
    """
    members, negatives, size = pairs.shape
    slopes[:] = 0
    for member in range(members):
        z, dz, table = projected[member], slopes[member], pairs[member]
        counts, partners = size * shares[member, size:], edges[2] + positives[member]
        own = np.empty(size, float32)
        for anchor in range(size):
            own[anchor] = dot(z[anchor], z[partners[anchor]])
        peaks = own.copy()
        for negative in range(negatives):
            if counts[negative]:
                for anchor in range(size):
                    peaks[anchor] = max(peaks[anchor], table[negative, anchor])
        rivals = np.zeros(size, float32)
        for negative in range(negatives):
            line, count = table[negative], float32(counts[negative])
            for anchor in range(size):
                logit = min(sharpness * (line[anchor] - peaks[anchor]), float32(0))
                line[anchor] = weight = count * exp_plus(logit, float32(0))
                rivals[anchor] += weight
        gaps = sharpness * (peaks - own)
        sums = rivals + np.exp(-gaps)
        losses[member] = (np.log(sums) + gaps).mean()
        scales = sharpness / float32(size) / sums
        for negative in range(negatives):
            for anchor in range(size):
                table[negative, anchor] *= scales[anchor]
        for anchor in range(size):
            partner, pull = uint64(partners[anchor]), scales[anchor] * rivals[anchor]
            for unit in range(z.shape[1]):
                dz[anchor, unit] = -pull * z[partner, unit]
            for unit in range(z.shape[1]):
                dz[partner, unit] -= pull * z[anchor, unit]
