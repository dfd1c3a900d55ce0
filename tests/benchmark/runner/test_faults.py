"""Whatever interrupts a run, finished work is kept and a rerun gives the same numbers."""

import errno
import random
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from pandas.testing import assert_frame_equal

from benchmark import InputError, run_suite
from benchmark.cli import main
from benchmark.runner.store import Store
from tests.support import COMMAND, ROOT, command, metrics_without_times, needs_signals, wait_for


def fits(log):
    return len(log.read_text().split()) if log.exists() else 0


@pytest.mark.parametrize(
    ("fault", "message", "options"),
    [
        ("raise", "RuntimeError: planted", {"jobs": 1}),
        ("nan", "predictions are NaN or infinite", {"jobs": 1}),
        ("die", "worker died", {"jobs": 2}),
        ("hang", "time limit of 6 s", {"jobs": 1, "time_limit": 6}),
    ],
)
def test_a_failing_trial_is_shown_unranked_and_the_rest_go_on(
    suite_file, tmp_path, fault, message, options
):
    suite = suite_file({"slope-bad": {"fault": fault}, "slope": {"scale": 0.5}})
    report = run_suite(suite, out=tmp_path / "run", **options)
    (failure,) = report.summary["failures"]
    assert report.failed
    assert (failure["method"], failure["seed"]) == ("slope-bad", 1)
    assert message in failure["error"]
    pehe = report.metrics.query("experiment == 'overall' and metric == 'root_pehe'")
    assert pehe["method"].value_counts().to_dict() == {"slope": 3, "slope-bad": 2}
    text = (tmp_path / "run" / "report.md").read_text()
    rows = [line for line in text.splitlines() if "slope-bad (1 of 3 failed)" in line]
    assert rows
    assert "**" not in "".join(rows)
    assert "<b>" not in text + (tmp_path / "run" / "report.html").read_text()


def test_a_trial_survives_the_death_of_its_worker(suite_file, tmp_path):
    suite = suite_file({"slope": {"fault": "die once", "log": str(tmp_path / "log")}}, seeds=1)
    assert not run_suite(suite, out=tmp_path / "run", jobs=2).failed
    assert fits(tmp_path / "log") == 2


def test_a_rerun_fits_only_what_failed_changed_or_was_damaged(suite_file, tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    suite = suite_file({"slope": {"log": str(log)}})
    run_suite(suite, out=out, jobs=1)
    first = (out / "metrics.csv").read_text()
    run_suite(suite, out=out, jobs=1)
    assert (fits(log), (out / "metrics.csv").read_text()) == (3, first)

    expected = metrics_without_times(out)
    with Store(out) as store:
        jobs = [record["job"] for record in store.description["records"][:2]]
    cut, flipped = (out / "store" / f"{job}.npz" for job in jobs)
    cut.write_bytes(cut.read_bytes()[:500])
    content = bytearray(flipped.read_bytes())
    content[600] ^= 1
    flipped.write_bytes(content)
    run_suite(suite, out=out, jobs=1)
    assert fits(log) == 5
    assert_frame_equal(metrics_without_times(out), expected)

    suite = suite_file({"slope": {"log": str(log), "fault": "raise"}})
    for total in (8, 9):
        run_suite(suite, out=out, jobs=1)
        assert fits(log) == total


def test_a_full_disk_keeps_finished_work(suite_file, tmp_path, monkeypatch, capsys):
    log, out = tmp_path / "log", tmp_path / "run"
    suite, save = suite_file({"slope": {"log": str(log)}}), np.savez

    def save_until_full(path, **arrays):
        save(path, **arrays)
        if fits(log) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", save_until_full)
        patch.setattr(sys, "argv", ["", "run", f"--suite={suite}", f"--out={out}", "--jobs=1"])
        with pytest.raises(SystemExit, match="1"):
            main()
    assert "The disk is full" in capsys.readouterr().err
    assert not list(out.rglob(".partial*"))
    assert not run_suite(suite, out=out, jobs=1).failed
    assert fits(log) == 4


def test_two_runs_cannot_share_a_folder(suite_file, tmp_path):
    with Store(tmp_path / "run", "suite"):
        done = command(
            "run", "--suite", suite_file({"slope": {}}), "--out", tmp_path / "run", "--device=cpu"
        )
    assert done.returncode == 2
    assert "Another run is using" in done.stderr


def test_a_folder_of_other_things_is_left_alone(suite_file, tmp_path):
    suite = suite_file({"slope": {}})
    with pytest.raises(InputError, match="not a run folder"):
        run_suite(suite, out=tmp_path)
    assert list(tmp_path.iterdir()) == [suite]


@pytest.mark.parametrize("how", ["kill", pytest.param("ctrl-c", marks=needs_signals)])
def test_an_interrupted_run_resumes_and_leaves_no_workers(suite_file, tmp_path, how):
    log, out = tmp_path / "log", tmp_path / "run"
    suite = suite_file({"slope": {"log": str(log), "seconds": 0.3}}, seeds=12)
    arguments = ["run", f"--suite={suite}", f"--out={out}", "--jobs=2", "--device=cpu"]
    # Started in the background, a test run inherits an ignored Ctrl-C.
    hearing = {"cwd": ROOT}
    if how == "ctrl-c":
        hearing["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with psutil.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True, **hearing) as run:
        wait_for(lambda: fits(log) >= 6)
        workers = run.children(recursive=True)
        run.send_signal(signal.SIGINT) if how == "ctrl-c" else run.kill()
        message = run.communicate(timeout=60)[1]
    if how == "ctrl-c":
        assert run.returncode == 130
        assert "Finished trials are kept" in message
        assert "Traceback" not in message
    wait_for(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))
    before = fits(log)
    run_suite(suite, out=out, jobs=1)
    assert fits(log) - before <= 9
    run_suite(suite_file({"slope": {}}, seeds=12), out=tmp_path / "whole", jobs=1)
    assert_frame_equal(metrics_without_times(out), metrics_without_times(tmp_path / "whole"))


@needs_signals
@pytest.mark.slow
def test_ten_kills_at_random_moments_change_no_metric(tmp_path):
    arguments = ["run", "--suite=paper", "--seeds=3", "--rows=3000", "--budget=2"]
    assert command(*arguments, "--out", tmp_path / "whole").returncode == 0
    moments = random.Random(0)
    for _ in range(10):
        with subprocess.Popen([*COMMAND, *arguments, "--out", tmp_path / "run"]) as run:
            time.sleep(moments.uniform(1, 7))
            run.kill()
        assert run.returncode == -signal.SIGKILL, "the run ended before it could be killed"
    assert command(*arguments, "--out", tmp_path / "run").returncode == 0
    assert_frame_equal(*(metrics_without_times(tmp_path / name) for name in ("run", "whole")))


def test_a_worker_leaves_with_its_parent_where_getppid_never_changes():
    """That is how Windows behaves."""
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        program = (
            "import os, time; from benchmark.runner.workers import _prepare_process;"
            f"os.getppid = lambda: {parent.pid}; _prepare_process({parent.pid});"
            "print(flush=True); time.sleep(60)"
        )
        with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as worker:
            worker.stdout.readline()
            assert worker.poll() is None
            parent.kill()
            assert worker.wait(30) == 1
