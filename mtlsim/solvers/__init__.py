"""Solvers for the hinge problem of `problem.py`. They know nothing of learners or studies."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mtlsim.arrays import Array
from mtlsim.solvers.auto import solve_auto
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.dual import solve_dual
from mtlsim.solvers.kernel import Expansion, Kernel
from mtlsim.solvers.lowrank import solve_lowrank
from mtlsim.solvers.problem import Problem, Solution
from mtlsim.solvers.reference import solve_reference

__all__ = ["SOLVERS", "Coupling", "Expansion", "Kernel", "Problem", "Solution", "solve"]

# Each takes a problem with positive costs, sorted by task, and the relative duality gap to reach.
SOLVERS: dict[str, Callable[[Problem, float], Solution]] = {
    "auto": solve_auto,
    "lowrank": solve_lowrank,
    "dual": solve_dual,
    "cvxopt": solve_reference,
}
MERGE_POINTS = 2000


def solve(problem: Problem, solver: str = "auto", tol: float = 1e-6) -> Solution:
    """Minimise the problem's primal until the relative duality gap is at most `tol`, if it can be."""
    alpha = np.zeros(len(problem.y))
    rows = np.flatnonzero(problem.c > 0)
    if not (problem.b[rows] > 0).any():  # f = 0 already has no loss
        return Solution(problem.functions(alpha), alpha, 0.0, 0.0, solver, 0)
    rows, group = _arrange(problem, rows)
    first = np.flatnonzero(np.diff(group, prepend=-1))
    merged = replace(problem.take(rows[first]), c=np.bincount(group, problem.c[rows]))
    solution = SOLVERS[solver](merged, tol)
    alpha[rows] = (solution.alpha / merged.c)[group] * problem.c[rows]
    return replace(solution, alpha=alpha)


def _arrange(problem: Problem, rows: Array) -> tuple[Array, Array]:
    """The rows sorted by task, and for each the number of the point that stands for it.

    In a small problem, repeats merge and the order is canonical. Weights and repeated rows then give the
    same fit to rounding, and not just to the tolerance.
    """
    if len(rows) > MERGE_POINTS:
        return rows[np.argsort(problem.task[rows], kind="stable")], np.arange(len(rows))
    table = np.column_stack([problem.b, problem.y, problem.X, problem.task])[rows]
    order = np.lexsort(table.T)
    changes = (np.diff(table[order], axis=0) != 0).any(axis=1)
    return rows[order], np.concatenate([[0], np.cumsum(changes)])
