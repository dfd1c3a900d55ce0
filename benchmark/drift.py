"""The drift gate: refit a suite from nothing, and compare its metrics with a stored baseline."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from baselines.errors import InputError, unknown_name
from benchmark.analysis.scores import ACCURACY_METRICS, SuiteResults
from benchmark.files import write_atomically
from benchmark.reports.document import Block, Bullets, Paragraph, Table
from benchmark.reports.writer import to_json
from benchmark.runner.provenance import library_versions
from benchmark.runner.runner import Runner
from benchmark.runner.store import Store
from benchmark.suites.plan import Plan
from benchmark.suites.run import execute
from benchmark.suites.sections.protocol import failures
from benchmark.suites.settings import build_suite, builtin_suites, read_suite_file

BASELINE_FORMAT = 1
TOLERANCES = {
    "root_pehe": 5e-4,
    "ate_error": 5e-4,
    "qini_auc": 1e-3,
    "autoc": 4e-3,
    "qini5": 4e-3,
    "qini10": 4e-3,
    "kendall5": 0.25,
    "kendall10": 0.15,
}
"""How far a mean may move. Kendall's is absolute, the others in outcome standard deviations."""
type Values = dict[str, dict[str, dict[str, float | None]]]
"""Means over seeds, by method, then by experiment and dataset, then by metric."""


@dataclass(frozen=True)
class DriftVerdict:
    passed: bool
    blocks: Sequence[Block]


def check_drift(
    suite: str | Path = "drift",
    baseline: Path | None = None,
    *,
    update: bool = False,
    methods: Sequence[str] | None = None,
    jobs: int | None = None,
) -> DriftVerdict:
    """With `methods`, only those are refitted, and compared or updated."""
    keys = read_suite_file(suite)
    if keys.pop("kind", "methods") != "methods":
        raise InputError(f"`check` gates suites of methods, and {keys['name']} is not one.")
    settings = build_suite(keys, {})
    adjustable = [*TOLERANCES, *settings.methods, *settings.broken]
    for name in settings.tolerance.keys() - adjustable:
        raise unknown_name("metric or method in `tolerance`", name, adjustable)
    if methods is not None:
        settings = settings.only(methods)
    path = baseline or _default_baseline(str(suite), settings.name)
    stored = read_baseline(path) if path.exists() else None
    if stored is None and not update:
        raise InputError(f"There is no baseline at {path}. Write one with --update.")

    plan = Plan(settings, "cpu")
    for dataset in plan.datasets.values():
        dataset.fetch()
    # A folder that nothing has used, so that no stored trial can stand in for a fit.
    with TemporaryDirectory() as folder, Store(folder, "suite") as store:
        with Runner(store, jobs=jobs) as runner:
            execute(plan, runner)
        results = SuiteResults(store)
        current, failed = _means(results), list(failures(results))
        spreads = {dataset: results.outcome_sd(dataset) for dataset in results.datasets}
    if failed:
        return DriftVerdict(False, [*failed, Paragraph("FAILED: the baseline is unchanged.")])

    before: Values = stored["values"] if stored else {}
    if update:
        merged = {name: before.get(name, {}) | places for name, places in current.items()}
        values = current if methods is None else before | merged
        content = {
            "format": BASELINE_FORMAT,
            "suite": settings.name,
            "libraries": library_versions(),
        }
        write_atomically(path, to_json(content | {"values": values}))
        return DriftVerdict(True, [Paragraph(f"Wrote {len(values)} methods to {path}.")])
    assert stored is not None
    if methods is not None:
        # Only what these methods' trials cover, RUAD's ablations included.
        before = {
            name: {place: row for place, row in before[name].items() if place in places}
            for name, places in current.items()
            if name in before
        }
    moved = compare_values(before, current, TOLERANCES | settings.tolerance, spreads)
    return DriftVerdict(not moved, _explanation(moved, current, stored["libraries"], path))


def read_baseline(path: Path) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        newer = stored["format"] > BASELINE_FORMAT
        if not newer:
            _flat(stored["values"]), dict(stored["libraries"])
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"{path} is not a drift baseline. Restore it, or delete it.") from None
    if newer:
        raise InputError(f"{path} is from a newer release (format {stored['format']}). Upgrade.")
    return stored


def compare_values(
    before: Values, after: Values, tolerances: Mapping[str, float], spreads: Mapping[str, float]
) -> list[list[str]]:
    """Return a row for each value that moved, either way, or that one side lacks."""
    rows = [[m, "all", "all", "", "missing", "", ""] for m in before if m not in after]
    rows += [[m, "all", "all", "missing", "", "", ""] for m in after if m not in before]
    old, new = _flat(before), _flat(after)
    for key in old | new:
        method, where, metric = key
        if method not in before or method not in after:
            continue
        if key not in old or key not in new:
            rows.append(
                [*key, *(f"{s[key]:.5f}" if key in s else "missing" for s in (old, new)), "", ""]
            )
            continue
        scale = 1.0 if metric.startswith("kendall") else spreads[where.split(" ")[1]]
        change = new[key] - old[key]
        allowed = tolerances[metric] * tolerances.get(method, 1.0) * scale
        if not abs(change) <= allowed:  # written so that NaN fails
            rows.append(
                [*key, f"{old[key]:.5f}", f"{new[key]:.5f}", f"{change:+.5f}", f"{allowed:.5f}"]
            )
    return rows


def _flat(values: Values) -> dict[tuple[str, str, str], float]:
    return {
        (method, where, metric): float("nan" if value is None else value)
        for method, places in values.items()
        for where, metrics in places.items()
        for metric, value in metrics.items()
    }


def _means(results: SuiteResults) -> Values:
    table = results.table
    table = table[(table["experiment"] != "reference") & table["metric"].isin(ACCURACY_METRICS)]
    where = (
        table["experiment"] + " " + table["dataset"] + " " + table["condition"].fillna("")
    ).str.strip()
    means = table.groupby(["method", where, "metric"], sort=False)["value"].mean(skipna=False)
    values: Values = {}
    for (method, place, metric), mean in means.items():
        values.setdefault(method, {}).setdefault(place, {})[metric] = float(f"{mean:.7g}")
    return values


def _default_baseline(suite: str, name: str) -> Path:
    checkout = Path(__file__).resolve().parents[1] / "results"
    folder = checkout if suite in builtin_suites() and checkout.is_dir() else Path("results")
    return folder / f"{name}.json"


def _explanation(
    moved: list[list[str]], current: Values, libraries: Mapping[str, str], path: Path
) -> list[Block]:
    blocks: list[Block] = []
    if moved:
        header = ["Method", "Where", "Metric", "Baseline", "Now", "Change", "Allowed"]
        blocks.append(Table(header, moved, text_columns=3))
    now = library_versions()
    if changed := [name for name in {**libraries, **now} if libraries.get(name) != now.get(name)]:
        blocks.append(Paragraph("Library versions that changed since the baseline:"))
        blocks.append(Bullets([f"{n}: {libraries.get(n)} to {now.get(n)}" for n in changed]))
    if moved:
        ending = f"DRIFT: {len(moved)} differences from {path}. If they are intended, use --update."
    else:
        ending = f"No drift: {len(_flat(current)):,} values of {len(current)} methods match {path}."
    return [*blocks, Paragraph(ending)]
