"""Stop with one line where causalml, which has no wheel for this Python, could not be compiled."""

import os
import shlex
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

ADVICE = {
    "darwin": "run `xcode-select --install`",
    "win32": "install Microsoft's Build Tools with 'Desktop development with C++'",
}
LINUX = "run `sudo apt install g++` or `sudo dnf install gcc-c++`"


def answers(*command: str | Path) -> bool:
    try:
        return bool(subprocess.run(command, capture_output=True, check=True).stdout.strip())
    except OSError, subprocess.CalledProcessError:
        return False


def has_compiler() -> bool:
    if sys.platform == "win32":
        finder = Path(os.environ["PROGRAMFILES(X86)"], "Microsoft Visual Studio/Installer/vswhere")
        tools = "Microsoft.VisualStudio.Component.VC.Tools.*"
        return answers(finder, "-products", "*", "-requires", tools, "-property", "instanceId")
    # It is run, since macOS has a stub of this name before the tools are installed.
    compiler = os.environ.get("CXX") or sysconfig.get_config_var("CXX")
    return answers(*shlex.split(compiler), "--version")


if not find_spec("causalml") and not has_compiler():
    sys.exit(f"causalml needs a C++ compiler: {ADVICE.get(sys.platform, LINUX)}, then try again.")
