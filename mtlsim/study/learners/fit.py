"""A fitted learner of any kind, as the measures see it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.execution.warned import Warned, recording
from mtlsim.learners.inputs import TaskLabelsWarning
from mtlsim.learners.tasks import UnseenTaskWarning
from mtlsim.outcomes import MULTICLASS
from mtlsim.solvers import Expansion
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.study.learners.estimators import estimator_type, predicts_from_functions
from mtlsim.study.learners.grids import Params
from mtlsim.study.learners.results import MethodResult
from mtlsim.study.sampling import Sample
from mtlsim.validation import ConfigError


@dataclass(frozen=True)
class Fit:
    """A fitted learner. Under `per_task`, `model` is a list with an entry for each task.

    A number stands in for an outside estimator that had no data (0), or data of one class (that class).
    """

    model: Any
    mode: str
    sample: Sample  # what it was fitted to, of which a fold takes some rows
    params: Params
    converged: bool
    warned: Warned = field(default_factory=dict)  # while fitting, and then while predicting
    seconds: float = 0.0  # of CPU time

    @property
    def tasks(self) -> int:
        return len(self.sample.p)

    @property
    def classes(self) -> int:
        """Their number, if there are several."""
        return self.sample.classes if self.sample.outcome is MULTICLASS else 0

    @cached_property
    def has_functions(self) -> bool:
        """Whether its values are exactly those of `functions`, which can be integrated and compared."""
        model = self.model
        return self.mode == "with_task" and predicts_from_functions(type(model)) and not (self.classes or model.offset_)

    @cached_property
    def functions(self) -> Expansion:
        return self.model.functions_for(self.tasks)

    @cached_property
    def linear(self) -> tuple[Array, Array] | None:
        """Each task's weights and intercept, if the fit has a linear kernel or its models all have `coef_`."""
        if self.has_functions:
            return (self.functions.weights, self.functions.intercepts) if self.functions.is_linear else None
        models = self.model if self.mode == "per_task" else [self.model]
        fitted = self._estimators
        if not fitted or not all(hasattr(model, "coef_") for model in fitted):
            return None
        rows = self.tasks if self.mode == "with_task" else 1
        if any(len(np.atleast_2d(model.coef_)) not in (1, rows) for model in fitted):
            return None
        weights = np.zeros((len(models), rows, np.shape(fitted[0].coef_)[-1]))
        intercepts = np.zeros((len(models), rows))
        try:
            for index, model in enumerate(models):
                if isinstance(model, float):
                    intercepts[index] = model
                else:
                    weights[index], intercepts[index] = model.coef_, getattr(model, "intercept_", 0.0)
        except (TypeError, ValueError):  # the attributes mean something else
            return None
        weights = weights.reshape(len(models) * rows, -1)
        return np.broadcast_to(weights, (self.tasks, weights.shape[1])), np.broadcast_to(intercepts.ravel(), self.tasks)

    def smooth(self, t: int) -> bool:
        """Whether task t's values come from a decision function or a regressor, and not from labels."""
        return self._is_regressor or hasattr(self._model(t), "decision_function")

    def values(self, X: Array, t: int | Array) -> Array:
        """f_t(X), for one task or for each row's own. With several classes, the predicted one's column holds a 1."""
        if self.has_functions:
            X = np.asarray(X, float)
            return self.functions.at(X, t) if isinstance(t, np.ndarray) else self.functions(X, t)
        return self._from_models(self._values, X, t)

    def probabilities(self, X: Array, t: int | Array) -> Array | None:
        """A column for each class, in sorted order, or None if the learner gives no probabilities."""
        if not all(hasattr(model, "predict_proba") for model in self._estimators):
            return None
        return self._from_models(self._probabilities, X, t) if self._estimators else None

    def ranking(self, X: Array, t: int | Array) -> Array:
        """Scores that order the points: f_t(X), or the probability of +1 where there is no decision function."""
        if any(hasattr(model, "decision_function") for model in self._estimators):
            return self.values(X, t)
        probabilities = self.probabilities(X, t)
        return self.values(X, t) if probabilities is None else probabilities[:, -1]

    @cached_property
    def _estimators(self) -> list[Any]:
        models = self.model if self.mode == "per_task" else [self.model]
        return [model for model in models if not isinstance(model, float)]

    @property
    def _labels(self) -> Array:
        return np.arange(self.classes) if self.classes else np.array([-1, 1])

    @cached_property
    def _is_regressor(self) -> bool:
        """Whether `predict` gives any numbers, and not labels."""
        first = self._estimators[0] if self._estimators else None
        if isinstance(first, MethodResult):
            return not self.classes
        return not self.sample.outcome.has_classes or estimator_type(first) == "regressor"

    def _from_models(self, evaluate: Callable[[Any, Array, Params], Array], X: Array, t: int | Array) -> Array:
        """Call `evaluate(model, X, further arguments)` once for each model that these rows need."""
        with recording_for_study(self.warned):
            if self.mode == "with_task":
                return evaluate(self.model, X, {"task": np.full(len(X), t)})
            if self.mode == "pooled" or not isinstance(t, np.ndarray):
                return evaluate(self._model(t), X, {})
            by_task = rows_by_task(t, self.tasks)
            parts = [evaluate(self.model[s], X.take(rows, axis=0), {}) for s, rows in enumerate(by_task) if len(rows)]
        return np.concatenate(parts)[np.argsort(np.concatenate(by_task))]

    def _values(self, model: Any, X: Array, extra: Params) -> Array:
        shape = (len(X), *self.sample.y.shape[1:])
        if isinstance(model, float):
            values = np.full(shape, model)
        else:
            scores = hasattr(model, "decision_function") and not (self.classes or self._is_regressor)
            method = model.decision_function if scores else model.predict
            values = np.asarray(method(X, **extra), dtype=float)
            name = f"{model.name if isinstance(model, MethodResult) else type(model).__name__}'s {method.__name__}"
            if values.squeeze().shape != tuple(size for size in shape if size != 1):
                raise ConfigError(f"{name} must return an array of shape {shape}, not {values.shape}")
            values = values.reshape(shape)
            # On held-out rows, an infinite prediction has an infinite error. It cannot be integrated.
            if np.isnan(values).any() or (self.sample.held_out is None and np.isinf(values).any()):
                raise ValueError(f"{name} must return one finite number for each row")
            if not (scores or self._is_regressor or np.isin(values, self._labels).all()):
                labels = " and ".join(map(str, self._labels))
                raise ValueError(f"{name} must return the labels that fit was given, {labels}")
        return np.eye(self.classes)[values.astype(int)] if self.classes else values

    def _probabilities(self, model: Any, X: Array, extra: Params) -> Array:
        labels = self._labels
        if isinstance(model, float):  # of a task without data, a binary model knows nothing
            chances = labels == model if model in labels else np.full(2, 0.5)
            return np.tile(chances.astype(float), (len(X), 1))
        known = np.asarray(getattr(model, "classes_", labels))
        return np.asarray(model.predict_proba(X, **extra), float) @ (known[:, None] == labels)

    def _model(self, t: int | Array) -> Any:
        return self.model[t] if self.mode == "per_task" else self.model


@contextmanager
def recording_for_study(warned: Warned) -> Iterator[None]:
    """Record warnings, except those about the task labels, which a study chooses itself."""
    with recording(warned):
        warnings.simplefilter("ignore", TaskLabelsWarning)
        warnings.simplefilter("ignore", UnseenTaskWarning)
        yield
