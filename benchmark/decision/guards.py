"""Checks that stop a run before an answer is built on data that cannot give it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from baselines.data import MIN_ARM_ROWS, Array
from baselines.errors import InputError, listing
from benchmark.decision.association import ScoreTest
from benchmark.decision.blocks import BLOCKS
from benchmark.decision.experiment import NO_CHANCE, Experiment
from benchmark.decision.groups import Groups
from benchmark.tables.leaks import check_leaks

MIN_ROWS_PER_ARM = BLOCKS * MIN_ARM_ROWS
MIN_CLUSTERS_PER_ARM = BLOCKS
# Together these stop a clean trial in well under 1% of cases.
_SINGLE_LEVEL, _JOINT_LEVEL, _GROUPED_LEVEL = 0.005, 0.001, 1e-6
_CAUTION_LEVEL = 0.001


@dataclass(frozen=True)
class Checks:
    """What the guards saw in an experiment that may go on."""

    predictors: list[str]
    """Features that predict the treatment, which the user has declared to be confounders."""
    uneven_loss: bool
    """Rows lack a required value more often in some arms than in others."""
    propensity_misfits: bool


def check_experiment(experiment: Experiment, groups: Mapping[str, Groups]) -> Checks:
    _check_sizes(experiment)
    misfits = _check_propensity(experiment)
    declared = experiment.roles.observational
    chance = None if declared else experiment.data.propensity
    predictors = _predictors(experiment, groups, chance)
    grouping = _assigned_together(experiment)
    if predictors and not declared:
        raise InputError(_imbalance(experiment, predictors, grouping))
    if grouping:
        raise InputError(
            f"Rows with the same {grouping!r} share their arm, so they are not independent. If "
            f'such groups were assigned together, add --cluster "{grouping}". If it was measured '
            "after treatment, leave it out with --exclude."
        )
    data, roles = experiment.data, experiment.roles
    check_leaks(data.features, data.outcome, roles.outcome, roles.exclude)
    return Checks(predictors, _loses_unevenly(experiment), misfits)


def check_blocks(experiment: Experiment, blocks: Array) -> None:
    """Clusters of very unequal size can leave a block without enough of an arm."""
    table = np.zeros((BLOCKS, len(experiment.arms)), int)
    np.add.at(table, (blocks, experiment.data.treatment), 1)
    short = (table[0] < MIN_ARM_ROWS) | (table == 0).any(axis=0)
    if short.any():
        raise InputError(
            f"The arm {experiment.arms[short.argmax()]!r} lies in too few or too small clusters of "
            f"{experiment.roles.cluster!r} to hold some out. Collect more, or merge arms."
        )


def check_overlap(clipped: int, rows: int, predictors: list[str]) -> None:
    if clipped > rows / 2:
        raise InputError(
            f"The arms hardly overlap: for {clipped:,} of {rows:,} rows the features all but rule "
            f"out an arm, so there is nothing to compare them with. The strongest predictors are "
            f"{listing(predictors, 5) or 'several features together'}. Drop those measured after "
            "treatment with --exclude, or keep only rows that could have had any arm."
        )


def _check_sizes(experiment: Experiment) -> None:
    data = experiment.data

    def require(counts: Array, least: int, what: str) -> None:
        if counts.min() < least:
            sizes = ", ".join(
                f"{a!r} has {n:,}" for a, n in zip(experiment.arms, counts, strict=True)
            )
            raise InputError(
                f"Each arm of {experiment.roles.treatment!r} needs at least {least} {what}; "
                f"{sizes}. Collect more, or merge or remove small arms."
            )

    require(experiment.arm_rows, MIN_ROWS_PER_ARM, "usable rows")
    if data.cluster is not None:
        arms = range(len(experiment.arms))
        counts = np.array([len(pd.unique(data.cluster[data.treatment == arm])) for arm in arms])
        require(counts, MIN_CLUSTERS_PER_ARM, f"clusters of {experiment.roles.cluster!r}")


def _predictors(
    experiment: Experiment, groups: Mapping[str, Groups], chance: Array | None
) -> list[str]:
    """Name the features that predict the arm beyond `chance`, strongest first."""
    data, count = experiment.data, len(experiment.arms)
    tests = [
        ScoreTest(
            (data.treatment == arm) - (0.0 if chance is None else chance[:, arm]),
            np.ones(len(data)),
            data.cluster,
        ).varies_with(groups)
        for arm in (range(count) if count > 2 else [1])
    ]
    p_values = {name: min(test.by_feature[name] for test in tests) * len(tests) for name in groups}
    ranked = sorted(p_values, key=p_values.__getitem__)
    if named := [name for name in ranked if p_values[name] * len(ranked) < _SINGLE_LEVEL]:
        return named
    if min(test.joint for test in tests) * len(tests) < _JOINT_LEVEL:
        return [name for name in ranked if p_values[name] < 0.05] or ranked[:3]
    return []


def _imbalance(experiment: Experiment, predictors: list[str], grouping: str | None) -> str:
    roles = experiment.roles
    given = experiment.data.propensity is not None
    features = [name for name in predictors if name not in roles.scores]
    exclude = ",".join([*roles.exclude, *features[:20]])
    ways = [f'If measured after it, add --exclude "{exclude}".'] if features else []
    if len(features) < len(predictors):
        ways += ["A score must come from a model that never saw these rows."]
    ways += ["If they influenced who was treated, add --observational" + "." * given]
    if not given:
        ways[-1] += ", or --propensity COL if the chance of treatment was logged."
    if roles.cluster is None:
        column = f'"{grouping}"' if grouping else "COL"
        ways += [f"If whole groups were assigned together, add --cluster {column}."]
    return (
        f"{listing(predictors, 20)} predict{'s' * (len(predictors) == 1)} the treatment "
        f"{roles.treatment!r}{' beyond the given propensity' * given}, which in a randomised trial "
        f"no earlier measurement does. {' '.join(ways)}"
    )


def _assigned_together(experiment: Experiment) -> str | None:
    """Name a column, such as a household's number, whose rows of one value share their arm."""
    data = experiment.data
    if data.cluster is not None:
        return None
    columns = dict(experiment.identifiers.items())
    if experiment.design == "randomised":
        columns |= {name: c for name, c in data.features.items() if _may_name_groups(c)}
    shares = experiment.arm_rows / len(data)
    for name, column in columns.items():
        codes = pd.factorize(column)[0]
        known = codes >= 0
        cells = codes[known] * len(shares) + data.treatment[known]
        counts = np.bincount(cells, minlength=(codes.max() + 1) * len(shares))
        table = counts.reshape(-1, len(shares))
        table = table[table.sum(axis=1) > 1]
        if len(table) < 2 * MIN_CLUSTERS_PER_ARM:
            continue
        # Each group of one arm counts once, so that a few large groups cannot decide the test.
        pure = np.count_nonzero(table.max(axis=1) == table.sum(axis=1))
        expected = (shares ** table.sum(axis=1, keepdims=True)).sum(axis=1).mean()
        far = pure / len(table) > (1 + expected) / 2
        if far and special.bdtrc(pure - 1, len(table), expected) < _GROUPED_LEVEL:
            return str(name)
    return None


def _may_name_groups(column: pd.Series) -> bool:
    return column.dtype.kind != "f" or not (column.iloc[:1000] % 1 > 0).any()


def _check_propensity(experiment: Experiment) -> bool:
    """Refuse a propensity that belongs to another arm. Return whether it is miscalibrated."""
    data = experiment.data
    if data.propensity is None:
        return False
    if (certain := np.count_nonzero(data.propensity.min(axis=1) <= NO_CHANCE)) > len(data) / 2:
        raise InputError(
            f"--propensity rules out an arm for {certain:,} of {len(data):,} rows, so there is "
            "nothing to compare them with. Keep only rows that could have had any arm."
        )
    ones, misfits = np.ones(len(data)), False
    for arm in range(1, len(experiment.arms)):
        chance, treated = data.propensity[:, arm], (data.treatment == arm).astype(float)
        gaps = treated - chance
        totals = gaps if data.cluster is None else np.bincount(data.cluster, gaps)
        off_level = abs(totals.sum()) > 5 * np.linalg.norm(totals)
        backwards = ScoreTest(treated, ones, data.cluster).rises_with(-chance) < _GROUPED_LEVEL
        if backwards or (off_level and abs(gaps.mean()) > 0.1):
            inside, outside = (chance[treated == side].mean() for side in (1, 0))
            raise InputError(
                f"--propensity is not the chance of the arm {experiment.arms[arm]!r}: it averages "
                f"{inside:.2f} in that arm and {outside:.2f} "
                f"outside it, and {treated.mean():.0%} of rows are in it. Name the right column."
            )
        test = ScoreTest(gaps, ones, data.cluster).varies_with({"": Groups.of(pd.Series(chance))})
        misfits |= bool(off_level) or test.by_feature[""] < _CAUTION_LEVEL
    return misfits


def _loses_unevenly(experiment: Experiment) -> bool:
    lost = np.asarray(experiment.lost_by_arm)
    if not lost.any():
        return False
    rows = lost + experiment.arm_rows
    rate = lost.sum() / rows.sum()
    statistic = np.sum((lost - rate * rows) ** 2 / (rows * rate * (1 - rate)))
    return bool(special.chdtrc(len(lost) - 1, statistic) < _CAUTION_LEVEL)
