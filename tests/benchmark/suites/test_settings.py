import pytest

from benchmark import InputError
from benchmark.suites.search import configurations
from benchmark.suites.settings import build_suite, builtin_suites, read_suite_file

VALID = {"name": "a", "datasets": ["ihdp"], "methods": {"s-nn": {}}}


def tried(table, budget=8, name="s-nn"):
    return configurations(build_suite(VALID | {"methods": {name: table}}, {}).methods[name], budget)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 3}, "Unknown suite key 'seed'. Did you mean 'seeds'"),
        ({"datasets": ["IHDP"]}, "Did you mean 'ihdp'"),
        ({"datasets": "ihdp"}, "must be a list"),
        ({"methods": {"tarnt": {}}}, "Did you mean 'tarnet'"),
        ({"methods": {"s-nn": {"widht": 3}}}, "Did you mean 'width'"),
        ({"methods": {"s-nn": {"lr": []}}}, "is empty"),
        ({"methods": {"s-nn": {"seed": 1}}}, "whole suite"),
        ({"methods": {"s-nn": {"width": -4}}}, "`width` must be"),
        ({"methods": {}}, "at least one"),
        ({"seeds": 0}, "from 1"),
        ({"seeds": 10**9}, "to 10,000"),
        ({"budget": "8"}, "whole number"),
        ({"experiments": ["ablations"]}, "Did you mean 'ablation'"),
        ({"robustness": {"levels": [-1]}}, "positive"),
    ],
)
def test_a_mistake_gets_one_line(keys, message):
    with pytest.raises(InputError, match=message) as caught:
        build_suite(VALID | keys, {})
    assert "\n" not in str(caught.value)


def test_every_paper_method_tries_eight_configurations_starting_with_its_defaults():
    suite = build_suite(read_suite_file("paper"), {})
    assert len(suite.methods) == 10
    for method in suite.methods.values():
        found = configurations(method, suite.budget)
        assert len(set(map(repr, found))) == 8
        assert found[0].items() <= method.entry.parameters().items()


def test_a_value_fixes_and_a_list_is_searched():
    assert tried({"width": 9, "lr": [1e-3, 1e-2]}) == [
        {"width": 9, "lr": lr} for lr in (1e-3, 1e-2)
    ]
    assert {params["lr"] for params in tried({"lr": 0.5})} == {0.5}
    assert tried({}, budget=3) == tried({})[:3]
    assert all("beta" not in params for params in tried({}, name="ruad-no-afd"))


@pytest.mark.parametrize("name", [name for name in builtin_suites() if name != "holdback"])
def test_built_in_suites_are_valid(name):
    suite = build_suite(read_suite_file(name), {})
    assert (suite.name, suite.broken) == (name, {})
