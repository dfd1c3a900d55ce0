"""How these samples were made, at commit e39d13b on Python 3.11. Never run it again."""

from pathlib import Path

import numpy as np
import pandas as pd

from baselines.contract import traits_of
from benchmark import registry, save_model
from benchmark.decision.roster import RIVALS
from benchmark.models.saving import UpliftModel

ROWS = 600
SMALL = {"width": 4, "depth": 1, "epochs": 3, "n_estimators": 3, "trees": 8, "leaves": 4}


def estimators():
    for name, entry in (registry.entries() | RIVALS).items():
        if traits_of(entry.load()).saveable:
            yield name, entry.make(**{k: v for k, v in SMALL.items() if k in entry.parameters()})
    yield "co-training-lightgbm", registry.make("co-training", quality="lightgbm")


def main():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "spend": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS).round(2)),
            "visits": rng.normal(size=ROWS).round(2),
            "city": rng.choice(["Köln", "Lima", "Oslo"], ROWS),
            "joined": pd.Timestamp(2024, 1, 1) + pd.to_timedelta(rng.integers(0, 360, ROWS), "D"),
        }
    )
    t = rng.integers(0, 2, ROWS)
    score = rows.visits / 2 + t * (rows.spend.fillna(0) + (rows.city == "Köln"))
    outcomes = {
        "continuous": np.exp(score / 2 + rng.normal(0, 0.2, ROWS)),
        "binary": score + rng.normal(0, 0.4, ROWS) > 0,
    }
    # The last rows hold what training never saw: a wild number, a new label and a missing date.
    new = rows[:20].copy()
    new.loc[17, "visits"], new.loc[18, "city"], new.loc[19, "joined"] = 1e12, "Pune", pd.NaT
    for kind, y in outcomes.items():
        folder = Path(__file__).parent / kind
        # Each method stands in for an arm, so that one model holds them all.
        arms = {name: method.fit(rows, treatment=t, outcome=y) for name, method in estimators()}
        model = UpliftModel.build("several", "control", arms, rows)
        save_model(model, folder)
        uplift = pd.DataFrame(model.predict(new), columns=[f"uplift_{arm}" for arm in arms])
        assert (uplift.nunique() > 1).all(), "a constant would hide a broken model"
        expected = new.join(uplift).assign(best_arm=model.best_arm(new))
        expected.to_csv(folder / "expected.csv", index=False, float_format="%.8g")


if __name__ == "__main__":
    main()
