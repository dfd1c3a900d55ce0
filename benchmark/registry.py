"""Methods by name: built in, added with `register`, or installed as entry points."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from baselines.entry import Entry, check_class, import_path
from baselines.errors import InputError, unknown_name
from baselines.nets.catalog import NETS

ENTRY_POINT_GROUP = "ruad_benchmark.methods"


_RUAD = "ruad.estimator:RUAD"
_CAUSALML, _ECONML = "baselines.adapters.causalml", "baselines.adapters.econml"
_ENTRIES = {
    **NETS,
    "causal-forest": Entry(f"{_ECONML}:CausalForest", "Causal Forest"),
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
    "econml-dml": Entry(f"{_ECONML}:DML", "DML (econml)"),
    "econml-dr": Entry(f"{_ECONML}:DoublyRobust", "DR (econml)"),
    "uplift-forest": Entry(f"{_CAUSALML}:UpliftForest", "Uplift Forest"),
    "hist-forest": Entry("baselines.hist_forest:HistForest", "Hist Forest"),
    "auto": Entry("baselines.auto.estimator:Auto", "Auto"),
    "auto-no-index": Entry("baselines.auto.estimator:AutoNoIndex", "Auto w/o single index"),
    "formulas": Entry("baselines.auto.estimator:FormulasAlone", "Formulas"),
    "sparse-splines": Entry("baselines.auto.estimator:SparseSplinesAlone", "Sparse splines"),
    "single-index": Entry("baselines.auto.estimator:SingleIndexAlone", "Single index"),
    "ridge-splines": Entry("baselines.auto.estimator:RidgeSplinesAlone", "Ridge splines"),
    "log-splines": Entry("baselines.auto.estimator:LogSplinesAlone", "Log splines"),
    "bayesian-net": Entry("baselines.auto.estimator:BayesianNetAlone", "Bayesian net"),
    "gaussian-process": Entry("baselines.auto.estimator:GaussianProcessAlone", "Gaussian process"),
    "boosted-trees": Entry("baselines.auto.estimator:BoostedTreesAlone", "Boosted trees"),
    "co-training": Entry("baselines.holdback.co_training:CoTraining", "Co-training"),
}


def register[Class: type](name: str, **preset: Any) -> Callable[[Class], Class]:
    """Add a method under `name`. Keywords fix some of its parameters."""

    def add(cls: Class) -> Class:
        check_class(cls)
        taken = _ENTRIES.get(name)
        # Running a notebook cell twice defines the same class again, which is no clash.
        if taken and import_path(taken.target) != import_path(cls):
            raise InputError(f"The method name {name!r} is taken by {import_path(taken.target)}.")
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


def resolve(target: str) -> Entry:
    """Return a registered method, or `module:Class`, whose module may be in the current folder."""
    if ":" not in target:
        return lookup(target)
    look_for_modules()
    return Entry(target, target)


def look_for_modules(*folders: Path) -> None:
    """Let a user's modules be imported from these folders, and then from the current one."""
    sys.path += [str(folder) for folder in (*folders, Path.cwd()) if str(folder) not in sys.path]


def make(name: str, /, **params: Any) -> Any:
    """Return the named method, unfitted."""
    return lookup(name).make(**with_plug_in_base(params))


def with_plug_in_base(params: Mapping[str, Any]) -> dict[str, Any]:
    """A wrapping method knows the built-in nets by name; hand it any other as an estimator."""
    base = params.get("base")
    if isinstance(base, str) and base not in NETS and base in entries():
        return {**params, "base": make(base)}
    return dict(params)


@cache
def _installed() -> dict[str, Entry]:
    return {p.name: Entry(p.value, p.name) for p in entry_points(group=ENTRY_POINT_GROUP)}
