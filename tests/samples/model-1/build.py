"""How this sample was made. Once format 1 is released, never run it again: add a new sample."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmark import make, save_model
from benchmark.models.saving import UpliftModel

ROWS = 200
NET = {"width": 4, "depth": 1, "epochs": 3}
SETTINGS = {
    "tarnet": NET,
    "ruad": NET,
    "t-learner": {"n_estimators": 3},
    "hist-forest": {"trees": 8, "leaves": 4},
    "auto": {},
}


def main():
    folder, rng = Path(__file__).parent, np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "spend": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS).round(2)),
            "city": rng.choice(["Köln", "Lima", "Oslo"], ROWS),
            "joined": pd.Timestamp(2024, 1, 1) + pd.to_timedelta(rng.integers(0, 360, ROWS), "D"),
        }
    )
    t = rng.integers(0, 2, ROWS)
    y = t * (rows.spend.fillna(0) + (rows.city == "Köln")) + rng.normal(0, 0.3, ROWS)
    # One method stands in for each arm, so that a single model covers every kind of state.
    arms = {name: make(name, **s).fit(rows, treatment=t, outcome=y) for name, s in SETTINGS.items()}
    model = UpliftModel.build("several", "control", arms, rows, {"auto": 0.5})
    save_model(model, folder)

    expected = rows[:20].copy()
    expected[[f"uplift_{arm}" for arm in arms]] = model.predict(rows[:20])
    expected["best_arm"] = model.best_arm(rows[:20])
    expected.to_csv(folder / "expected.csv", index=False, float_format="%.8g")


if __name__ == "__main__":
    main()
