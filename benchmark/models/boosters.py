"""Check LightGBM's trees, which it stores as text and then follows without checking an index."""

import re

import numpy as np

from baselines.data import Array
from baselines.trees import is_tree

_PER_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_COUNTS = ("split_gain", "internal_value", "internal_weight", "internal_count")


def is_sound(text: str) -> bool:
    top, *trees = re.split(r"(?m)^(?=Tree=)", text.partition("end of trees")[0])
    header = dict(line.split("=", 1) for line in top.splitlines() if "=" in line)
    classes = re.findall(r"(?:num_class[=:]|num_tree_per_iteration=)(\S*)", top)
    width = int(header["max_feature_idx"]) + 1
    return (
        len(set(classes)) == 1
        and int(classes[0]) > 0
        and header["tree_sizes"].split() == [str(len(tree.encode())) for tree in trees]
        and all(_is_sound_tree(tree, width) for tree in trees)
    )


def _is_sound_tree(tree: str, width: int) -> bool:
    try:
        pairs = (line.split("=") for line in tree.splitlines() if line)
        fields = {name: np.array(values.split(), float) for name, values in pairs}
        (leaves,), (sets,) = fields["num_leaves"].astype(int), fields["num_cat"].astype(int)
    except KeyError, ValueError:
        return False

    def numbers(name: str) -> Array:
        return fields.get(name, np.empty(0))

    sizes = dict.fromkeys(_PER_SPLIT + _COUNTS, leaves - 1) | {"leaf_value": leaves, "shrinkage": 1}
    sizes |= dict.fromkeys(("leaf_weight", "leaf_count") if leaves > 1 else (), leaves)
    if any(len(numbers(name)) != size for name, size in sizes.items()):
        return False
    # A split on labels holds the number of its set of labels in place of a threshold.
    chosen = numbers("threshold")[numbers("decision_type") % 2 == 1]
    ends = numbers("cat_boundaries")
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
