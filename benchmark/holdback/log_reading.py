"""Turn a user's log into a checked record, by the same rules as any other table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from baselines.data import UpliftData
from baselines.errors import InputError, listing
from benchmark.tables.columns import (
    find_column,
    find_columns,
    read_arms,
    read_flags,
    read_numbers,
    stray_value,
)
from benchmark.tables.leaks import check_leaks
from benchmark.tables.reading import Table, read_table
from benchmark.tables.selection import choose_features, choose_rows


@dataclass(frozen=True)
class Roles:
    treatment: str
    outcome: str
    randomized: str
    eligible: str
    propensity: str | None = None


@dataclass(frozen=True, eq=False)
class UserLog:
    data: UpliftData
    """Its features keep the table's row numbers as their index."""
    features: list[str]
    arms: list[str]
    rows_left_out: dict[str, int]
    columns_left_out: dict[str, str]
    notes: list[str]
    cautions: list[str]


def read_log(
    source: Table,
    roles: Roles,
    control: str | None,
    exclude: Sequence[str],
    encoding: str | None = None,
) -> UserLog:
    table = read_table(source, encoding)
    frame = table.frame
    names = _find_columns(frame, roles)
    excluded = find_columns(frame, exclude, "--exclude")
    arms = read_arms(frame[names["treatment"]], control)
    if len(arms.labels) > 2:
        raise InputError(
            f"The treatment column {names['treatment']!r} holds {listing(arms.labels)}. A holdback "
            "has one treatment: keep the control and one arm."
        )
    values = {
        "treatment": np.where(arms.codes < 0, np.nan, arms.codes),
        "outcome": read_numbers(frame[names["outcome"]], "outcome"),
        "randomized": read_flags(frame[names["randomized"]], "randomized"),
        "eligible": read_flags(frame[names["eligible"]], "eligible"),
    }
    if "propensity" in names:
        column = frame[names["propensity"]]
        # Outside the slice nothing was left to chance, so whatever was logged there is ignored.
        inside = values["randomized"] == 1
        chance = np.where(inside, read_numbers(column, "propensity"), values["treatment"])
        if (wrong := (chance < 0) | (chance > 1)).any():
            title = f"The propensity column {column.name!r}"
            raise stray_value(column, wrong, title, "a probability from 0 to 1")
        values["propensity"] = chance

    rows = choose_rows({names[role]: np.isnan(column) for role, column in values.items()})
    values = {role: column[rows.kept] for role, column in values.items()}
    if np.ptp(values["outcome"]) == 0:
        raise InputError(
            f"The outcome column {names['outcome']!r} is the same in every row. Name another."
        )
    parts = {name: f"named in --{role}" for role, name in names.items()}
    chosen = choose_features(frame if rows.kept.all() else frame[rows.kept], parts, excluded)
    check_leaks(chosen.features, values["outcome"], names["outcome"], excluded)
    used = list(chosen.features.columns)
    data = UpliftData(
        chosen.features if used else chosen.features.assign(constant=0.0),
        values["treatment"].astype(np.int8),
        values["outcome"],
        propensity=values.get("propensity"),
        randomized=values["randomized"].astype(np.int8),
        eligible=values["eligible"].astype(np.int8),
    )
    left_out = {name: why for name, why in chosen.left_out.items() if name not in parts}
    return UserLog(data, used, arms.labels, rows.left_out, left_out, table.notes, table.cautions)


def _find_columns(frame: pd.DataFrame, roles: Roles) -> dict[str, str]:
    names: dict[str, str] = {}
    for role, given in vars(roles).items():
        if given is None:
            continue
        name = find_column(frame, given, f"--{role}")
        for other in (other for other, taken in names.items() if taken == name):
            raise InputError(f"--{other} and --{role} both name {name!r}. Each needs its own.")
        names[role] = name
    return names
