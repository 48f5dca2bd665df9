"""Checking the learners that a config names, and filling in what they inherit from its top level."""

import inspect
import itertools
import re
import warnings
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter
from sklearn.base import is_regressor

from mtlsim.config.files import ConfigFiles
from mtlsim.config.schema import LearnerSection, StudyConfig
from mtlsim.families import Family
from mtlsim.learners.curriculum import MAX_TASKS_FOR_EVERY_ORDER
from mtlsim.learners.joint import edges_between
from mtlsim.solvers.reference import MAX_POINTS as MAX_CVXOPT_POINTS
from mtlsim.study.design import Learner
from mtlsim.study.estimators import BUILT_IN, find_class, resolve
from mtlsim.validation import ConfigError, Positive, at_key, listed, parse, suggest

DEFAULT_FOLDS = 5
_COSTS: TypeAdapter[list[float]] = TypeAdapter(Annotated[list[Positive], Field(min_length=1)])
# Where the built-in estimators' parameters stand at the top level of a config.
TOP_LEVEL = {"kernel": "kernel.name", "gamma": "kernel.gamma", "constant": "kernel.constant"}


def sections(config: StudyConfig, files: ConfigFiles) -> dict[str, LearnerSection]:
    """The definition of each learner that takes part."""
    known = {*files.choices("learner")}
    known |= {name for name, body in config.learner.items() if not isinstance(body, dict) or "estimator" in body}
    for name in [*config.learners, *config.learner]:
        if name not in known:
            key = f"learner.{name}" if name in config.learner else "learners"
            raise ConfigError(f"no learner named '{name}' has an `estimator`; {suggest(name, known)}", key)
    chosen = {name: parse(LearnerSection, config.learner[name], f"learner.{name}") for name in config.learners}
    if not config.sweep.train:
        chosen = {name: section for name, section in chosen.items() if section.estimator == "multitask"}
        if not chosen:
            raise ConfigError("D and F belong to the multi-task SVM, so include `multitask`", "learners")
    return chosen


def define(name: str, section: LearnerSection, config: StudyConfig, family: Family, files: ConfigFiles) -> Learner:
    with at_key(f"learner.{name}"):
        with at_key("estimator"):
            kind = find_class(section.estimator, files.folders)
        params = _inherited(section.estimator, config) | section.params
        candidates = _candidates(name, section, params, config)
        if section.all_orders and (section.estimator != "curriculum" or params.get("chains")):
            raise ConfigError("is for the curriculum learner with a single chain", "all_orders")
        if section.all_orders and len(family) > MAX_TASKS_FOR_EVERY_ORDER:
            raise ConfigError(f"is for at most {MAX_TASKS_FOR_EVERY_ORDER} tasks, not {len(family)}", "all_orders")
        fit = _fit_mode(section, kind)
    try:
        for candidate in [{}, *candidates]:
            _check_parameters(kind, params | candidate, config, family)
    except ConfigError as error:
        key = error.key.split(".")[0]
        if key in params and key not in section.params | section.tune:
            raise ConfigError(error.cause, TOP_LEVEL.get(key, key)) from None
        raise error.under(f"learner.{name}.{'tune' if key in section.tune else 'params'}") from None
    multitask = section.estimator == "multitask"
    return Learner(
        estimator=section.estimator,
        fit=fit,
        params=params,
        candidates=candidates,
        folds=(config.tuning.folds or DEFAULT_FOLDS) if candidates else None,
        decomposition=multitask and (config.decomposition or not config.sweep.train),
        interaction=multitask and config.interaction and config.sweep.train,
        all_orders=section.all_orders,
        delta=config.delta if section.estimator == "curriculum" else None,
    )


def _inherited(estimator: str, config: StudyConfig) -> dict[str, Any]:
    if estimator not in BUILT_IN:
        return {}
    kernel = config.kernel
    params = {"kernel": kernel.name, "gamma": kernel.gamma, "constant": kernel.constant}
    params |= {"solver": config.solver, "tol": config.tol}
    if estimator != "curriculum":
        params |= {"lambda1": config.lambda1, "lambda2": config.lambda2}
    if estimator == "multitask":
        params |= {"coupling": config.coupling, "graph": config.graph}
    return params


def _fit_mode(section: LearnerSection, kind: Any) -> str:
    takes_task = "task" in inspect.signature(kind.fit).parameters
    if section.estimator in BUILT_IN and section.fit not in (None, "with_task"):
        raise ConfigError("the built-in learners always take the task; use `single` or `pooled`", "fit")
    if section.fit == "with_task" and not takes_task:
        raise ConfigError(f"{kind.__name__}.fit has no `task` argument; use per_task or pooled", "fit")
    return section.fit or ("with_task" if takes_task else "per_task")


def _candidates(
    name: str, section: LearnerSection, params: dict[str, Any], config: StudyConfig
) -> list[dict[str, Any]]:
    """The learner's own grid or, under `tuning`, its whole penalty at each of the common scales."""
    tuned, scales = config.tuning.folds is not None, config.tuning.scales
    if not config.sweep.train or not (tuned or section.tune):
        return []
    if section.tune:
        grid = [dict(zip(section.tune, values, strict=True)) for values in itertools.product(*section.tune.values())]
        if tuned and len(grid) != len(scales):
            warnings.warn(f"tuning is unequal: {name} tries {len(grid)} candidates, not {len(scales)}", stacklevel=2)
        return grid
    if section.estimator not in BUILT_IN:
        raise ConfigError(f"tuning is on for every learner, so this one needs a grid of {len(scales)} values", "tune")

    def scaled(key: str, factor: float) -> float | str:
        value = params.get(key, BUILT_IN[section.estimator]().get_params()[key])
        if not isinstance(value, str | int | float):
            raise ConfigError("must be one number when tuning is on", f"params.{key}")
        return f"({value}) * {factor}" if isinstance(value, str) else value * factor

    if section.estimator == "curriculum":
        return [{"C": scaled("C", 1 / scale)} for scale in scales]
    return [{key: scaled(key, scale) for key in ("lambda1", "lambda2")} for scale in scales]


def _check_parameters(kind: Any, params: dict[str, Any], config: StudyConfig, family: Family) -> None:
    """Refuse now what would otherwise fail in every cell."""
    accepted = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in params.keys() - accepted.keys():
            raise ConfigError(f"{kind.__name__} has no such parameter; {suggest(key, accepted)}", key)
    formulas = any(isinstance(value, str) and "N" in value for value in params.values())
    for n in config.sweep.n if formulas else config.sweep.n[:1]:
        resolved = resolve(params, n, len(family), family.dim)
        try:
            estimator = kind(**resolved)
            if hasattr(estimator, "_parameter_constraints"):
                estimator._validate_params()
        except Exception as error:
            named = re.match(r"The '(\w+)' parameter", str(error))
            key = named.group(1) if named else ""
            raise ConfigError(f"{error}{f' (at N = {n})' if formulas else ''}", key) from None
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise ConfigError(f"{kind.__name__} is a regressor, not a classifier")
    if kind in BUILT_IN.values():
        _check_built_in(resolved, config, len(family))


def _check_built_in(params: dict[str, Any], config: StudyConfig, tasks: int) -> None:
    for key, value in params.items():
        if isinstance(value, bool) and key != "chains":
            raise ConfigError(f"must be a number, not {str(value).lower()}", key)
    if params["solver"] == "cvxopt" and config.sweep.train and config.sweep.n[-1] > MAX_CVXOPT_POINTS:
        raise ConfigError(f"cvxopt takes N up to {MAX_CVXOPT_POINTS:,}, not {config.sweep.n[-1]:,}", "solver")
    if params.get("class_weight") is not None:
        raise ConfigError("would change the Bayes rule that a study measures against", "class_weight")
    parse(_COSTS, listed(params.get("C", 1)), "C")
    if not isinstance(order := params.get("order", ""), str) and sorted(order, key=str) != sorted(
        range(tasks), key=str
    ):
        raise ConfigError(f"must list each of the tasks 0 to {tasks - 1} once", "order")
    if (graph := params.get("graph")) is not None:
        with at_key("graph"):
            if len(graph) != tasks or any(not isinstance(row, list) or len(row) != tasks for row in graph):
                raise ConfigError(f"must be a {tasks} × {tasks} matrix, with a row for each task")
            edges_between(graph, np.arange(tasks))
