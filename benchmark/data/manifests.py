"""Public datasets' manifests, and their files: found locally or downloaded, and always checked."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from baselines.errors import InputError

DATA_VARIABLE = "RUAD_BENCHMARK_DATA"
CACHE_VARIABLE = "RUAD_BENCHMARK_CACHE"
_PACKAGE = Path(__file__).resolve().parents[1]
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, eq=False)
class Manifest:
    title: str
    about: str
    credit: str
    terms: str
    reader: str
    rows: int
    features: int
    outcome_kind: str
    columns: dict[str, Any]
    files: dict[str, dict[str, str]]
    """Each file's `url` and `checksum`, by its path within the data folder."""
    realisations: int | None = None

    def fetch(self, name: str) -> Path:
        """Return a checked copy of a file: from the data folder, the cache, or its address."""
        url, checksum = self.files[name]["url"], self.files[name]["checksum"]
        folder = os.environ.get(DATA_VARIABLE)
        if folder and (local := Path(folder, name)).is_file():
            algorithm, _, expected = checksum.partition(":")
            with local.open("rb") as file:
                if hashlib.file_digest(file, algorithm).hexdigest() != expected:
                    raise InputError(f"{local} has the wrong checksum. Get it again from {url}")
            return local

        import pooch

        target = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("ruad-benchmark"), name)
        try:
            downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader)
        except (OSError, ValueError) as error:
            reason = "wrong checksum" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"Could not download {url} ({reason}). "
                f"Save it as {target}, or as {name} in the folder that {DATA_VARIABLE} names."
            ) from None
        return target


@cache
def manifests() -> dict[str, Manifest]:
    installed = _PACKAGE / "_datasets"
    folder = installed if installed.is_dir() else _PACKAGE.parent / "datasets"
    return {
        path.stem: Manifest(**tomllib.loads(path.read_text(encoding="utf-8")))
        for path in sorted(folder.glob("*.toml"))
    }
