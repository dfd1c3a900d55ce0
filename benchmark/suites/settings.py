"""Read a suite file, apply the command line's overrides, and check it all once."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from baselines.entry import REQUIRED, BrokenMethodError, Entry
from baselines.errors import InputError, unknown_name
from benchmark.analysis.scores import RANDOM, TRUE_EFFECT
from benchmark.analysis.selection import RULES
from benchmark.data.catalog import find_dataset
from benchmark.registry import entries, look_for_modules, resolve, with_plug_in_base

EXPERIMENTS = ("overall", "ablation", "robustness", "compatibility")
MAX_SEEDS, MAX_BUDGET = 10_000, 1000
_SET_BY_RUNNER = {"seed": "seeds", "device": "--device"}


@dataclass(frozen=True)
class Method:
    entry: Entry
    fixed: dict[str, Any]
    searched: Mapping[str, Sequence[Any]]
    listed: bool = False
    """The suite gave the searched values, so no others may be tried."""


@dataclass(frozen=True)
class Robustness:
    methods: list[str] | None = None
    """By default, all."""
    levels: list[float] = field(default_factory=lambda: [0.05])
    """The noise's standard deviations. Claims are judged at the first."""
    copies: int = 3
    retrain: bool = True


@dataclass(frozen=True)
class Suite:
    name: str
    datasets: list[str]
    methods: dict[str, Method]
    about: str = ""
    seeds: int | dict[str, int] = 5
    rows: int | dict[str, int] | None = None
    budget: int = 8
    select: str = "qini5"
    experiments: list[str] = field(default_factory=lambda: ["overall"])
    robustness: Robustness = field(default_factory=Robustness)
    bases: list[str] | None = None
    """The nets that `compatibility` wraps in RUAD. By default, all that it can."""
    layout: str = "paper"
    tolerance: dict[str, float] = field(default_factory=dict)
    """For the drift gate: a metric's tolerance, or a factor on all of a method's."""
    broken: dict[str, str] = field(default_factory=dict)
    """Methods whose code could not be loaded, and why."""

    def only(self, names: Sequence[str]) -> Suite:
        """The same suite with some of its methods, each still in the experiments it was in."""
        if not names:
            raise InputError("--methods names no method.")
        _known_keys("method of this suite", names, [*self.methods, *self.broken])
        methods = {name: method for name, method in self.methods.items() if name in names}
        broken = {name: error for name, error in self.broken.items() if name in names}
        return replace(self, methods=methods, broken=broken)

    def for_dataset(self, key: str, dataset: str) -> int | None:
        value: int | dict[str, int] | None = getattr(self, key)
        return value.get(dataset, value.get("default")) if isinstance(value, dict) else value


def builtin_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_suite_file(suite: str | Path) -> dict[str, Any]:
    """Return a suite's keys. Modules beside the file, or in this folder, become importable."""
    path = builtin_suites().get(str(suite), Path(suite))
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"There is no suite file {path}.")
        raise unknown_name("suite", str(suite), builtin_suites())
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    beside = [] if str(suite) in builtin_suites() else [path.resolve().parent]
    look_for_modules(*beside)
    name = keys.setdefault("name", path.stem)
    if not isinstance(name, str) or Path(name).name != name or name in ("", ".."):
        raise InputError(f"A suite's `name` must be usable as a folder name, not {name!r}.")
    return keys


def build_suite(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> Suite:
    keys = dict(keys)
    _known_keys("suite key", keys, {*(f.name for f in fields(Suite)), "imports"} - {"broken"})
    tables = keys.pop("methods", {})
    if tables == "all":
        tables = list(entries())
    if isinstance(tables, list):
        tables = {name: {} for name in _names("methods", tables)}
    tables = _table("methods", tables)
    robustness = _table("robustness", keys.pop("robustness", {}))
    _known_keys("robustness key", robustness, [f.name for f in fields(Robustness)])
    keys |= {name: value for name, value in overrides.items() if name != "methods"}
    if "methods" in overrides:  # methods that are asked for by name get every experiment
        tables = {name: tables.get(name, {}) for name in overrides["methods"]}
        robustness.pop("methods", None)
        keys.pop("bases", None)
    if not tables or not keys.get("datasets"):
        raise InputError("A suite needs at least one dataset and one method.")

    methods, broken = _methods(tables, _names("imports", keys.pop("imports", [])))
    suite = Suite(**keys, methods=methods, broken=broken, robustness=Robustness(**robustness))
    _check(suite)
    return suite


def _methods(
    tables: dict[str, Any], imports: list[str]
) -> tuple[dict[str, Method], dict[str, str]]:
    methods, broken = {}, {}
    for module in imports:
        try:
            import_module(module)
        except (Exception, SystemExit) as error:
            broken[module] = f"Cannot import {module}: {type(error).__name__}: {error}"
    import_failed = bool(broken)
    for name, table in tables.items():
        if name in (TRUE_EFFECT, RANDOM):
            raise InputError(f"{name!r} names a reference row of the tables. Choose another name.")
        params = _table(f"methods.{name}", table)
        target = str(params.pop("method", name))
        if import_failed and ":" not in target and target not in entries():
            broken[name] = "It is not registered, since an import failed."
            continue
        entry = resolve(target)
        try:
            title = entry.title if target == name else name
            methods[name] = _method(name, Entry(entry.load(), title, entry.preset), params)
        except BrokenMethodError as error:
            broken[name] = str(error)
    return methods, broken


def _method(name: str, entry: Entry, params: dict[str, Any]) -> Method:
    _known_keys(f"{name} parameter", params, entry.parameters())
    for key in params.keys() & _SET_BY_RUNNER:
        raise InputError(f"Set {_SET_BY_RUNNER[key]} for the whole suite, not `{key}` for {name}.")
    fixed = {key: value for key, value in params.items() if not isinstance(value, list)}
    searched = {key: value for key, value in params.items() if isinstance(value, list)}
    for key in (key for key, values in searched.items() if not values):
        raise InputError(f"The list of values for {name}'s `{key}` is empty.")
    if unset := [k for k, v in entry.parameters().items() if v is REQUIRED and k not in params]:
        raise BrokenMethodError(f"Its parameter `{unset[0]}` has no default; give it a value.")
    if hasattr(entry.load(), "check_parameters"):  # a bad value is bad input, not a failed trial
        first = {key: values[0] for key, values in searched.items()}
        for setting in ({}, *({key: v} for key, values in searched.items() for v in values)):
            entry.make(**with_plug_in_base(fixed | first | setting)).check_parameters()
    if searched:
        return Method(entry, fixed, searched, listed=True)
    own = _own_space(entry)
    return Method(
        entry, fixed, {key: own[key] for key in own if key not in fixed | {**entry.preset}}
    )


def _own_space(entry: Entry) -> dict[str, list[Any]]:
    try:
        declared = dict(getattr(entry.load(), "search_space", {}))
        space = {k: v.tolist() if hasattr(v, "tolist") else [*v] for k, v in declared.items()}
    except TypeError, ValueError:
        raise BrokenMethodError("Its `search_space` must map parameters to lists.") from None
    if wrong := [key for key in space if key not in entry.parameters() or not space[key]]:
        raise BrokenMethodError(
            f"Its search space for {wrong[0]!r} is empty or names no parameter."
        )
    return space


def _check(suite: Suite) -> None:
    for name in _names("datasets", suite.datasets):
        find_dataset(name)
    for key, most in (("seeds", MAX_SEEDS), ("rows", None), ("budget", MAX_BUDGET)):
        value = getattr(suite, key)
        by_dataset = value if isinstance(value, dict) and key != "budget" else {"default": value}
        for name, count in by_dataset.items():
            if name != "default":
                find_dataset(name)
            if count is not None:
                _whole_number(key, count, most)
    _whole_number("copies", suite.robustness.copies, 100)
    _known_keys("experiment", _names("experiments", suite.experiments), EXPERIMENTS)
    _known_keys("selection rule", [str(suite.select)], RULES)
    _known_keys("layout", [str(suite.layout)], ("paper", "leaderboard"))
    for key, names in (("robustness.methods", suite.robustness.methods), ("bases", suite.bases)):
        _known_keys(f"method in `{key}`", _names(key, names or []), [*suite.methods, *suite.broken])
    levels, tolerances = suite.robustness.levels, _table("tolerance", suite.tolerance).values()
    if not isinstance(levels, list) or not levels or not all(map(_is_positive, levels)):
        raise InputError(f"`levels` must be a list of positive numbers, not {levels!r}.")
    if not all(map(_is_positive, tolerances)):
        raise InputError("Each `tolerance` must be a positive number.")


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < float("inf")


def _whole_number(key: str, value: object, most: int | None) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not 1 <= value <= (most or value):
        limit = f" to {most:,}" if most else ""
        raise InputError(f"`{key}` must be a whole number from 1{limit}, not {value!r}.")


def _known_keys(kind: str, given: Any, valid: Any) -> None:
    for key in given:
        if key not in valid:
            raise unknown_name(kind, key, valid)


def _names(key: str, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise InputError(f"`{key}` must be a list of names, not {value!r}.")
    if len(set(value)) < len(value):
        raise InputError(f"`{key}` holds a name twice.")
    return value


def _table(key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"`{key}` must be a table, as in [{key}].")
    return dict(value)
