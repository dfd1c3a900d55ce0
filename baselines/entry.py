"""A method by import path, loaded on first use, with some parameters fixed."""

import inspect
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

from baselines.errors import InputError, unknown_name

REQUIRED = inspect.Parameter.empty
"""Stands for the default of a parameter that has none."""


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
        check_class(cls)
        return cls

    def parameters(self) -> dict[str, Any]:
        """Return the constructor's parameters and their defaults."""
        return _defaults(self.load()) | dict(self.preset)

    def make(self, **params: Any) -> Any:
        valid = self.parameters()
        for name in params.keys() - valid.keys():
            raise unknown_name(f"{self.title} parameter", name, valid)
        return self.load()(**{**self.preset, **params})


def import_path(target: str | type) -> str:
    return target if isinstance(target, str) else f"{target.__module__}:{target.__qualname__}"


@cache
def _defaults(cls: type) -> dict[str, Any]:
    declared = inspect.signature(cls).parameters.values()
    named = [p for p in declared if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    defaults = {parameter.name: parameter.default for parameter in named}
    for declared_field in fields(cls) if is_dataclass(cls) else ():
        if declared_field.default_factory is not MISSING and declared_field.name in defaults:
            defaults[declared_field.name] = declared_field.default_factory()
    return defaults


def check_class(cls: Any) -> None:
    if not isinstance(cls, type) or not all(hasattr(cls, name) for name in ("fit", "predict")):
        raise BrokenMethodError(f"{cls!r} is not a class with `fit` and `predict`.")
    if "seed" not in _defaults(cls):
        raise BrokenMethodError(f"{import_path(cls)} needs a `seed` parameter.")
