"""What an estimator's parameters may be, and the error that names a bad one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from pandas.api.types import is_list_like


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
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = Allowed("a positive number", lambda value: _is_number(value) and value > 0)
NOT_NEGATIVE = Allowed("a number of at least 0", lambda value: _is_number(value) and value >= 0)
LIST = Allowed("a list or an array", lambda value: is_list_like(value) and hasattr(value, "__len__"))
SEED = NONE | whole_from(0) | Allowed("a RandomState", lambda value: isinstance(value, np.random.RandomState))
WEIGHT_BY_CLASS = Allowed(
    "a dict of weights that are finite and not negative",
    lambda value: isinstance(value, dict) and all(map(NOT_NEGATIVE.accepts, value.values())),
)
