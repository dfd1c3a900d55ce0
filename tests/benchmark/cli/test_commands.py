import subprocess
import sys

import pytest
import torch

from tests.support import command


def test_help_imports_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "benchmark", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert not [name for name in ("numpy", "pandas", "torch") if name in done.stderr]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --suite papr", "Did you mean 'paper'?"),
        ("run --suite paper --methods tarnt", "Did you mean 'tarnet'?"),
        ("run --suite paper --datasets idhp", "Did you mean 'ihdp'?"),
        ("run --suite absent.toml", "no suite file"),
        ("report .", "not a run folder"),
        ("list method", "Did you mean 'methods'?"),
        pytest.param(
            "run --suite paper --device cuda",
            "no CUDA GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is present"),
        ),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, message, tmp_path):
    done = command(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_list_names_everything():
    names = {line.split()[0] for line in command("list").stdout.splitlines() if line}
    assert {"ruad", "dr-learner", "ihdp-50", "production-synthetic", "paper", "holdback"} <= names


def test_nets_and_reports_need_no_optional_library(tmp_path):
    absent = "econml causalml lightgbm duckdb skops pooch statsmodels distributed"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))\n"
        "from benchmark.cli import main; main()"
    )
    options = (
        "--suite=paper --methods=ruad,cite --datasets=production-synthetic --rows=300 --seeds=1"
    )
    arguments = [sys.executable, "-c", script, "run", *options.split(), "--budget=1", "--jobs=1"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
