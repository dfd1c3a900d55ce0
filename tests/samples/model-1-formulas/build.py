"""How this sample was made. Never run it again: add a new sample."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmark import load_model, make, save_model

ROWS = 200


def main():
    folder, rng = Path(__file__).parent, np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "spend": rng.lognormal(size=ROWS).round(2),
            "stage": rng.integers(4, size=ROWS),
            "city": rng.choice(["Köln", "Lima", "Oslo"], ROWS),
        }
    )
    t, level = rng.integers(0, 2, ROWS), np.log(rows.spend) + rows.stage % 2
    y = level + t * (np.tanh(level) + (rows.city == "Köln")) + rng.normal(0, 0.3, ROWS)
    save_model(make("formulas").fit(rows, treatment=t, outcome=y), folder)

    model, expected = load_model(folder), rows[:20].copy()
    expected[f"uplift_{model.arms[0]}"] = model.predict(rows[:20])
    expected["best_arm"] = model.best_arm(rows[:20])
    expected.to_csv(folder / "expected.csv", index=False, float_format="%.8g")


if __name__ == "__main__":
    main()
