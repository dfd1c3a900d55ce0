"""Reading and copying the arrays that hold terms."""

from numpy.random import random

from baselines.auto.formulas import layout as at
from baselines.data import Array
from baselines.engine.kernel import light


@light
def copy_row(source: Array, target: Array) -> None:
    """Slice assignment does the same, but is slow to compile and to run."""
    for index in range(len(source)):
        target[index] = source[index]


@light
def copy_term(source: Array, target: Array) -> None:
    for place in range(at.MAX_FACTORS):
        copy_row(source[place], target[place])


@light
def some_factor(term: Array) -> int:
    """Return the place of a random factor, or −1 if there is none."""
    chosen, seen = -1, 0
    for place in range(at.MAX_FACTORS):
        if term[place, at.SHAPE] != at.ABSENT:
            seen += 1
            chosen = place if random() * seen < 1 else chosen
    return chosen


@light
def width(factor: Array) -> int:
    """Return the number of columns that the factor reads."""
    shape = factor[at.SHAPE]
    return 0 if shape == at.ABSENT else 1 if shape == at.TABLE else int(factor[at.SIZE])


@light
def reads(factor: Array, column: int) -> bool:
    found = False
    for place in range(width(factor)):
        found |= factor[at.COLUMNS + place] == column
    return found


@light
def is_free(factor: Array, field: int) -> bool:
    """Say whether the field is a parameter that the factor uses, and that is not at a spike."""
    shape, value = factor[at.SHAPE], factor[field]
    if shape == at.ABSENT:
        return False
    if field == at.KNOT:
        return bool(shape != at.LINE and shape != at.GROWTH and shape != at.TABLE)
    if field == at.SHARPNESS:
        return bool(at.SIGMOID <= shape <= at.WAVE)
    if field == at.OFFSET:
        return bool(value != 0)
    size = factor[at.SIZE]
    return bool(size > 1 and 0 <= field - at.WEIGHTS < size and abs(value) != 1)


@light
def mirror(factor: Array) -> None:
    """Turn a factor to face the other way, about the same point."""
    for place in range(at.MAX_COLUMNS):
        factor[at.WEIGHTS + place] *= -1
    factor[at.KNOT] *= -1
    if factor[at.POOL] == at.LARGEST or factor[at.POOL] == at.SMALLEST:
        factor[at.POOL] = at.LARGEST + at.SMALLEST - factor[at.POOL]
