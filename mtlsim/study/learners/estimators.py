"""From a learner's definition to an estimator: built in, scikit-learn's, or the user's own."""

import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.utils import get_tags

from mtlsim.config.nested import TARGET, construct, targets
from mtlsim.formula import evaluate
from mtlsim.learners.base import KernelEstimator, TaskClassifier, TaskRegressor
from mtlsim.store.design import Code, Learner
from mtlsim.study.arguments import parameters_of
from mtlsim.study.learners.types import learner_type
from mtlsim.usercode import unpack
from mtlsim.validation import at_key

_ARITHMETIC = re.compile(r"^[\w\s.]*\(.*\)|^[\d\s.(]+[-+*/^]|^[\w\s.]+[*^]")
_WHOLE = re.compile(r"\b(round|ceil|floor|int)\s*\(")


def estimator_of(spec: Learner, code: Code) -> Any:
    """The class or the function to fit. A built-in learner has a class for each loss."""
    kind = learner_type(spec)
    return kind.estimators[spec.loss] if kind.built_in else unpack(code[spec.estimator])


def default_mode(estimator: Any) -> str:
    """A function is called once on all the rows. So is a class whose `fit` takes the task."""
    fit = getattr(estimator, "fit", None) if inspect.isclass(estimator) else None
    return "per_task" if fit and "task" not in parameters_of(fit) else "with_task"


def estimator_type(estimator: Any) -> str | None:
    """ "classifier" or "regressor", where scikit-learn's tags say so."""
    return get_tags(estimator).estimator_type if hasattr(estimator, "__sklearn_tags__") else None


def predicts_from_functions(estimator: Any) -> bool:
    """Whether a class's predictions are those of its `functions_`. A subclass may predict in a way of its own."""
    if not inspect.isclass(estimator):
        return False
    if issubclass(estimator, TaskRegressor):
        return estimator.predict is TaskRegressor.predict
    return (
        issubclass(estimator, TaskClassifier)
        and estimator.predict is TaskClassifier.predict
        and estimator.decision_function is TaskClassifier.decision_function
    )


def new_estimator(estimator: type, params: Mapping[str, Any], code: Code, seed: int = 0) -> Any:
    """An unfitted estimator, with the estimators and kernels among its parameters built from `code`."""
    return construct(estimator, params, {path: unpack(code[path]) for _, path in targets(params)}, seed)


def build_estimator(own: Any, spec: Learner, params: Mapping[str, Any], code: Code) -> Any:
    """The unfitted estimator of a learner's population problem, which sets its solver and weights its rows.

    A subclass that does not allow this is replaced by the built-in class, with the subclass's values.
    """
    built_in = learner_type(spec).estimators[spec.loss]
    if parameters_of(built_in).keys() <= parameters_of(own).keys() and "sample_weight" in parameters_of(own.fit):
        return new_estimator(own, params, code)
    model = new_estimator(own, {key: value for key, value in params.items() if key in spec.params}, code)
    further = {key: value for key, value in params.items() if key not in spec.params and key in parameters_of(built_in)}
    return built_in(**values_for(built_in, model) | further)


def values_for(estimator: type, model: KernelEstimator) -> dict[str, Any]:
    """A model's values of another class's parameters."""
    return {name: getattr(model, name) for name in parameters_of(estimator) if hasattr(model, name)}


def resolve(params: Mapping[str, Any], names: Mapping[str, float]) -> dict[str, Any]:
    """Parameters with their formulas in these names worked out. A formula that rounds gives an integer."""
    resolved = {}
    for key, value in params.items():
        with at_key(str(key)):
            is_formula = key != TARGET and _is_formula(value, names)
            resolved[key] = _worked_out(value, names) if is_formula else _resolve_inside(value, names)
    return resolved


def _worked_out(text: str, names: Mapping[str, float]) -> float:
    number = evaluate(text, names)
    counts = text.strip() in ("n", "N", "T", "d") or type(names.get(text.strip())) is int
    whole = number.is_integer() and (counts or _WHOLE.search(text))
    return int(number) if whole else number


def _resolve_inside(value: Any, names: Mapping[str, float]) -> Any:
    """An estimator inside another takes formulas too. Other text there, such as a step's name, stays text."""
    if isinstance(value, dict) and TARGET in value:
        return resolve(value, names)
    if not any(targets(value)):
        return value
    resolved = {}
    for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
        with at_key(str(key)):
            resolved[key] = _resolve_inside(entry, names)
    return resolved if isinstance(value, dict) else list(resolved.values())


def variables_in(params: Mapping[str, Any], names: Iterable[str]) -> set[str]:
    """Which of these names the parameters mention."""
    return set(re.findall(r"\w+", " ".join(map(str, params.values())))) & set(names)


def _is_formula(value: Any, names: Mapping[str, float]) -> bool:
    """Estimators take words too, such as "auto", so text is a formula only if it has arithmetic or a variable."""
    if not isinstance(value, str):
        return False
    return bool(_ARITHMETIC.search(value) or names.keys() & set(re.findall(r"\w+", value)))
