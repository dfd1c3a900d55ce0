import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from baselines.trees import MAX_LEAVES, Forest, Tree, by_column


@pytest.fixture(scope="module")
def grown():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(3000, 4)).astype(np.float32)
    matrix[:, 3] = rng.integers(0, 9, len(matrix))
    target = matrix[:, 0] * matrix[:, 1] + (matrix[:, 3] == 5)
    settings = {"num_leaves": MAX_LEAVES, "min_data_in_leaf": 2, "max_cat_to_onehot": 64}
    rows = lightgbm.Dataset(matrix, target, categorical_feature=[3])
    booster = lightgbm.train(settings | {"verbosity": -1, "num_threads": 1}, rows, 3)
    trees = [Tree.from_lightgbm(t["tree_structure"]) for t in booster.dump_model()["tree_info"]]
    return matrix, target, booster, trees


def test_rows_reach_lightgbms_leaves_even_on_a_threshold(grown):
    matrix, _, booster, trees = grown
    edges = np.resize(trees[0].threshold[trees[0].feature == 0], len(matrix))
    assert trees[0].is_level.any()
    for first in (matrix[:, 0], edges, np.nextafter(edges, np.float32(np.inf))):
        rows = np.column_stack([first, matrix[:, 1:]])
        leaves = np.column_stack([tree.leaves(by_column(rows)) for tree in trees])
        assert_array_equal(leaves, booster.predict(rows, pred_leaf=True))


def test_a_forest_adds_up_as_lightgbm_does(grown):
    matrix, _, booster, trees = grown
    valued = [
        (tree, np.array([booster.get_leaf_output(n, k) for k in range(len(tree.feature) + 1)]))
        for n, tree in enumerate(trees)
    ]
    stump = Tree.from_lightgbm({"leaf_value": 0}), np.array([2.0])
    assert_allclose(Forest.of([stump, *valued]).predict(matrix), booster.predict(matrix) + 2)


def test_shrinkage_runs_from_leaf_means_to_the_root(grown):
    matrix, target, _, trees = grown
    leaf = trees[0].leaves(by_column(matrix))
    totals, counts = np.bincount(leaf, target), np.bincount(leaf)
    values = trees[0].shrunk_means(totals, counts, np.array([0, 50, 1e15]))
    assert_allclose(values[:, 0], totals / counts - target.mean(), atol=1e-6)
    assert_allclose(counts @ values[:, 1], 0, atol=1e-6)
    assert_allclose(values[:, 2], 0, atol=1e-9)
