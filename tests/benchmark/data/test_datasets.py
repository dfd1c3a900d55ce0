import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmark import InputError
from benchmark.data.catalog import find_dataset, load_dataset, public_dataset
from benchmark.data.manifests import manifests
from benchmark.data.splits import stratified_choice

CONTENT = b"a,b\n" * 1000


def row_sets(sample):
    split, rows = sample.splits[0], np.arange(len(sample.data))
    return [set(rows[part]) for part in (split.train, split.validation, split.test)]


@given(st.integers(10, 500), st.integers(0, 99), st.floats(0.1, 0.9))
def test_a_stratified_choice_takes_its_share_of_each_group(rows, seed, share):
    groups = np.random.default_rng(seed).integers(3, size=rows)
    chosen = stratified_choice(groups, share, seed)
    assert chosen.sum() == round(share * rows)
    for group in range(3):
        assert abs(chosen[groups == group].sum() - share * np.sum(groups == group)) < 1.6


@pytest.mark.parametrize("name", ["ihdp", "production-synthetic"])
def test_parts_are_disjoint_and_seeds_differ(name):
    sample = find_dataset(name).sample(0, 1000)
    parts = row_sets(sample)
    assert sum(map(len, parts)) == len(set.union(*parts)) == len(sample.data)
    assert np.array_equal(load_dataset(name, 0, 1000).outcome, sample.data.outcome)
    assert not np.array_equal(load_dataset(name, 1, 1000).outcome, sample.data.outcome)


def test_embedded_ihdp():
    data = load_dataset("ihdp")
    assert data.features.shape == (747, 25)
    assert data.treatment.sum() == 139
    assert data.true_effect[data.treatment == 1].mean() == pytest.approx(4)


def test_production_has_the_shape_of_the_papers_data():
    data = load_dataset("production-synthetic", rows=200_000)
    numbers = data.features.select_dtypes("number")
    assert (numbers.shape[1], data.features.shape[1]) == (108, 123)
    assert data.outcome.min() > 0
    assert pd.Series(data.outcome).skew() > 1.5
    assert 0.1 < np.mean(data.true_effect < 0) < 0.5
    assert data.true_effect.std() < data.outcome.std() / 5
    for rows in (data.true_effect > 1, data.true_effect < 0):
        y, t = data.outcome[rows], data.treatment[rows]
        observed = y[t == 1].mean() - y[t == 0].mean()
        assert observed == pytest.approx(data.true_effect[rows].mean(), abs=0.2)


def test_ihdp_50_has_the_standard_splits(public_data):
    samples = [find_dataset("ihdp-50").sample(seed) for seed in range(50)]
    assert {len(sample.splits[0].test) for sample in samples} == {75}
    assert samples[0].splits[0].test[:5].tolist() == [53, 62, 65, 68, 69]
    assert np.mean([s.data.true_effect.mean() for s in samples]) == pytest.approx(4.6135, abs=1e-4)


def test_hillstrom_keeps_one_test_set_and_no_later_outcome(public_data):
    first, second = (find_dataset("hillstrom").sample(seed) for seed in (0, 1))
    data = first.data
    means = [data.outcome[data.treatment == arm].mean() for arm in (0, 1)]
    assert means == pytest.approx([0.106167, 0.151400], abs=1e-6)
    assert not {"conversion", "spend", "visit", "segment"} & set(data.features)
    assert row_sets(first)[2] == row_sets(second)[2]
    assert row_sets(first)[1] != row_sets(second)[1]
    assert len(load_dataset("hillstrom", rows=5000)) == 5000


def test_acic_twins_and_jobs(public_data):
    acic = find_dataset("acic2016").sample(3)
    assert (acic.data.treatment.sum(), round(acic.data.true_effect.mean(), 4)) == (1736, 4.7960)
    assert row_sets(acic)[2] == set(np.random.default_rng(4).permutation(4802)[:480])
    assert load_dataset("twins").true_effect.mean() == pytest.approx(-0.016140, abs=1e-6)
    jobs = find_dataset("jobs").sample(0)
    assert (len(jobs.data), jobs.data.treatment.sum()) == (3212, 297)
    assert max(row_sets(jobs)[2]) < 722, "test rows are from the randomised trial"


@pytest.mark.parametrize("name", ["criteo", "lenta"])
def test_large_trials_load_from_a_small_file_of_their_schema(name, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    treated, outcome = rng.random(400) < 0.8, rng.integers(2, size=400)
    if name == "criteo":
        features = {f"f{n}": rng.normal(size=400) for n in range(12)}
        others = {"treatment": treated * 1, "conversion": 0, "visit": outcome, "exposure": 1}
    else:
        features = {"age": rng.normal(size=400), "gender": rng.choice(["Ж", "М", None], 400)}
        others = {"group": np.where(treated, "test", "control"), "response_att": outcome}
    (file,) = manifests()[name].files
    (tmp_path / file).parent.mkdir()
    pd.DataFrame(features | others).to_csv(tmp_path / file, index=False)
    checksum = "md5:" + hashlib.md5((tmp_path / file).read_bytes()).hexdigest()
    manifest = replace(manifests()[name], files={file: {"url": "", "checksum": checksum}})
    monkeypatch.setenv("RUAD_BENCHMARK_DATA", str(tmp_path))
    data = public_dataset(name, manifest).sample().data
    assert list(data.features) == list(features)
    assert np.array_equal([data.treatment, data.outcome], [treated, outcome])


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Builds manifests whose one file is on a local server; also gives the requests it saw."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(
                {"/short": CONTENT[:100], "/other": CONTENT[::-1]}.get(self.path, CONTENT)
            )

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("RUAD_BENCHMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RUAD_BENCHMARK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def manifest(path):
        checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
        file = {"url": f"http://127.0.0.1:{server.server_port}{path}", "checksum": checksum}
        return replace(manifests()["hillstrom"], files={"set/file.csv": file})

    yield manifest, requests
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once_and_the_data_folder_is_never_written(served, tmp_path):
    manifest, requests = served
    for _ in range(2):
        assert manifest("/good").fetch("set/file.csv").read_bytes() == CONTENT
    assert requests == ["/good"]
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("path", ["/gone", "/short", "/other"])
def test_a_failed_download_says_where_from_and_where_to(served, tmp_path, path):
    with pytest.raises(InputError, match=rf"127.0.0.1:\d+{path}.*file.csv.*RUAD_BENCHMARK_DATA"):
        served[0](path).fetch("set/file.csv")
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_the_data_folder_is_read_first_and_checked(served, tmp_path):
    manifest, requests = served
    local = tmp_path / "data" / "set" / "file.csv"
    local.parent.mkdir(parents=True)
    local.write_bytes(CONTENT)
    assert manifest("/good").fetch("set/file.csv") == local
    local.write_bytes(b"edited")
    with pytest.raises(InputError, match="wrong checksum"):
        manifest("/good").fetch("set/file.csv")
    assert not requests
