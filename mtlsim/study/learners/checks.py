"""Refusing, before a study runs, a learner that would fail in every cell or that does not suit the outcome."""

import inspect
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mtlsim.config.nested import construct, find_targets
from mtlsim.config.variables import Names
from mtlsim.learners.base import KernelEstimator
from mtlsim.losses import get_loss
from mtlsim.outcomes import Outcome
from mtlsim.solvers.reference import MAX_POINTS as MAX_CVXOPT_POINTS
from mtlsim.study.arguments import check_parameter_names
from mtlsim.study.learners.estimators import estimator_type, resolve, variables_in
from mtlsim.study.learners.grids import Params
from mtlsim.study.learners.types import LEARNER_TYPES, LearnerType
from mtlsim.validation import ConfigError


def suits(kind: LearnerType, outcome: Outcome) -> bool:
    return not kind.built_in or any(loss in kind.estimators for loss in outcome.losses)


def in_words(kinds: Iterable[LearnerType]) -> str:
    return ", ".join(f"`{kind.name}`" for kind in kinds)


def what_suits(outcome: Outcome) -> str:
    built_in = in_words(kind for kind in LEARNER_TYPES.values() if suits(kind, outcome))
    return f"use one of {built_in}, or any scikit-learn {outcome.estimator_type}"


def check_outcome(model: Any, loss: str, outcome: Outcome) -> None:
    """Refuse an outside estimator that cannot learn this outcome."""
    found, name = estimator_type(model), type(model).__name__
    if found == "regressor" and outcome.has_classes:
        # A regressor's sign classifies, if the study's loss is one for numbers too.
        for_numbers = [each for each in outcome.losses if "continuous" in get_loss(each).outcomes]
        if loss in for_numbers:
            return
        advice = "".join(f", or set loss={each} to regress on the labels" for each in for_numbers)
        raise ConfigError(f"{name} is a regressor, but the tasks have {outcome.description}; use a classifier{advice}")
    if found == "classifier" and not outcome.has_classes:
        raise ConfigError(f"{name} is a classifier, but the tasks have {outcome.description}; {what_suits(outcome)}")
    if isinstance(model, KernelEstimator) and model.loss not in outcome.losses:
        cause = f"{name} has the {model.loss} loss, which does not suit {outcome.description}"
        raise ConfigError(f"{cause}; {what_suits(outcome)}")


def checked_model(kind: Any, params: Params, names: Sequence[Names], folders: Sequence[Path]) -> tuple[Any, Params]:
    """An unfitted estimator and its parameters as numbers, if they work at every n. A function is not called."""
    check_parameter_names(kind, params)
    found = find_targets(params, folders)
    formulas = variables_in(params, "nNTd")
    for at in names if formulas else names[:1]:
        resolved, n = resolve(params, at), int(at["N"])
        try:
            estimator = construct(kind if inspect.isclass(kind) else dict, resolved, found, seed=0)
            _validate(estimator)
            for inner in estimator.get_params().values() if found and hasattr(estimator, "get_params") else ():
                _validate(inner)
        except Exception as error:
            named = re.match(r"The '(\w+)' parameter", str(error))
            key = named[1] if named and (named[1] in params or not found) else ""
            raise ConfigError(f"{error}{f' (at N = {n})' if formulas else ''}", key) from None
    return estimator, resolved


def _validate(estimator: Any) -> None:
    if hasattr(estimator, "check_parameters"):
        estimator.check_parameters()
    elif hasattr(estimator, "_parameter_constraints"):
        estimator._validate_params()


def check_built_in(estimator: Any, params: Params, most_points: int, integrated: bool) -> None:
    """Refuse values that a built-in estimator takes, but that a study cannot use."""
    defaults = estimator().get_params()
    for key, value in params.items():
        if isinstance(value, bool) and not isinstance(defaults[key], bool):
            raise ConfigError(f"must be a number, not {str(value).lower()}", key)
    if params.get("solver") == "cvxopt" and most_points > MAX_CVXOPT_POINTS:
        raise ConfigError(f"cvxopt takes N up to {MAX_CVXOPT_POINTS:,}, not {most_points:,}", "solver")
    if integrated and params.get("class_weight") is not None:
        raise ConfigError("would change the Bayes rule that a study measures against", "class_weight")
