"""Check LightGBM's trees, which it stores as text and then follows without checking an index."""

import re

import numpy as np

from baselines.data import Array
from baselines.trees import is_tree

_PER_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")


def is_sound(text: str) -> bool:
    top, *trees = re.split(r"(?m)^(?=Tree=)", text.partition("end of trees")[0])
    header = _fields(top)
    classes = re.findall(r"(?:num_class[=:]|num_tree_per_iteration=)(\S*)", top)
    width = int(header["max_feature_idx"]) + 1
    return (
        len(set(classes)) == 1
        and int(classes[0]) > 0
        and header["tree_sizes"].split() == [str(len(tree.encode())) for tree in trees]
        and all(_is_sound_tree(_fields(tree), width) for tree in trees)
    )


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _is_sound_tree(fields: dict[str, str], width: int) -> bool:
    def numbers(name: str) -> Array:
        return np.array(fields.get(name, "").split(), float)

    leaves, sets = int(fields["num_leaves"]), int(fields["num_cat"])
    if len(numbers("leaf_value")) != leaves:
        return False
    if any(len(numbers(name)) != leaves - 1 for name in _PER_SPLIT):
        return False
    # A split on labels holds the number of its set of labels in place of a threshold.
    chosen, ends = (
        numbers("threshold")[numbers("decision_type") % 2 == 1],
        numbers("cat_boundaries"),
    )
    return (
        is_tree(np.column_stack([numbers("left_child"), numbers("right_child")]))
        and _within(np.append(numbers("split_feature"), numbers("leaf_features")), width)
        and _within(chosen, sets)
        and len(ends) == sets + (sets > 0)
        and _within(ends, len(numbers("cat_threshold")) + 1)
        and _within(numbers("num_features"), width + 1)
        and numbers("num_features").sum() == len(numbers("leaf_features"))
    )


def _within(indices: Array, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())
