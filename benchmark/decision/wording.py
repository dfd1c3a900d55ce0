"""Figures as the report writes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

type Findings = Mapping[str, Any]
type Interval = Mapping[str, float]
NO_ESTIMATE = "lacks an arm"
RULE = "simple-rule"


@dataclass(frozen=True)
class Unit:
    scale: float = 1.0
    name: str = ""

    @classmethod
    def of_outcome(cls, findings: Findings) -> Unit:
        return cls(100, "points") if findings["binary_outcome"] else cls()

    @classmethod
    def of_gain(cls, findings: Findings) -> Unit:
        """Gains are counted over a thousand people, treated or not."""
        policy = findings["policy"]
        priced = policy["value"] != 1 or any(policy["cost"].values())
        return cls(1000, "profit" if priced else findings["outcome"])

    def estimate(self, interval: Interval) -> str:
        return self._number(interval["estimate"], interval)

    def range(self, interval: Interval) -> str:
        return " to ".join(self._number(interval[end], interval) for end in ("low", "high"))

    def cell(self, interval: Interval | None) -> str:
        if interval is None:
            return NO_ESTIMATE
        if interval["low"] == interval["high"] == 0:
            return "0"
        return f"{self.estimate(interval)} ({self.range(interval)})"

    def _number(self, value: float, interval: Interval) -> str:
        """Show as many digits as the interval's width supports."""
        width = (interval["high"] - interval["low"] or abs(value)) * self.scale
        digits = min(max(1 - math.floor(math.log10(width)), 0), 12) if width else 0
        return f"{value * self.scale:+z,.{digits}f}".replace("-", "−")


def amount(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}").replace("-", "−")


def level(findings: Findings, mean: float) -> str:
    return f"{100 * mean:.3g}%" if findings["binary_outcome"] else amount(mean)


def share(value: float) -> str:
    return f"{value:.1%}" if 0 < min(value, 1 - value) < 0.01 else f"{value:.0%}"


def chance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def series(words: Sequence[str], most: int = 12) -> str:
    shown = [*words[:most], f"{len(words) - most:,} more"] if len(words) > most else list(words)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def arm_name(findings: Findings, label: str) -> str:
    """A label such as 1 or yes says little without its column."""
    bare = not any(map(str.isalpha, label)) or label.lower() in ("true", "false", "yes", "no")
    return f"{findings['treatment']} = {label}" if bare or len(label) == 1 else label


def contrast(findings: Findings, label: str) -> str:
    control = findings["control"]["label"]
    return f"{arm_name(findings, label)} against {arm_name(findings, control)}"
