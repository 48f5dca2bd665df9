"""The choice between the low-rank and the working-set path, from the measured rank and the size.

The cost models are in seconds on one core. Only their ratio matters, and no clock is read, so the
choice is the same on every run.
"""

from bisect import bisect_right

import numpy as np

from mtlsim.solvers.dual import solve_dual
from mtlsim.solvers.features import Features, factorise
from mtlsim.solvers.lowrank import rank_limit, residual_target, solve_lowrank
from mtlsim.solvers.newton import POINTS_PER_FEATURE
from mtlsim.solvers.problem import Problem, Solution

PROBE_POINTS = 2000
TINY = 128  # up to here, measuring the rank costs as much as solving
RETRY_POINTS = 3000


def lowrank_cost(n: int, rank: int, tasks: int = 1, shared: int = 0) -> float:
    curvature = min(n, POINTS_PER_FEATURE * rank * tasks) * rank**2 / 2.5e10
    factors = (tasks * (1 if shared else 1 / 3) + shared**3) * rank**3 / 1.5e10
    return 5e-4 + 2.5e-4 * tasks + 3.5e-8 * n * rank + 17 * (curvature + factors)


def dual_cost(n: int, stiffness: float = 1.0) -> float:
    return 5e-4 + 1e-8 * n**2 * min(1, (4000 / n) ** 0.5) * float(np.clip(stiffness, 1, 1000)) ** 0.5


def solve_auto(problem: Problem, tol: float) -> Solution:
    """Take the cheaper path; if it falls short on a small problem, try the other too."""
    features = _affordable_features(problem, tol)
    first = solve_dual(problem, tol) if features is None else solve_lowrank(problem, tol, features)
    if first.gap <= tol or (len(problem.y) > RETRY_POINTS and problem.kernel.name != "linear"):
        return first
    second = solve_lowrank(problem, tol) if features is None else solve_dual(problem, tol)
    return min(first, second, key=lambda solution: solution.gap)


def _affordable_features(problem: Problem, tol: float) -> Features | None:
    (n, d), coupling = problem.X.shape, problem.coupling
    limit = rank_limit(problem)
    if problem.kernel.name == "linear" and d <= min(n, limit):
        return factorise(problem, 0, limit)
    if n <= TINY:
        return None
    # Large costs or a small penalty slow coordinate steps, and hardly touch Newton steps.
    stiffness = np.bincount(problem.task, problem.c, problem.tasks) @ coupling.M.diagonal() / (2 * n)
    budget = dual_cost(n, stiffness / problem.tasks)
    shape = (problem.tasks, coupling.loadings.shape[1])
    affordable = bisect_right(range(1, limit + 1), budget, key=lambda rank: lowrank_cost(n, rank, *shape))
    target = residual_target(problem, tol)
    if n > PROBE_POINTS and affordable:
        probe = problem.take(np.random.default_rng(0).choice(n, PROBE_POINTS, replace=False))
        if not factorise(probe, target, min(affordable, PROBE_POINTS * 3 // 4)).complete:
            return None
        affordable = min(limit, affordable * 3 // 2)  # all the points need a few more than the probe
    features = factorise(problem, target, affordable) if affordable else None
    return features if features is not None and features.complete else None
