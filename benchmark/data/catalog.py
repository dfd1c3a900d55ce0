"""Every dataset by name, and the source of each seed's rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

from baselines.data import UpliftData
from baselines.errors import InputError, unknown_name
from benchmark.data import production, surfaces
from benchmark.data.manifests import Manifest, manifests
from benchmark.data.readers import READERS, Reading, embedded_ihdp
from benchmark.data.splits import split_real, split_synthetic
from benchmark.runner.jobs import Sample, Source, digest
from benchmark.runner.provenance import code_digest

MIN_ROWS = 200
MAX_ROWS = 50_000_000


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    title: str
    about: str
    rows: int
    """Its full size or, for synthetic data, its default size."""
    features: int
    outcome_kind: str
    read: Callable[[int], Reading] | None = None
    draw: Callable[[int, int], UpliftData] | None = None
    """For synthetic data, instead of `read`: fresh rows, by their number and a seed."""
    varies_by_seed: bool = False
    """A seed picks a realisation, which is a problem of its own and is tuned on its own."""
    randomised_test: bool = False
    """The test rows are a randomised trial, although the training rows are not."""
    planted: dict[str, list[str]] = field(default_factory=dict)
    manifest: Manifest | None = None

    @property
    def seeds_cover(self) -> str:
        """Which uncertainty a spread over seeds includes."""
        if self.draw:
            return "fresh rows and training noise"
        if self.varies_by_seed:
            return "new realisations, their splits and training noise"
        return "training noise alone, since every seed has the same test rows"

    def seeds(self, count: int) -> range:
        return range(min(count, (self.manifest and self.manifest.realisations) or count))

    def source(self, seed: int, rows: int | None = None) -> Source:
        if rows is not None and not MIN_ROWS <= rows <= MAX_ROWS:
            raise InputError(f"rows must be from {MIN_ROWS} to {MAX_ROWS:,}, not {rows:,}.")
        size = (rows or self.rows) if self.draw else min(rows or self.rows, self.rows)
        manifest = self.manifest and vars(self.manifest)
        key = digest(code_digest(), self.name, manifest, seed, size)
        return Source(self.name, key, size, self.features, partial(self.sample, seed, size))

    def sample(self, seed: int = 0, rows: int | None = None) -> Sample:
        if self.draw:
            return split_synthetic(self.draw(rows or self.rows, seed))
        assert self.read is not None
        return split_real(*self.read(seed), seed, rows)

    def fetch(self) -> None:
        """Make sure of the files now, rather than in the middle of a run."""
        if self.manifest:
            for name in self.manifest.files:
                self.manifest.fetch(name)


@cache
def datasets() -> dict[str, Dataset]:
    embedded = [
        Dataset(
            "ihdp",
            "IHDP",
            "Real covariates and treatment, with fresh draws of Hill's response surface B",
            rows=747,
            features=25,
            outcome_kind="continuous",
            read=embedded_ihdp,
            varies_by_seed=True,
        ),
        Dataset(
            "production-synthetic",
            "Production (synthetic)",
            "A synthetic stand-in for the paper's private Production data",
            rows=50_000,
            features=len(production.CONTINUOUS + production.CATEGORICAL),
            outcome_kind="continuous",
            draw=production.draw_production,
            planted={
                "names": production.CONTINUOUS + production.CATEGORICAL,
                "effect": list(production.EFFECT_FEATURES),
                "baseline": list(production.BASELINE_FEATURES),
            },
        ),
    ]
    public = [public_dataset(name, manifest) for name, manifest in manifests().items()]
    drawn = map(_surface, surfaces.SURFACES | surfaces.CONFIRMATION_SURFACES)
    return {dataset.name: dataset for dataset in (*embedded, *public, *drawn)}


def public_dataset(name: str, manifest: Manifest) -> Dataset:
    return Dataset(
        name,
        manifest.title,
        manifest.about,
        manifest.rows,
        manifest.features,
        manifest.outcome_kind,
        read=partial(READERS[manifest.reader], manifest),
        varies_by_seed=manifest.realisations is not None,
        randomised_test=manifest.reader == "jobs",
        manifest=manifest,
    )


def _surface(name: str) -> Dataset:
    draw = partial(surfaces.draw_surface, name)
    example = draw(MIN_ROWS, 0)
    return Dataset(
        f"surface-{name}",
        f"{name} (synthetic)",
        "A synthetic surface with a known effect",
        rows=5000,
        features=example.features.shape[1],
        outcome_kind=example.outcome_kind,
        draw=draw,
    )


def find_dataset(name: str) -> Dataset:
    if name not in datasets():
        raise unknown_name("dataset", name, datasets())
    return datasets()[name]


def load_dataset(name: str, seed: int = 0, rows: int | None = None) -> UpliftData:
    """Return all of a dataset's rows for one seed."""
    return find_dataset(name).sample(seed, rows).data
