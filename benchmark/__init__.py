"""A benchmark and reproducibility harness for uplift models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from baselines.adapters.wrap import wrap
    from baselines.contract import DeclarativeEstimator, Traits, UpliftEstimator
    from baselines.errors import InputError
    from baselines.holdback.estimators import estimate_effects
    from benchmark import metrics
    from benchmark.contract_suite import check_method
    from benchmark.decision.comparison import compare, evaluate
    from benchmark.holdback.log_analysis import analyze_holdback
    from benchmark.holdback.planner import plan_holdback
    from benchmark.models.saving import load_model, save_model
    from benchmark.registry import make, register
    from benchmark.suites.run import run_suite

__all__ = [
    "DeclarativeEstimator",
    "InputError",
    "Traits",
    "UpliftEstimator",
    "analyze_holdback",
    "check_method",
    "compare",
    "estimate_effects",
    "evaluate",
    "load_model",
    "make",
    "metrics",
    "plan_holdback",
    "register",
    "run_suite",
    "save_model",
    "wrap",
]

# Names load on first use, so that `--help` imports no numerical library.
_HOMES = {
    "DeclarativeEstimator": "baselines.contract",
    "InputError": "baselines.errors",
    "Traits": "baselines.contract",
    "UpliftEstimator": "baselines.contract",
    "analyze_holdback": "benchmark.holdback.log_analysis",
    "check_method": "benchmark.contract_suite",
    "compare": "benchmark.decision.comparison",
    "estimate_effects": "baselines.holdback.estimators",
    "evaluate": "benchmark.decision.comparison",
    "load_model": "benchmark.models.saving",
    "make": "benchmark.registry",
    "plan_holdback": "benchmark.holdback.planner",
    "register": "benchmark.registry",
    "run_suite": "benchmark.suites.run",
    "save_model": "benchmark.models.saving",
    "wrap": "baselines.adapters.wrap",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("benchmark.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'benchmark' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
