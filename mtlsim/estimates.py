"""An estimate with its uncertainty, and what a study records of it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from mtlsim.arrays import Array

ARRAYS = ("value", "se", "low", "high", "truth")


class MalformedEstimate(ValueError):
    """Its fields do not fit together."""


@dataclass(frozen=True)
class Estimate:
    """A number, vector or matrix that a method or a measure estimates. A study compares it with the truth.

    Parameters
    ----------
    value : float or array-like
        The estimate.
    se : float or array-like, optional
        Its standard error. Without `low` and `high`, this gives a normal interval.
    low, high : float or array-like, optional
        The ends of its interval. One end of a one-sided interval is infinite.
    truth : float or array-like, optional
        The true value. By default it is the entry of the data's `truth` that has the estimate's name.
    level : float
        The coverage that the interval is meant to have.

    Examples
    --------
    >>> from mtlsim import Estimate
    >>> Estimate(0.47, se=0.1).low.round(3).item()
    0.274
    """

    value: Any
    se: Any = None
    _: KW_ONLY
    low: Any = None
    high: Any = None
    truth: Any = None
    level: float = 0.95

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise MalformedEstimate(f"an Estimate's level must lie between 0 and 1, as 0.95 does, but is {self.level}")
        if (self.low is None) != (self.high is None):
            raise MalformedEstimate("an Estimate needs both low and high; one end of a one-sided interval is infinite")
        for name in ARRAYS:
            if name == "value" or getattr(self, name) is not None:
                object.__setattr__(self, name, self._shaped(name))
        if self.se is not None and (self.se < 0).any():
            raise MalformedEstimate("an Estimate's se cannot be negative")
        if self.low is not None and (self.low > self.high).any():
            raise MalformedEstimate("an Estimate's low cannot be above its high")
        if self.low is None and self.se is not None:
            margin = NormalDist().inv_cdf((1 + self.level) / 2) * self.se
            object.__setattr__(self, "low", self.value - margin)
            object.__setattr__(self, "high", self.value + margin)

    def _shaped(self, name: str) -> Array:
        """A field as floats in the value's shape. One number, or one row of a matrix, stands for all."""
        given, shape = np.asarray(getattr(self, name)), np.shape(self.value)
        if given.dtype.kind not in "biuf" or not given.size:
            raise MalformedEstimate(f"an Estimate's {name} must hold numbers, not {repr(getattr(self, name))[:60]}")
        if given.shape != shape[len(shape) - given.ndim :]:
            raise MalformedEstimate(f"an Estimate's value has the shape {shape}, but its {name} has {given.shape}")
        return np.full(shape, given, float)


def stacked(estimates: Sequence[Estimate | None], example: Estimate) -> Estimate:
    """Estimates like the example, as one with a further first axis. One that is missing is NaN."""
    missing = np.full(example.value.shape, np.nan)
    fields = {
        name: [missing if (part := getattr(each, name, None)) is None else part for each in estimates]
        for name in ARRAYS
        if getattr(example, name) is not None
    }
    return Estimate(**fields, level=example.level)


def estimate_columns(name: str, estimate: Estimate) -> dict[str, float]:
    """An estimate's columns of runs.csv. Those of a vector or a matrix are means over its components."""
    value, truth, low, high = estimate.value, estimate.truth, estimate.low, estimate.high
    found = {name: value} if value.ndim == 0 else {}
    if truth is not None:
        found |= {f"{name}_error": value - truth, f"{name}_squared_error": np.square(value - truth)}
    if low is not None:
        if truth is not None:
            found[f"{name}_covered"] = _holds(low, high, truth)
        found |= {f"{name}_width": high - low, f"{name}_rejected": 1 - _holds(low, high, 0.0)}
    return {column: float(values.sum() / values.size) for column, values in found.items()}


def _holds(low: Array, high: Array, point: Array | float) -> Array:
    """1 where the interval holds the point, 0 where it does not, and NaN where any of the three is missing."""
    return np.where(np.isnan(low) | np.isnan(high) | np.isnan(point), np.nan, (low <= point) & (point <= high))


def estimate_lines(name: str, estimate: Estimate) -> dict[str, list[Any]]:
    """An estimate's lines of estimates.csv, one for each component."""
    size = estimate.value.size
    components = [",".join(map(str, index)) for index in np.ndindex(estimate.value.shape)]
    lines = {"estimand": [name] * size, "component": components, "estimate": estimate.value.ravel().tolist()}
    for field in ("truth", "se", "low", "high"):
        values = getattr(estimate, field)
        lines[field] = [np.nan] * size if values is None else values.ravel().tolist()
    return lines | {"level": [float(estimate.level)] * size}
