"""Losses ℓ(y, f) for an outcome y and a fitted value f. Labels are ±1, and η is P(y = 1 | x).

Every method works elementwise on arrays. The bounds on the excess risk are those of Bartlett, Jordan and McAuliffe,
"Convexity, Classification, and Risk Bounds".
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from scipy.special import entr, ndtr

from mtlsim.arrays import Array


@dataclass(frozen=True)
class Loss(ABC):
    """A convex loss, with what the solvers and the theory need to know about it."""

    name: ClassVar[str]
    outcomes: ClassVar[tuple[str, ...]]  # what it suits: "binary", and perhaps "continuous"
    label_slope: ClassVar[float | None] = None  # the c in ℓ(−1, f) − ℓ(1, f) = c f, if there is one
    smooth: ClassVar[bool] = False  # whether it is a `SmoothLoss`
    quadratic: ClassVar[bool] = False  # whether the fit under a quadratic penalty is linear in y
    kinks: ClassVar[tuple[float, ...]] = ()  # the values of f at which it has no derivative, for either label

    @abstractmethod
    def value(self, y: Array, f: Array) -> Array:
        """ℓ(y, f)."""

    @abstractmethod
    def conjugate(self, y: Array, slope: Array) -> Array:
        """The convex conjugate in f: the greatest slope · f − ℓ(y, f), which may be infinite."""

    @abstractmethod
    def bayes_value(self, eta: Array) -> Array:
        """The least expected loss."""

    @abstractmethod
    def risk_bound(self, excess_loss: Array | float) -> Array | float:
        """The most excess misclassification risk that a function with this excess loss can have."""

    @abstractmethod
    def normal_mean(self, y: Array | float, mean: Array, sd: Array | float) -> Array:
        """The mean of ℓ(y, f) where f is normal, for an array of means. `sd` is positive, and broadcasts against it."""

    def expected(self, eta: Array, f: Array) -> Array:
        """The expected loss of f."""
        one = np.ones(())
        return eta * self.value(one, f) + (1 - eta) * self.value(-one, f)

    def excess(self, eta: Array, f: Array) -> Array:
        """The expected loss of f, less the least."""
        return np.maximum(self.expected(eta, f) - self.bayes_value(eta), 0)

    def dual_signs(self, y: Array) -> Array:
        """What turns dual variables α into the coefficients of K(x_i, ·). A loss of the margin y f has α ≥ 0."""
        return y


class SmoothLoss(Loss):
    """A loss with two derivatives in f."""

    smooth = True
    max_curvature: ClassVar[float]

    @abstractmethod
    def derivative(self, y: Array, f: Array) -> Array:
        """The first derivative in f."""

    @abstractmethod
    def curvature(self, y: Array, f: Array) -> Array:
        """The second derivative in f."""


class Hinge(Loss):
    """max(0, 1 − y f), the loss of a support vector machine."""

    name = "hinge"
    outcomes = ("binary",)
    kinks = (-1.0, 1.0)

    def value(self, y: Array, f: Array) -> Array:
        return np.maximum(1 - y * f, 0)

    def conjugate(self, y: Array, slope: Array) -> Array:
        share = -y * slope
        return np.where((share >= 0) & (share <= 1), -share, np.inf)

    def bayes_value(self, eta: Array) -> Array:
        return 2 * np.minimum(eta, 1 - eta)

    def risk_bound(self, excess_loss: Array | float) -> Array | float:
        return excess_loss

    def normal_mean(self, y: Array | float, mean: Array, sd: Array | float) -> Array:
        return _mean_positive_part(1 - y * mean, sd)


class Logistic(SmoothLoss):
    """log(1 + exp(−y f)), the loss of logistic regression."""

    name = "logistic"
    outcomes = ("binary",)
    max_curvature = 0.25
    label_slope = 1.0

    def value(self, y: Array, f: Array) -> Array:
        margin = y * f
        return np.maximum(-margin, 0) + np.log1p(np.exp(-np.abs(margin)))

    def conjugate(self, y: Array, slope: Array) -> Array:
        return -self.bayes_value(-y * slope)

    def derivative(self, y: Array, f: Array) -> Array:
        return -y / (1 + np.exp(np.minimum(y * f, 700)))

    def curvature(self, y: Array, f: Array) -> Array:
        odds = np.exp(-np.abs(f))
        return odds / (1 + odds) ** 2

    def bayes_value(self, eta: Array) -> Array:
        return entr(eta) + entr(1 - eta)

    def risk_bound(self, excess_loss: Array | float) -> Array | float:
        return np.sqrt(2 * np.maximum(excess_loss, 0))

    def normal_mean(self, y: Array | float, mean: Array, sd: Array | float) -> Array:
        centre, sd = np.broadcast_arrays(-y * mean, sd)
        nodes, weights = _hermite_rule()
        if_narrow = np.logaddexp(0, centre[..., None] + sd[..., None] * nodes) @ weights
        # log(1 + e^u) = max(u, 0) + log(1 + e^−|u|), and the second term is smooth on either side of zero.
        u, weights = _half_line_rule()
        wide = np.maximum(sd, 1)[..., None]
        density = sum(normal_density((u + side * centre[..., None]) / wide) for side in (-1, 1)) / wide
        if_wide = _mean_positive_part(centre, sd) + density @ (weights * np.log1p(np.exp(-u)))
        return np.where(sd <= 1, if_narrow, if_wide)


class Squared(SmoothLoss):
    """(y − f)², the loss of ridge regression. For a continuous outcome, its minimiser is the mean."""

    name = "squared"
    outcomes = ("binary", "continuous")
    quadratic = True
    max_curvature = 2.0
    label_slope = 4.0

    def value(self, y: Array, f: Array) -> Array:
        return (y - f) ** 2

    def conjugate(self, y: Array, slope: Array) -> Array:
        return slope * (y + slope / 4)

    def derivative(self, y: Array, f: Array) -> Array:
        return 2 * (f - y)

    def curvature(self, y: Array, f: Array) -> Array:
        return np.full(np.shape(f), 2.0)

    def bayes_value(self, eta: Array) -> Array:
        return 4 * eta * (1 - eta)

    def excess(self, eta: Array, f: Array) -> Array:
        return (f - (2 * eta - 1)) ** 2

    def risk_bound(self, excess_loss: Array | float) -> Array | float:
        return np.sqrt(np.maximum(excess_loss, 0))

    def dual_signs(self, y: Array) -> Array:
        return np.ones(len(y))

    def normal_mean(self, y: Array | float, mean: Array, sd: Array | float) -> Array:
        return (y - mean) ** 2 + sd**2


def normal_density(z: Array) -> Array:
    """The standard normal density."""
    return np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)


def _mean_positive_part(mean: Array, sd: Array | float) -> Array:
    """The mean of max(u, 0) for a normal u."""
    ratio = np.clip(mean / sd, -40, 40)
    return mean * ndtr(ratio) + sd * normal_density(ratio)


@cache
def _hermite_rule() -> tuple[Array, Array]:
    """Nodes and weights for a mean under the standard normal distribution."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(32)
    return nodes, weights / weights.sum()


@cache
def _half_line_rule() -> tuple[Array, Array]:
    """Nodes and weights for an integral over u > 0 of a smooth function that falls like e^−u."""
    edges = np.array([0, 1, 2, 4, 6, 9, 13, 18, 26])[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half_widths = np.diff(edges, axis=0) / 2
    return (edges[:-1] + half_widths * (nodes + 1)).ravel(), (half_widths * weights).ravel()


HINGE, LOGISTIC, SQUARED = Hinge(), Logistic(), Squared()
LOSSES: dict[str, Loss] = {loss.name: loss for loss in (HINGE, LOGISTIC, SQUARED)}


def get_loss(loss: str | Loss) -> Loss:
    """The loss of this name. A `Loss` is returned as it is."""
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in LOSSES:
        raise ValueError(f"loss must be one of {', '.join(map(repr, LOSSES))}, not {loss!r}.")
    return LOSSES[loss]
