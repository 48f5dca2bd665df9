"""What a method returned, as a fitted estimator and as columns. A method is a learner that is a plain function."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.outcomes import BINARY, MULTICLASS
from mtlsim.study.arguments import name_of, parameters_of
from mtlsim.study.sampling import Sample
from mtlsim.validation import ConfigError, closest

MODEL_KEYS = ("coef", "intercept", "predict")


class NoPredictions(ValueError):
    """A method's result does not say how to predict, so it has no risk."""


class MethodResult(dict[str, Any]):
    """The dict that a method returned, with an estimator's `predict` and, if it has a `coef`, `coef_`.

    `task` is the one task that the method was given, under `fit: per_task`.
    """

    def __init__(self, method: Any, result: Any, sample: Sample, task: int | None = None) -> None:
        self.name, self.task, self._sample = name_of(method), task, sample
        if not isinstance(result, Mapping):
            found = "None" if result is None else f"a {type(result).__name__}"
            raise ConfigError(f'{self.name} must return a dict such as {{"coef": w}}, not {found}')
        super().__init__(result)
        for key in self.columns:
            if meant := closest(key, set(MODEL_KEYS) - self.keys(), 0.85):
                raise ConfigError(f"{self.name} returned the key '{key}'; did you mean '{meant}'?")
        if "predict" in self and not callable(self["predict"]):
            raise ConfigError(f"{self.name} returned a `predict` that is not a function of X, or of X and task")
        if "coef" in self:
            self._read_coefficients(len(sample.p) if task is None else 1)

    @property
    def columns(self) -> dict[str, Any]:
        """What becomes columns. A key that starts with _ is left for the user's measures."""
        return {key: value for key, value in self.items() if key not in MODEL_KEYS and not str(key).startswith("_")}

    def predict(self, X: Array, task: Array | None = None) -> Array:
        """Values as a study reads them: for binary labels, the boundary is at 0."""
        task = np.full(len(X), self.task) if task is None else task
        if "predict" not in self:
            return self._linear_values(X, task)
        values = np.asarray(_called(self["predict"], X.copy(), task.copy()), float)
        if self._sample.outcome is not BINARY:
            return values
        if self._sample.has_zero_one_labels:
            return 2 * values - 1
        if values.min() == 0 and values.max() == 1 and not (values % 1).any():
            raise ConfigError(f"{self.name}'s predict returns 0 and 1, but the labels are −1 and 1")
        return values

    def _read_coefficients(self, tasks: int) -> None:
        try:
            self.coef_ = np.atleast_2d(np.array(self["coef"], float))
            self.intercept_ = np.atleast_1d(np.array(self.get("intercept", 0.0), float))
        except (TypeError, ValueError):
            raise ConfigError(f"{self.name} returned a coef or an intercept that is not an array of numbers") from None
        for key, values, ndim in (("coef", self.coef_, 2), ("intercept", self.intercept_, 1)):
            if values.ndim != ndim or len(values) not in (1, tasks):
                cause = f"which has neither one row nor one for each of the {tasks} tasks that it was given"
                raise ConfigError(f"{self.name} returned a {key} of shape {np.shape(self[key])}, {cause}")

    def _linear_values(self, X: Array, task: Array) -> Array:
        if "coef" not in self:
            raise NoPredictions(f"{self.name} returned neither `predict` nor `coef`")
        if not _suits_linear_values(self._sample):
            raise NoPredictions(f"{self.name} needs a `predict`, since `coef` does not say how to predict this outcome")
        X = np.reshape(np.asarray(X), (len(X), -1))
        if X.shape[1] != self.coef_.shape[1]:
            cause = f"but X has {X.shape[1]} columns; an intercept goes under the key `intercept`"
            raise ConfigError(f"{self.name} returned a coef of {self.coef_.shape[1]} weights, {cause}")
        values = X @ self.coef_[0] if len(self.coef_) == 1 else np.einsum("ij,ij->i", X, self.coef_[task])
        return values + self.intercept_[task if len(self.intercept_) > 1 else 0]


def _called(predict: Any, X: Array, task: Array) -> Any:
    """`predict(X)`, with the tasks if it names them or needs a second argument."""
    try:
        parameters = parameters_of.__wrapped__(predict)  # a cache would keep the fitted model alive
    except ValueError:  # compiled functions may have no signature
        return predict(X)
    if "task" in parameters:
        return predict(X, task=task)
    needed = [each for each in parameters.values() if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    return predict(X, task) if needed[1:] else predict(X)


def _suits_linear_values(sample: Sample) -> bool:
    """Whether w·x + b predicts. A generator's counts, in any task, may have a link that only `predict` knows."""
    if sample.outcome is MULTICLASS or sample.y.ndim > 1:
        return False
    if sample.outcome is BINARY or not sample.given:
        return True
    return bool(np.bincount(sample.task, sample.y % 1 != 0, len(sample.p))[sample.counts > 0].all())
