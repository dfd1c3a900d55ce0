"""Methods by name: built in, added with `register`, or installed as entry points."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar

from baselines.errors import InputError, unknown_name

ENTRY_POINT_GROUP = "ruad_benchmark.methods"
_Class = TypeVar("_Class", bound=type)


class BrokenMethodError(InputError):
    """A method's code cannot be loaded."""


@dataclass(frozen=True)
class Entry:
    target: str | type
    """The class, or its import path as `module:Class`, which is imported on first use."""
    title: str
    preset: Mapping[str, Any] = field(default_factory=dict)

    def load(self) -> type:
        try:
            cls = resolve_name(self.target) if isinstance(self.target, str) else self.target
        except (Exception, SystemExit) as error:
            raise BrokenMethodError(
                f"Cannot load {self.target}: {type(error).__name__}: {error}"
            ) from error
        _check_class(cls)
        return cls

    def parameters(self) -> dict[str, Any]:
        """Return the constructor's parameters and their defaults."""
        return _defaults(self.load()) | dict(self.preset)

    def make(self, **params: Any) -> Any:
        valid = self.parameters()
        for name in params.keys() - valid.keys():
            raise unknown_name(f"{self.title} parameter", name, valid)
        return self.load()(**{**self.preset, **params})


_NETS, _RUAD = "baselines.nets", "ruad.estimator:RUAD"
_CAUSALML, _ECONML = "baselines.adapters.causalml", "baselines.adapters.econml"
_ENTRIES = {
    "s-nn": Entry(f"{_NETS}.simple:SNN", "S-NN"),
    "t-nn": Entry(f"{_NETS}.simple:TNN", "T-NN"),
    "causal-forest": Entry(f"{_ECONML}:CausalForest", "Causal Forest"),
    "to-nn": Entry(f"{_NETS}.simple:TONN", "TO-NN"),
    "tarnet": Entry(f"{_NETS}.tarnet:TARNet", "TARNet"),
    "cfr-wass": Entry(f"{_NETS}.cfr:CFR", "CFR-Wass", {"distance": "wasserstein"}),
    "cfr-mmd": Entry(f"{_NETS}.cfr:CFR", "CFR-MMD", {"distance": "mmd"}),
    "dragonnet": Entry(f"{_NETS}.dragonnet:Dragonnet", "Dragonnet"),
    "cite": Entry(f"{_NETS}.cite:CITE", "CITE"),
    "ruad": Entry(_RUAD, "RUAD"),
    "ruad-no-fs": Entry(_RUAD, "RUAD w/o FS", {"mask": False}),
    "ruad-no-jmm": Entry(_RUAD, "RUAD w/o JMM", {"alpha": 0.0}),
    "ruad-no-fs-jmm": Entry(_RUAD, "RUAD w/o FS-JMM", {"mask": False, "alpha": 0.0}),
    "ruad-no-afd": Entry(_RUAD, "RUAD w/o AFD", {"beta": 0.0}),
    "ruad-t-nn": Entry(_RUAD, "RUAD (T-NN)", {"base": "t-nn"}),
    "ruad-dragonnet": Entry(_RUAD, "RUAD (Dragonnet)", {"base": "dragonnet"}),
    "s-learner": Entry(f"{_CAUSALML}:SLearner", "S-learner"),
    "t-learner": Entry(f"{_CAUSALML}:TLearner", "T-learner"),
    "x-learner": Entry(f"{_CAUSALML}:XLearner", "X-learner"),
    "r-learner": Entry(f"{_CAUSALML}:RLearner", "R-learner"),
    "dr-learner": Entry(f"{_CAUSALML}:DRLearner", "DR-learner"),
    "hist-forest": Entry("baselines.hist_forest:HistForest", "Hist Forest"),
    "co-training": Entry("baselines.holdback.co_training:CoTraining", "Co-training"),
}


def register(name: str, **preset: Any) -> Callable[[_Class], _Class]:
    """Add a method under `name`. Keywords fix some of its parameters."""

    def add(cls: _Class) -> _Class:
        _check_class(cls)
        taken = _ENTRIES.get(name)
        # Running a notebook cell twice defines the same class again, which is no clash.
        if taken and _path(taken.target) != _path(cls):
            raise InputError(f"The method name {name!r} is taken by {_path(taken.target)}.")
        _ENTRIES[name] = Entry(cls, name, preset)
        return cls

    return add


def entries() -> dict[str, Entry]:
    """Return every method by name, importing none. A plug-in cannot replace a built-in one."""
    return _ENTRIES | {name: entry for name, entry in _installed().items() if name not in _ENTRIES}


def lookup(name: str) -> Entry:
    known = entries()
    if name not in known:
        raise unknown_name("method", name, known)
    return known[name]


def make(name: str, /, **params: Any) -> Any:
    """Return the named method, unfitted."""
    return lookup(name).make(**params)


@cache
def _installed() -> dict[str, Entry]:
    return {p.name: Entry(p.value, p.name) for p in entry_points(group=ENTRY_POINT_GROUP)}


def _path(target: str | type) -> str:
    return target if isinstance(target, str) else f"{target.__module__}:{target.__qualname__}"


@cache
def _defaults(cls: type) -> dict[str, Any]:
    declared = inspect.signature(cls).parameters.values()
    named = [p for p in declared if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return {parameter.name: parameter.default for parameter in named}


def _check_class(cls: Any) -> None:
    if not isinstance(cls, type) or not all(hasattr(cls, name) for name in ("fit", "predict")):
        raise BrokenMethodError(f"{cls!r} is not a class with `fit` and `predict`.")
    if "seed" not in _defaults(cls):
        raise BrokenMethodError(f"{_path(cls)} needs a `seed` parameter.")
