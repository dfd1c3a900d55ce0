"""Methods that misbehave on purpose, importable by worker processes."""

import os
import time
from pathlib import Path

import numpy as np

from benchmark import DeclarativeEstimator, Traits


class Slope(DeclarativeEstimator):
    """A quick linear T-learner, which can be told to fail in one of several ways."""

    fault: str = "none"
    seconds: float = 0.0
    log: str = ""
    scale: float = 1.0

    def _fit(self, data):
        if self.log:
            with Path(self.log).open("a") as log:
                log.write(f"{os.getpid()}\n")
        time.sleep(self.seconds)
        if self.seed == 1 and self.fault == "raise":
            raise RuntimeError("planted <b>fault</b>")
        if self.seed == 1 and self.fault == "hang":
            time.sleep(600)
        first_fit = self.log and len(Path(self.log).read_text().split()) == 1
        if (self.seed == 1 and self.fault == "die") or (first_fit and self.fault == "die once"):
            os._exit(9)
        x, arms = self._design(data.features), (data.treatment == 0, data.treatment == 1)
        control, treated = (np.linalg.lstsq(x[arm], data.outcome[arm])[0] for arm in arms)
        self.slope_ = self.scale * (treated - control)

    def _predict(self, features):
        uplift = self._design(features) @ self.slope_
        return uplift * np.nan if self.seed == 1 and self.fault == "nan" else uplift

    def _design(self, features):
        return np.column_stack([self.encoder_.dense(features), np.ones(len(features))])


class Small(Slope):
    traits = Traits(max_rows=150)


class BinaryOnly(Slope):
    traits = Traits(outcomes=("binary",))
