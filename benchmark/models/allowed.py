"""The only types that a stored model may hold. Loading builds these and nothing else."""

ALLOWED_TYPES = frozenset(
    {
        "baselines.encoding.FeatureEncoder",
        "baselines.hist_forest.HistForest",
        "baselines.nuisance.LogisticPropensity",
    }
)
