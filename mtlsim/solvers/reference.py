"""cvxopt on the dense dual: slow, independent of the other solvers, and the reference for small problems."""

import cvxopt
import numpy as np

from mtlsim.arrays import Array
from mtlsim.solvers.problem import Problem, Solution, primal_and_dual

MAX_POINTS = 10_000


def solve_reference(problem: Problem, tol: float) -> Solution:
    n, c = len(problem.y), problem.c
    if n > MAX_POINTS:
        raise ValueError(
            f"solver='cvxopt' stores the whole kernel matrix and takes at most {MAX_POINTS:,} points, "
            f"not {n:,}; use solver='auto'"
        )
    Q = problem.hessian(np.arange(n))
    # cvxopt's tolerances assume unit scale. That is α/c, unless the costs are far beyond what α reaches.
    solution = _solve_scaled(problem, Q, c, tol)
    if solution.gap > tol:
        retry = _solve_scaled(problem, Q, np.minimum(c, 1 / np.maximum(Q.diagonal(), 1e-300)), tol)
        solution = min(solution, retry, key=lambda found: found.gap)
    return solution


def _solve_scaled(problem: Problem, Q: Array, unit: Array, tol: float) -> Solution:
    n, c = len(unit), problem.c
    result = cvxopt.solvers.qp(
        cvxopt.matrix(Q * np.outer(unit, unit) / unit.mean()),
        cvxopt.matrix(-problem.b * unit / unit.mean()),
        cvxopt.spmatrix([-1.0] * n + (unit / c).tolist(), range(2 * n), [*range(n), *range(n)]),
        cvxopt.matrix(np.repeat([0.0, 1.0], n)),
        options={"show_progress": False, "abstol": 1e-300, "reltol": max(tol * 1e-3, 1e-13), "feastol": 1e-9},
    )
    # cvxopt may give up without raising, so its status is ignored and the gap is measured here.
    alpha = np.clip(unit * np.nan_to_num(np.ravel(result["x"])), 0, c)
    primal, dual = primal_and_dual(c, problem.b, alpha, problem.b - Q @ alpha)
    return Solution(problem.functions(alpha), alpha, primal, max(dual, 0.0), "cvxopt", result["iterations"])
