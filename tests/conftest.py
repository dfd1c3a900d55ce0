import os

# Test workers run side by side, and small fits gain nothing from threads.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("RUAD_BENCHMARK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RUAD_BENCHMARK_DATA does not name a folder with the public datasets")
    return Path(folder)
