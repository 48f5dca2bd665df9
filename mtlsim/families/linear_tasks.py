"""Tasks in which x is normal with mean 0, and the regression function depends on u = w·x + intercept alone."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families.links import Link, LinkIntegrals, excess_risks, normal_expectation
from mtlsim.families.marginals import Marginal, normal, scaled_normal, standard_normal
from mtlsim.families.scope import COORDINATE, Names, at_points
from mtlsim.families.task import Parametrisation, RegressionTask, Task, probabilities
from mtlsim.families.weights import DrawnWeights
from mtlsim.formula import Formula
from mtlsim.losses import HINGE


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The truth behind all the tasks of a linear family, as read-only arrays with a row for each task."""

    drawn: DrawnWeights
    intercepts: Array
    roots: list[Array]  # of the distinct covariances: standard deviations, or lower Cholesky factors
    root_index: Array  # each task's position among them
    params: Names  # the family's shared parameters

    @property
    def weights(self) -> Array:
        return self.drawn.W

    @property
    def basis(self) -> Array | None:
        """Orthonormal columns that span the true subspace, under `rule: subspace`."""
        return self.drawn.common.get("basis")

    @cached_property
    def standard(self) -> bool:
        """Whether every covariance is the identity."""
        return all(root.ndim == 1 and (root == 1).all() for root in self.roots)

    def whitened(self, weights: Array) -> Array:
        """Each task's row of weights, as weights on the standard normal z for which that task's x = root · z."""
        if len(self.roots) == 1:
            return _whitened(weights, self.roots[0])
        return np.array([_whitened(row, self.roots[k]) for row, k in zip(weights, self.root_index, strict=True)])

    def squared_errors(self, weights: Array, intercepts: Array) -> Array:
        """E(f_t(x) − u_t)² for each task's linear predictor: under `link: identity`, its excess risk."""
        errors = self.whitened(weights - self.weights)
        return np.vecdot(errors, errors) + (intercepts - self.intercepts) ** 2

    def angles(self, rows: list[int], columns: list[int]) -> Array:
        """Degrees between some tasks' weight vectors, in the first task's metric; NaN for a vector of zeros."""

        def directions(tasks: list[int]) -> Array:
            vectors = _whitened(self.weights[tasks], self.roots[0])
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            return vectors / np.where(lengths > 0, lengths, np.nan)

        return np.degrees(np.arccos(np.clip(directions(rows) @ directions(columns).T, -1, 1)))


def _whitened(weights: Array, root: Array) -> Array:
    return weights * root if root.ndim == 1 else weights @ root


def along_and_across(fitted: Array, true: Array) -> tuple[Array, Array]:
    """For each row of whitened weights, its component along that row of the true ones, and the length of the rest."""
    lengths = np.sqrt(np.vecdot(true, true))[:, None]
    directions = true / np.where(lengths > 0, lengths, 1)
    along = np.vecdot(fitted, directions)
    # From the remainder, not by Pythagoras, which would lose half the digits of a small angle.
    rest = fitted - along[:, None] * directions
    return along, np.sqrt(np.vecdot(rest, rest))


class LinearTask(Task):
    """Row t of a model. It computes nothing until asked, since a family may have 100,000 tasks."""

    def __init__(self, model: LinearModel, t: int) -> None:
        self.model, self.t = model, t
        self.w, self.intercept = model.weights[t], float(model.intercepts[t])
        self.root, self.dim = model.roots[model.root_index[t]], len(self.w)

    @cached_property
    def params(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"intercept": self.intercept, **self.model.params, **self.model.drawn.params(self.t)}

    @cached_property
    def marginal(self) -> Marginal:
        return normal(np.zeros(self.dim), self.root)

    @cached_property
    def scale(self) -> float:
        """The standard deviation of u."""
        return float(np.linalg.norm(_whitened(self.w, self.root)))

    def projection(self, X: Array) -> Array:
        """u. Each row is summed alone, so prefixes of a sample agree to the last bit."""
        return np.einsum("ij,j->i", X, self.w) + self.intercept

    @abstractmethod
    def along_projection(self, u: Array) -> Array:
        """The regression function, at these values of u."""

    def charts(self) -> list[Parametrisation]:
        assert self.marginal.chart is not None
        return [self.marginal.chart]

    def window(self) -> Array:
        return self.marginal.window

    def log_density(self, X: Array) -> Array:
        assert self.marginal.log_density is not None
        return self.marginal.log_density(X)

    def _correlated(self, Z: Array) -> Array:
        """Rows of x from rows of standard normals, which may be overwritten."""
        if self.root.ndim == 2:
            return Z @ self.root.T
        if not self.model.standard:
            Z *= self.root
        return Z


class LinearClassificationTask(LinearTask):
    """η = link(u). Under a `listed_cov`, points are computed row by row, as stored studies had them."""

    def __init__(self, model: LinearModel, t: int, link: Link, label_noise: float, listed_cov: bool) -> None:
        super().__init__(model, t)
        self.link, self.label_noise, self.listed_cov = link, label_noise, listed_cov

    @cached_property
    def integrals(self) -> LinkIntegrals:
        return LinkIntegrals(self.link, self.scale, self.label_noise, self.intercept)

    def along_projection(self, u: Array) -> Array:
        return self.integrals.posterior(u)

    def clean_posterior(self, X: Array) -> Array:
        return self.link(self.projection(X))

    def checked_posterior(self, X: Array) -> Array:
        u = self.projection(X)
        return probabilities(self.link(u), u, "u", "link")

    def draw(self, u: Array) -> tuple[Array, Array]:
        X = scaled_normal(u[:, :-1], self.root) if self.listed_cov else self._correlated(standard_normal(u[:, :-1]))
        return X, u[:, -1] < self.checked_posterior(X)

    def exact_bayes_risk(self) -> float:
        return self.integrals.bayes_risk

    def linear_risks(self, weights: Array, intercept: float) -> tuple[float, float]:
        fitted = _whitened(np.asarray(weights, float), self.root)
        slope, scatter = along_and_across(fitted[None], _whitened(self.w, self.root)[None])
        risk, hinge = excess_risks([self.integrals], slope, scatter, np.array([intercept], float), HINGE)
        return float(risk[0]), float(hinge[0])


class LinearRegressionTask(LinearTask, RegressionTask):
    """μ = u. `noise` is a standard deviation, or a formula for one in x, u, t and `names`."""

    def __init__(
        self, model: LinearModel, t: int, noise: float | Formula, noise_df: float | None, names: Names
    ) -> None:
        super().__init__(model, t)
        self.noise, self.noise_df, self.names = noise, noise_df, names

    def points(self, u: Array) -> tuple[Array, Array]:
        return self._correlated(standard_normal(u[:, :-1])), u[:, -1]

    def along_projection(self, u: Array) -> Array:
        return u

    def unchecked_mean(self, X: Array) -> Array:
        return self.projection(X)

    def unchecked_noise(self, X: Array) -> Array:
        if not isinstance(self.noise, Formula):
            return np.full(len(X), self.noise)
        return at_points(self.noise, X, {**self.names, "t": self.t, "u": self.projection(X)})

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        # NumPy's own normals cost about half as much as quantiles of uniforms.
        Z = rng.standard_normal((size, self.dim + 1))
        X = self._correlated(Z[:, :-1])
        sd = self.noise_sd(X) if isinstance(self.noise, Formula) else self.noise
        return X, np.vecdot(X, self.w) + self.intercept + sd * self.standard_noise(Z[:, -1])

    def exact_bayes_risk(self) -> float | None:
        noise = self.noise
        if not isinstance(noise, Formula):
            return noise**2
        if any(COORDINATE.fullmatch(name) for name in noise.names):
            return None
        names = {**self.names, "t": self.t}
        return normal_expectation(lambda u: noise({**names, "u": u}) ** 2, self.intercept, self.scale, "noise")

    def linear_risks(self, weights: Array, intercept: float) -> tuple[float, float]:
        error = _whitened(np.asarray(weights, float) - self.w, self.root)
        risk = float(error @ error + (intercept - self.intercept) ** 2)
        return risk, risk
