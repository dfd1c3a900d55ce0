"""Real scheduler and worker processes, on loopback, with no disk in common with the run."""

import json
import os
import socket
import subprocess
import sys
import threading
from collections import Counter

import psutil
import pytest
from pandas.testing import assert_frame_equal

from benchmark import InputError, run_suite
from tests.support import ROOT, metrics_without_times, wait_for

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")


@pytest.fixture
def cluster(tmp_path, request):
    """Two workers without nannies, unless a test gives each worker's options."""
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(ROOT)},
        "stderr": subprocess.DEVNULL,
    }
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    local.append(f"--scheduler-file={file}")
    processes = [subprocess.Popen([*dask, "scheduler", "--port=0", *local], **options)]
    try:
        wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        worker = [*dask, "worker", "--nthreads=1", *local]
        each = getattr(request, "param", [["--no-nanny"]] * 2)
        processes += [subprocess.Popen([*worker, *own], **options) for own in each]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(len(each), timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            for child in (
                psutil.Process(process.pid).children(True) if process.poll() is None else ()
            ):
                child.kill()
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_metrics(
    cluster, suite_file, tmp_path, monkeypatch
):
    address, workers = cluster
    log, sent, scatter = tmp_path / "log", Counter(), distributed.Client.scatter
    methods = {"slope": {"log": str(log), "seconds": 0.5}, "slope-2": {}, "tarnet": {"epochs": 2}}
    suite = suite_file(methods, seeds=6)

    def counting_scatter(client, data, workers, **options):
        sent[data[0].data.outcome[0], workers[0]] += 1
        return scatter(client, data, workers=workers, **options)

    def kill_a_busy_worker():
        wait_for(lambda: log.exists() and log.read_text().strip())
        next(w for w in workers if w.pid == int(log.read_text().split()[0])).kill()

    monkeypatch.setattr(distributed.Client, "scatter", counting_scatter)
    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    assert not run_suite(suite, out=tmp_path / "remote", scheduler=address).failed
    killer.join()
    assert sum(worker.poll() is not None for worker in workers) == 1
    assert set(sent.values()) == {1}, "each dataset goes to a worker once"
    run_suite(suite, out=tmp_path / "local", jobs=1)
    assert_frame_equal(*(metrics_without_times(tmp_path / name) for name in ("remote", "local")))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("cluster", [[[f"--worker-port={free_port()}"]]], indirect=True)
@pytest.mark.parametrize("fault", ["hang", "die"])
def test_a_worker_restarted_at_its_address_fails_only_its_own_trial(
    cluster, suite_file, tmp_path, fault
):
    suite = suite_file({"slope": {"fault": fault}, "slope-2": {}}, seeds=3)
    done = run_suite(suite, out=tmp_path / "run", scheduler=cluster[0], time_limit=8)
    fitted = done.metrics[done.metrics.metric == "fit_seconds"].groupby("method").seed.apply(set)
    assert done.failed
    assert fitted.to_dict() == {"slope": {0, 2}, "slope-2": {0, 1, 2}}


def test_a_malformed_address_is_one_line(suite_file, tmp_path):
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        run_suite(
            suite_file({"slope": {}}), out=tmp_path / "run", scheduler="nonsense://127.0.0.1:1"
        )
