"""Decision trees as plain arrays: small to store, safe to load and quick to apply."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from baselines.data import Array

MAX_LEAVES = 255


@dataclass(frozen=True)
class Tree:
    """Splits are numbered parents first. A child `c < 0` is the leaf `~c`."""

    feature: Array
    threshold: Array
    is_level: Array
    """Whether a split sends one level of a text feature left, rather than values up to it."""
    children: Array
    """(splits, 2): left, then right."""

    @classmethod
    def from_lightgbm(cls, root: dict[str, Any]) -> Self:
        nodes = [root] if "split_index" in root else []
        for node in nodes:
            nodes += [node[s] for s in ("left_child", "right_child") if "split_index" in node[s]]
        nodes.sort(key=lambda node: node["split_index"])
        exact = np.array([float(node["threshold"]) for node in nodes])
        rounded = exact.astype(np.float32)
        children = [
            child["split_index"] if "split_index" in child else ~child["leaf_index"]
            for node in nodes
            for child in (node["left_child"], node["right_child"])
        ]
        return cls(
            np.array([node["split_feature"] for node in nodes], np.int32),
            np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            np.array([node["decision_type"] == "==" for node in nodes], bool),
            np.array(children, np.int16).reshape(-1, 2),
        )

    def leaves(self, columns: Array) -> Array:
        """Return each row's leaf, for a float32 matrix of (features, rows).

        Every split is applied to every row, in byte arithmetic without branches. For trees of
        this size that is several times faster than walking each row down.
        """
        reached: dict[int, Array] = {}
        tests = self.feature.tolist(), self.is_level.tolist(), self.children.tolist()
        splits = zip(*tests, strict=True)
        for split, (feature, is_level, children) in reversed(list(enumerate(splits))):
            left, right = (np.uint8(~c) if c < 0 else reached.pop(c) for c in children)
            test = np.equal if is_level else np.less_equal
            leaf = test(columns[feature], self.threshold[split]).view(np.uint8)
            leaf *= np.subtract(left, right)
            leaf += right
            reached[split] = leaf
        return reached[0] if reached else np.zeros(columns.shape[1], np.uint8)

    def shrunk_means(self, totals: Array, weights: Array, penalties: Array) -> Array:
        """Return (leaves, penalties): each leaf's weighted mean less the root's, with shrinkage.

        The step from a node to its child is divided by `1 + penalty / the node's weight`, as in
        the hierarchical shrinkage of Agarwal et al. (2022).
        """
        splits = len(self.feature)
        # Leaves follow the splits in reverse, so that a child's number indexes these arrays.
        sums = np.concatenate([np.zeros((splits, 2)), np.column_stack([totals, weights])[::-1]])
        for split in reversed(range(splits)):
            sums[split] = sums[self.children[split]].sum(axis=0)
        weight = np.maximum(sums[:, 1], 1e-12)
        mean = sums[:, 0] / weight
        values = np.zeros((len(sums), len(penalties)))
        for split, pair in enumerate(self.children):
            kept = 1 / (1 + penalties / weight[split])
            values[pair] = values[split] + np.outer(mean[pair] - mean[split], kept)
        return values[splits:][::-1]


@dataclass(frozen=True)
class Forest:
    """Many trees whose leaf values add up, joined end to end so that they are a few arrays."""

    joined: Tree
    values: Array
    sizes: Array
    """Each tree's number of splits. It has one more leaf."""

    @classmethod
    def of(cls, trees: list[tuple[Tree, Array]]) -> Self:
        parts = zip(*(vars(tree).values() for tree, _ in trees), strict=True)
        return cls(
            Tree(*map(np.concatenate, parts)),
            np.concatenate([values for _, values in trees]),
            np.array([len(tree.feature) for tree, _ in trees]),
        )

    def predict(self, matrix: Array) -> Array:
        columns, total = by_column(matrix), np.zeros(len(matrix))
        for tree, values in self._trees():
            total += values.take(tree.leaves(columns))
        return total

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The arrays may come from a file, and a wrong child would pick another tree's leaf."""
        vars(self).update(state)
        if (self.joined.feature < 0).any() or not all(
            is_tree(tree.children) and len(values) == len(tree.children) + 1
            for tree, values in self._trees()
        ):
            raise ValueError("one of its trees is broken")

    def _trees(self) -> Iterator[tuple[Tree, Array]]:
        start = 0
        for number, size in enumerate(self.sizes):
            tree = Tree(**{k: part[start : start + size] for k, part in vars(self.joined).items()})
            yield tree, self.values[start + number :][: size + 1]
            start += size


def is_tree(children: Array) -> bool:
    """Whether each leaf and each split but the first is the child of just one earlier split."""
    splits = np.arange(len(children))
    expected = np.append(np.arange(-len(splits) - 1, 0), splits[1:])
    return not len(splits) or bool(
        np.array_equal(np.sort(children, axis=None), expected)
        and ((children < 0) | (children > splits[:, None])).all()
    )


def by_column(matrix: Array) -> Array:
    """Transpose in blocks that stay in the cache."""
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 512):
        columns[:, start : start + 512] = matrix[start : start + 512].T
    return columns
