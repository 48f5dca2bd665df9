"""Families whose two classes are mixtures of Gaussians, rotated and shifted for each task."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import softmax

from mtlsim.arrays import Array
from mtlsim.families.generators import Tasks, expand
from mtlsim.families.marginals import covariance_root, scaled_normal
from mtlsim.families.task import NORMAL_REACH, Chart, LabelNoise, Task, normal_axis, normal_chart
from mtlsim.formula import evaluate, number_or_formula
from mtlsim.validation import (
    MAX_DIMENSION,
    ConfigError,
    Dimension,
    Number,
    Positive,
    Section,
    at_key,
    listed,
    parse,
)

Prior = Annotated[Number, Field(gt=0, lt=1)]


@dataclass(frozen=True)
class MixtureTask(Task):
    """Components with their probabilities, means, covariance roots and classes."""

    weights: Array
    means: Array
    roots: Array
    positive: Array
    label_noise: float
    dim: int

    def _log_densities(self, X: Array) -> Array:
        distances = [
            np.square((X - mean) @ np.linalg.inv(root).T).sum(axis=1)
            for mean, root in zip(self.means, self.roots, strict=True)
        ]
        scale = np.log(self.weights) - np.linalg.slogdet(self.roots)[1] - self.dim * np.log(2 * np.pi) / 2
        return scale[:, None] - 0.5 * np.array(distances)

    def clean_posterior(self, X: Array) -> Array:
        return softmax(self._log_densities(X), axis=0)[self.positive].sum(axis=0)

    def draw(self, u: Array) -> tuple[Array, Array]:
        component = np.searchsorted(np.cumsum(self.weights)[:-1], u[:, -1], side="right")
        X = self.means[component]
        for k, root in enumerate(self.roots):
            X[component == k] += scaled_normal(u[component == k, :-1], root)
        return X, self.positive[component]

    def charts(self) -> list[Chart]:
        low, high = self._box(NORMAL_REACH)
        narrowest = np.linalg.svd(self.roots, compute_uv=False).min()
        # One chart serves components that overlap; narrow or distant ones each need their own.
        if (high - low).max() > 2 * NORMAL_REACH * narrowest * 2:
            return [partial(self._component_chart, k) for k in range(len(self.weights))]

        def chart(s: Array) -> tuple[Array, Array]:
            z, stretch = normal_axis(s)
            X = (low + high) / 2 + z * (high - low) / (2 * NORMAL_REACH)
            return X, np.exp(self._log_densities(X)).sum(axis=0) * stretch.prod(axis=1)

        return [chart]

    def window(self) -> Array:
        return self._box(3)

    def _component_chart(self, k: int, s: Array) -> tuple[Array, Array]:
        z, mass = normal_chart(s)
        return self.means[k] + z @ self.roots[k].T, self.weights[k] * mass

    def _box(self, deviations: float) -> Array:
        reach = deviations * np.linalg.norm(self.roots, axis=2)
        return np.array([(self.means - reach).min(axis=0), (self.means + reach).max(axis=0)])


class Mixture(Section):
    """One class. `cov` is shared by the components, or is a list of matrices with one for each."""

    means: Annotated[list[Any], BeforeValidator(listed), Field(min_length=1, max_length=1000)]
    cov: Any
    weights: list[Positive] | None = None

    def components(self, dim: int, dim_given: bool) -> tuple[Array, Array, Array]:
        count = len(self.means)
        if count > 1 and all(isinstance(mean, int | float) for mean in self.means) and (count == dim or not dim_given):
            raise ConfigError(f"is ambiguous: write one mean as [{self.means}], or each as its own list", "means")
        means = []
        for k, mean in enumerate(self.means):
            with at_key(f"means.{k}"):
                entries = mean if isinstance(mean, list) else [mean] * dim
                if len(entries) != dim:
                    raise ConfigError(f"has {len(entries)} entries, but the family has {dim} dimensions")
                means.append([evaluate(number_or_formula(x), {"i": i + 1, "d": dim}) for i, x in enumerate(entries)])
        own = np.array(self.cov, dtype=object).ndim == 3
        if own and len(self.cov) != count:
            raise ConfigError(f"has {len(self.cov)} matrices for {count} means", "cov")
        roots = [covariance_root(cov, dim) for cov in self.cov] if own else [covariance_root(self.cov, dim)] * count
        weights = np.ones(count) if self.weights is None else np.array(self.weights)
        if len(weights) != count:
            raise ConfigError(f"has {len(weights)} entries for {count} means", "weights")
        return weights / weights.sum(), np.array(means), np.array(roots)


class _Placement(Section):
    rotate: Number = 0.0
    shift: Annotated[list[Number], BeforeValidator(listed)] = Field(default=[0.0])
    prior: Prior
    label_noise: LabelNoise


class MixtureFamily(Section):
    kind: Literal["gaussian_mixture"]
    dim: Dimension | None = None
    prior: Prior = 0.5
    positive: Mixture
    negative: Mixture
    label_noise: LabelNoise = 0.0
    tasks: Tasks

    def build(self) -> list[Task]:
        means = self.positive.means + self.negative.means
        dim = self.dim or next((len(mean) for mean in means if isinstance(mean, list)), 1)
        if not 1 <= dim <= MAX_DIMENSION:
            raise ConfigError(f"has {dim} entries; the limit is 1 to {MAX_DIMENSION:,}", "positive.means.0")
        classes = []
        for name in ("positive", "negative"):
            with at_key(name):
                classes.append(getattr(self, name).components(dim, self.dim is not None))
        weights, centres, roots = (np.concatenate(pair) for pair in zip(*classes, strict=True))
        positive = np.arange(len(weights)) < len(self.positive.means)

        tasks: list[Task] = []
        for key, own in expand(self.tasks):
            place = parse(_Placement, {"prior": self.prior, "label_noise": self.label_noise} | own, key)
            if len(place.shift) not in (1, dim):
                raise ConfigError(
                    f"has {len(place.shift)} entries, but the family has {dim} dimensions", f"{key}.shift"
                )
            if place.rotate and dim == 1:
                raise ConfigError("needs two dimensions or more", f"{key}.rotate")
            turn = _rotation(place.rotate, dim)
            shares = weights * np.where(positive, place.prior, 1 - place.prior)
            turned = turn @ roots if place.rotate else roots
            tasks.append(MixtureTask(shares, centres @ turn.T + place.shift, turned, positive, place.label_noise, dim))
        return tasks

    def check(self) -> None:
        self.build()


def _rotation(degrees: float, dim: int) -> Array:
    """Anticlockwise about the origin, in the plane of x1 and x2."""
    turn = np.eye(dim)
    if degrees:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turn[:2, :2] = [[cos, -sin], [sin, cos]]
    return turn
