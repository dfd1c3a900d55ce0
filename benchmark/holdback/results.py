"""The holdback suite's stored figures, as tables by scenario, method and seed."""

from typing import Any

import numpy as np
import pandas as pd

from benchmark.runner.store import Store


class Results:
    def __init__(self, store: Store) -> None:
        self.run = store.description
        self.scenarios: dict[str, dict[str, Any]] = {s["name"]: s for s in self.run["scenarios"]}
        self.tables: dict[tuple[str, str], pd.DataFrame] = {}
        """By scenario and method: one row per seed that gave estimates."""
        self.failures: list[str] = []
        self.refusals: dict[str, int] = {}
        for name, scenario in self.scenarios.items():
            results = [result for key in scenario["jobs"] for result in store.get(key)]
            errors = dict.fromkeys(result.error for result in results if result.error)
            self.failures += [f"{name}: {error}" for error in errors]
            if refused := sum("refused" in result.facts for result in results):
                self.refusals[name] = refused
            by_seed = {r.facts["seed"]: r.facts["figures"] for r in results if "figures" in r.facts}
            for method in scenario["methods"] if by_seed else ():
                rows = [figures[method] for figures in by_seed.values()]
                self.tables[name, method] = pd.DataFrame(rows, index=list(by_seed), dtype=float)

    def methods(self, scenario: str) -> list[str]:
        return [method for name, method in self.tables if name == scenario]

    def errors(self, scenario: str, method: str, scale: str) -> pd.Series:
        """Each seed's estimate less the truth; `scale` is "beta" or "uplift"."""
        table = self.tables[scenario, method]
        return table[scale] - table[f"true_{scale}"]

    def accuracy(self, scenario: str, method: str, scale: str) -> dict[str, float]:
        table, errors = self.tables[scenario, method], self.errors(scenario, method, scale)
        covered = table[f"true_{scale}"].between(table[f"{scale}_low"], table[f"{scale}_high"])
        return {
            "bias": errors.mean(),
            "bias_error": errors.sem(),
            "spread": errors.std(),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "coverage": covered.mean(),
            "seeds": len(errors),
        }

    def summary(self) -> dict[str, Any]:
        """Return the accuracy on each scale that has one true value, and the other means."""
        found: dict[str, Any] = {}
        for (scenario, method), table in self.tables.items():
            # Across designs β has no one true value: it differs in the never-recommended topic.
            has_beta = self.scenarios[scenario]["experiment"] not in ("designs", "real")
            scales = ("beta", "uplift") if has_beta else ("uplift",)
            others = [name for name in table if not name.startswith(("beta", "uplift"))]
            found.setdefault(scenario, {})[method] = {
                **{scale: self.accuracy(scenario, method, scale) for scale in scales},
                **table[others].mean(),
            }
        return found

    def metrics(self) -> pd.DataFrame:
        """Per seed: the error of the average effect, and of predictions where they were made."""
        parts = []
        for (scenario, method), table in self.tables.items():
            values = table.filter(["factual", "counterfactual"]).add_suffix("_rmse")
            values["ate_error"] = self.errors(scenario, method, "uplift").abs()
            long = values.round(6).melt(var_name="metric", ignore_index=False)
            parts.append(
                long.assign(
                    experiment=self.scenarios[scenario]["experiment"],
                    dataset=scenario,
                    method=method,
                    device="cpu",
                    train_rows=table["rows"].astype(int),
                ).reset_index(names="seed")
            )
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
