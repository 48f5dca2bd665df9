"""The low-rank path: pivoted Cholesky features, and then a method for finite features.

The functions found lie in the span of the pivots, so their primal value is exact. The dual value lacks
¼ Σ β_i β_j M[t_i, t_j] R_ij for the remainder R of the kernel, and |R_ij| ≤ √(R_ii R_jj) bounds that.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.design import make_design
from mtlsim.solvers.features import SMALLEST_RESIDUAL, explicit_features, linear_rank
from mtlsim.solvers.interior import interior_point
from mtlsim.solvers.kernel import Expansion
from mtlsim.solvers.newton import TwoCouplings, WeightPenalty
from mtlsim.solvers.problem import Iterate, Problem, Solution
from mtlsim.solvers.warm import WarmStart

MAX_RANK = 3000
MAX_BLOCK_ENTRIES = 2e8  # for the Newton system's blocks
MAX_FEATURE_ENTRIES = 2e9
TRUNCATION_SHARE = 0.1  # of the tolerance
POINTS_PER_FEATURE, FEW_FEATURES = 5, 30  # a higher rank costs more than the kernel matrix, unless it is this low
LARGE_PROBLEM = 40_000  # points, from which on features are worth a try at any rank


class FeatureSpace:
    """A problem's features for each of its kernels, stacked, with the penalty on their weights.

    With `explicit`, a linear kernel keeps its own features, however many and however sparse they are.
    """

    def __init__(self, problem: Problem, memory: WarmStart, target: float, max_rank: int, explicit: bool) -> None:
        self.problem = problem
        self.parts = [
            explicit_features(term) if explicit and term.kernel.is_linear else cache.features(term, target, max_rank)
            for term, cache in zip(problem.terms, memory.kernels, strict=False)
        ]
        self.complete = all(part.complete for part in self.parts)
        self.ranks = [part.values.shape[0] for part in self.parts]
        values = [part.values for part in self.parts]
        self.penalty: WeightPenalty = problem.coupling
        if problem.task_kernel is not None:
            self.penalty = TwoCouplings(*problem.coupling.parts, split=self.ranks[0])  # type: ignore[misc]
            is_sparse = any(sparse.issparse(part) for part in values)
            values = [sparse.vstack([sparse.csc_array(part) for part in values]) if is_sparse else np.vstack(values)]
        self.design = make_design(values[0], problem.task, problem.tasks)

    def start(self, weights: Array | None) -> Array | None:
        """Earlier weights on these features. One kernel's features only ever grow at the end."""
        if weights is None:
            return None
        added = self.design.rank - weights.shape[1]
        if len(self.parts) > 1:  # this projection gives all tasks one f_0, if the penalty asks for that
            return None if added else self.penalty.spread(self.penalty.penalise(weights))
        if added and self.problem.kernel.is_linear:
            return None
        return np.pad(weights, [(0, 0), (0, added)]) if added else weights

    def truncation(self, alpha: Array) -> float:
        """The most that the kernels' remainders can take from the dual value."""
        pairs = [pair for pair in zip(self.problem.terms, self.parts, strict=True) if pair[1].factor is not None]
        return sum(truncation(term.coupling, term.task, np.abs(alpha) * np.sqrt(part.residual)) for term, part in pairs)

    def functions(self, weights: Array) -> Expansion:
        shared = self.parts[0].expansion(weights[:, : self.ranks[0]])
        if len(self.parts) == 1:
            return shared
        return replace(shared, own=self.parts[1].expansion(weights[:, self.ranks[0] :]))


def rank_limit(problem: Problem) -> int:
    """The most features that memory and time allow for one kernel, if the Newton system is to be factored."""
    blocks = max(problem.tasks, problem.coupling.loadings.shape[1] ** 2)
    if problem.task_kernel is not None and problem.task_kernel.is_linear and problem.coupling.loadings.size:
        own_rank = linear_rank(problem.terms[1])
        # The arrow has no block of the shared features for each task.
        if blocks * own_rank**2 <= MAX_BLOCK_ENTRIES:
            return min(feature_limit(problem), int(MAX_BLOCK_ENTRIES / (blocks * own_rank)))
    return max(min(feature_limit(problem), int(np.sqrt(MAX_BLOCK_ENTRIES / blocks))), 1)


def feature_limit(problem: Problem) -> int:
    """The most features that memory and time allow for one kernel."""
    return max(int(min(MAX_RANK, MAX_FEATURE_ENTRIES / len(problem.y))), 1)


def residual_target(problem: Problem, tol: float) -> float:
    """A residual that usually keeps the truncation within its share of the tolerance."""
    return min(tol * problem.c.sum() / truncation(problem.coupling, problem.task, problem.c), 1e-2 * tol)


def truncation(coupling: Coupling, task: Array, sizes: Array) -> float:
    """The most that a kernel's remainder can take from the dual value, where `sizes` is |β| √residual."""
    return 0.25 * coupling.absolute_form(np.bincount(task, sizes, coupling.tasks))


def has_low_rank(problem: Problem, tol: float, memory: WarmStart, max_rank: int) -> bool:
    """Whether every kernel reaches the tolerance with at most `max_rank` features, and far fewer than the points."""
    n, target = len(problem.y), residual_target(problem, tol)
    most = min(max_rank, max(n // POINTS_PER_FEATURE, FEW_FEATURES))
    for term, cache in zip(problem.terms, memory.kernels, strict=False):
        if term.kernel.is_linear:
            if linear_rank(term) > min(max_rank, n):
                return False
            continue
        worth_a_try = n >= LARGE_PROBLEM or cache.rank_seems_below(term, target, 0.85 * most)
        if not (worth_a_try and cache.features(term, target, most).complete):
            return False
    return True


Method = Callable[[FeatureSpace, float, Array | None], Iterate]  # from a tolerance and perhaps nearby weights


def solve_on_features(
    problem: Problem, tol: float, memory: WarmStart, method: Method, max_rank: int, explicit: bool
) -> Solution:
    """Solve a problem whose points are sorted by task, adding features while truncation spoils the gap."""
    target = residual_target(problem, tol)
    while True:
        space = FeatureSpace(problem, memory, target, max_rank, explicit)
        found = method(space, (1 - TRUNCATION_SHARE) * tol, space.start(memory.weights))
        memory.weights, left_out = found.weights, space.truncation(found.alpha)
        functions, lower_bound = space.functions(found.weights), max(found.dual - left_out, 0.0)
        solution = Solution(
            functions, found.alpha, found.primal, lower_bound, "lowrank", found.iterations, sizes=found.sizes
        )
        allowed = TRUNCATION_SHARE * tol * found.primal
        if solution.gap <= tol or left_out <= allowed or not space.complete or target <= SMALLEST_RESIDUAL:
            return solution
        target *= min(0.1 * allowed / left_out, 0.01)


def solve_lowrank(problem: Problem, tol: float, memory: WarmStart) -> Solution:
    """The hinge loss, by the interior-point method."""

    def method(space: FeatureSpace, rtol: float, start: Array | None) -> Iterate:
        return interior_point(space.design, problem.y, problem.c, problem.b, space.penalty, rtol, start)

    return solve_on_features(problem, tol, memory, method, rank_limit(problem), explicit=False)
