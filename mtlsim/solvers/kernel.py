"""Kernels, and functions written as finite sums of kernel sections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mtlsim.arrays import Array, compiled

TILE_ROWS, TILE_ENTRIES = 256, 32_768  # a tile of the kernel matrix stays in the L2 cache
# Expanding the square loses about γ‖x‖² units of rounding, so wider data takes differences instead.
WIDEST_FOR_PRODUCTS = 300.0
EXP2_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))
# Adding this leaves a whole number's biased exponent in the low bits; AVX2 cannot vectorise a cast to int64.
EXPONENT_IN_LOW_BITS = 2.0**52 + 1023


@dataclass(frozen=True)
class Kernel:
    """K(x, x') = exp(−γ‖x − x'‖²) + constant (`rbf`), or x·x' + constant (`linear`)."""

    name: str = "rbf"
    gamma: float = 1.0
    constant: float = 0.0

    def __call__(self, X: Array, Z: Array) -> Array:
        """The kernel matrix, accurate to rounding."""
        if self.name == "linear":
            K = X @ Z.T
        else:
            K = cdist(X, Z, "sqeuclidean")
            K *= -self.gamma / math.log(2)
            _exp2(K.ravel())
        if self.constant:
            K += self.constant
        return K

    def diagonal(self, X: Array) -> Array:
        base = np.einsum("ij,ij->i", X, X) if self.name == "linear" else np.ones(len(X))
        return base + self.constant

    def apply(self, X: Array, Z: Array, coef: Array) -> Array:
        """K(X, Z) @ coef, without storing the matrix."""
        return KernelRows(self, X).combine(Z, coef)


class KernelRows:
    """Kernel values against a fixed set of points, computed in tiles by matrix products."""

    def __init__(self, kernel: Kernel, X: Array) -> None:
        self.kernel, self.X = kernel, X
        self.centre = (X[:: max(len(X) // 64, 1)]).mean(axis=0) if len(X) else np.zeros(X.shape[1])
        self.lifted = self._lift(X) if kernel.name == "rbf" else None

    def _lift(self, X: Array) -> Array | None:
        """Columns (√(2γ) x, −γ‖x‖², 1) in base 2, or None if products of those would be inaccurate."""
        lifted = np.ones((X.shape[1] + 2, len(X)))
        scaled = np.subtract(X.T, self.centre[:, None], out=lifted[:-2])
        scaled *= math.sqrt(2 * self.kernel.gamma / math.log(2))
        lifted[-2] = -0.5 * np.einsum("ij,ij->j", scaled, scaled)
        return lifted if lifted[-2].min(initial=0) >= -WIDEST_FOR_PRODUCTS else None

    def combine(self, Z: Array, coef: Array) -> Array:
        """Σ_j coef[j] K(·, z_j) at the points; `coef` may have a column for each of several functions."""
        constant = self.kernel.constant * coef.sum(axis=0)
        if self.kernel.name == "linear":
            return self.X @ (Z.T @ coef) + constant
        out = np.zeros((len(self.X), *coef.shape[1:]))
        right = None if self.lifted is None else self._lift(Z)
        if right is not None:
            right[[-2, -1]] = right[[-1, -2]]
        for first in range(0, len(Z), TILE_ROWS):
            block = slice(first, first + TILE_ROWS)
            step = TILE_ENTRIES // len(Z[block])
            for start in range(0, len(self.X), step):
                rows = slice(start, start + step)
                if self.lifted is None or right is None:
                    tile = cdist(Z[block], self.X[rows], "sqeuclidean") * (-self.kernel.gamma / math.log(2))
                else:
                    tile = right[:, block].T @ self.lifted[:, rows]
                _exp2(tile.ravel())
                out[rows] += tile.T @ coef[block]
        return out + constant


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
    """

    kernel: Kernel
    centres: Array
    coef: Array
    coordinates: Array | None = None

    def __call__(self, X: Array, column: int) -> Array:
        used = self.coef[:, column] != 0
        return self.kernel.apply(X, self.centres[used], self.coef[used, column])

    def at(self, X: Array, columns: Array) -> Array:
        """f_{columns[i]}(X[i]) for each row."""
        out = np.zeros(len(X))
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
        centres = np.concatenate([term.centres for term in terms])
        return Expansion(terms[0].kernel, centres, np.concatenate([term.coef for term in terms]))


def rows_by_task(task: Array, tasks: int) -> list[Array]:
    """The row numbers of each task, in their original order."""
    order = np.argsort(task.astype(np.min_scalar_type(tasks)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(task, minlength=tasks))[:-1])
