"""A user's table as an experiment, with an account of what was left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from baselines.data import Array, UpliftData
from baselines.errors import InputError, listing, unknown_name
from benchmark.tables.columns import (
    find_column,
    find_columns,
    match_name,
    read_arms,
    read_numbers,
    stray_value,
)
from benchmark.tables.labels import as_text, is_text, merge_spellings, present
from benchmark.tables.reading import Table, read_table
from benchmark.tables.selection import IDENTIFIER, SCATTERED, choose_features, choose_rows

NO_CHANCE = 1e-9
"""Stands for a propensity of 0, so that the ratio of two is always a number."""


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    treatment: str
    outcome: str
    control: Any = None
    exclude: Sequence[str] = ()
    propensity: str | Mapping[str, str] | None = None
    cluster: str | None = None
    observational: bool = False
    scores: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Experiment:
    data: UpliftData
    """Its propensity, if given, has a column per arm. Its clusters are numbered from 0."""
    arms: list[str]
    """Control first."""
    roles: Roles
    """With the table's own spelling of the treatment, outcome and cluster."""
    scores: dict[str, Array] = field(default_factory=dict)
    identifiers: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Columns that are no features, but may show that whole groups were assigned together."""
    rows_left_out: dict[str, int] = field(default_factory=dict)
    lost_by_arm: Sequence[int] = ()
    """Rows of each arm that lack another required value."""
    columns_left_out: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()

    @property
    def arm_rows(self) -> Array:
        return np.bincount(self.data.treatment, minlength=len(self.arms))

    @property
    def design(self) -> str:
        if self.data.propensity is not None:
            return "known propensity"
        return "observational" if self.roles.observational else "randomised"

    def known_propensity(self) -> Array | None:
        """Return (rows, arms) of each row's chance of each arm, unless it must be estimated."""
        if self.design != "randomised":
            return self.data.propensity
        return np.tile(self.arm_rows / len(self.data), (len(self.data), 1))


def read_experiment(source: Table, roles: Roles, encoding: str | None = None) -> Experiment:
    table = read_table(source, encoding)
    frame = table.frame
    parts: dict[str, str] = {}

    def claim(name: str, role: str) -> pd.Series:
        column = find_column(frame, name, f"--{role}")
        if parts.setdefault(column, f"the {role}") != f"the {role}":
            raise InputError(f"{column!r} cannot be both {parts[column]} and the {role}.")
        return frame[column]

    treatment, outcome = claim(roles.treatment, "treatment"), claim(roles.outcome, "outcome")
    arms = read_arms(treatment, roles.control)
    values = read_numbers(outcome, "outcome")
    named = by_arm(roles.propensity, arms.labels, "--propensity")
    if len(arms.labels) > 2 and isinstance(roles.propensity, str) and "=" not in roles.propensity:
        raise InputError("With several arms, write --propensity as ARM=COL,ARM=COL.")
    chances = [(column := claim(name, "propensity"), _chances(column)) for name in named]
    scores = {(c := claim(name, "score")).name: read_numbers(c, "score") for name in roles.scores}
    cluster = None if roles.cluster is None else claim(roles.cluster, "cluster")

    missing = {treatment.name: arms.codes < 0, outcome.name: np.isnan(values)}
    missing |= {column.name: np.isnan(chance) for column, chance in chances}
    missing |= {name: np.isnan(score) for name, score in scores.items()}
    if cluster is not None:
        clusters = pd.factorize(merge_spellings(present(as_text(cluster)))[0].to_pandas())[0]
        missing[cluster.name] = clusters < 0
    rows = choose_rows(missing)
    kept = rows.kept
    excluded = find_columns(frame, roles.exclude, "--exclude")
    used = frame if kept.all() else frame[kept]
    columns = choose_features(used, parts, excluded)
    if np.ptp(values[kept]) == 0:
        raise InputError(
            f"The outcome {outcome.name!r} is {values[kept][0]:g} in every row that has one, so "
            "there is no effect to measure. If a blank means 0, write the 0."
        )

    text = [name for name, column in columns.features.items() if is_text(column)]
    data = UpliftData(
        # Workers share an array of codes, but each would need its own copy of the text.
        columns.features.astype(dict.fromkeys(text, "category")).reset_index(drop=True),
        arms.codes[kept],
        values[kept],
        propensity=_with_control([chance[kept] for _, chance in chances]) if chances else None,
        cluster=None if cluster is None else pd.factorize(clusters[kept])[0],
    )
    labels = [name for name, why in columns.left_out.items() if why in (IDENTIFIER, SCATTERED)]
    return Experiment(
        data,
        arms.labels,
        Roles(
            treatment.name,
            outcome.name,
            arms.labels[0],
            excluded,
            roles.propensity,
            None if cluster is None else cluster.name,
            roles.observational,
            list(scores),
        ),
        {name: score[kept] for name, score in scores.items()},
        used[labels],
        rows.left_out,
        np.bincount(arms.codes[~kept & (arms.codes >= 0)], minlength=len(arms.labels)).tolist(),
        columns.left_out,
        table.notes,
        table.cautions,
    )


def by_arm(given: object, arms: Sequence[str], option: str) -> list[Any]:
    """Return a value for each treated arm, from one for all, a mapping or `ARM=value,ARM=value`."""
    if given is None:
        return []
    pairs: Mapping[str, object]
    if isinstance(given, Mapping):
        pairs = given
    elif isinstance(given, str) and "=" in given:
        pairs = {arm: value for arm, _, value in (p.rpartition("=") for p in given.split(","))}
    else:
        return [given] * (len(arms) - 1)
    values = {}
    for arm, value in pairs.items():
        if (label := match_name(arms[1:], arm)) is None:
            raise unknown_name(f"treated arm in {option}:", arm, arms[1:])
        values[label] = value
    if absent := [arm for arm in arms[1:] if arm not in values]:
        raise InputError(f"{option} has no value for {listing(absent)}. Give one for each arm.")
    return [values[arm] for arm in arms[1:]]


def _chances(column: pd.Series) -> Array:
    chance = read_numbers(column, "propensity")
    if (outside := (chance < 0) | (chance > 1)).any():
        title = f"The propensity column {column.name!r}"
        raise stray_value(column, outside, title, "a probability from 0 to 1")
    return chance


def _with_control(treated: list[Array]) -> Array:
    control = 1 - np.sum(treated, axis=0)
    if over := np.count_nonzero(control < -1e-3):
        raise InputError(f"The arms' propensities add up to more than 1 in {over:,} rows.")
    return np.column_stack([control, *treated]).clip(NO_CHANCE)
