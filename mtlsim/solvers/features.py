"""Finite features for a kernel, by blocked pivoted Cholesky over all the points.

See Fine and Scheinberg, "Efficient SVM Training Using Low-Rank Kernel Representations".
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpstrf

from mtlsim.arrays import Array, Points, dense
from mtlsim.kernels import Kernel
from mtlsim.solvers.factor import LARGEST_PRODUCT
from mtlsim.solvers.kernel import Expansion
from mtlsim.solvers.problem import Problem

EPSILON = float(np.finfo(float).eps)
SMALLEST_RESIDUAL = 8 * EPSILON  # relative to K(x, x); a smaller pivot is rounding noise
CANDIDATES = 1024
ROUND_REDUCTION = 1e-3  # a round's pivots stay this close to the largest residual, for stability
TILE = 2048
FIRST_PROBE, LAST_PROBE = 100, 2000  # the fewest and the most points for measuring the rank


@dataclass(frozen=True)
class Features:
    """K = valuesᵀ·values + R, with R positive semi-definite and `residual` bounding its diagonal.

    The features are orthonormal functions in the span of K(centres, ·): `values` has a row for each,
    and K(centres, ·) = factor · features.
    """

    kernel: Kernel
    values: Points
    residual: Array
    centres: Points
    factor: Array | None
    complete: bool  # whether the residual that was asked for was reached
    pivots: list[int]  # the rows that are the centres

    def expansion(self, weights: Array) -> Expansion:
        """The functions with these coordinates, one for each row of `weights`."""
        if self.factor is None:  # the kernel's explicit features, of which the last may be the root of the constant
            slopes = weights.shape[1] - (self.kernel.constant > 0)
            intercepts = np.sqrt(self.kernel.constant) * weights[:, slopes:].sum(axis=1)
            if not slopes:
                origin = np.zeros((1, self.centres.shape[1]))
                return Expansion(self.kernel, origin, intercepts[None] / self.kernel.constant, weights.T)
            return replace(Expansion.from_weights(self.kernel, weights[:, :slopes], intercepts), coordinates=weights.T)
        coef = solve_triangular(self.factor, weights.T, lower=True, trans="T", check_finite=False)
        return Expansion(self.kernel, self.centres, coef, weights.T)


def explicit_features(problem: Problem) -> Features:
    """A linear kernel's own features. They are sparse if the points are."""
    values = problem.kernel.features(problem.X).T
    return Features(problem.kernel, values, np.zeros(len(problem.y)), problem.X[:0], None, True, [])


def linear_rank(problem: Problem) -> int:
    """The number of a linear kernel's features."""
    return problem.kernel.features(problem.X[:1]).shape[1]


def factorise(problem: Problem, tolerance: float, max_rank: int, coarser: Features | None = None) -> Features:
    """Features that leave at most `tolerance` of each K(x, x) out, or the best `max_rank` of them.

    A point enters the truncation bound as α √residual, so one of little cost may keep a larger residual.
    `coarser` features of the same points become the first of the new ones.
    """
    kernel, X = problem.kernel, problem.X
    n = X.shape[0]
    if kernel.is_linear and linear_rank(problem) <= max_rank + 1:
        features = explicit_features(problem)
        return replace(features, values=np.ascontiguousarray(dense(features.values)))

    diagonal = kernel.diagonal(X)
    tolerance = max(tolerance, SMALLEST_RESIDUAL * diagonal.max())
    pivots = list(coarser.pivots) if coarser else []
    max_rank = max(min(max_rank, n), len(pivots))
    values = np.empty((min(max_rank, max(2 * len(pivots), 256)), n))  # pages are only taken as rows are written
    residual = diagonal.copy()
    if coarser:
        values[: len(pivots)] = coarser.values
        residual -= np.einsum("ij,ij->j", coarser.values, coarser.values)
        residual[pivots] = 0
    importance = np.minimum(problem.c / problem.c.mean(), 1) ** 2
    while len(pivots) < max_rank and (largest := (residual * importance).max()) > tolerance:
        rank = len(pivots)
        # With every point in the pool, the choice is fully greedy and one round will do.
        floor = tolerance if n < 2 * CANDIDATES else max(tolerance / 2, largest * ROUND_REDUCTION)
        pool = _candidates(residual * importance, floor)
        known = values[:rank, pool]
        chosen, block = _greedy(kernel, X[pool], known, residual[pool], importance[pool], floor, max_rank - rank)
        new = pool[chosen]
        pivots.extend(new)
        if len(pivots) > len(values):
            grown = np.empty((min(max_rank, 2 * len(pivots)), n))
            grown[:rank] = values[:rank]
            values = grown
        if len(pool) == n:
            values[rank : len(pivots)] = block
            residual -= np.einsum("ij,ij->j", block, block)
        else:
            _extend(kernel, X, values[: len(pivots)], residual, new, block[:, chosen])
        residual[new] = 0
    values = values[: len(pivots)]
    complete = bool((residual * importance).max() <= tolerance)
    bound = np.abs(residual) + EPSILON * diagonal
    return Features(kernel, values, bound, X[pivots], values[:, pivots].T, complete, pivots)


def _candidates(priority: Array, floor: float) -> Array:
    """Points to pivot among: the worst served of each of CANDIDATES groups, and a spread of the rest.

    The worst alone crowd into a corner or two, and every further round costs a pass over all features.
    """
    if len(priority) < 2 * CANDIDATES:
        return np.arange(len(priority))
    open_points = np.flatnonzero(priority > floor)
    groups = open_points[: len(open_points) - len(open_points) % CANDIDATES].reshape(-1, CANDIDATES)
    if len(groups) < 2:
        return open_points
    worst = groups[priority[groups].argmax(axis=0), np.arange(CANDIDATES)]
    pool = np.sort(np.concatenate([worst, open_points[:: len(groups)], [priority.argmax()]]))
    return pool[np.diff(pool, prepend=-1) > 0]  # several times as quick as np.unique


def _greedy(
    kernel: Kernel, X: Points, known: Array, residual: Array, importance: Array, floor: float, most: int
) -> tuple[list[int], Array]:
    """Further Cholesky steps on a few points: the pivots, and the new features there."""
    rank = len(known)
    values = np.empty((rank + min(most, len(residual)), len(residual)))
    values[:rank] = known
    chosen: list[int] = []
    for row in range(rank, len(values)):
        pivot = int((residual * importance).argmax())
        if residual[pivot] * importance[pivot] <= floor:
            break
        root = np.sqrt(residual[pivot])
        values[row] = (kernel(X[pivot : pivot + 1], X)[0] - values[:row, pivot] @ values[:row]) / root
        values[row, pivot] = root
        residual -= values[row] ** 2
        residual[pivot] = 0
        chosen.append(pivot)
    return chosen, values[rank : rank + len(chosen)]


def _extend(kernel: Kernel, X: Points, values: Array, residual: Array, new: Array, upper: Array) -> None:
    """Fill the last rows of `values` for every point, and lower `residual` by what they explain."""
    rank = len(values) - len(new)
    centres, known, triangle = X[new], values[:rank, new].T.copy(), np.asfortranarray(upper)
    step = min(TILE, LARGEST_PRODUCT // (len(new) * len(values)))
    for start in range(0, len(residual), step):
        rows = slice(start, start + step)
        tile = kernel(centres, X[rows])
        if rank:
            tile -= known @ values[:rank, rows]
        tile = dtrsm(1.0, triangle, tile.T, side=1, overwrite_b=True).T
        values[rank:, rows] = tile
        residual[rows] -= np.einsum("ij,ij->j", tile, tile)
    values[rank:, new] = np.triu(upper)


class FeatureCache:
    """What is known of one kernel's rank and features on one set of points."""

    def __init__(self) -> None:
        self._pivots: dict[int, Array] = {}  # of the kernel matrix on samples, by their size
        self._features: Features | None = None
        self._tolerance, self._max_rank = 0.0, 0

    def features(self, problem: Problem, tolerance: float, max_rank: int) -> Features:
        """What `factorise` gives, or earlier features that are at least as good."""
        known = self._features
        if known and (self._tolerance <= tolerance if known.complete else max_rank <= self._max_rank):
            return known
        self._features = factorise(problem, tolerance, max_rank, known)
        exact = self._features.factor is None
        self._tolerance, self._max_rank = 0.0 if exact else tolerance, max_rank
        return self._features

    def sample_rank(self, problem: Problem, tolerance: float, size: int = FIRST_PROBE) -> int:
        """How many features a sample of this size needs."""
        if size not in self._pivots:
            X = problem.sample(size).X
            factor, _, rank, _ = dpstrf(problem.kernel(X, X).T, tol=8 * SMALLEST_RESIDUAL, overwrite_a=True)
            self._pivots[size] = factor.diagonal()[:rank] ** 2
        return int(np.count_nonzero(self._pivots[size] > tolerance))

    def rank_seems_below(self, problem: Problem, tolerance: float, most: float) -> bool:
        """Whether growing samples need at most this many features. It is far cheaper than finding the features."""
        most, points = min(most, 0.75 * LAST_PROBE), FIRST_PROBE
        rank = self.sample_rank(problem, tolerance, points)
        while rank <= most and points < min(3 * rank, len(problem.y), LAST_PROBE):
            points = min(2 * points, LAST_PROBE)
            rank = self.sample_rank(problem, tolerance, points)
        return rank <= most
