"""Installed away from the checkout, the product works and shadows nobody's `datasets`."""

import os
import shutil
import site
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, confounded

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run(*arguments, **options):
    done = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_three_packages_and_no_datasets_folder(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    folders = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert folders == {"baselines", "benchmark", "ruad"}
    assert "benchmark/_datasets/hillstrom.toml" in names
    assert not list((ROOT / "datasets").rglob("*.py")), "it would shadow Hugging Face's package"


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs(wheel, tmp_path, origin):
    if origin == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs a git checkout")
    target = tmp_path / "site"
    run(
        *PIP,
        "install",
        *OFFLINE,
        "--target",
        target,
        wheel if origin == "wheel" else f"git+{ROOT.as_uri()}",
    )
    # -S leaves out the editable install, while the dependencies are still found.
    path = os.pathsep.join([str(target), *site.getsitepackages()])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}
    python = [sys.executable, "-S"]
    assert str(target) in run(
        *python, "-c", "import benchmark; print(benchmark.__file__)", **options
    )

    few = ["--methods=s-nn,t-learner", "--datasets=ihdp", "--jobs=1"] if origin == "wheel" else []
    assert "Table I" in run(*python, "-m", "benchmark", "run", "--suite=smoke", *few, **options)
    data = confounded(600)
    data.features.assign(t=[0, 1] * 300, y=data.outcome).to_csv(tmp_path / "trial.csv", index=False)
    few = ["--methods=hist-forest", "--jobs=1"] if origin == "wheel" else []
    run(
        *python,
        "-m",
        "benchmark",
        "compare",
        "trial.csv",
        "--treatment=t",
        "--outcome=y",
        *few,
        **options,
    )
    assert (tmp_path / "runs" / "trial" / "report.html").is_file()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows finds its compiler another way")
def test_a_missing_compiler_gets_one_line_that_says_what_to_install():
    done = subprocess.run(
        [sys.executable, "-S", ROOT / ".ci" / "check_compiler.py"],  # -S hides causalml
        env=os.environ | {"CXX": "no-such-compiler"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "install" in done.stderr
