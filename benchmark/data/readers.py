"""Read each real dataset. A reader returns the rows for a seed, and which are the test rows."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import expit

from baselines.data import Array, UpliftData
from benchmark.data.manifests import Manifest
from benchmark.data.splits import stratified_choice

TEST_SHARE = 0.3
_FIXED_TEST_SEED = 0
type Reading = tuple[UpliftData, Array]


def embedded_ihdp(seed: int) -> Reading:
    """The real covariates and treatment, with a fresh draw of Hill's response surface B."""
    from econml.data.dgps import ihdp_surface_B

    outcome, treatment, covariates, effect = ihdp_surface_B(seed)
    data = UpliftData(
        _numbered(covariates[:, 1:]), treatment.astype(np.int8), outcome, true_effect=effect
    )
    return data, stratified_choice(data.treatment, TEST_SHARE, seed)


def _ihdp(manifest: Manifest, seed: int) -> Reading:
    table = np.loadtxt(manifest.fetch(f"ihdp/ihdp_npci_{seed + 1}.csv"), delimiter=",")
    leading = manifest.columns["leading"]
    column, covariates = dict(zip(leading, table.T, strict=False)), table[:, len(leading) :]
    # The standard test rows are published as values; all 747 covariate rows differ.
    standard = {row.tobytes() for row in _ihdp_test_covariates(manifest)[:, :, seed]}
    data = UpliftData(
        _numbered(covariates),
        column["treatment"].astype(np.int8),
        column["y_factual"],
        true_effect=column["mu1"] - column["mu0"],
    )
    return data, np.array([row.tobytes() in standard for row in covariates])


@lru_cache(maxsize=1)
def _ihdp_test_covariates(manifest: Manifest) -> Array:
    with np.load(manifest.fetch("ihdp/ihdp_npci_1-100.test.npz")) as stored:
        return np.asarray(stored["x"], dtype=np.float64)


def _acic(manifest: Manifest, seed: int) -> Reading:
    instance, names = seed + 1, manifest.columns
    table = pd.read_csv(manifest.fetch(f"acic2016/zymu_{instance}.csv"))
    treatment = table[names["treatment"]].to_numpy(np.int8)
    (y0, y1), (mu0, mu1) = (table[names[pair]].to_numpy().T for pair in ("outcomes", "means"))
    features = pd.read_csv(manifest.fetch("acic2016/x.csv"))
    test = np.zeros(len(table), bool)
    test[np.random.default_rng(instance).permutation(len(table))[: len(table) // 10]] = True
    return UpliftData(features, treatment, np.where(treatment, y1, y0), true_effect=mu1 - mu0), test


def _twins(manifest: Manifest, seed: int) -> Reading:
    table = pd.read_csv(manifest.fetch(*manifest.files), encoding="utf-8")
    features = table.iloc[:, :-2].rename(columns=lambda name: name.strip("'’ "))
    lighter, heavier = (table.iloc[:, -2:] < manifest.columns["survived"]).to_numpy(float).T
    rng = np.random.default_rng(seed)
    index = ((features - features.mean()) / features.std()).clip(-3, 3).fillna(0).to_numpy()
    index = index @ rng.uniform(-1, 1, features.shape[1])
    treatment = (rng.random(len(table)) < expit(0.5 * index / index.std())).astype(np.int8)
    data = UpliftData(
        features, treatment, np.where(treatment, heavier, lighter), true_effect=heavier - lighter
    )
    return data, stratified_choice(np.zeros(len(table)), TEST_SHARE, _FIXED_TEST_SEED)


def _jobs(manifest: Manifest, seed: int) -> Reading:
    trial, survey = (pd.read_stata(manifest.fetch(name)) for name in manifest.files)
    table, names = pd.concat([trial, survey], ignore_index=True), manifest.columns
    treatment = table[names["treatment"]].to_numpy(np.int8)
    employed = (table[names["earnings"]] > 0).to_numpy(float)
    test = np.zeros(len(table), bool)
    test[: len(trial)] = stratified_choice(treatment[: len(trial)], TEST_SHARE, _FIXED_TEST_SEED)
    return UpliftData(table[names["features"]], treatment, employed), test


def _trial(manifest: Manifest, seed: int) -> Reading:
    """Two arms of a randomised trial in one CSV. Every seed has the same test rows."""
    names = manifest.columns
    table = pd.read_csv(manifest.fetch(*manifest.files))
    table = table[table[names["treatment"]].isin([names["control"], names["treated"]])]
    treatment = (table[names["treatment"]] == names["treated"]).to_numpy(np.int8)
    unused = [names["treatment"], names["outcome"], *names["measured_afterwards"]]
    features = table.drop(columns=unused, errors="ignore").reset_index(drop=True)
    features = features.astype(dict.fromkeys(features.select_dtypes("float64"), "float32"))
    outcome = table[names["outcome"]].to_numpy(float)
    data = UpliftData(features, treatment, outcome, np.full(len(table), treatment.mean()))
    return data, stratified_choice(treatment, TEST_SHARE, _FIXED_TEST_SEED)


def _numbered(matrix: Array) -> pd.DataFrame:
    names = [f"x{index + 1}" for index in range(matrix.shape[1])]
    return pd.DataFrame(matrix.astype(np.float64), columns=names)


READERS: dict[str, Callable[[Manifest, int], Reading]] = {
    "ihdp": _ihdp,
    "acic": _acic,
    "twins": _twins,
    "jobs": _jobs,
    "trial": _trial,
}
