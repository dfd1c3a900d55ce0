"""Store a model in a folder and load it again, without running code from the files."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED

from baselines.contract import traits_of
from baselines.errors import InputError, listing
from benchmark.files import write_atomically
from benchmark.models.allowed import audit
from benchmark.models.model import UpliftModel
from benchmark.models.schema import Feature, features_of

__all__ = ["MODEL_FORMAT", "UpliftModel", "load_model", "remove_model", "save_model"]

MODEL_FORMAT = 1
MANIFEST = "model.json"
_KIND = "ruad-benchmark model"
_UNSTATED_LAST_YEAR = 2076
"""A model that states no rule for two-digit years was trained under this one."""
_ESTIMATORS = "estimators-{:.12}.skops"


def save_model(model: Any, folder: str | Path) -> None:
    """Store an `UpliftModel`, or one fitted estimator. A model already there is replaced."""
    folder = Path(folder).expanduser()
    estimators = list(model.estimators.values()) if isinstance(model, UpliftModel) else [model]
    for estimator in estimators:
        if not traits_of(estimator).saveable:
            raise InputError(
                f"{type(estimator).__name__} cannot be saved without pickle. Use a saveable "
                "method, such as hist-forest."
            )
    if not isinstance(model, UpliftModel):
        model = _single_arm(model)
    if (folder / MANIFEST).is_file() and _KIND.encode() not in (folder / MANIFEST).read_bytes():
        raise InputError(f"{folder} holds another program's {MANIFEST}. Name another folder.")

    stored = pack(estimators)
    _check_saveable(stored)
    checksum = hashlib.sha256(stored).hexdigest()
    manifest = {
        "kind": _KIND,
        "format": MODEL_FORMAT,
        "method": model.method,
        "control": model.control,
        "arms": model.arms,
        "thresholds": model.thresholds,
        "last_year": model.last_year,
        "features": [asdict(feature) for feature in model.features],
        "sha256": checksum,
    }
    # The manifest names its estimators by content and comes last, so that an interrupted save
    # leaves the old model whole.
    current = folder / _ESTIMATORS.format(checksum)
    try:
        write_atomically(current, stored)
        write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")
        for old in set(folder.glob(_ESTIMATORS.format("?" * 12))) - {current}:
            old.unlink()
    except OSError as error:
        raise InputError(f"Cannot write the model to {folder}: {error.strerror}.") from None


def remove_model(folder: Path) -> None:
    """Remove what `save_model` wrote, and nothing else."""
    if (manifest := folder / MANIFEST).is_file() and _KIND.encode() in manifest.read_bytes():
        for path in [manifest, *folder.glob(_ESTIMATORS.format("?" * 12))]:
            path.unlink()


def load_model(folder: str | Path) -> UpliftModel:
    """Load the model in a run folder, or in the folder that `save_model` wrote."""
    given = Path(folder).expanduser()
    homes = [given, given / "model", *([given.parent] if given.name == MANIFEST else [])]
    home = next((home for home in homes if (home / MANIFEST).is_file()), None)
    if home is None:
        raise InputError(f"There is no saved model in {given}. Name a folder that compare wrote.")
    try:
        return _load(home)
    except InputError:
        raise
    except Exception as error:  # damage can surface as any error, from JSON, zip or skops
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:120]
        raise _damaged(home, reason) from None


def _load(home: Path) -> UpliftModel:
    manifest = json.loads((home / MANIFEST).read_bytes())
    if manifest.get("kind") != _KIND:
        raise InputError(f"{home / MANIFEST} was not written by ruad-benchmark.")
    if manifest["format"] > MODEL_FORMAT:
        raise InputError(
            f"The model in {home} has format {manifest['format']}, and this release reads up to "
            f"{MODEL_FORMAT}. Upgrade ruad-benchmark."
        )
    file = home / _ESTIMATORS.format(manifest["sha256"])
    stored = file.read_bytes()
    if hashlib.sha256(stored).hexdigest() != manifest["sha256"]:
        raise _damaged(home, f"{file.name} does not match its checksum")
    allowed, refused = audit(stored)
    if refused:
        raise InputError(
            f"The model in {home} holds {listing(refused)}, which is not allowed, so it was not "
            "loaded. If that is a method of your own, install or register it first."
        )
    from skops.io import loads

    return UpliftModel(
        manifest["method"],
        manifest["control"],
        dict(zip(manifest["arms"], loads(stored, trusted=allowed), strict=True)),
        [Feature(**feature) for feature in manifest["features"]],
        {arm: float(threshold) for arm, threshold in manifest["thresholds"].items()},
        int(manifest.get("last_year", _UNSTATED_LAST_YEAR)),
    )


def _damaged(home: Path, reason: str) -> InputError:
    return InputError(f"The model in {home} is damaged ({reason}). Copy it again, or refit it.")


def pack(estimators: list[Any]) -> bytes:
    """Not checked yet: a worker's registry lacks the methods that a script registered."""
    from skops.io import dumps

    return bytes(dumps(estimators, compression=ZIP_DEFLATED))


def unpack(stored: bytes) -> list[Any]:
    from skops.io import loads

    trusted = _check_saveable(stored)
    try:
        return list(loads(stored, trusted=trusted))
    except Exception as error:  # skops runs the class's own code, and looks it up by name
        raise InputError(
            f"Cannot save a model that does not load again ({type(error).__name__}: {error}). "
            "Define its class at the top level of a module."
        ) from None


def _check_saveable(stored: bytes) -> list[str]:
    """Refuse now what loading would refuse later, and return the types to trust."""
    allowed, refused = audit(stored)
    if refused:
        raise InputError(
            f"Cannot save a model that holds {listing(refused)}. Keep fitted state in arrays, "
            "lists and dictionaries, and register the method."
        )
    return allowed


def _single_arm(estimator: Any) -> UpliftModel:
    name = type(estimator).__name__
    if not hasattr(estimator, "encoder_"):
        raise InputError(f"This {name} is not a fitted UpliftEstimator. Call `fit` first.")
    return UpliftModel(name, "0", {"1": estimator}, features_of(estimator.encoder_))
