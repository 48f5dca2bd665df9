"""What every kind of task provides: a sampler, its posterior, and charts to integrate over."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from mtlsim.arrays import Array
from mtlsim.validation import ConfigError, Number

# Maps the unit cube to points, with the mass per unit volume there (0 outside the support), up to a constant.
Chart = Callable[[Array], tuple[Array, Array]]
LabelNoise = Annotated[Number, Field(ge=0, le=1)]

NORMAL_REACH = 6.5  # standard deviations; the mass beyond is under 1e-10
BATCH_ENTRIES = 2**22


class Task(ABC):
    """A distribution over (x, y) whose posterior η(x) = P(y = 1 | x) is known."""

    dim: int
    label_noise: float

    @abstractmethod
    def clean_posterior(self, X: Array) -> Array:
        """η before labels are flipped."""

    @abstractmethod
    def draw(self, u: Array) -> tuple[Array, Array]:
        """Points and whether their clean label is positive, from rows of dim + 1 uniforms.

        Rows that fall outside the support are left out.
        """

    @abstractmethod
    def charts(self) -> list[Chart]:
        """Charts whose masses add up to the marginal."""

    @abstractmethod
    def window(self) -> Array:
        """The lower and upper corner of a box worth drawing."""

    def inside(self, X: Array) -> Array:
        return np.ones(len(X), bool)

    def checked_posterior(self, X: Array) -> Array:
        """`clean_posterior` at points of the support, where it must be a probability."""
        eta = self.clean_posterior(X)
        wrong = ~(np.abs(eta - 0.5) <= 0.5 + 1e-12)
        if wrong.any():
            value, point = eta[wrong][0], np.round(X[wrong][0, :4], 4).tolist()
            shown = "NaN" if np.isnan(value) else f"{value:.6g}"
            raise ConfigError(f"η must lie in [0, 1], but is {shown} at x = {point}", "eta")
        return np.clip(eta, 0, 1)

    def posterior(self, X: Array, checked: bool = True) -> Array:
        """η(x), label noise included. Outside the support it means nothing, and is not to be checked."""
        clean = self.checked_posterior(X) if checked else self.clean_posterior(X)
        return self.label_noise + (1 - 2 * self.label_noise) * clean

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """X and y = ±1. With the same generator state, a smaller sample is a prefix of a larger one."""
        points, labels, drawn = [np.empty((0, self.dim))], [np.empty(0, bool)], 0
        batch = size
        while drawn < size:
            X, positive = self.draw(rng.random((min(batch, BATCH_ENTRIES // self.dim), self.dim + 1)))
            points.append(X)
            labels.append(positive)
            drawn, batch = drawn + len(X), 2 * batch
        flipped = rng.spawn(1)[0].random(size) < self.label_noise
        return np.concatenate(points)[:size], np.where(np.concatenate(labels)[:size] != flipped, 1, -1)


def normal_axis(s: Array) -> tuple[Array, Array]:
    """Stretch [0, 1] over a normal's range, closest together in the middle: z and dz/ds."""
    scale = NORMAL_REACH / np.sinh(2)
    return scale * np.sinh(4 * s - 2), 4 * scale * np.cosh(4 * s - 2)


def normal_chart(s: Array) -> tuple[Array, Array]:
    """The chart of a standard normal."""
    z, stretch = normal_axis(s)
    return z, (stretch * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)).prod(axis=1)
