"""The configurations that a method tries: its defaults, then an even spread over its space."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import prod
from typing import Any

import numpy as np

from benchmark.suites.settings import Method


def configurations(method: Method, budget: int) -> list[dict[str, Any]]:
    """Return up to `budget` distinct configurations. A larger budget extends a smaller one's."""
    defaults, space = method.entry.parameters(), method.searched
    first = {
        name: defaults[name] if not method.listed or defaults[name] in values else values[0]
        for name, values in space.items()
    }
    chosen = {repr(first): first}
    in_grid = all(first[name] in values for name, values in space.items())
    size = prod(len(set(map(repr, values))) for values in space.values()) + (not in_grid)
    streams = [_rounds(values, position) for position, values in enumerate(space.values())]
    for _ in range(100 * budget):
        if len(chosen) >= min(budget, size):
            break
        params = dict(zip(space, map(next, streams), strict=True))
        chosen.setdefault(repr(params), params)
    return [method.fixed | params for params in chosen.values()]


def _rounds(values: Sequence[Any], position: int) -> Iterator[Any]:
    """Every value once in random order, again and again, as in a Latin hypercube."""
    for lap in count():
        yield from (
            values[i] for i in np.random.default_rng([position, lap]).permutation(len(values))
        )
