"""How a formula is held in arrays. Stored models hold these numbers.

A term is a (MAX_FACTORS, FIELDS) array: the product of its rows, which are factors. A factor pools
a few columns into one number, bends that by a shape, and adds an offset. Its free parameters are
kept on scales where their prior is standard normal.
"""

MAX_FACTORS = 4
MAX_COLUMNS = 12
"""Columns in one factor, and levels in one table."""

SHAPE, POOL, SIZE, KNOT, SHARPNESS, OFFSET, COLUMNS = range(7)
"""Fields. The size is the number of weights."""
WEIGHTS = COLUMNS + MAX_COLUMNS
FIELDS = WEIGHTS + MAX_COLUMNS

ABSENT, LINE, STEP, SIGMOID, HINGE, BUMP, GROWTH, WAVE, VEE, PARABOLA, TABLE = range(11)
"""Shapes. A table reads one column of level codes, and its weights are the levels' values."""
SUM, LARGEST, SMALLEST, DISTANCE = range(4)
"""Pools."""
