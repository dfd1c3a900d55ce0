"""`holdback FILE`: correct a log's naive effect with its randomised slice."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from baselines.data import Array, UpliftData
from baselines.errors import InputError
from baselines.holdback.contrast import Contrast
from baselines.holdback.estimators import fit_estimators
from baselines.holdback.log import Log
from benchmark.files import replacing
from benchmark.holdback.audit import check_slice, contrast_of, without_exempt_rows
from benchmark.holdback.calibration import check_predictions, fit_co_training
from benchmark.holdback.log_reading import Roles, UserLog, read_log
from benchmark.holdback.log_report import PREDICTIONS, build_report
from benchmark.holdback.reach import find_unchecked
from benchmark.reports.writer import Report
from benchmark.runner.jobs import Job, Result, Sample, Source, digest
from benchmark.runner.provenance import code_digest, provenance
from benchmark.runner.runner import Runner
from benchmark.runner.store import Store
from benchmark.tables.reading import Table, is_path
from benchmark.tables.source import stem_of


def analyze_holdback(
    log: Table,
    *,
    treatment: str,
    outcome: str,
    randomized: str,
    eligible: str,
    propensity: str | None = None,
    control: str | None = None,
    exclude: Sequence[str] = (),
    encoding: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
) -> Report:
    """Estimate the effect six ways, check the predictions, and write a run folder."""
    if seed < 0:
        raise InputError(f"--seed cannot be negative: {seed}.")
    roles = Roles(treatment, outcome, randomized, eligible, propensity)
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    read = read_log(log, roles, control, exclude, encoding)
    data = without_exempt_rows(read.data)
    contrast = contrast_of(data)
    check_slice(data, contrast)
    reach = find_unchecked(data, contrast)

    name = Path(log).name if is_path(log) else "table"
    source = Source.of(name, Sample(data, []))
    key = digest(code_digest("benchmark/holdback"), source.key, seed)
    job = Job("holdback", key, partial(_fit, seed), [source])
    stem = stem_of(log) if is_path(log) else f"table-{digest(source.key)[:8]}"
    folder = Path("runs", f"holdback-{stem}") if out is None else Path(out).expanduser()
    with Store(folder, "holdback") as store, Runner(store, jobs=1) as runner:
        (result,) = runner.run([job])[key]
        store.describe(
            {
                "name": name,
                "job": key,
                "settings": {**asdict(roles), "control": control, "exclude": exclude, "seed": seed},
                **_facts(read, data, contrast),
                "unchecked": [asdict(segment) for segment in reach.segments],
                "unchecked_rows": int(reach.unchecked.sum()),
                "provenance": provenance(),
            }
        )
        if result.error is None:
            _write_predictions(store.folder, data, result.arrays["uplift"], reach.unchecked)
        else:
            (store.folder / PREDICTIONS).unlink(missing_ok=True)
        report = build_report(store)
        report.write()
    return report


def _fit(seed: int, samples: list[Sample]) -> list[Result]:
    data = samples[0].data
    assert data.eligible is not None
    model = fit_co_training(data, seed)
    responses = model.predict_logged(data.features, eligible=data.eligible)
    effects = {
        name: {
            "link": fitted.effect.link._asdict(),
            "outcome": fitted.effect.outcome._asdict(),
            "converged": fitted.effect.converged,
        }
        for name, fitted in fit_estimators(Log.of(data, model.encoder_)).items()
    }
    facts = {"link": model.link_, "effects": effects, "check": check_predictions(data, seed)}
    return [Result({"uplift": (responses[:, 1] - responses[:, 0]).astype(np.float32)}, facts)]


def _facts(read: UserLog, data: UpliftData, contrast: Contrast) -> dict[str, Any]:
    outside = data.randomized == 0
    treated = int(contrast.treatment[contrast.reached].sum())
    return {
        "rows": len(data),
        "features": read.features,
        "arms": read.arms,
        "design": contrast.design,
        "slice": {
            "rows": len(contrast.rows),
            "treated": treated,
            "untreated": int(contrast.reached.sum()) - treated,
            "exempt": int(np.count_nonzero(read.data.randomized != data.randomized)),
        },
        "off_policy_rows": int(np.count_nonzero(outside & (data.treatment != data.eligible))),
        "rows_left_out": read.rows_left_out,
        "columns_left_out": read.columns_left_out,
        "notes": read.notes,
        "cautions": read.cautions,
    }


def _write_predictions(folder: Path, data: UpliftData, uplift: Array, unchecked: Array) -> None:
    status = pd.Categorical.from_codes(unchecked.astype(np.int8), ["checked", "unchecked"])
    table = pd.DataFrame({"row": data.features.index + 1, "uplift": uplift, "status": status})
    with replacing(folder / PREDICTIONS) as partial_file:
        table.to_csv(partial_file, index=False, lineterminator="\n")
