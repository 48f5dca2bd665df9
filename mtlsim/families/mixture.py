"""Families whose two classes are mixtures of Gaussians, rotated and shifted for each task."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import logsumexp, softmax

from mtlsim.arrays import Array
from mtlsim.families.generators import Tasks, are_random, names_and_templates, task_settings
from mtlsim.families.marginals import (
    checked_dimension,
    covariance_entries,
    covariance_root,
    names_in_covariance,
    scaled_normal,
)
from mtlsim.families.scope import Names, OrFormula, evaluate_keys, names_in, read_points
from mtlsim.families.spec import Context, FamilySection
from mtlsim.families.task import NORMAL_REACH, LabelNoise, Parametrisation, Task, normal_axis, normal_chart
from mtlsim.validation import ConfigError, Dimension, Number, Positive, Section, at_key, listed, parse

Prior = Annotated[Number, Field(gt=0, lt=1)]


@dataclass(frozen=True)
class MixtureTask(Task):
    """Components with their probabilities, means, covariance roots and classes.

    They are rotated and shifted on first use, since in many dimensions that takes time and memory for each task.
    """

    weights: Array
    family_means: Array
    family_roots: Array
    positive: Array
    params: Mapping[str, Any]
    label_noise: float
    dim: int

    @cached_property
    def means(self) -> Array:
        return self.family_means @ _rotation(self.params["rotate"], self.dim).T + self.params["shift"]

    @cached_property
    def roots(self) -> Array:
        degrees = self.params["rotate"]
        return _rotation(degrees, self.dim) @ self.family_roots if degrees else self.family_roots

    def log_density(self, X: Array) -> Array:
        return logsumexp(self._log_densities(X), axis=0)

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

    def charts(self) -> list[Parametrisation]:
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
    weights: list[OrFormula[Positive]] | None = None

    def names(self) -> set[str]:
        """The names that the class's formulas need."""
        return names_in(self.means) - {"i", "d"} | (names_in_covariance(self.cov) | names_in(self.weights)) - {"d"}

    def components(self, dim: int, dim_given: bool, names: Names) -> tuple[Array, Array, Array]:
        """The probability within the class, the mean and the covariance root of each component."""
        count, names = len(self.means), {**names, "d": dim}
        with at_key("means"):
            means = read_points(self.means, dim, dim_given, names, "mean")
        own = np.array(self.cov, dtype=object).ndim == 3
        if own and len(self.cov) != count:
            raise ConfigError(f"has {len(self.cov)} matrices for {count} means", "cov")
        roots = [covariance_root(covariance_entries(cov, dim, names), dim) for cov in (self.cov if own else [self.cov])]
        roots = [np.diag(root) if root.ndim == 1 else root for root in roots] * (1 if own else count)
        weights = np.ones(count) if self.weights is None else np.array(evaluate_keys(self, names, "weights").weights)
        if len(weights) != count:
            raise ConfigError(f"has {len(weights)} entries for {count} means", "weights")
        return weights / weights.sum(), means, np.array(roots)


class _Placement(Section):
    rotate: OrFormula[Number] = 0.0
    shift: Annotated[list[OrFormula[Number]], BeforeValidator(listed)] = Field(default=[0.0])
    prior: OrFormula[Prior]
    label_noise: OrFormula[LabelNoise]


class MixtureFamily(FamilySection):
    """`kind: gaussian_mixture`. Its keys are in docs/families.md."""

    kind: Literal["gaussian_mixture"]
    dim: OrFormula[Dimension] | None = None
    prior: OrFormula[Prior] = 0.5
    positive: Mixture
    negative: Mixture
    label_noise: OrFormula[LabelNoise] = 0.0
    tasks: Tasks

    @property
    def random_tasks(self) -> bool:
        return are_random(self.tasks)

    def _names(self) -> set[str]:
        in_rule, tasks = names_and_templates(self.tasks)
        after_dim = in_rule | names_in([self.prior, self.label_noise, tasks])
        return names_in(self.dim) | after_dim - {"d"} | self.positive.names() | self.negative.names()

    def _build(self, context: Context) -> list[Task]:
        means = self.positive.means + self.negative.means
        dim = evaluate_keys(self, context.names, "dim").dim
        with at_key("positive.means.0"):
            dim = checked_dimension(dim or next((len(mean) for mean in means if isinstance(mean, list)), 1))
        context = context.with_dimension(dim)
        shared = evaluate_keys(self, context.names, "prior", "label_noise")
        classes = []
        for name in ("positive", "negative"):
            with at_key(name):
                classes.append(getattr(self, name).components(dim, self.dim is not None, context.names))
        weights, centres, roots = (np.concatenate(pair) for pair in zip(*classes, strict=True))
        positive = np.arange(len(weights)) < len(self.positive.means)

        tasks: list[Task] = []
        for key, own in task_settings(self.tasks, context):
            with at_key(key):
                place = parse(_Placement, {"prior": shared.prior, "label_noise": shared.label_noise} | own)
                place = evaluate_keys(place, context.names, *own)
            if len(place.shift) not in (1, dim):
                raise ConfigError(
                    f"has {len(place.shift)} entries, but the family has {dim} dimensions", f"{key}.shift"
                )
            if place.rotate and dim == 1:
                raise ConfigError("needs two dimensions or more", f"{key}.rotate")
            shares = weights * np.where(positive, place.prior, 1 - place.prior)
            params = {**context.params, **dict(place)}
            tasks.append(MixtureTask(shares, centres, roots, positive, params, place.label_noise, dim))
        return tasks

    def _check(self, context: Context) -> None:
        self._build(context)
        self._check_unused_params()


def _rotation(degrees: float, dim: int) -> Array:
    """Anticlockwise about the origin, in the plane of x1 and x2."""
    turn = np.eye(dim)
    if degrees:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turn[:2, :2] = [[cos, -sin], [sin, cos]]
    return turn
