"""RUAD as a method: its parameters, its base and its feature importances."""

from dataclasses import field, fields
from typing import Any

import torch
from sklearn.base import clone

from baselines.data import Array
from baselines.engine.batches import StackRows
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.network import Network
from baselines.engine.stack import SHARED, split_settings
from baselines.errors import InputError, unknown_name
from baselines.nets.catalog import NETS
from ruad.masker import PREDICTION_DRAWS
from ruad.network import RUADNetwork

_IMPORTANCE_ROWS = 512
_TRAINING_PARAMETERS = [parameter.name for parameter in fields(NetEstimator)]


class RUAD(NetEstimator):
    """A base net with a learned feature mask, a joint loss and adversarial desensitisation.

    The parameters that all nets share are set here and reach the base; `base_params` sets the rest.
    """

    network = RUADNetwork
    traits = net_traits(cost=4.0, kernels=["ruad.mask_kernel"])
    search_space = {
        **NetEstimator.search_space,
        "kappa": [0.3, 0.6, 0.9],
        "alpha": [0.01, 0.1, 0.5],
        "beta": [0.1, 1.0, 10.0],
        "epsilon": [0.05, 0.3, 1.0],
        "steps": [1, 2],
    }

    base: Any = "s-nn"
    """A net's name, or an unfitted `NetEstimator` that gives both responses."""
    base_params: dict[str, Any] | None = None
    mask: bool = True
    kappa: float = field(default=0.6, metadata=SHARED)
    """The share of features to select."""
    zeta: float = field(default=0.5, metadata=SHARED)
    """The mask's temperature."""
    alpha: float = 0.1
    """The weight of the transformed outcome in the joint loss."""
    beta: float = 1.0
    """The weight of the adversarial loss."""
    epsilon: float = 0.3
    """The length of an adversarial step, on the standardised scale."""
    steps: int = 1

    def base_estimator(self) -> NetEstimator:
        if isinstance(self.base, str):
            if self.base not in NETS:
                raise unknown_name("base net", self.base, NETS)
            base = NETS[self.base].make()
        else:
            base = clone(self.base) if isinstance(self.base, NetEstimator) else self.base
        usable = isinstance(base, NetEstimator) and base.network.gives_responses
        if not usable or isinstance(base, RUAD):
            raise InputError(f"RUAD needs a base net that gives both responses, not {self.base!r}.")
        settings = {name: getattr(self, name) for name in _TRAINING_PARAMETERS}
        for name, value in (self.base_params or {}).items():
            if name in settings:
                raise InputError(f"Set `{name}` on RUAD itself, not in `base_params`.")
            if name not in vars(base):
                raise unknown_name("base parameter", name, vars(base))
            settings[name] = value
        vars(base).update(settings)
        return base

    def check_parameters(self) -> None:
        super().check_parameters()
        self.base_estimator().check_parameters()
        if not 0 < self.kappa <= 1 or self.alpha > 1 or not self.zeta > 0:
            raise InputError("RUAD needs 0 < `kappa` ≤ 1, `alpha` ≤ 1 and `zeta` above 0.")

    def stack_key(self) -> object:
        own = split_settings(self)[0] | {"base": None, "base_params": None}
        return own, self.beta == 0, self.base_estimator().stack_key()

    def learn_from(self, network: Network, rows: StackRows) -> dict[str, Array]:
        if network.masker is None:
            return {}
        with torch.no_grad():
            x = network.inputs(next(rows.in_order(_IMPORTANCE_ROWS)))
            return {"mean_mask_": network.masker.average(x, PREDICTION_DRAWS).mean(2).cpu().numpy()}

    @property
    def feature_importances_(self) -> Array:
        """The mean mask on validation rows, for each feature in the order given to `fit`."""
        place = {name: i for i, name in enumerate(self.encoder_.numeric_ + self.encoder_.text_)}
        return self.mean_mask_[[place[name] for name in self.encoder_.names_]]
