"""The choice between the low-rank and the dual path, from small samples of the problem.

The cost models are in seconds on one core. Only their ratio matters, and no clock is read, so the
choice is the same on every run.
"""

import math
from bisect import bisect_right

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from mtlsim.solvers.dual import solve_dual
from mtlsim.solvers.features import SMALLEST_RESIDUAL, Features
from mtlsim.solvers.lowrank import rank_limit, residual_target, solve_lowrank
from mtlsim.solvers.newton import POINTS_PER_FEATURE
from mtlsim.solvers.problem import Problem, Solution
from mtlsim.solvers.warm import Memory, recall

FIRST_PROBE, PROBE_POINTS = 100, 2000  # the fewest and the most points for measuring the rank
FEWEST_FEATURES = 10
PILOT_POINTS = 300  # for measuring the share of support vectors
PILOT_WORTH = 0.02  # a low-rank fit that is cheaper than this does not wait for a pilot
RETRY_POINTS = 3000
WARM_SAVING = 0.5


def lowrank_cost(n: int, rank: int, tasks: int = 1, shared: int = 0) -> float:
    """Seconds for the low-rank path, where the tasks share `shared` directions."""
    curvature = min(n, POINTS_PER_FEATURE * rank * tasks) * rank**2 / 2.5e10
    factors = (tasks * (1 if shared else 1 / 3) + shared**3) * rank**3 / 1.5e10
    return 3e-3 + 3e-4 * tasks + 4e-8 * n * rank + 17 * (curvature + factors)


def dual_cost(n: int, stiffness: float = 1.0, support: float = 0.4) -> float:
    """Seconds for the dual path with the Gaussian kernel, if the share `support` of the points are support vectors."""
    return 8e-4 + 4e-9 * support * n**2 * (1 + 0.25 * math.sqrt(min(stiffness, 1e6)))


def solve_auto(problem: Problem, tol: float) -> Solution:
    """Take the cheaper path; if it falls short on a small problem, try the other too."""
    features = _affordable_features(problem, tol)
    first = solve_dual(problem, tol) if features is None else solve_lowrank(problem, tol, features)
    dense_linear = problem.kernel.name == "linear" and not sparse.issparse(problem.X)
    if first.gap <= tol or (len(problem.y) > RETRY_POINTS and not dense_linear):
        return first
    second = solve_lowrank(problem, tol) if features is None else solve_dual(problem, tol)
    return min(first, second, key=lambda solution: solution.gap)


def _affordable_features(problem: Problem, tol: float) -> Features | None:
    """Features for the low-rank path, if that is the cheaper one."""
    if sparse.issparse(problem.X):
        return None
    (n, d), memory = problem.X.shape, recall(problem)
    shape = (problem.tasks, problem.coupling.loadings.shape[1])
    # Large costs or a small penalty slow coordinate steps, and hardly touch Newton steps.
    stiffness = float(problem.c @ problem.diagonal) / (n * problem.tasks)
    if problem.kernel.name == "linear":
        passes = 10 + 10 * min(stiffness, 1e8) ** 0.75
        budget = 5e-4 + passes * n * (20 + 0.4 * d * (1 + shape[1] * (problem.tasks > 1))) * 1e-9
        cheaper = d <= min(n, rank_limit(problem)) and 0.6 * lowrank_cost(n, d, *shape) < budget
        return memory.features(problem, 0, d) if cheaper else None

    saving = WARM_SAVING if memory.solution else 1
    budget, target = saving * dual_cost(n, stiffness), residual_target(problem, tol)
    if budget < lowrank_cost(n, FEWEST_FEATURES, *shape):
        return None
    points = FIRST_PROBE
    rank = _sample_rank(problem, target, points)
    if n > 10 * PILOT_POINTS and lowrank_cost(n, rank, *shape) > PILOT_WORTH:
        budget = saving * dual_cost(n, stiffness, _support(problem))
    limit = rank_limit(problem)
    affordable = bisect_right(range(1, limit + 1), budget, key=lambda rank: lowrank_cost(n, rank, *shape))
    most = min(0.85 * affordable, 0.75 * PROBE_POINTS)  # all the points need a few more than a sample
    while rank <= most and points < min(3 * rank, n, PROBE_POINTS):
        points = min(3 * points, 3 * affordable, PROBE_POINTS)
        rank = _sample_rank(problem, target, points)
    if rank > most:
        return None
    features = memory.features(problem, target, min(limit, affordable * 3 // 2))
    return features if features.complete else None


def _sample(problem: Problem, size: int) -> Problem:
    n = len(problem.y)
    return problem.take(np.sort(np.random.default_rng(0).choice(n, min(size, n), replace=False)))


def _sample_rank(problem: Problem, target: float, size: int) -> int:
    X = _sample(problem, size).X
    return int(dpstrf(problem.kernel(X, X).T, tol=max(target, 8 * SMALLEST_RESIDUAL), overwrite_a=True)[2])


def _support(problem: Problem) -> float:
    """The likely share of support vectors. Errors keep their share as N grows, and the others thin out."""
    pilot = _sample(problem, PILOT_POINTS)
    solution = solve_dual(pilot, 1e-2, Memory(pilot))
    errors = np.mean(pilot.y * solution.functions.at(pilot.X, pilot.task) < 0)
    return float(2 * errors + np.mean(solution.alpha > 0) * math.sqrt(PILOT_POINTS / len(problem.y)))
