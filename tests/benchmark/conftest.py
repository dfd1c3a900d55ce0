import json

import pytest


@pytest.fixture
def suite_file(tmp_path):
    """Write a small suite. A method that is not built in is the test method `Slope`."""

    def write(methods, **keys):
        keys = {"datasets": ["ihdp"], "seeds": 3, "budget": 1} | keys
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        for name, params in methods.items():
            lines.append(f"[methods.{name}]")
            if name.startswith("slope"):
                params = {"method": "tests.benchmark.runner.methods:Slope"} | params
            lines += [f"{key} = {json.dumps(value)}" for key, value in params.items()]
        path = tmp_path / "suite.toml"
        path.write_text("\n".join(lines))
        return path

    return write
