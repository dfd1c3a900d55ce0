"""CFR's Wasserstein term and its slopes, for a transport plan that counts as a constant."""

import numpy as np
from numpy import float32

from baselines.data import Array
from baselines.engine.kernel import helper, kernel
from baselines.engine.maths_kernel import dot, exp_plus


@helper
def _costs(squares: Array, rows: int, columns: int) -> tuple[Array, float32]:
    """Distances, bordered by a dummy point as far off as the farthest pair, and their mean."""
    cost = np.empty((rows + 1, columns + 1), float32)
    sums, peaks = np.zeros(columns, float32), np.zeros(columns, float32)
    for row in range(rows):
        line, own = cost[row], squares[row]
        for column in range(columns):
            line[column] = distance = np.sqrt(max(own[column], float32(1e-10)))
            sums[column] += distance
            peaks[column] = max(peaks[column], distance)
    cost[rows] = cost[:, columns] = peaks.max()
    cost[rows, columns] = 0
    return cost, sums.sum() / float32(rows * columns)


@helper
def _plan(cost: Array, sharpness: float32, steps: int) -> Array:
    """Twice the transport plan. Half of each side's mass is on its dummy point."""
    rows, columns = cost.shape
    plan = np.empty_like(cost)
    flat_cost, flat_plan = cost.ravel(), plan.ravel()
    for index in range(cost.size):
        flat_plan[index] = exp_plus(-sharpness * flat_cost[index], float32(1e-6))
    a, b = np.full(rows, 0.5 / (rows - 1), float32), np.full(columns, 0.5 / (columns - 1), float32)
    a[-1] = b[-1] = 0.5
    by_row, by_column = a.copy(), b.copy()
    for step in range(steps + 1):
        sums = np.zeros(columns, float32)
        for row in range(rows):
            line = plan[row]
            if step:
                by_row[row] = a[row] / dot(line, by_column)
            scale = by_row[row]
            for column in range(columns):
                sums[column] += scale * line[column]
        for column in range(columns):
            by_column[column] = b[column] / sums[column]
    for row in range(rows):
        line, scale = plan[row], float32(2) * by_row[row]
        for column in range(columns):
            line[column] *= scale * by_column[column]
    return plan


@kernel("void(float32[:, :, ::1], float32[:, ::1], float32[:, ::1], float32[::1], float32, int64)")
def transport(
    pairs: Array, treated: Array, control: Array, totals: Array, sharpness: float32, steps: int
) -> None:
    """Write each member's total cost, and turn `pairs` from squared distances into plan / distance.

    `treated` and `control` are one for real rows. Padding is first in one and last in the other.
    """
    for member in range(len(pairs)):
        rows, columns = int(treated[member].sum()), int(control[member].sum())
        if not (rows and columns):
            totals[member] = pairs[member] = 0
            continue
        pairs[member, :-rows] = pairs[member, :, columns:] = 0
        real = pairs[member][-rows:]
        cost, mean = _costs(real, rows, columns)
        plan = _plan(cost, sharpness / mean, steps)
        totals[member] = dot(plan.ravel(), cost.ravel())
        for row in range(rows):
            pulls, masses, distances = real[row], plan[row], cost[row]
            for column in range(columns):
                pull = masses[column] / distances[column]
                pulls[column] = pull if distances[column] > float32(2e-5) else float32(0)
