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
from benchmark.models.allowed import ALLOWED_TYPES
from benchmark.models.model import UpliftModel
from benchmark.models.schema import Feature

__all__ = ["MODEL_FORMAT", "UpliftModel", "load_model", "save_model"]

MODEL_FORMAT = 1
MANIFEST = "model.json"
_ESTIMATORS = "estimators-{}.skops"


def save_model(model: Any, folder: str | Path) -> None:
    """Store an `UpliftModel`, or one fitted estimator. A model already there is replaced."""
    from skops import io

    folder = Path(folder)
    if not isinstance(model, UpliftModel):
        model = _single_arm(model)
    for estimator in model.estimators.values():
        if not traits_of(estimator).saveable:
            raise InputError(f"{type(estimator).__name__} cannot be saved without pickle.")
    stored = io.dumps(list(model.estimators.values()), compression=ZIP_DEFLATED)
    manifest = {
        "format": MODEL_FORMAT,
        "method": model.method,
        "control": model.control,
        "arms": model.arms,
        "thresholds": model.thresholds,
        "features": [asdict(feature) for feature in model.features],
        "sha256": hashlib.sha256(stored).hexdigest(),
    }
    name = _ESTIMATORS.format(str(manifest["sha256"])[:12])
    write_atomically(folder / name, stored)
    write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")


def load_model(folder: str | Path) -> UpliftModel:
    """Load the model in a run folder, or in the folder that `save_model` wrote."""
    from skops import io

    folder = Path(folder)
    if (folder / "model" / MANIFEST).is_file():
        folder /= "model"
    manifest = json.loads((folder / MANIFEST).read_bytes())
    stored = (folder / _ESTIMATORS.format(manifest["sha256"][:12])).read_bytes()
    if foreign := set(io.get_untrusted_types(data=stored)) - ALLOWED_TYPES:
        raise InputError(f"The model holds types that are not allowed: {listing(sorted(foreign))}.")
    estimators = io.loads(stored, trusted=sorted(ALLOWED_TYPES))
    return UpliftModel(
        manifest["method"],
        manifest["control"],
        dict(zip(manifest["arms"], estimators, strict=True)),
        [Feature(**feature) for feature in manifest["features"]],
        manifest["thresholds"],
    )


def _single_arm(estimator: Any) -> UpliftModel:
    encoder = estimator.encoder_
    levels = dict(zip(encoder.text_, encoder.levels_, strict=True))
    features = [
        Feature(name, "text", levels[name])
        if name in levels
        else Feature(name, "date" if name in encoder.dates_ else "number")
        for name in encoder.names_
    ]
    return UpliftModel(type(estimator).__name__, "0", {"1": estimator}, features)
