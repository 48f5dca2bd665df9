"""What successive solves on the same points can share: kernel work, and their solutions as starting points."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array, Points
from mtlsim.solvers.features import Features, factorise
from mtlsim.solvers.kernel import KernelRows
from mtlsim.solvers.problem import Problem, Solution

STORED_POINTS = 5000  # the kernel matrix takes at most 200 MB
SPARE_ACCURACY = 0.01  # features that are computed a second time also serve costs this much larger


class Memory:
    """What is known about one set of points under one kernel."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.costs = problem, problem.c
        self.solution: Solution | None = None
        self._K: Array | None = None
        self._features: Features | None = None
        self._tolerance, self._max_rank = 0.0, 0

    def keep(self, problem: Problem, solution: Solution) -> None:
        """Remember a solution, as the next one's start."""
        self.costs, self.solution = problem.c, solution

    def kernel_matrix(self) -> Array | None:
        """The whole Gaussian kernel matrix, if it is small and the points have come back."""
        kernel, X = self.problem.kernel, self.problem.X
        if self._K is None and self.solution and kernel.name == "rbf" and X.shape[0] <= STORED_POINTS:
            self._K = KernelRows(kernel, X).block(X)
        return self._K

    def features(self, problem: Problem, tolerance: float, max_rank: int) -> Features:
        """What `factorise` gives, or earlier features that are at least as good."""
        known = self._features
        if known and (self._tolerance <= tolerance if known.complete else max_rank <= self._max_rank):
            return known
        self._tolerance, self._max_rank = tolerance * (SPARE_ACCURACY if known else 1), max_rank
        known = self._features = None  # so that two sets are never held at once
        self._features = factorise(problem, self._tolerance, max_rank)
        return self._features


_memories: ContextVar[list[Memory] | None] = ContextVar("memories", default=None)


@contextmanager
def warm_starts() -> Iterator[None]:
    """Let successive fits on the same rows and kernel reuse kernel work, and start from earlier solutions.

    Costs and penalties may differ between the fits; rising costs work best. Each fit is certified as usual, and the
    same sequence of fits always gives the same results. Everything is forgotten at the end of the block.

    Examples
    --------
    >>> from mtlsim import PooledSVC
    >>> X, y = [[0.0], [1.0], [2.0]], [1, -1, 1]
    >>> with warm_starts():
    ...     path = [PooledSVC(lambda2=1 / C).fit(X, y) for C in (0.1, 1, 10)]
    """
    token = _memories.set([])
    try:
        yield
    finally:
        _memories.reset(token)


def recall(problem: Problem) -> Memory:
    """The memory of these points. It is empty outside `warm_starts`, and other points replace it."""
    memories = _memories.get()
    if memories is None:
        return Memory(problem)
    if not (memories and _same_points(memories[0].problem, problem)):
        memories[:] = [Memory(problem)]
    return memories[0]


def _same_points(old: Problem, new: Problem) -> bool:
    return old is new or (old.kernel == new.kernel and np.array_equal(old.y, new.y) and _equal(old.X, new.X))


def _equal(X: Points, Z: Points) -> bool:
    if sparse.issparse(X) and sparse.issparse(Z):
        return X.shape == Z.shape and (X != Z).nnz == 0
    return not (sparse.issparse(X) or sparse.issparse(Z)) and np.array_equal(X, Z)
