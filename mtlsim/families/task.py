"""A task is one distribution of (x, y). It can be sampled and integrated over, and its best predictor is known."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from mtlsim.arrays import Array
from mtlsim.outcomes import BINARY, CONTINUOUS, Outcome
from mtlsim.validation import MAX_NUMBER, ConfigError, Number

# Maps the unit cube to points, with the mass per unit volume there (0 outside the support), up to a constant.
Parametrisation = Callable[[Array], tuple[Array, Array]]
LabelNoise = Annotated[Number, Field(ge=0, le=1)]
DegreesOfFreedom = Annotated[Number, Field(gt=2)]  # with fewer, Student's t has no variance

NORMAL_REACH = 6.5  # standard deviations; the mass beyond is under 1e-10
BATCH_ENTRIES = 2**17  # uniforms drawn at a time, few enough to stay in the processor's cache
TINY = 1e-300  # keeps a uniform draw of exactly 0 from mapping to −∞
MAX_EMPTY_DRAWS = 2**17  # a support that holds 0.1% of the mass is missed so often with probability 1e-57


class Task(ABC):
    """A distribution of (x, y) whose regression function is known.

    For labels ±1 that function is the posterior η(x) = P(y = 1 | x). For a continuous outcome it is the mean
    μ(x) = E[y | x], and the methods about the posterior raise an error. In every method, `X` is an array of
    points with shape (n_points, dim).

    Attributes
    ----------
    outcome : Outcome
        The type of y.
    dim : int
        The dimension of x.
    label_noise : float
        The probability that a label is flipped.
    params : mapping
        What sets this task apart, for users' measures: its parameters, or a linear task's weights as ``params["w"]``.
    """

    outcome: ClassVar[Outcome] = BINARY
    dim: int
    label_noise: float
    params: Mapping[str, Any]

    @abstractmethod
    def clean_posterior(self, X: Array) -> Array:
        """η before labels are flipped."""

    @abstractmethod
    def draw(self, u: Array) -> tuple[Array, Array]:
        """Points and their outcomes, from rows of dim + 1 uniforms. A label is True or False, and not yet flipped.

        Rows that fall outside the support are left out.

        Parameters
        ----------
        u : ndarray of shape (n_rows, dim + 1)
            Uniform numbers in [0, 1).
        """

    @abstractmethod
    def charts(self) -> list[Parametrisation]:
        """Maps from the unit cube whose masses add up to the marginal; none if it is discrete or only sampled."""

    @abstractmethod
    def window(self) -> Array:
        """The lower and upper corner of a box worth drawing."""

    @property
    def uniforms(self) -> int:
        """How many uniform numbers make a point and its outcome."""
        return self.dim + 1

    def points(self, u: Array) -> tuple[Array, Array]:
        """The points that `draw` gives, each with what is left for its outcome.

        Parameters
        ----------
        u : ndarray of shape (n_rows, dim + 1)
            Uniform numbers in [0, 1).
        """
        return self.draw(u)

    def atoms(self) -> tuple[Array, Array] | None:
        """The points of a discrete marginal, and their probabilities."""
        return None

    def log_density(self, X: Array) -> Array | None:
        """The marginal's log density before any support restricts it, if it has a known one."""
        return None

    def exact_bayes_risk(self) -> float | None:
        """The mean of `pointwise_bayes_risk`, or None if that needs an integration rule."""
        return None

    def linear_risks(self, weights: Array, intercept: float) -> tuple[float, float] | None:
        """The excess risk and the excess loss of f(x) = weights·x + intercept, or None if they have no exact form.

        The loss is the hinge for labels, and the squared loss for a continuous outcome.

        Parameters
        ----------
        weights : ndarray of shape (dim,)
            The predictor's weights.
        intercept : float
            Its intercept.
        """
        return None

    def inside(self, X: Array) -> Array:
        """Whether each point meets the condition on the support."""
        return np.ones(len(X), bool)

    def checked_posterior(self, X: Array) -> Array:
        """`clean_posterior` at points of the support, where it must be a probability."""
        return probabilities(self.clean_posterior(X), X, "x", "eta")

    def posterior(self, X: Array, checked: bool = True) -> Array:
        """η(x), label noise included. Outside the support it means nothing, and is not to be checked.

        Parameters
        ----------
        checked : bool, default=True
            Whether to refuse values outside [0, 1].
        """
        clean = self.checked_posterior(X) if checked else self.clean_posterior(X)
        return self.label_noise + (1 - 2 * self.label_noise) * clean

    def regression_function(self, X: Array, checked: bool = True) -> Array:
        """What a learner has to find: η(x) for labels, and the mean μ(x) for a continuous outcome.

        Parameters
        ----------
        checked : bool, default=True
            Whether to refuse impossible values.
        """
        return self.posterior(X, checked)

    def mean(self, X: Array) -> Array:
        """E[y | x], which is 2η(x) − 1 for labels."""
        return 2 * self.posterior(X) - 1

    def noise_variance(self, X: Array) -> Array:
        """Var[y | x], which is 4η(x)(1 − η(x)) for labels."""
        return 1 - self.mean(X) ** 2

    def pointwise_bayes_risk(self, X: Array) -> Array:
        """The least risk at each point: min(η, 1 − η) for labels, and the noise variance for a continuous outcome."""
        eta = self.posterior(X)
        return np.minimum(eta, 1 - eta)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """X and y. With the same generator state, a smaller sample is a prefix of a larger one.

        Parameters
        ----------
        size : int
            The number of points.
        rng : Generator
            The source of all their randomness.
        """
        X = np.empty((size, self.dim))
        y: Array = np.empty(size, self.outcome.dtype)
        filled, tried = 0, 0
        while filled < size:
            batch = min(max(size, tried), max(BATCH_ENTRIES // self.dim, 256))
            points, outcomes = self.draw(rng.random((batch, self.dim + 1)))
            kept = min(len(points), size - filled)
            X[filled : filled + kept], y[filled : filled + kept] = points[:kept], outcomes[:kept]
            filled, tried = filled + kept, tried + batch
            if filled == 0 and tried > 2 * MAX_EMPTY_DRAWS:
                raise ConfigError("the support is empty; it must hold on more of the marginal", "support")
        return X, self._observed(y, rng)

    def _observed(self, y: Array, rng: np.random.Generator) -> Array:
        """Turn clean labels of 0 and 1 into noisy ones of ±1, in place."""
        if self.label_noise:  # the flips have their own stream, so points rejected by a support do not move them
            y ^= rng.spawn(1)[0].random(len(y)) < self.label_noise
        y *= 2
        y -= 1
        return y


class RegressionTask(Task):
    """y = μ(x) + σ(x) · ε, where ε has mean 0 and variance 1.

    ε is normal or, given `noise_df`, Student's t with that many degrees of freedom, scaled.
    """

    outcome = CONTINUOUS
    label_noise = 0.0
    noise_df: float | None

    @abstractmethod
    def points(self, u: Array) -> tuple[Array, Array]:
        """Points from rows of dim + 1 uniforms, each with its row's last uniform, which is left for the outcome."""

    @abstractmethod
    def unchecked_mean(self, X: Array) -> Array:
        """μ, which may be NaN outside the support."""

    @abstractmethod
    def unchecked_noise(self, X: Array) -> Array:
        """σ, which may be NaN outside the support."""

    def regression_function(self, X: Array, checked: bool = True) -> Array:
        return self.mean(X) if checked else self.unchecked_mean(X)

    def mean(self, X: Array) -> Array:
        mean = self.unchecked_mean(X)
        _require(np.abs(mean) <= MAX_NUMBER, "the mean must be a finite number", mean, X, "x", "mean")
        return mean

    def noise_sd(self, X: Array) -> Array:
        sd = self.unchecked_noise(X)
        _require(
            (sd >= 0) & (sd <= MAX_NUMBER), "the noise's standard deviation must be 0 or more", sd, X, "x", "noise"
        )
        return sd

    def noise_variance(self, X: Array) -> Array:
        return self.noise_sd(X) ** 2

    def pointwise_bayes_risk(self, X: Array) -> Array:
        return self.noise_variance(X)

    def clean_posterior(self, X: Array) -> Array:
        raise ValueError("a task with a continuous outcome has no posterior; use its mean(X) and noise_variance(X)")

    def draw(self, u: Array) -> tuple[Array, Array]:
        X, last = self.points(u)
        return X, self.mean(X) + self.noise_sd(X) * self.standard_noise(special.ndtri(np.maximum(last, TINY)))

    def standard_noise(self, z: Array) -> Array:
        """ε at the same quantiles as these standard normals, so that a sweep over `noise_df` is paired."""
        if self.noise_df is None:
            return z
        lower_tail = special.stdtrit(self.noise_df, special.ndtr(-np.abs(z)))  # the lower tail keeps its digits
        return np.copysign(lower_tail, z) * np.sqrt(1 - 2 / self.noise_df)

    def _observed(self, y: Array, rng: np.random.Generator) -> Array:
        return y


def _require(valid: Array, rule: str, values: Array, points: Array, variable: str, key: str) -> None:
    """Raise an error that shows the worst value that is not valid, and the point at which it arose."""
    if not valid.all():
        worst = np.abs(values[~valid] - 0.5).argmax()
        found, point = values[~valid][worst], np.round(points[~valid][worst], 4)
        shown = "NaN" if np.isnan(found) else f"{found:.6g}"
        place = point[:4].tolist() if point.ndim else point
        raise ConfigError(f"{rule}, but is {shown} at {variable} = {place}", key)


def probabilities(eta: Array, points: Array, variable: str, key: str) -> Array:
    """η at some values of a variable, or an error at the config key if it is not a probability there."""
    _require(
        np.abs(eta - 0.5) <= 0.5 + 1e-12,
        "η must lie in [0, 1], as the probability of the label +1",
        eta,
        points,
        variable,
        key,
    )
    return np.clip(eta, 0, 1)


def normal_axis(s: Array) -> tuple[Array, Array]:
    """Stretch [0, 1] over a normal's range, closest together in the middle: z and dz/ds."""
    scale = NORMAL_REACH / np.sinh(2)
    return scale * np.sinh(4 * s - 2), 4 * scale * np.cosh(4 * s - 2)


def normal_chart(s: Array) -> tuple[Array, Array]:
    """The chart of a standard normal."""
    z, stretch = normal_axis(s)
    return z, (stretch * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)).prod(axis=1)
