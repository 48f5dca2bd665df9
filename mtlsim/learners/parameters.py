"""Estimators' parameters: the values that they may take, the error for a bad one, and their documentation."""

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from pandas.api.types import is_list_like

# Docstring entries for the parameters that several estimators take.
COMMON_PARAMETERS = {
    "lambda1": ("float", "λ1, the penalty on each task's own part. Larger values pull the tasks together."),
    "lambda2": ("float", "λ2, the penalty on the part that the tasks share."),
    "kernel": (
        '{"rbf", "linear"} or callable',
        "exp(−γ‖x − x'‖²), x·x', or any function (X, Z) → matrix, such as a Gaussian-process kernel.",
    ),
    "task_kernel": (
        '{"rbf", "linear", "constant"} or callable',
        'The kernel of each task\'s own part, if not `kernel`. "constant" gives each task only an intercept.',
    ),
    "gamma": ('float or "scale"', 'γ of the "rbf" kernel. "scale" is 1 / (d · X.var()).'),
    "constant": ("float", "Added to the kernel. It stands in for an intercept, penalised by intercept² / constant."),
    "class_weight": ('dict or "balanced"', "A weight for each class, which multiplies `sample_weight`."),
    "solver": ('{"auto", "lowrank", "dual", "cvxopt"}', 'The algorithm. "auto" chooses from the size and the rank.'),
    "tol": ("float", "The duality gap to reach, relative to the objective."),
    "coupling": ('{"eq5", "eq7"}', '"eq7" is Chen and Gao\'s Eq. (7) as printed, which is a different problem.'),
    "graph": (
        "array-like or DataFrame",
        "Symmetric edge weights w between tasks, which replace `coupling`. The penalty is then "
        "ρ1 Σ q_t ‖f_t‖² + ρ2 Σ w_{st} ‖f_s − f_t‖² over the edges, where q holds the tasks' frequencies, "
        "ρ1 = λ1 λ2 / (λ1 + λ2) and ρ2 = λ1² / (λ1 + λ2). A DataFrame is read "
        "by its task labels. An array has a row for each task in sorted order or, if the labels are row numbers, "
        "for each of those.",
    ),
    "task_column": (
        "str or int",
        "The name or position of the column of X that holds each row's task, in place of the argument `task`.",
    ),
}
GUIDE = "The :doc:`guide to the estimators </estimators>` explains the task labels, the penalties and the kernels."
Estimator = TypeVar("Estimator", bound=type)


def documented(entries: Mapping[str, tuple[str, str]] = COMMON_PARAMETERS) -> Callable[[Estimator], Estimator]:
    """Replace the line `{common}` in a class's docstring by entries for the parameters that it does not describe."""

    def fill(estimator: Estimator) -> Estimator:
        text = inspect.cleandoc(estimator.__doc__ or "")
        described = re.findall(r"\w+", " ".join(re.findall(r"^([\w, ]+) :", text, re.MULTILINE)))
        lines = []
        for name, parameter in inspect.signature(estimator).parameters.items():
            if name in entries and name not in described:
                values, meaning = entries[name]
                default = "optional" if parameter.default is None else f"default={parameter.default!r}"
                lines += [f"{name} : {values}, {default}", textwrap.indent(textwrap.fill(meaning, 110), "    ")]
        text = text.replace("\nParameters\n---", f"\n{GUIDE}\n\nParameters\n---", 1)
        estimator.__doc__ = text.replace("{common}", "\n".join(lines))
        return estimator

    return fill


class ParameterError(ValueError, TypeError):
    """An estimator's parameter has a value that it cannot take.

    Parameters
    ----------
    message : str
        What is wrong.
    parameter : str
        The parameter's name, kept as the attribute `parameter`.
    """

    def __init__(self, message: str, parameter: str = "") -> None:
        super().__init__(message)
        self.parameter = parameter


@dataclass(frozen=True)
class Allowed:
    """A set of values, in words and as a test. `a | b` allows either."""

    words: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(f"{self.words} or {other.words}", lambda value: self.accepts(value) or other.accepts(value))


def one_of(options: Iterable[str]) -> Allowed:
    names = list(options)
    return Allowed(" or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names)


def between(low: float, high: float) -> Allowed:
    return Allowed(f"a number from {low:g} to {high:g}", lambda value: _is_number(value) and low <= value <= high)


def whole_from(low: int) -> Allowed:
    return Allowed(f"an integer of at least {low}", lambda value: isinstance(value, Integral) and int(value) >= low)


def list_of(item: Allowed) -> Allowed:
    return Allowed(
        f"a non-empty list in which each is {item.words}",
        lambda values: LIST.accepts(values) and len(values) > 0 and all(map(item.accepts, values)),
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


NONE = Allowed("None", lambda value: value is None)
TEXT = Allowed("a name", lambda value: isinstance(value, str))
INTEGER = Allowed("an integer", lambda value: isinstance(value, Integral) and not isinstance(value, bool))
CALLABLE = Allowed("a callable", callable)
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = Allowed("a positive number", lambda value: _is_number(value) and value > 0)
NOT_NEGATIVE = Allowed("a number of at least 0", lambda value: _is_number(value) and value >= 0)
LIST = Allowed("a list or an array", lambda value: is_list_like(value) and hasattr(value, "__len__"))
SEED = NONE | whole_from(0) | Allowed("a RandomState", lambda value: isinstance(value, np.random.RandomState))
WEIGHT_BY_CLASS = Allowed(
    "a dict of weights that are finite and not negative",
    lambda value: isinstance(value, dict) and all(map(NOT_NEGATIVE.accepts, value.values())),
)
