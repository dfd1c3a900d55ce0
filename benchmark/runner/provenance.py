"""What a result depends on besides its settings: code, libraries and hardware."""

import hashlib
import inspect
import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from uuid import uuid4

from baselines.errors import InputError, unknown_name
from benchmark.runner.jobs import digest

_ROOT = Path(__file__).resolve().parents[2]
_FITTING_CODE = ("baselines", "ruad", "benchmark/runner", "benchmark/data")
_LIBRARIES = ("causalml", "econml", "lightgbm", "numpy", "pandas", "scikit-learn", "scipy", "torch")


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def code_digest(*folders: str) -> str:
    """Digest the libraries, the code that loads data and fits, and any further folders."""
    files = sorted(p for name in _FITTING_CODE + folders for p in (_ROOT / name).rglob("*.py"))
    return digest(library_versions(), [_file_digest(path) for path in files])


@cache
def class_digest(cls: type) -> str:
    """Digest a method's own code, wherever it lives: a plug-in's edit must cause a refit."""
    homes = {(c.__module__, c) for c in cls.__mro__ if _is_foreign(c.__module__)}
    return digest(cls.__module__, cls.__qualname__, sorted(_home_digest(*home) for home in homes))


def _is_foreign(module: str) -> bool:
    package = module.partition(".")[0]
    return package not in {"baselines", "ruad", "sklearn", *sys.stdlib_module_names}


def _home_digest(module: str, cls: type) -> str:
    try:
        file = Path(inspect.getfile(cls))
        package = sys.modules[module.partition(".")[0]]
        files = {
            file,
            *(p for d in getattr(package, "__path__", []) for p in Path(d).rglob("*.py")),
        }
        # A lone module may lean on modules beside it.
        for value in vars(sys.modules[module]).values():
            neighbour = getattr(inspect.getmodule(value), "__file__", None)
            if neighbour and Path(neighbour).parent == file.parent:
                files.add(Path(neighbour))
        return digest([_file_digest(path) for path in sorted(files)])
    except (OSError, TypeError, KeyError):
        return uuid4().hex  # a notebook's class has no file, so its results are never reused


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def resolve_device(device: str) -> str:
    """Turn `auto` into `cpu` or `cuda`, and refuse a GPU that is not there."""
    if device not in ("auto", "cpu", "cuda"):
        raise unknown_name("device", device, ("auto", "cpu", "cuda"))
    if device == "cpu":
        return device
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise InputError(f"torch {torch.__version__} finds no CUDA GPU here. Use --device cpu.")
    return "cpu"


def provenance(device: str = "cpu") -> dict[str, Any]:
    """The part of `summary.json` that says where results came from."""
    hardware = {"processor": _processor(), "cores": os.cpu_count(), "system": platform.system()}
    if device == "cuda":
        import torch

        hardware["gpu"] = torch.cuda.get_device_name() if torch.cuda.is_available() else "remote"
    return {"libraries": library_versions(), "revision": _revision(), "hardware": hardware}


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _revision() -> str:
    if (_ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(_ROOT), "describe", "--always", "--dirty"]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    with suppress(metadata.PackageNotFoundError):
        return metadata.version("ruad-benchmark")
    return "unknown"
