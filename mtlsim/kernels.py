"""Kernels K(x, x'). Points are the rows of an array, or of a SciPy sparse matrix in CSR format.

Every kernel has a `constant`, which is added to it and stands in for an intercept.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mtlsim.arrays import Array, Points, chunks, dense, squared_norms
from mtlsim.compiling import compiled_in_place
from mtlsim.intrinsics import reinterpret

TILE_ROWS, TILE_ENTRIES = 256, 32_768  # a tile of the kernel matrix stays in the L2 cache
FEW_FEATURES = 8  # up to here, differences cost no more than a matrix product
# Expanding the square loses about γ‖x‖² units of rounding, so points further out take differences instead.
WIDEST_FOR_SUMS, WIDEST_FOR_ENTRIES = 300.0, 8.0
EXP2_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))
# Adding this leaves a whole number's biased exponent in the low bits; AVX2 cannot vectorise a cast to int64.
EXPONENT_IN_LOW_BITS = 2.0**52 + 1023


class Kernel(ABC):
    """A symmetric, positive semi-definite function of two points. A subclass needs only `__call__`."""

    name: ClassVar[str] = "custom"  # for messages and labels
    is_linear: ClassVar[bool] = False  # whether its functions are w·x + b; it then has `features` and `weights`
    constant: float = 0.0

    @abstractmethod
    def __call__(self, X: Points, Z: Points) -> Array:
        """The kernel matrix, with a row for each of X and a column for each of Z."""

    def diagonal(self, X: Points) -> Array:
        """K(x, x) for each point."""
        out = np.empty(X.shape[0])
        for rows in chunks(len(out), 64):
            out[rows] = self(X[rows], X[rows]).diagonal()
        return out

    def apply(self, X: Points, Z: Points, coef: Array) -> Array:
        """K(X, Z) @ coef, without storing the matrix."""
        return self.against(X).combine(Z, coef)

    def against(self, X: Points, exact: bool = False) -> "KernelRows":
        """The kernel with one set of points fixed, for repeated use. Unless `exact`, it may lose two digits."""
        return KernelRows(self, X)

    def features(self, X: Points) -> Points:
        """A row φ(x) for each point, with K(x, x') = φ(x)·φ(x'). Only a linear kernel has them."""
        raise AttributeError("only a linear kernel has explicit features")

    def weights(self, centres: Points, coef: Array) -> Array:
        """A row w for each function Σ_j coef[j] K(centres[j], ·) = w·x + b. Only a linear kernel has them."""
        raise AttributeError("only the functions of a linear kernel have weights")

    def check(self, X: Points) -> None:  # noqa: B027
        """Raise a ValueError if a few of these points show that this is no kernel."""


@dataclass(frozen=True)
class Gaussian(Kernel):
    """exp(−γ‖x − x'‖²) + constant."""

    name = "rbf"
    gamma: float = 1.0
    constant: float = 0.0

    def __call__(self, X: Points, Z: Points) -> Array:
        if sparse.issparse(X) or sparse.issparse(Z) or min(X.shape) > FEW_FEATURES:
            return self.against(Z, exact=True).block(X)
        K = cdist(X, Z, "sqeuclidean")
        K *= -self.gamma / math.log(2)
        _exp2(K.ravel())
        if self.constant:
            K += self.constant
        return K

    def diagonal(self, X: Points) -> Array:
        return np.full(X.shape[0], 1.0 + self.constant)

    def against(self, X: Points, exact: bool = False) -> "KernelRows":
        return GaussianRows(self, X, WIDEST_FOR_ENTRIES if exact else WIDEST_FOR_SUMS)


@dataclass(frozen=True)
class Linear(Kernel):
    """x·x' + constant."""

    name = "linear"
    is_linear = True
    constant: float = 0.0

    def __call__(self, X: Points, Z: Points) -> Array:
        K = dense(X @ Z.T)
        return K + self.constant if self.constant else K

    def diagonal(self, X: Points) -> Array:
        return squared_norms(X) + self.constant

    def apply(self, X: Points, Z: Points, coef: Array) -> Array:
        return X @ (Z.T @ coef) + self.constant * coef.sum(axis=0)

    def features(self, X: Points) -> Points:
        """X, and last √constant unless that is zero."""
        if not self.constant:
            return X
        ones = np.full((X.shape[0], 1), math.sqrt(self.constant))
        return sparse.hstack([X, sparse.csr_array(ones)], format="csr") if sparse.issparse(X) else np.hstack([X, ones])

    def weights(self, centres: Points, coef: Array) -> Array:
        return (centres.T @ coef).T


@dataclass(frozen=True)
class Constant(Kernel):
    """The same value for all points, so that a function is only an intercept."""

    name = "constant"
    is_linear = True
    constant: float = 1.0

    def __call__(self, X: Points, Z: Points) -> Array:
        return np.full((X.shape[0], Z.shape[0]), float(self.constant))

    def diagonal(self, X: Points) -> Array:
        return np.full(X.shape[0], float(self.constant))

    def apply(self, X: Points, Z: Points, coef: Array) -> Array:
        return np.full((X.shape[0], *coef.shape[1:]), self.constant * coef.sum(axis=0))

    def features(self, X: Points) -> Points:
        return np.full((X.shape[0], 1), math.sqrt(self.constant))

    def weights(self, centres: Points, coef: Array) -> Array:
        return np.zeros((*coef.shape[1:], centres.shape[1]))


@dataclass(frozen=True)
class Custom(Kernel):
    """function(X, Z) + constant, for any function of two dense arrays, such as scikit-learn's `Matern()`."""

    function: Callable[[Array, Array], Any]
    constant: float = 0.0

    def __call__(self, X: Points, Z: Points) -> Array:
        shape = (X.shape[0], Z.shape[0])
        if 0 in shape:
            return np.zeros(shape)
        K = np.asarray(dense(self.function(dense(X), dense(Z))), float)
        if K.shape != shape:
            raise ValueError(
                f"The kernel {self.function!r} must return a matrix with a row for each point of its first argument "
                f"and a column for each of its second: shape {shape}, not {K.shape}."
            )
        if not np.isfinite(K).all():
            raise ValueError(f"The kernel {self.function!r} returned NaN or infinity.")
        return np.add(K, self.constant, order="C")

    def check(self, X: Points) -> None:
        sample = X[:: X.shape[0] // 100 + 1]
        K = self(sample, sample)
        rounding = 1e-6 * np.abs(K).max()
        if np.abs(K - K.T).max() > rounding or np.linalg.eigvalsh(K)[0] < -len(K) * rounding:
            raise ValueError(f"The kernel {self.function!r} is not symmetric and positive semi-definite on this data.")


KERNELS: dict[str, Callable[[float, float], Kernel]] = {
    "rbf": Gaussian,
    "linear": lambda gamma, constant: Linear(constant),
    "constant": lambda gamma, constant: Constant(),
}


def make_kernel(kernel: str | Callable[..., Any], gamma: float = 1.0, constant: float = 0.0) -> Kernel:
    """The kernel of this name or function (X, Z) → matrix, plus `constant`.

    Only "rbf" uses `gamma`, and "constant" is 1 whatever `constant` is.
    """
    if isinstance(kernel, Kernel) and not constant:
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return Custom(kernel, float(constant))
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise ValueError(f"A kernel is {', '.join(map(repr, KERNELS))} or a function (X, Z) → matrix, not {kernel!r}.")
    return KERNELS[kernel](float(gamma), float(constant))


class KernelRows:
    """A kernel's values against the fixed points X, computed in tiles."""

    def __init__(self, kernel: Kernel, X: Points) -> None:
        self.kernel, self.X, self.size = kernel, X, X.shape[0]
        self.offset = 0.0  # the part of the kernel that the tiles leave out

    def block(self, Z: Points, out: Array | None = None) -> Array:
        """K(Z, X), with a row for each of Z."""
        out = np.empty((Z.shape[0], self.size)) if out is None else out
        for block in chunks(Z.shape[0], TILE_ROWS):
            for rows, tile in self._tiles(Z[block]):
                np.add(tile, self.offset, out=out[block, rows])
        return out

    def combine(self, Z: Points, coef: Array) -> Array:
        """Σ_j coef[j] K(·, z_j) at the points; `coef` may have a column for each of several functions."""
        out = np.zeros((self.size, *coef.shape[1:]))
        for block in chunks(Z.shape[0], TILE_ROWS):
            for rows, tile in self._tiles(Z[block]):
                out[rows] += tile.T @ coef[block]
        out += self.offset * coef.sum(axis=0)
        return out

    def _tiles(self, Z: Points) -> Iterator[tuple[slice, Array]]:
        # Large tiles, since a sparse product or a user's function has a large fixed cost.
        for rows in chunks(self.size, 32 * TILE_ENTRIES // Z.shape[0]):
            yield rows, self.kernel(Z, self.X[rows])


class GaussianRows(KernelRows):
    """Tiles by matrix products, which are accurate enough while γ‖z − centre‖², in base 2, is at most `widest`."""

    def __init__(self, kernel: Gaussian, X: Points, widest: float) -> None:
        super().__init__(kernel, X)
        self.offset, self.widest, self.rate = kernel.constant, widest, kernel.gamma / math.log(2)
        if not sparse.issparse(X):
            self.centre = middle(X)
            self.lifted = self._lift(X)

    def _tiles(self, Z: Points) -> Iterator[tuple[slice, Array]]:
        exponents = self._sparse_exponents(Z) if sparse.issparse(self.X) else self._dense_exponents(dense(Z))
        for rows, tile in exponents:
            _exp2(tile.ravel())
            yield rows, tile

    def _dense_exponents(self, Z: Array) -> Iterator[tuple[slice, Array]]:
        left = self._lift(Z)
        far = np.flatnonzero(left[:, -2] < -self.widest)
        left[:, -1], left[:, -2] = left[:, -2], 1
        for rows in chunks(self.size, TILE_ENTRIES // len(Z)):
            tile = left @ self.lifted[rows].T
            if len(far):
                tile[far] = -self.rate * cdist(Z[far], self.X[rows], "sqeuclidean")
            yield rows, tile

    def _sparse_exponents(self, Z: Points) -> Iterator[tuple[slice, Array]]:
        for rows in chunks(self.size, 32 * TILE_ENTRIES // Z.shape[0]):
            X = self.X[rows]
            products = np.ascontiguousarray(dense(Z @ X.T))
            yield rows, self.rate * np.minimum(2 * products - squared_norms(X) - squared_norms(Z)[:, None], 0)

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


@compiled_in_place
def _exp2(values: Array) -> None:
    """2^x in place for x ≤ 0, to rounding. Unlike the C library's, this loop vectorises on any processor."""
    c = EXP2_SERIES
    for i in range(len(values)):
        x = values[i] if values[i] > -500.0 else -500.0  # smaller powers become 0, clear of slow subnormal products
        whole = np.rint(x)
        r = x - whole
        # Estrin's scheme: unlike Horner's, its terms do not wait for each other.
        square = r * r
        fourth = square * square
        low = c[0] + c[1] * r + square * (c[2] + c[3] * r)
        mid = c[4] + c[5] * r + square * (c[6] + c[7] * r)
        high = c[8] + c[9] * r + square * (c[10] + c[11] * r) + fourth * c[12]
        power = reinterpret(reinterpret(whole + EXPONENT_IN_LOW_BITS) << 52)
        values[i] = (low + fourth * (mid + fourth * high)) * power if x > -500.0 else 0.0
