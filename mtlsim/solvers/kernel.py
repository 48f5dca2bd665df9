"""Kernels, and functions written as finite sums of kernel sections."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mtlsim.arrays import Array, Points, dense, squared_norms
from mtlsim.compiling import compiled

TILE_ROWS, TILE_ENTRIES = 256, 32_768  # a tile of the kernel matrix stays in the L2 cache
FEW_FEATURES = 8  # up to here, differences cost no more than a matrix product
# Expanding the square loses about γ‖x‖² units of rounding, so points further out take differences instead.
WIDEST_FOR_SUMS, WIDEST_FOR_ENTRIES = 300.0, 8.0
EXP2_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))
# Adding this leaves a whole number's biased exponent in the low bits; AVX2 cannot vectorise a cast to int64.
EXPONENT_IN_LOW_BITS = 2.0**52 + 1023


@dataclass(frozen=True)
class Kernel:
    """K(x, x') = exp(−γ‖x − x'‖²) + constant (`rbf`), or x·x' + constant (`linear`).

    Points are the rows of an array, or of a SciPy sparse matrix or array in CSR format.

    Parameters
    ----------
    name : {"rbf", "linear"}
    gamma : float
        γ, which the linear kernel ignores.
    constant : float
        Stands in for an intercept.
    """

    name: str = "rbf"
    gamma: float = 1.0
    constant: float = 0.0

    def __call__(self, X: Points, Z: Points) -> Array:
        """The kernel matrix, accurate to rounding."""
        if self.name == "linear":
            K = dense(X @ Z.T)
        elif sparse.issparse(X) or sparse.issparse(Z) or min(X.shape) > FEW_FEATURES:
            return KernelRows(self, Z, WIDEST_FOR_ENTRIES).block(X)
        else:
            K = cdist(X, Z, "sqeuclidean")
            K *= -self.gamma / math.log(2)
            _exp2(K.ravel())
        if self.constant:
            K += self.constant
        return K

    def diagonal(self, X: Points) -> Array:
        """K(x, x) for each point."""
        return (squared_norms(X) if self.name == "linear" else np.ones(X.shape[0])) + self.constant

    def apply(self, X: Points, Z: Points, coef: Array) -> Array:
        """K(X, Z) @ coef, without storing the matrix."""
        return KernelRows(self, X).combine(Z, coef)


class KernelRows:
    """Kernel values against a fixed set of points, computed in tiles by matrix products.

    Parameters
    ----------
    kernel : Kernel
    X : array or sparse matrix
        The fixed points.
    widest : float
        The largest γ‖z − centre‖², in base 2, at which a product is accurate enough.
    """

    def __init__(self, kernel: Kernel, X: Points, widest: float = WIDEST_FOR_SUMS) -> None:
        self.kernel, self.X, self.size, self.widest = kernel, X, X.shape[0], widest
        self.rate = kernel.gamma / math.log(2)
        if kernel.name == "rbf" and not sparse.issparse(X):
            self.centre = middle(X)
            self.lifted = self._lift(X)

    def block(self, Z: Points, out: Array | None = None) -> Array:
        """K(Z, X), with a row for each of Z."""
        out = np.empty((Z.shape[0], self.size)) if out is None else out
        for block, rows, tile in self._tiles(Z):
            if self.kernel.name == "rbf":
                _exp2(tile.ravel())
            np.add(tile, self.kernel.constant, out=out[block, rows])
        return out

    def combine(self, Z: Points, coef: Array) -> Array:
        """Σ_j coef[j] K(·, z_j) at the points; `coef` may have a column for each of several functions."""
        constant = self.kernel.constant * coef.sum(axis=0)
        if self.kernel.name == "linear":
            return self.X @ (Z.T @ coef) + constant
        out = np.zeros((self.size, *coef.shape[1:]))
        for block, rows, tile in self._tiles(Z):
            _exp2(tile.ravel())
            out[rows] += tile.T @ coef[block]
        out += constant
        return out

    def _tiles(self, Z: Points) -> Iterator[tuple[slice, slice, Array]]:
        """Slices of Z and of X, with x·z for the linear kernel and log₂ K for the Gaussian."""
        for first in range(0, Z.shape[0], TILE_ROWS):
            block = slice(first, first + TILE_ROWS)
            if self.kernel.name == "rbf" and not sparse.issparse(self.X):
                tiles = self._lifted_tiles(dense(Z[block]))
            else:
                tiles = self._product_tiles(Z[block])
            for rows, tile in tiles:
                yield block, rows, tile

    def _lifted_tiles(self, Z: Array) -> Iterator[tuple[slice, Array]]:
        left = self._lift(Z)
        far = np.flatnonzero(left[:, -2] < -self.widest)
        left[:, -1], left[:, -2] = left[:, -2], 1
        step = TILE_ENTRIES // len(Z)
        for start in range(0, self.size, step):
            rows = slice(start, start + step)
            tile = left @ self.lifted[rows].T
            if len(far):
                tile[far] = -self.rate * cdist(Z[far], self.X[rows], "sqeuclidean")
            yield rows, tile

    def _product_tiles(self, Z: Points) -> Iterator[tuple[slice, Array]]:
        step = 32 * TILE_ENTRIES // Z.shape[0]  # a sparse product has a large fixed cost
        for start in range(0, self.size, step):
            X = self.X[start : start + step]
            tile = np.ascontiguousarray(dense(Z @ X.T))
            if self.kernel.name == "rbf":
                tile = self.rate * np.minimum(2 * tile - squared_norms(X) - squared_norms(Z)[:, None], 0)
            yield slice(start, start + step), tile

    def _lift(self, X: Array) -> Array:
        """Rows (√(2γ) x, −γ‖x‖², 1) in base 2, whose products give the exponents."""
        lifted = np.ones((len(X), X.shape[1] + 2))
        scaled = np.multiply(X - self.centre, math.sqrt(2 * self.rate), out=lifted[:, :-2])
        lifted[:, -2] = -0.5 * squared_norms(scaled)
        return lifted


def middle(X: Array) -> Array:
    """A point among the bulk of the rows, which an outlier cannot drag away."""
    sample = np.sort(X[:: max(len(X) // 32, 1)], axis=0)
    return sample[len(sample) // 2] if len(X) else np.zeros(X.shape[1])


@compiled
def _exp2(values: Array) -> None:
    """2^x in place for x ≤ 0, to rounding. Unlike the C library's, this loop vectorises on any processor."""
    for i in range(len(values)):
        x = max(values[i], -500.0)  # smaller powers become 0, clear of slow subnormal products
        whole = np.floor(x + 0.5)
        series = 0.0
        for coefficient in EXP2_SERIES:
            series = series * (x - whole) + coefficient
        power = np.int64(np.float64(whole + EXPONENT_IN_LOW_BITS).view(np.int64) << 52).view(np.float64)
        values[i] = series * power if x > -500.0 else 0.0


@dataclass(frozen=True)
class Expansion:
    """Functions f_t = Σ_j coef[j, t] K(centres[j], ·), one for each column of `coef`.

    `coordinates`, where known, holds them in an orthonormal basis. Inner products from there escape
    the cancellation that large coefficients on nearby centres cause.

    Parameters
    ----------
    kernel : Kernel
    centres : array or sparse matrix of shape (centres, features)
    coef : array of shape (centres, functions)
    coordinates : array of shape (basis, functions), optional
    """

    kernel: Kernel
    centres: Points
    coef: Array
    coordinates: Array | None = None

    @classmethod
    def from_weights(cls, kernel: Kernel, weights: Array, intercepts: Array) -> "Expansion":
        """The functions x ↦ weights[t]·x + intercepts[t] of a linear kernel. Their centres are the weights."""
        if not kernel.constant:
            return cls(kernel, weights, np.eye(len(weights)))
        # Each K(w_t, ·) brings one constant, and K(0, ·) makes up the difference.
        coef = np.vstack([np.eye(len(weights)), intercepts / kernel.constant - 1])
        return cls(kernel, np.vstack([weights, np.zeros(weights.shape[1])]), coef)

    @property
    def weights(self) -> Array:
        """A row w_t for each function of a linear kernel, with f_t(x) = w_t·x + intercepts[t]."""
        if self.kernel.name != "linear":
            raise AttributeError("only the functions of a linear kernel have weights")
        return (self.centres.T @ self.coef).T

    @property
    def intercepts(self) -> Array:
        """What the kernel's constant adds to each function."""
        return self.kernel.constant * self.coef.sum(axis=0)

    def __call__(self, X: Points, column: int) -> Array:
        """One function at every row of X."""
        used = self.coef[:, column] != 0
        return self.kernel.apply(X, self.centres[used], self.coef[used, column])

    def at(self, X: Points, columns: Array) -> Array:
        """f_{columns[i]}(X[i]) for each row."""
        out = np.zeros(X.shape[0])
        for column, rows in enumerate(rows_by_task(columns, self.coef.shape[1])):
            if len(rows):
                out[rows] = self(X[rows], column)
        return out

    def gram(self) -> Array:
        """The inner products ⟨f_s, f_t⟩ in the kernel's Hilbert space."""
        if self.coordinates is not None:
            return self.coordinates.T @ self.coordinates
        return self.coef.T @ self.kernel.apply(self.centres, self.centres, self.coef)

    def mix(self, weights: Array) -> "Expansion":
        """The functions Σ_s weights[s, t] f_s."""
        coordinates = None if self.coordinates is None else self.coordinates @ weights
        return Expansion(self.kernel, self.centres, self.coef @ weights, coordinates)

    @staticmethod
    def total(terms: Sequence["Expansion"]) -> "Expansion":
        """The column-wise sum of expansions in one kernel."""
        parts = [term.centres for term in terms]
        if any(sparse.issparse(part) for part in parts):
            centres = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
        else:
            centres = np.concatenate(parts)
        return Expansion(terms[0].kernel, centres, np.concatenate([term.coef for term in terms]))


def rows_by_task(task: Array, tasks: int) -> list[Array]:
    """The row numbers of each task, in their original order."""
    order = np.argsort(task.astype(np.min_scalar_type(tasks)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(task, minlength=tasks))[:-1])
