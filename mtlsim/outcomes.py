"""What y can be: a binary label, one of several classes, or a number.

An outcome says how a fitted function's values become predictions, how predictions are scored, and which losses and
estimators suit it.
"""

from dataclasses import dataclass

import numpy as np

from mtlsim.arrays import Array
from mtlsim.validation import ConfigError


@dataclass(frozen=True)
class Outcome:
    """The type of y."""

    name: str  # as a stored study records it
    description: str  # for sentences, such as "the tasks have …"
    losses: tuple[str, ...]  # the names of the losses that suit it, the default first
    estimator_type: str = "classifier"  # scikit-learn's word
    risk_name: str = "error rate"  # what the mean of `errors` is called
    dtype: type = int  # of a sample's y
    regression_range: tuple[float, float] = (0, 1)  # of the regression function

    @property
    def default_loss(self) -> str:
        return self.losses[0]

    @property
    def has_classes(self) -> bool:
        return self.estimator_type == "classifier"

    def checked_loss(self, loss: str | None) -> str:
        """The name of the study's loss: the one given if it suits this outcome, or else the default."""
        if loss is None:
            return self.default_loss
        if loss not in self.losses:
            suitable = " or ".join(f"loss={name}" for name in self.losses)
            raise ConfigError(f"the {loss} loss does not suit {self.description}; use {suitable}", "loss")
        return loss

    def decide(self, values: Array) -> Array:
        """The predictions that a fitted function's values stand for."""
        if self is BINARY:
            return np.where(values >= 0, 1, -1)
        return np.argmax(values, axis=-1) if self is MULTICLASS else values

    def errors(self, y: Array, values: Array) -> Array:
        """Each point's contribution to the risk. That of a vector is the sum over its components."""
        if self.has_classes:
            return (self.decide(values) != y).astype(float)
        return np.square(values - y).sum(axis=tuple(range(1 - y.ndim, 0)))

    def __reduce__(self) -> str:
        return self.name.upper()  # a copy in a worker is that worker's one instance, so `is` keeps working


# Labels ±1. The regression function is η(x) = P(y = 1 | x), and a value of 0 predicts +1.
BINARY = Outcome("binary", "binary labels", ("hinge", "logistic", "squared"))
# Classes numbered from 0, which tables and generators may have. A fit has a column of values for each class.
MULTICLASS = Outcome("multiclass", "several classes", ("logistic",))
# y = μ(x) + noise. The regression function is the mean μ, and a fitted function's value is the prediction.
CONTINUOUS = Outcome(
    "continuous", "a continuous outcome", ("squared",), "regressor", "mean squared error", float, (-np.inf, np.inf)
)
OUTCOMES: dict[str, Outcome] = {outcome.name: outcome for outcome in (BINARY, MULTICLASS, CONTINUOUS)}
