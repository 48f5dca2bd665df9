"""A Gaussian process for a noisy score over the unit cube, so that each point tried also informs its neighbours."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from mtlsim.arrays import Array

LENGTH = 0.4  # the prior's typical distance over which the score changes, as a share of a key's range
# The prior's typical variances: of the signal; of noise shared by all points, by neighbours and by none; of roughness.
VARIANCES = (1.0, 0.1, 0.5, 0.1, 0.01)


class Surface:
    """The posterior of the true score, given its means over the first `replicates` replicates at some points.

    All points use the same random numbers, so part of their noise is shared, most of all by neighbours: two means over
    r and s replicates have that part's variance over max(r, s) in common. `unordered` marks keys that hold choices.
    """

    def __init__(self, points: Array, scores: Array, replicates: Array, unordered: Array) -> None:
        self.points, self.unordered = points, unordered
        self.centre, self.unit = scores.mean(), scores.std() or 1.0
        self.scores, self.replicates = (scores - self.centre) / self.unit, replicates / replicates.min()
        prior = np.log([*[LENGTH] * points.shape[1], *VARIANCES])
        # The signal's prior is as tight as the lengths', since a surface that is all noise would guide nothing.
        spread = np.array([*[1.0] * (points.shape[1] + 1), *[3.0] * (len(VARIANCES) - 1)])

        def cost(logs: Array) -> float:
            return self._condition(logs) + np.sum(((logs - prior) / spread) ** 2) / 2

        bounds = np.column_stack([prior - 4 * spread, prior + 2 * spread])
        self._condition(minimize(cost, prior, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-3}).x)

    def mean(self, points: Array) -> Array:
        """The expected score at these points."""
        return self.centre + self.unit * self._kernel(points, self.points) @ self._weights

    def draws(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """Scores that the data allow at these points, with a row for each draw."""
        across = self._kernel(points, self.points)
        covariance = self._kernel(points, points) - across @ cho_solve(self._factor, across.T)
        covariance += 1e-8 * self.signal * np.eye(len(points))
        return rng.multivariate_normal(self.mean(points), self.unit**2 * covariance, count, method="cholesky")

    def _condition(self, logs: Array) -> float:
        """Take on these lengths and variances, and give the scores' negative log-likelihood under them."""
        self.lengths, (self.signal, by_all, by_neighbours, own, rough) = np.split(np.exp(logs), [self.points.shape[1]])
        kernel, larger = self._kernel(self.points, self.points), np.maximum.outer(self.replicates, self.replicates)
        noise = (by_all + by_neighbours * kernel / self.signal) / larger + np.diag(own / self.replicates + rough)
        self._factor = cho_factor(kernel + noise, check_finite=False)
        self._weights = cho_solve(self._factor, self.scores, check_finite=False)
        return self.scores @ self._weights / 2 + np.log(np.diag(self._factor[0])).sum()

    def _kernel(self, a: Array, b: Array) -> Array:
        """Matérn's, of order 5/2."""
        squared = cdist(a, b, "sqeuclidean", w=~self.unordered / self.lengths**2)
        for key in np.flatnonzero(self.unordered):
            squared += np.not_equal.outer(a[:, key], b[:, key]) * (LENGTH / self.lengths[key]) ** 2
        distance = np.sqrt(5 * squared)
        return self.signal * (1 + distance + distance**2 / 3) * np.exp(-distance)
