"""The commands on suites, timed as a user would, with all processes' memory together."""

import pytest

from tests.speed.timing import note, peak_gigabytes, seconds
from tests.support import COMMAND, command


@pytest.mark.parametrize(("arguments", "limit"), [("--help", 0.5), ("list", 5), ("check", 120)])
def test_a_command_answers_in_time(benchmark, arguments, limit):
    assert benchmark.pedantic(command, (arguments,), rounds=1).returncode == 0
    note(benchmark, seconds=benchmark.stats["min"])
    assert benchmark.stats["min"] <= limit


@pytest.mark.parametrize(("suite", "limit"), [("smoke", 75), ("paper", 600)])
def test_a_suite_its_rerun_and_its_report(benchmark, suite, limit, tmp_path):
    arguments = ["run", "--suite", suite, "--out", tmp_path]
    peak = benchmark.pedantic(peak_gigabytes, ([*COMMAND, *arguments],), rounds=1)
    rerun, report = (
        seconds(lambda a=again: command(*a)) for again in (arguments, ["report", tmp_path])
    )
    note(benchmark, seconds=benchmark.stats["min"], gigabytes=peak, rerun=rerun, report=report)
    assert benchmark.stats["min"] <= limit
    assert peak <= 4
    assert max(rerun, report) <= 10


def test_the_full_size_fits_in_six_gigabytes(benchmark, tmp_path):
    arguments = [*COMMAND, "run", "--suite", "full-size", "--out", tmp_path]
    peak = benchmark.pedantic(peak_gigabytes, (arguments,), rounds=1)
    note(benchmark, seconds=benchmark.stats["min"], gigabytes=peak)
    assert peak <= 6
