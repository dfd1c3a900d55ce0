"""How much traffic a holdback needs for an interval of a chosen width."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from baselines.errors import InputError

_WIDTH_IN_ERRORS = 2 * NormalDist().inv_cdf(0.975)
# Below these, per arm, the normal approximation behind the plan fails.
_MIN_ROWS, _MIN_EVENTS = 30, 10


@dataclass(frozen=True)
class Plan:
    share: float
    """The share of all rows to randomise."""
    randomized_rows: int
    held_back_rows: int
    lost_outcome: float
    """The held-back rows times the expected effect."""
    width: float
    """The expected width: below the one asked for only where that needs too few rows to trust."""


def plan_holdback(
    *,
    rows: int,
    eligible: float,
    width: float,
    rate: float | None = None,
    sd: float | None = None,
    effect: float = 0.0,
    held_back: float = 0.5,
    log_odds: bool = False,
) -> Plan:
    """Return the share at which the 95% interval of the effect on the treated is `width` wide.

    Give the eligible rows' untreated `rate` for a binary outcome, or their `sd` for a continuous
    one. `effect` is in the outcome's units, as is `width` unless `log_odds` is set. `held_back`
    is the share of the slice's eligible rows that go untreated. The plan counts on no help
    from features, which can narrow the interval in the outcome's units.
    """
    if (rate is None) == (sd is None):
        raise InputError("Give either --rate, for a binary outcome, or --sd, for a continuous one.")
    for name, value in (("rows", rows), ("width", width), ("sd", 1 if sd is None else sd)):
        _require(0 < value < math.inf, f"--{name} must be above 0", value)
    _require(0 < eligible <= 1, "--eligible must be a share above 0 and at most 1", eligible)
    _require(0 < held_back < 1, "--held-back must lie between 0 and 1", held_back)
    _require(math.isfinite(effect), "--effect must be a number", effect)

    arms = held_back, 1 - held_back
    fewest = _MIN_ROWS / min(arms)
    if rate is not None:
        _require(0 < rate < 1, "--rate must lie between 0 and 1", rate)
        _require(
            0 < rate + effect < 1, "--rate plus --effect must lie between 0 and 1", rate + effect
        )
        rates = list(zip((rate, rate + effect), arms, strict=True))
        variance = sum((p * (1 - p)) ** (-1 if log_odds else 1) / arm for p, arm in rates)
        fewest = max(fewest, *(_MIN_EVENTS / (min(p, 1 - p) * arm) for p, arm in rates))
    elif sd is not None and not log_odds:
        variance = sum(sd * sd / arm for arm in arms)
    else:
        raise InputError("--log-odds is for a binary outcome: give --rate instead of --sd.")

    errors = _WIDTH_IN_ERRORS / width
    needed = max(variance * errors * errors, fewest)
    if needed > rows * eligible:
        raise InputError(
            f"A width of {width:g} needs {needed / eligible:,.0f} randomised rows, and there are "
            f"{rows:,}. Collect rows for longer, or accept a wider interval."
        )
    held = math.ceil(needed * held_back)
    return Plan(
        share=needed / eligible / rows,
        randomized_rows=math.ceil(needed / eligible),
        held_back_rows=held,
        lost_outcome=held * effect,
        width=_WIDTH_IN_ERRORS * math.sqrt(variance / needed),
    )


def _require(holds: bool, rule: str, value: float) -> None:
    if not holds:
        raise InputError(f"{rule}, not {value:g}.")
