"""A run folder: one file per finished job, and a description of the run."""

import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from baselines.errors import InputError
from benchmark.files import replacing, write_atomically
from benchmark.runner.jobs import Result

RUN_FORMAT = 1
_STORE = "store"
_LOCK = "run.lock"


class DamagedResultError(InputError):
    """A stored job is absent or fails its checksum."""


class Store:
    """Holds a run folder for the length of a `with` block.

    `kind` names the command whose folder it is. Without one, the folder must hold a finished run.
    """

    def __init__(self, folder: str | Path, kind: str | None = None) -> None:
        self.folder = Path(folder)
        self.scratch = self.folder / _STORE / "scratch"
        self._kind = kind
        self._run_file = self.folder / _STORE / "run.json"
        self._lock = FileLock(self.folder / _STORE / _LOCK, timeout=0)

    def __enter__(self) -> Self:
        self._refuse_foreign_folder()
        try:
            self._run_file.parent.mkdir(parents=True, exist_ok=True)
        except (NotADirectoryError, PermissionError) as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}.") from None
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is using {self.folder}. Wait for it, or choose another --out."
            ) from None
        try:
            self._claim()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._lock.release()

    @property
    def kind(self) -> str:
        return str(self._run["kind"])

    @property
    def description(self) -> dict[str, Any]:
        """What the last finished run needs, besides its results, to write its reports."""
        if "description" not in self._run:
            raise InputError(f"The run in {self.folder} did not finish. Run it again to resume.")
        return dict(self._run["description"])

    def describe(self, description: Mapping[str, Any]) -> None:
        self._write_run({"format": RUN_FORMAT, "kind": self.kind, "description": description})

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def put(self, key: str, results: Sequence[Result]) -> None:
        index = [{"facts": r.facts, "error": r.error, "arrays": list(r.arrays)} for r in results]
        arrays: dict[str, Any] = {
            f"{position}/{name}": array
            for position, result in enumerate(results)
            for name, array in result.arrays.items()
        }
        arrays["index"] = np.frombuffer(_dumps(index).encode(), np.uint8)
        with replacing(self._path(key)) as partial:
            np.savez(partial, **arrays)

    def get(self, key: str) -> list[Result]:
        try:
            with self._path(key).open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return [
                    Result(
                        {name: stored[f"{position}/{name}"] for name in entry["arrays"]},
                        entry["facts"],
                        entry["error"],
                    )
                    for position, entry in enumerate(json.loads(stored["index"].tobytes()))
                ]
        except OSError, EOFError, KeyError, ValueError, RuntimeError, BadZipFile, zlib.error:
            raise DamagedResultError(
                f"{self._path(key)} is missing or damaged. Run the same command again to refit it."
            ) from None

    def _path(self, key: str) -> Path:
        return self.folder / _STORE / f"{Path(key).name}.npz"

    def _refuse_foreign_folder(self) -> None:
        if self._run_file.exists():
            return
        if self._kind is None:
            raise InputError(f"{self.folder} is not a run folder.")
        # A kill during the first write may have left the lock and a partial file, but no more.
        ours = (_STORE, _LOCK, ".partial-")
        if self.folder.is_file() or any(
            not p.name.startswith(ours) for p in self.folder.rglob("*")
        ):
            raise InputError(
                f"{self.folder} is not a run folder and is not empty. Choose another --out."
            )

    def _claim(self) -> None:
        try:
            self._run: dict[str, Any] = json.loads(self._run_file.read_bytes())
            found, kind = int(self._run["format"]), self._run["kind"]
        except FileNotFoundError, ValueError, KeyError, TypeError:
            if self._kind is None:
                raise InputError(
                    f"{self._run_file} is damaged. Run the same command again to rebuild it."
                ) from None
            self._write_run({"format": RUN_FORMAT, "kind": self._kind})
            return
        if found > RUN_FORMAT:
            raise InputError(f"{self.folder} is from a newer release (format {found}). Upgrade.")
        if self._kind not in (None, kind):
            raise InputError(f"{self.folder} holds a {kind} run. Choose another --out.")

    def _write_run(self, run: dict[str, Any]) -> None:
        text = _dumps(run)
        write_atomically(self._run_file, text)
        self._run = json.loads(text)


def _dumps(value: object) -> str:
    def plain(item: object) -> object:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.dumps(value, default=plain)
