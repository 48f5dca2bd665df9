"""Distributions of x for `posterior` and `regression` families. Their numbers may be formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from scipy import special

from mtlsim.arrays import Array
from mtlsim.families.scope import Names, OrFormula, evaluate_keys, names_in, over_index, read_points
from mtlsim.families.task import TINY, Parametrisation, normal_chart
from mtlsim.formula import NumberOrFormula, evaluate, formula, number_or_formula
from mtlsim.validation import MAX_DIMENSION, ConfigError, Count, Dimension, Section, at_key, listed

MAX_ATOMS = 100_000


# One entry, or a scalar, stands for every coordinate.
Vector = Annotated[list[NumberOrFormula], BeforeValidator(listed), Field(min_length=1, max_length=MAX_DIMENSION)]


@dataclass(frozen=True)
class Marginal:
    """A distribution of x. It has a chart and a density, or else atoms with their probabilities."""

    quantile: Callable[[Array], Array]
    window: Array
    chart: Parametrisation | None = None
    log_density: Callable[[Array], Array] | None = None
    atoms: tuple[Array, Array] | None = None


def covariance_entries(cov: Any, dim: int, names: Names) -> Array:
    """A matrix, a diagonal or a variance, from numbers or formulas.

    One formula that uses j gives the matrix's entry (i, j). Any other gives the variance of coordinate i.
    """
    with at_key("cov"):
        if isinstance(cov, str):
            return _formula_entries(cov, np.arange(1.0, dim + 1), names)
        try:
            number = np.vectorize(lambda entry: evaluate(number_or_formula(entry), names), otypes=[float])
            matrix = number(np.array(cov, dtype=object))
        except ConfigError:
            raise
        except ValueError as error:
            raise ConfigError(f"every entry {error}") from None
        if matrix.shape not in ((), (dim,), (dim, dim)):
            raise ConfigError(f"must be a variance, {dim} variances or a {dim} × {dim} matrix")
        return matrix


def names_in_covariance(cov: Any) -> set[str]:
    return names_in(cov) - ({"i", "j"} if isinstance(cov, str) else set())


def _formula_entries(cov: str, coordinates: Array, names: Names) -> Array:
    formula(cov).require([*names, "i", "j"])
    if "j" not in names_in(cov):
        return over_index(cov, "i", coordinates, names)
    matrix = formula(cov)({**names, "i": coordinates[:, None], "j": coordinates})
    matrix = np.broadcast_to(matrix, (len(coordinates), len(coordinates)))
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise ConfigError(f"the formula {cov!r} is not finite at i = {i}, j = {j}")
    is_diagonal = np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())
    return matrix.diagonal() if is_diagonal else matrix


def covariance_root(matrix: Array, dim: int) -> Array:
    """The Cholesky factor of a matrix or, for a variance or a diagonal, the standard deviations."""
    not_definite = ConfigError("the covariance is not positive definite", "cov")
    if matrix.ndim < 2:
        if matrix.min() <= 0:
            raise not_definite
        return np.sqrt(np.broadcast_to(matrix, dim))
    if not np.allclose(matrix, matrix.T, atol=0):
        raise ConfigError("the covariance is not symmetric", "cov")
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise not_definite from None
    if (root.diagonal() ** 2 < 1e-12 * matrix.diagonal()).any():  # singular but for rounding
        raise not_definite
    return root


class _Spec(Section):
    dim: OrFormula[Dimension] | None = None

    def names(self) -> set[str]:
        """The names that the marginal's formulas need."""
        return names_in(self)

    def build(self, names: Names) -> Marginal:
        """The distribution, given a task's parameters and the study's variables."""
        return evaluate_keys(self, names, "dim")._build(names)

    def _build(self, names: Names) -> Marginal:
        raise NotImplementedError

    def _vectors(self, names: Names, *keys: str, dim: int = 1) -> list[Array]:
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
    """Uniform on a box."""

    kind: Literal["uniform"]
    low: Vector
    high: Vector

    def _build(self, names: Names) -> Marginal:
        low, high = self._vectors(names, "low", "high")

        def quantile(u: Array) -> Array:
            return low + (high - low) * u

        def log_density(X: Array) -> Array:
            return np.where(((low <= X) & (high >= X)).all(axis=1), -np.log(high - low).sum(), -np.inf)

        return Marginal(quantile, _box(low, high), lambda s: (quantile(s), np.ones(len(s))), log_density)


class Normal(_Spec):
    """Normal, with standard deviations or a covariance."""

    kind: Literal["normal"]
    mean: Vector = Field(default=[0.0])
    sd: Vector = Field(default=[1.0])
    cov: Any = None

    def names(self) -> set[str]:
        return names_in([self.dim, self.mean, self.sd]) | names_in_covariance(self.cov)

    def _build(self, names: Names) -> Marginal:
        mean, sd = self._vectors(names, "mean", "sd", dim=len(self.cov) if isinstance(self.cov, list) else 1)
        if "j" in names_in(self.cov) and isinstance(self.cov, str) and len(mean) == 1 and self.dim is None:
            raise ConfigError("is needed, since a formula for `cov` does not give the dimension", "dim")
        if self.cov is not None and self.sd != [1.0]:
            raise ConfigError("give either sd or cov, not both", "cov")
        if self.cov is None:
            return normal(mean, _positive(sd, "sd"))
        return normal(mean, covariance_root(covariance_entries(self.cov, len(mean), names), len(mean)))


class Beta(_Spec):
    """Independent beta distributions, stretched over a box."""

    kind: Literal["beta"]
    a: Vector
    b: Vector
    low: Vector = Field(default=[0.0])
    high: Vector = Field(default=[1.0])

    def _build(self, names: Names) -> Marginal:
        a, b, low, high = self._vectors(names, "a", "b", "low", "high")
        a, b = _positive(a, "a"), _positive(b, "b")

        def quantile(u: Array) -> Array:
            return low + (high - low) * special.betaincinv(a, b, u)

        def chart(s: Array) -> tuple[Array, Array]:
            # Slowing down at the ends tames both an infinite density and an infinite slope of the quantile.
            return quantile(s**2 * (3 - 2 * s)), (6 * s * (1 - s)).prod(axis=1)

        def log_density(X: Array) -> Array:
            s = (X - low) / (high - low)
            terms = special.xlogy(a - 1, s) + special.xlog1py(b - 1, -s) - special.betaln(a, b) - np.log(high - low)
            return np.where(((s >= 0) & (s <= 1)).all(axis=1), terms.sum(axis=1), -np.inf)

        return Marginal(quantile, _box(low, high), chart, log_density)


class Discrete(_Spec):
    """Finitely many points: listed, or `count` of them from formulas in their number `j`."""

    kind: Literal["discrete"]
    points: Annotated[list[Any], BeforeValidator(listed), Field(min_length=1, max_length=MAX_ATOMS)]
    weights: Annotated[list[NumberOrFormula], BeforeValidator(listed), Field(min_length=1)] = Field(default=[1.0])
    count: OrFormula[Annotated[Count, Field(le=MAX_ATOMS)]] | None = None

    def names(self) -> set[str]:
        local = {"i", "d"} if self.count is None else {"i", "d", "j"}
        return names_in([self.dim, self.count]) | names_in(self.points) - local | names_in(self.weights) - {"j"}

    def _build(self, names: Names) -> Marginal:
        count = evaluate_keys(self, names, "count").count
        with at_key("points"):
            points = self._listed(names) if count is None else self._generated(count, names)
        with at_key("weights"):
            masses = self._masses(len(points), names)
        points, masses = points[masses > 0], masses[masses > 0]
        edges = np.cumsum(masses)[:-1]
        low, high = points.min(axis=0), points.max(axis=0)
        margin = np.where(high > low, 0.1 * (high - low), 1)
        window = np.array([low - margin, high + margin])
        return Marginal(lambda u: points[np.searchsorted(edges, u[:, 0], "right")], window, atoms=(points, masses))

    def _listed(self, names: Names) -> Array:
        dim = self.dim or next((len(point) for point in self.points if isinstance(point, list)), 1)
        return read_points(self.points, checked_dimension(dim), True, names, "point")

    def _generated(self, count: int, names: Names) -> Array:
        dim = checked_dimension(self.dim or len(self.points))
        if len(self.points) not in (1, dim) or any(isinstance(entry, list) for entry in self.points):
            raise ConfigError("with `count`, give one formula in j for each coordinate, or one for all")
        entries = self.points * (dim // len(self.points))
        columns = [_for_each_atom(entry, count, {**names, "i": i + 1, "d": dim}) for i, entry in enumerate(entries)]
        return np.column_stack(columns)

    def _masses(self, count: int, names: Names) -> Array:
        if len(self.weights) == 1:
            weights = _for_each_atom(self.weights[0], count, names)
        elif len(self.weights) == count:
            weights = np.array([evaluate(entry, {**names, "j": j + 1}) for j, entry in enumerate(self.weights)])
        else:
            raise ConfigError(f"has {len(self.weights)} entries for {count} points")
        if weights.min() < 0:
            raise ConfigError(f"must not be negative, but that of point {weights.argmin() + 1} is {weights.min():g}")
        if weights.max() == 0:
            raise ConfigError("must not all be 0")
        return weights / weights.sum()


def _for_each_atom(entry: Any, count: int, names: Names) -> Array:
    return over_index(entry, "j", np.arange(1.0, count + 1), names)


def checked_dimension(entries: int) -> int:
    """The dimension that a list of this length implies."""
    if not 1 <= entries <= MAX_DIMENSION:
        raise ConfigError(f"has {entries} entries; the limit is 1 to {MAX_DIMENSION:,}")
    return entries


def normal(mean: Array, root: Array) -> Marginal:
    """The normal with this mean, and a covariance root as `covariance_root` gives it."""
    diagonal = root.ndim == 1

    def chart(s: Array) -> tuple[Array, Array]:
        z, mass = normal_chart(s)
        return mean + (z * root if diagonal else z @ root.T), mass

    def log_density(X: Array) -> Array:
        z = (X - mean) / root if diagonal else np.linalg.solve(root, (X - mean).T).T
        volume = np.log(root if diagonal else root.diagonal()).sum() + len(mean) * np.log(2 * np.pi) / 2
        return -0.5 * np.square(z).sum(axis=1) - volume

    reach = 3 * (root if diagonal else np.sqrt(np.vecdot(root, root)))
    return Marginal(lambda u: mean + scaled_normal(u, root), np.array([mean - reach, mean + reach]), chart, log_density)


def scaled_normal(u: Array, root: Array) -> Array:
    """Centred normal points from uniforms. Each row is summed alone, so prefixes agree to the last bit."""
    z = standard_normal(u)
    return z * root if root.ndim == 1 else np.einsum("ij,kj->ik", z, root)


def standard_normal(u: Array) -> Array:
    z = np.maximum(u, TINY)
    return special.ndtri(z, out=z)


MarginalSpec = Annotated[Uniform | Normal | Beta | Discrete, Field(discriminator="kind")]
