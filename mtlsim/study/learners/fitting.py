"""Fitting one learner to a sample, with cross-validation if it has candidates."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from mtlsim.arrays import Array
from mtlsim.execution.warned import Warned, recording
from mtlsim.learners.base import KernelEstimator, UnseenTaskWarning
from mtlsim.learners.heldout import cross_predict, task_splits
from mtlsim.learners.inputs import TaskLabelsWarning
from mtlsim.learners.joint import JointModel
from mtlsim.outcomes import BINARY, MULTICLASS, Outcome
from mtlsim.solvers import Expansion, warm_starts
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.store.design import NO_CODE, Code, Learner, has_user_code
from mtlsim.study.learners.estimators import (
    class_for,
    estimator_type,
    new_estimator,
    parameters_of,
    predicts_from_functions,
    resolve,
    values_for,
)
from mtlsim.study.learners.grids import PENALTIES, Params
from mtlsim.study.learners.types import BUILT_IN
from mtlsim.study.sampling import Sample


@dataclass(frozen=True)
class Fit:
    """A fitted learner. Under `per_task`, `model` is a list with an entry for each task.

    A number stands in for an outside estimator that had no data (0), or data of one class (that class).
    """

    model: Any
    mode: str
    tasks: int
    params: Params
    converged: bool
    warned: Warned = field(default_factory=dict)  # while fitting, and then while predicting
    outcome: Outcome = BINARY
    classes: int = 0  # their number, if there are several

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
        return not self.outcome.has_classes or any(estimator_type(each) == "regressor" for each in self._estimators[:1])

    def _from_models(self, evaluate: Callable[[Any, Array, Params], Array], X: Array, t: int | Array) -> Array:
        """Call `evaluate(model, X, further arguments)` once for each model that these rows need."""
        with _recording(self.warned):
            if self.mode == "with_task":
                return evaluate(self.model, X, {"task": np.full(len(X), t)})
            if self.mode == "pooled" or not isinstance(t, np.ndarray):
                return evaluate(self._model(t), X, {})
            by_task = rows_by_task(t, self.tasks)
            parts = [evaluate(model, X[rows], {}) for model, rows in zip(self.model, by_task, strict=True) if len(rows)]
        return np.concatenate(parts)[np.argsort(np.concatenate(by_task))]

    def _values(self, model: Any, X: Array, extra: Params) -> Array:
        if isinstance(model, float):
            values = np.full(len(X), model)
        else:
            scores = hasattr(model, "decision_function") and not (self.classes or self._is_regressor)
            method = model.decision_function if scores else model.predict
            values = np.asarray(method(X, **extra), dtype=float).ravel()
            if len(values) != len(X) or not np.isfinite(values).all():
                raise ValueError(f"{method.__name__} must return one finite number for each row")
            if not (scores or self._is_regressor or np.isin(values, self._labels).all()):
                labels = " and ".join(map(str, self._labels))
                raise ValueError(f"predict must return the labels that fit was given, {labels}")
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


class Fitter:
    """Fits learners to one sample. Equal requests share a fit, as `single` and the interaction's twin do."""

    def __init__(self, sample: Sample, seed: int, names: Mapping[str, float], code: Code = NO_CODE) -> None:
        self.sample, self.seed, self.names, self.code = sample, seed, names, code
        self._fits: dict[tuple[type, str, str, bool], Fit] = {}

    def with_sample(self, sample: Sample) -> "Fitter":
        """The same fits so far, with a copy of the sample that may be handed out."""
        other = copy(self)
        other.sample, other.names, other._fits = sample, dict(self.names), dict(self._fits)
        return other

    def learner(self, found: type, spec: Learner) -> Fit:
        """The fit of a learner's best candidate. `found` is its class as `find_class` gives it."""
        kind = class_for(found, spec)
        options = [resolve(spec.params | candidate, self.names) for candidate in spec.candidates or [{}]]
        best = int(np.argmin(self._held_out_errors(kind, spec, options))) if options[1:] else 0
        return self.fit(kind, spec.fit, options[best], stratify=not spec.blind_folds)

    def fit(self, kind: type, mode: str, params: Params, stratify: bool = False) -> Fit:
        """A fit to the whole sample. With `stratify`, built-in estimators that cross-validate do so class by class."""
        stratify = stratify and not issubclass(kind, JointModel)  # which has no folds, and so one fit for both rules
        key = (kind, mode, repr(sorted(params.items())), stratify)
        if key not in self._fits:
            self._fits[key] = self._fit(kind, mode, params, np.arange(len(self.sample.y)), stratify)
        return self._fits[key]

    def single_task_twin(self, fit: Fit) -> Fit:
        """A multi-task fit with the transfer removed, under the same loss, kernels and λ."""
        single = BUILT_IN["single"].estimators[fit.model.loss]
        is_subclass = type(fit.model) not in BUILT_IN["multitask"].estimators.values()
        params = values_for(single, fit.model) if is_subclass else fit.params
        return self.fit(single, fit.mode, {key: params[key] for key in params if key not in ("coupling", "graph")})

    def _held_out_errors(self, kind: type, spec: Learner, options: list[Params]) -> Array:
        """Each candidate's total error on held-out rows. Every learner gets the same folds."""
        sample, stratify = self.sample, not spec.blind_folds
        splits = task_splits(sample.task, spec.folds or 2, self.seed, sample.y if stratify else None)
        if not splits:
            return np.zeros(len(options))
        if spec.search_tol is not None:
            options = [params | {"tol": max(params["tol"], spec.search_tol)} for params in options]
        # The grids run from a small penalty to a large one, and a fit starts best from a smoother one.
        rows, values = cross_predict(partial(self._held_out_values, kind, spec.fit, options[::-1], stratify), splits)
        errors = sample.outcome.errors(sample.y[rows], values[::-1])
        return errors.sum(axis=1) if sample.weight is None else errors @ sample.weight[rows]

    def _held_out_values(
        self, kind: Any, mode: str, options: list[Params], stratify: bool, train: Array, test: Array
    ) -> Array:
        """f_t(x) on the test rows after a fit to the training rows, with a row for each candidate."""
        sample, X, task = self.sample, self.sample.X[test], self.sample.task[test]
        others = [{key: value for key, value in params.items() if key not in PENALTIES} for params in options]
        if _has_path(kind) and mode == "with_task" and not self._classes and all(each == others[0] for each in others):
            weight = None if sample.weight is None else sample.weight[train]
            training = (sample.X[train], sample.y[train], sample.task[train], weight)
            with _recording({}):  # the fit that is kept gives the same warnings
                return new_estimator(kind, options[0], self.code)._values_along(options, training, X, task)
        with warm_starts():
            return np.array([self._fit(kind, mode, params, train, stratify).values(X, task) for params in options])

    @property
    def _classes(self) -> int:
        return self.sample.classes if self.sample.outcome is MULTICLASS else 0

    def _fit(self, kind: type, mode: str, params: Params, rows: Array, stratify: bool) -> Fit:
        sample, tasks = self.sample, len(self.sample.p)

        def fitted(own: Array) -> Any:
            y = sample.y[own]
            if mode != "with_task" and (not len(y) or (sample.outcome.has_classes and (y == y[0]).all())):
                return float(y[0]) if len(y) else 0.0
            extra = {"task": sample.task[own]} if mode == "with_task" else {}
            if sample.weight is not None:
                extra["sample_weight"] = sample.weight[own]
            estimator = new_estimator(kind, params, self.code, self.seed)
            if stratify:
                _stratify(estimator)
            # A copy, so a learner cannot spoil the shared sample. `take` makes it twice as fast as an index does.
            _fit_estimator(estimator, sample.X.take(own, axis=0), y, extra)
            return estimator

        warned: Warned = {}
        with _recording(warned):
            if mode == "per_task":
                model = self._fit_each(fitted, [rows[own] for own in rows_by_task(sample.task[rows], tasks)])
            else:
                model = fitted(rows)
        converged = not any(issubclass(category, ConvergenceWarning) for category in warned.values())
        return Fit(model, mode, tasks, params, converged, warned, sample.outcome, self._classes)

    def _fit_each(self, fitted: Callable[[Array], Any], rows: list[Array]) -> list[Any]:
        """A model for each task. Their parameters are equal, so scikit-learn checks only those of the first."""
        models, checked = [], False
        for own in rows:
            with config_context(skip_parameter_validation=True) if checked else nullcontext():
                models.append(fitted(own))
            # A user's learner may work out the parameters of inner estimators from its data.
            checked = checked or not (isinstance(models[-1], float) or has_user_code(self.code))
        return models


@contextmanager
def _recording(warned: Warned) -> Iterator[None]:
    """Record warnings, except those about the task labels, which a study chooses itself."""
    with recording(warned):
        warnings.simplefilter("ignore", TaskLabelsWarning)
        warnings.simplefilter("ignore", UnseenTaskWarning)
        yield


def _has_path(kind: type) -> bool:
    """Whether fits under several λ can share their work. A user's subclass may fit in a way of its own."""
    return issubclass(kind, JointModel) and any(kind in each.estimators.values() for each in BUILT_IN.values())


def _stratify(estimator: Any) -> None:
    """Give the built-in estimators in this one the folds of a study that was stored with stratified folds."""
    inner = estimator.get_params().values() if isinstance(estimator, Pipeline | MetaEstimatorMixin) else ()
    for each in (estimator, *inner):
        if isinstance(each, KernelEstimator) and "stratify" in vars(each):
            each.stratify = True


def _fit_estimator(estimator: Any, X: Array, y: Array, extra: dict[str, Array]) -> None:
    if "sample_weight" in extra:
        final, name = estimator, "sample_weight"
        while isinstance(final, Pipeline):
            name = name.replace("sample_weight", f"{final.steps[-1][0]}__sample_weight")
            final = final[-1]
        accepted = parameters_of(type(final).fit)
        if "sample_weight" not in accepted and not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            raise ValueError(f"the rows have weights, but {type(final).__name__}.fit has no `sample_weight` argument")
        extra[name] = extra.pop("sample_weight")
    estimator.fit(X, y, **extra)
