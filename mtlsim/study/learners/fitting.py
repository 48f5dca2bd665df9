"""Fitting one learner to a sample, with cross-validation if it has candidates."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from mtlsim.arrays import Array
from mtlsim.estimates import MalformedEstimate
from mtlsim.execution.warned import Warned
from mtlsim.learners.heldout import cross_predict, task_splits
from mtlsim.learners.joint import JointModel
from mtlsim.outcomes import MULTICLASS
from mtlsim.solvers import warm_starts
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.store.design import NO_CODE, Code, Learner, has_user_code
from mtlsim.study.arguments import name_of, named_arguments, parameters_of, takes
from mtlsim.study.binning import BinnedSample
from mtlsim.study.clock import cpu_clock
from mtlsim.study.learners.estimators import default_mode, new_estimator, resolve, values_for
from mtlsim.study.learners.fit import Fit, recording_for_study
from mtlsim.study.learners.grids import PENALTIES, Params
from mtlsim.study.learners.results import MethodResult, NoPredictions
from mtlsim.study.learners.types import LEARNER_TYPES
from mtlsim.study.sampling import Sample
from mtlsim.validation import ConfigError


class Fitter:
    """Fits learners to one sample. Equal requests share a fit, as `single` and the interaction's twin do."""

    def __init__(
        self,
        sample: Sample,
        seed: int,
        names: Mapping[str, float],
        code: Code = NO_CODE,
        target: list[int] | None = None,
    ) -> None:
        self.sample, self.seed, self.names, self.code, self.target = sample, seed, names, code, target
        self._fits: dict[tuple[Any, str, str], Fit] = {}

    def with_sample(self, sample: Sample) -> "Fitter":
        """The same fits so far, with a copy of the sample that may be handed out."""
        other = copy(self)
        other.sample, other.names, other._fits = sample, dict(self.names), dict(self._fits)
        return other

    def learner(self, kind: Any, spec: Learner) -> Fit:
        """The fit of a learner's best candidate. `kind` is its class or its function."""
        options = [resolve(spec.params | candidate, self.names) for candidate in spec.candidates or [{}]]
        if len(options) == 1:
            return self.fit(kind, spec.fit, options[0])
        start = cpu_clock()
        try:
            errors = self._held_out_errors(kind, spec, options)
        except NoPredictions as cause:
            raise ConfigError(f"{cause}, so it cannot be tuned") from None
        searching = cpu_clock() - start
        fit = self.fit(kind, spec.fit, options[int(np.argmin(errors))])
        return replace(fit, seconds=fit.seconds + searching)

    def fit(self, kind: Any, mode: str, params: Params) -> Fit:
        """A fit to the whole sample."""

        def fit_to(sample: Sample) -> Fit:
            fitter = self if sample is self.sample else self.with_sample(sample)
            return fitter._fit(kind, mode, params, np.arange(len(sample.task)))

        if (key := (kind, mode, repr(sorted(params.items())))) not in self._fits:
            start = cpu_clock()
            fit = self.sample.certified(fit_to) if isinstance(self.sample, BinnedSample) else fit_to(self.sample)
            self._fits[key] = replace(fit, seconds=cpu_clock() - start)
        return self._fits[key]

    def single_task_twin(self, fit: Fit) -> Fit:
        """A multi-task fit with the transfer removed, under the same loss, kernels and λ."""
        single = LEARNER_TYPES["single"].estimators[fit.model.loss]
        is_subclass = type(fit.model) not in LEARNER_TYPES["multitask"].estimators.values()
        params = values_for(single, fit.model) if is_subclass else fit.params
        return self.fit(single, fit.mode, {key: params[key] for key in params if key not in ("coupling", "graph")})

    def _held_out_errors(self, kind: Any, spec: Learner, options: list[Params]) -> Array:
        """Each candidate's total error on held-out rows. Every learner gets the same folds."""
        sample = self.sample
        splits = task_splits(sample.task, spec.folds or 2, self.seed, sample.groups)
        if not splits:
            return np.zeros(len(options))
        if spec.search_tol is not None:
            options = [params | {"tol": max(params["tol"], spec.search_tol)} for params in options]
        # The grids run from a small penalty to a large one, and a fit starts best from a smoother one.
        rows, values = cross_predict(partial(self._held_out_values, kind, spec.fit, options[::-1]), splits)
        weight = self._scoring_weights(rows)
        return sample.outcome.errors(sample.y[rows], values[::-1])[:, weight > 0] @ weight[weight > 0]

    def _scoring_weights(self, rows: Array) -> Array:
        """With a target, only its rows count, and each of its tasks equally. A target without rows cannot choose."""
        task = self.sample.task[rows]
        weight = np.ones(len(rows)) if self.sample.weight is None else self.sample.weight[rows]
        if not (counted := np.isin(task, self.target or []) & (weight > 0)).any():
            return weight
        return np.divide(weight, np.bincount(task, weight)[task], out=np.zeros(len(rows)), where=counted)

    def _held_out_values(self, kind: Any, mode: str, options: list[Params], train: Array, test: Array) -> Array:
        """f_t(x) on the test rows after a fit to the training rows, with a row for each candidate."""
        sample, X, task = self.sample, self.sample.X.take(test, axis=0), self.sample.task[test]
        others = [{key: value for key, value in params.items() if key not in PENALTIES} for params in options]
        has_path = _has_path(kind) and mode == "with_task" and sample.outcome is not MULTICLASS
        if has_path and all(each == others[0] for each in others):
            weight = None if sample.weight is None else sample.weight[train]
            training = (np.asarray(sample.X, float)[train], sample.y[train], sample.task[train], weight)
            with recording_for_study({}):  # the fit that is kept gives the same warnings
                return new_estimator(kind, options[0], self.code)._values_along(
                    options, training, np.asarray(X, float), task
                )
        with warm_starts():
            return np.array([self._fit(kind, mode, params, train).values(X, task) for params in options])

    def _fit(self, kind: Any, mode: str, params: Params, rows: Array) -> Fit:
        sample = self.sample
        if mode == "target_only":
            mode, rows = default_mode(kind), rows[np.isin(sample.task[rows], self.target or [])]
        fitted = partial(self._estimator if inspect.isclass(kind) else self._result, kind, mode, params)
        warned: Warned = {}
        model: Any
        with recording_for_study(warned):
            if mode == "per_task":
                model = self._fit_each(fitted, [rows[own] for own in rows_by_task(sample.task[rows], len(sample.p))])
            else:
                model = fitted(rows)
        converged = not any(issubclass(category, ConvergenceWarning) for category in warned.values())
        return Fit(model, mode, sample, params, converged, warned)

    def _fit_each(self, fitted: Callable[[Array], Any], rows: list[Array]) -> list[Any]:
        """A model for each task. Their parameters are equal, so scikit-learn checks only those of the first."""
        models, checked = [], False
        for own in rows:
            with config_context(skip_parameter_validation=True) if checked else nullcontext():
                models.append(fitted(own) if len(own) else 0.0)
            # A user's learner may work out the parameters of inner estimators from its data.
            checked = checked or not (isinstance(models[-1], float) or has_user_code(self.code))
        return models

    def _estimator(self, kind: Any, mode: str, params: Params, rows: Array) -> Any:
        """An instance of a class, fitted to these rows."""
        sample, y = self.sample, self.sample.y[rows]
        if mode != "with_task" and sample.outcome.has_classes and (y == y[0]).all():
            return float(y[0])
        estimator = new_estimator(kind, params, self.code, self.seed)
        hidden = {"X", "y", "sample_weight"} | (set() if mode == "with_task" else {"task"})
        names = named_arguments(kind.fit, self._known - hidden, skip=3)
        arguments = {name: self._argument(name, rows) for name in names}
        if sample.weight is not None:
            arguments[_weight_argument(estimator)] = sample.weight[rows]
        estimator.fit(self._argument("X", rows), y, **arguments)
        return estimator

    def _result(self, method: Any, mode: str, params: Params, rows: Array) -> MethodResult:
        """What a function returns for these rows."""
        if self.sample.weight is not None and "sample_weight" not in parameters_of(method):
            raise ConfigError(f"the rows have weights, but {name_of(method)} has no `sample_weight` argument")
        names = named_arguments(method, self._known | params.keys())
        arguments = {name: self._argument(name, rows) for name in names if name not in params}
        if params:  # with the estimators among them built anew
            arguments |= new_estimator(dict, deepcopy(params), self.code, self.seed)
        task = int(self.sample.task[rows[0]]) if mode == "per_task" else None
        try:
            return MethodResult(method, method(**arguments), self.sample, task)
        except MalformedEstimate as error:
            raise ConfigError(f"in {name_of(method)}, {error}") from error

    @property
    def _known(self) -> set[str]:
        """The names that a learner may take."""
        sample = self.sample
        optional = {"target": self.target, "sample_weight": sample.weight, "groups": sample.groups}
        present = [name for name, value in optional.items() if value is not None]
        return {*(sample.given or ("X", "y", "task")), "rows", "rng", *present, *(["truth"] if sample.truth else [])}

    def _argument(self, name: str, rows: Array) -> Any:
        """A copy, so that a learner cannot spoil what the others share."""
        sample = self.sample
        by_row = {"X": sample.X, "y": sample.given.get("y", sample.y), "task": sample.task}
        optional = {"sample_weight": sample.weight, "groups": sample.groups}
        if (values := (by_row | optional).get(name)) is not None:
            return values.take(rows, axis=0)  # twice as fast as an index
        if name == "rng":
            return np.random.default_rng(self.seed)
        if name == "target" and self.target is not None:
            return list(self.target)
        return sample.copied({"rows": rows, **sample.given, "truth": sample.truth}[name])


def _has_path(kind: Any) -> bool:
    """Whether fits under several λ can share their work. A user's subclass may fit in a way of its own."""
    return any(kind in each.estimators.values() for each in LEARNER_TYPES.values()) and issubclass(kind, JointModel)


def _weight_argument(estimator: Any) -> str:
    """The name under which `fit` takes the rows' weights: in a pipeline, that of the last step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
    if not takes(type(estimator).fit, "sample_weight"):
        raise ValueError(f"the rows have weights, but {type(estimator).__name__}.fit has no `sample_weight` argument")
    return f"{prefix}sample_weight"
