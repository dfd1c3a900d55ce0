"""The LightGBM settings that every adapted learner shares."""

from dataclasses import field
from typing import Any, ClassVar

from baselines.contract import DeclarativeEstimator, SearchSpace


class BoostedEstimator(DeclarativeEstimator):
    search_space: ClassVar[SearchSpace] = {
        "n_estimators": [30, 100, 300],
        "num_leaves": [4, 8, 31],
        "min_child_samples": [5, 20, 80],
    }

    n_estimators: int = 100
    learning_rate: float = 0.05
    num_leaves: int = field(default=8, metadata={"least": 2})
    min_child_samples: int = 20

    def booster(self) -> Any:
        return boosted_regressor(**self.get_params())


def boosted_regressor(seed: int, **settings: Any) -> Any:
    """A regressor even for a binary outcome, so that effects are differences of probabilities."""
    from lightgbm import LGBMRegressor

    settings |= {"random_state": seed, "deterministic": True, "force_col_wise": True}
    return LGBMRegressor(**settings, max_bin=63, n_jobs=1, verbose=-1)
