"""The tables behind `list`."""

import inspect

from baselines.entry import BrokenMethodError, Entry
from benchmark.reports.document import Table


def _methods() -> Table:
    from benchmark.registry import entries

    return Table(["Method", "About"], [[n, _about(entry)] for n, entry in entries().items()], 2)


def _about(entry: Entry) -> str:
    try:
        summary = inspect.cleandoc(entry.load().__doc__ or "").partition("\n")[0]
    except BrokenMethodError as error:
        return f"BROKEN. {error}"
    preset = ", ".join(f"{name}={value!r}" for name, value in entry.preset.items())
    return f"{entry.title}: {preset}" if preset else summary


def _datasets() -> Table:
    from benchmark.data.catalog import datasets

    rows = [
        [name, "download" if data.manifest else "embedded", data.about, f"{data.rows:,}"]
        for name, data in datasets().items()
    ]
    return Table(["Dataset", "From", "About", "Rows"], rows, 3)


def _suites() -> Table:
    from benchmark.suites.settings import builtin_suites, read_suite_file

    rows = [[name, read_suite_file(name).get("about", "")] for name in builtin_suites()]
    return Table(["Suite", "About"], rows, 2)


LISTINGS = {"methods": _methods, "datasets": _datasets, "suites": _suites}
