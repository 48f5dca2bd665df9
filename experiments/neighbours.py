"""Nearest neighbours on a line, for tsybakov.yaml and posterior_drift.yaml. A study finds this file beside its own."""

from typing import Self

import numpy as np
from numpy.typing import NDArray


class Neighbours:
    """The majority among the k nearest points. A vote takes one bisection, however large k is.

    Parameters
    ----------
    k : int
        The number of neighbours.
    """

    def __init__(self, k: int = 1) -> None:
        self.k = k

    def fit(self, X: NDArray, y: NDArray) -> Self:
        """On a line, the k nearest points are a run of the sorted sample, which moves on at known places."""
        order = np.argsort(X[:, 0])
        x, running = X[order, 0], np.append(0, np.cumsum(y[order]))
        runs = len(x) - self.k + 1
        self.moves_ = (x[: runs - 1] + x[self.k :]) / 2
        self.votes_ = running[self.k :] - running[:runs]
        return self

    def decision_function(self, X: NDArray) -> NDArray:
        """The sum of the neighbours' labels."""
        return self.votes_[np.searchsorted(self.moves_, X[:, 0])]

    def predict(self, X: NDArray) -> NDArray:
        """Its sign."""
        return np.where(self.decision_function(X) >= 0, 1, -1)


class WeightedNeighbours:
    """Cai and Wei's vote among neighbours from a source (task 0) and a target (task 1), for a Lipschitz posterior.

    Parameters
    ----------
    drift : float
        Their γ: the source's signal |2η − 1| is the target's to this power.
    """

    def __init__(self, drift: float = 1) -> None:
        self.drift = drift

    def fit(self, X: NDArray, y: NDArray, task: NDArray) -> Self:
        """Both samples give the same share δ of their points a vote."""
        n, m = np.bincount(task, minlength=2)
        delta = (n ** (3 / (2 * self.drift + 1)) + m) ** (-1 / 3)
        self.voters_ = [
            (weight, Neighbours(int(size * delta)).fit(X[task == t], y[task == t]))
            for t, (size, weight) in enumerate([(n, delta**self.drift), (m, delta)])
        ]
        return self

    def decision_function(self, X: NDArray, task: NDArray) -> NDArray:
        """The weighted vote. It serves both tasks, since they have one Bayes rule."""
        return np.sum([weight * voter.decision_function(X) for weight, voter in self.voters_], axis=0)

    def predict(self, X: NDArray, task: NDArray) -> NDArray:
        """Its sign."""
        return np.where(self.decision_function(X, task) >= 0, 1, -1)
