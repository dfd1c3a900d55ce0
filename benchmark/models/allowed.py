"""What a stored model may hold. Loading builds these and nothing else.

A name stays here for as long as a stored model may use it, so a class that moves or whose fitted
state changes needs a new `MODEL_FORMAT`.
"""

import io
import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from baselines.contract import traits_of
from benchmark.models.boosters import is_sound
from benchmark.registry import entries

ALLOWED_TYPES = frozenset(
    {
        "baselines.auto.bayesian_net.BayesianNet",
        "baselines.auto.bayesian_net.Chain",
        "baselines.auto.boosting.BoostedTrees",
        "baselines.auto.components.Components",
        "baselines.auto.directions.Net",
        "baselines.auto.formulas.family.Formulas",
        "baselines.auto.formulas.family.Member",
        "baselines.auto.formulas.formula.Formula",
        "baselines.auto.formulas.formula.Guide",
        "baselines.auto.formulas.inputs.Inputs",
        "baselines.auto.gaussian_process.GaussianProcess",
        "baselines.auto.gaussian_process.Process",
        "baselines.auto.log_splines.LogSplines",
        "baselines.auto.ridge_splines.RidgeSplines",
        "baselines.auto.single_index.SingleIndex",
        "baselines.auto.splines.SparseSplines",
        "baselines.auto.terms.Ranges",
        "baselines.encoding.FeatureEncoder",
        "baselines.engine.stack.Layout",
        "baselines.hist_forest.HistForest",
        "baselines.holdback.co_training.CoTraining",
        "baselines.holdback.quality.QualityScore",
        "baselines.nuisance.LogisticPropensity",
        "baselines.rivals.ResponseModel",
        "baselines.rivals.SimpleRule",
        "baselines.trees.Forest",
        "baselines.trees.Tree",
        "causalml.inference.meta.drlearner.BaseDRRegressor",
        "causalml.inference.meta.rlearner.BaseRLearner",
        "causalml.inference.meta.slearner.BaseSRegressor",
        "causalml.inference.meta.tlearner.BaseTRegressor",
        "causalml.inference.meta.xlearner.BaseXRegressor",
        "collections.OrderedDict",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "lightgbm.sklearn.LGBMRegressor",
        "numpy.dtype",
    }
)
"""Besides these: saveable registered methods, and the built-in, numpy and scikit-learn types that
skops itself trusts."""

# skops can also store functions, bound methods and calls to constructors. Data needs none of them.
_DATA_NODES = frozenset(
    f"{kind}Node"
    for kind in ("Json", "Dict", "DefaultDict", "List", "Set", "Tuple", "Bytes", "Slice", "Type")
) | {"NdArrayNode", "DTypeNode", "ObjectNode", "CachedNode"}


def audit(stored: bytes) -> tuple[list[str], list[str]]:
    """Split the types in a skops archive into the allowed and the refused, building none."""
    from skops.io import get_untrusted_types

    with ZipFile(io.BytesIO(stored)) as archive:
        nodes = list(_nodes(json.loads(archive.read("schema.json"))))
    code = {
        f"{node.get('__module__')}.{node.get('__class__')}"
        for node in nodes
        if node["__loader__"] not in _DATA_NODES
    }
    if code:
        return [], sorted(code)
    if not all(map(is_sound, _booster_texts(nodes))):
        raise ValueError("one of its trees is broken")
    listed = set(get_untrusted_types(data=stored))
    refused = {name for name in listed - ALLOWED_TYPES if not is_saveable_method(name)}
    return sorted(listed - refused), sorted(refused)


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        if "__loader__" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _nodes(item)


def _booster_texts(nodes: list[dict[str, Any]]) -> Iterator[str]:
    for node in nodes:
        if node.get("__class__") == "Booster" and node["__loader__"] == "ObjectNode":
            state = node["content"]["content"]
            yield json.loads(state.get("_handle", state.get("handle"))["content"])


def is_saveable_method(name: str) -> bool:
    """The registry, never the file, decides which module is imported."""
    for entry in entries().values():
        target = entry.target
        path = target if isinstance(target, str) else f"{target.__module__}:{target.__name__}"
        if path.replace(":", ".") == name:
            return traits_of(entry.load()).saveable
    return False
