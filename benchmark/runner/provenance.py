"""What a result depends on besides its settings: code, libraries and hardware."""

import hashlib
import inspect
import os
import platform
import subprocess
import sys
from collections.abc import Mapping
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
_COVERED = {"baselines", "ruad", "causalml", "econml", "lightgbm", "numpy", "sklearn", "torch"}
"""Packages whose code or version `code_digest` already holds."""
_LIBRARIES = (
    "causalml",
    "econml",
    "lightgbm",
    "numba",
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "torch",
)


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


def foreign_code(value: object, depth: int = 5) -> set[str]:
    """Digest the outside code behind a class or its settings: editing it must cause a refit."""
    if isinstance(value, type):
        return {_module_digest(parent.__module__) for parent in value.__mro__}
    if inspect.isfunction(value):
        return {_module_digest(value.__module__)}
    found: set[str] = set()
    if hasattr(value, "__dict__"):
        found, value = foreign_code(type(value)), vars(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if depth and isinstance(value, list | tuple):
        found = found.union(*(foreign_code(item, depth - 1) for item in value))
    return found


@cache
def _module_digest(name: str) -> str:
    top = name.partition(".")[0]
    if top in _COVERED or (top in sys.stdlib_module_names and top != "__main__"):
        return ""
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file or not Path(file).is_file():
        return uuid4().hex  # a notebook's code has no file, so its results are never reused
    folders = [Path(folder) for folder in getattr(sys.modules.get(top), "__path__", [])]
    # A lone module may lean on any module beside it.
    files = [p for d in folders for p in d.rglob("*.py")] or list(Path(file).parent.glob("*.py"))
    return digest(name, [_file_digest(path) for path in sorted({Path(file), *files})])


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def resolve_device(device: str) -> str:
    """Refuse a GPU that is not there. `auto` is the CPU: a GPU is slower on small stacks."""
    if device not in ("auto", "cpu", "cuda"):
        raise unknown_name("device", device, ("auto", "cpu", "cuda"))
    if device != "cuda":
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        raise InputError(f"torch {torch.__version__} finds no CUDA GPU here. Use --device cpu.")
    return device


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
