"""Distributions of x for `posterior` families. Their numbers may be formulas in a task's parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from scipy import special

from mtlsim.arrays import Array
from mtlsim.families.task import Chart, normal_chart
from mtlsim.formula import NumberOrFormula, evaluate
from mtlsim.validation import MAX_DIMENSION, ConfigError, Dimension, Section, at_key, listed, to_number

TINY = 1e-300  # keeps a uniform draw of exactly 0 from mapping to −∞


# One entry, or a scalar, stands for every coordinate.
Vector = Annotated[list[NumberOrFormula], BeforeValidator(listed), Field(min_length=1, max_length=MAX_DIMENSION)]


@dataclass(frozen=True)
class Marginal:
    quantile: Callable[[Array], Array]
    chart: Chart
    window: Array


def covariance_root(cov: Any, dim: int) -> Array:
    """The Cholesky factor of a variance, a diagonal or a matrix."""
    try:
        matrix = np.vectorize(to_number, otypes=[float])(np.array(cov, dtype=object))
    except ValueError as error:
        raise ConfigError(f"every entry {error}", "cov") from None
    if matrix.shape not in ((), (dim,), (dim, dim)):
        raise ConfigError(f"must be a variance, {dim} variances or a {dim} × {dim} matrix", "cov")
    if matrix.ndim < 2:
        matrix = np.eye(dim) * matrix
    if not np.allclose(matrix, matrix.T, atol=0):
        raise ConfigError("the covariance is not symmetric", "cov")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    if scale.min() == 0 or np.linalg.eigvalsh(matrix / np.outer(scale, scale)).min() < 1e-12:
        raise ConfigError("the covariance is not positive definite", "cov")
    return np.linalg.cholesky(matrix)


class _Spec(Section):
    dim: Dimension | None = None

    def _vectors(self, names: Mapping[str, float], *keys: str, dim: int = 1) -> list[Array]:
        dim = self.dim or max(dim, *(len(getattr(self, key)) for key in keys))
        vectors = []
        for key in keys:
            entries = getattr(self, key)
            if len(entries) not in (1, dim):
                raise ConfigError(f"has {len(entries)} entries, but the marginal has {dim} dimensions", key)
            with at_key(key):
                vectors.append(np.broadcast_to([evaluate(entry, names) for entry in entries], dim))
        return vectors


def _box(low: Array, high: Array) -> Array:
    if (low >= high).any():
        raise ConfigError(f"must be below high, but {low.tolist()} is not below {high.tolist()}", "low")
    return np.array([low, high])


def _positive(values: Array, key: str) -> Array:
    if (values <= 0).any():
        raise ConfigError(f"must be positive, not {values.min():g}", key)
    return values


class Uniform(_Spec):
    kind: Literal["uniform"]
    low: Vector
    high: Vector

    def build(self, names: Mapping[str, float]) -> Marginal:
        low, high = self._vectors(names, "low", "high")

        def quantile(u: Array) -> Array:
            return low + (high - low) * u

        return Marginal(quantile, lambda s: (quantile(s), np.ones(len(s))), _box(low, high))


class Normal(_Spec):
    kind: Literal["normal"]
    mean: Vector = Field(default=[0.0])
    sd: Vector = Field(default=[1.0])
    cov: Any = None

    def build(self, names: Mapping[str, float]) -> Marginal:
        mean, sd = self._vectors(names, "mean", "sd", dim=len(self.cov) if isinstance(self.cov, list) else 1)
        if self.cov is not None and self.sd != [1.0]:
            raise ConfigError("give either sd or cov, not both", "cov")
        root = np.diag(_positive(sd, "sd")) if self.cov is None else covariance_root(self.cov, len(mean))

        def chart(s: Array) -> tuple[Array, Array]:
            z, mass = normal_chart(s)
            return mean + z @ root.T, mass

        reach = 3 * np.linalg.norm(root, axis=1)
        return Marginal(lambda u: mean + scaled_normal(u, root), chart, np.array([mean - reach, mean + reach]))


class Beta(_Spec):
    kind: Literal["beta"]
    a: Vector
    b: Vector
    low: Vector = Field(default=[0.0])
    high: Vector = Field(default=[1.0])

    def build(self, names: Mapping[str, float]) -> Marginal:
        a, b, low, high = self._vectors(names, "a", "b", "low", "high")
        a, b = _positive(a, "a"), _positive(b, "b")

        def quantile(u: Array) -> Array:
            return low + (high - low) * special.betaincinv(a, b, u)

        def chart(s: Array) -> tuple[Array, Array]:
            # Slowing down at the ends tames both an infinite density and an infinite slope of the quantile.
            return quantile(s**2 * (3 - 2 * s)), (6 * s * (1 - s)).prod(axis=1)

        return Marginal(quantile, chart, _box(low, high))


def scaled_normal(u: Array, root: Array) -> Array:
    """Centred normal points from uniforms. Each row is summed alone, so prefixes agree to the last bit."""
    return np.einsum("ij,kj->ik", special.ndtri(np.maximum(u, TINY)), root)


MarginalSpec = Annotated[Uniform | Normal | Beta, Field(discriminator="kind")]
