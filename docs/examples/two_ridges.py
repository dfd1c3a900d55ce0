from sklearn.linear_model import Ridge

from benchmark import DeclarativeEstimator, register


@register("two-ridges")
class TwoRidges(DeclarativeEstimator):
    alpha: float = 1.0

    def _fit(self, data):
        x, y, t = self.encoder_.dense(data.features), data.outcome, data.treatment
        self.arms_ = [Ridge(self.alpha).fit(x[t == arm], y[t == arm]) for arm in (0, 1)]

    def _predict(self, X):
        return self.arms_[1].predict(x := self.encoder_.dense(X)) - self.arms_[0].predict(x)
