"""Solvers for the hinge problem of `problem.py`. They know nothing of learners or studies."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array, dense
from mtlsim.solvers.auto import solve_auto
from mtlsim.solvers.binning import solve_binned, suits_binning
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.dual import solve_dual
from mtlsim.solvers.kernel import Expansion, Kernel, rows_by_task
from mtlsim.solvers.lowrank import solve_lowrank
from mtlsim.solvers.problem import Problem, Solution
from mtlsim.solvers.reference import solve_reference
from mtlsim.solvers.warm import warm_starts

__all__ = ["SOLVERS", "Coupling", "Expansion", "Kernel", "Problem", "Solution", "solve", "warm_starts"]

# Each takes a problem with positive costs, sorted by task, and the relative duality gap to reach.
SOLVERS: dict[str, Callable[[Problem, float], Solution]] = {
    "auto": solve_auto,
    "lowrank": solve_lowrank,
    "dual": solve_dual,
    "cvxopt": solve_reference,
}
MERGE_POINTS, MERGE_ENTRIES = 2000, 200_000
SMALL_ENTRIES = 20_000  # sparse points that fit in this many entries are quicker to use as an array


def solve(problem: Problem, solver: str = "auto", tol: float = 1e-6) -> Solution:
    """Minimise the problem's primal until the relative duality gap is at most `tol`, if it can be.

    Parameters
    ----------
    problem : Problem
    solver : {"auto", "lowrank", "dual", "cvxopt"}
    tol : float

    Returns
    -------
    Solution
        Its `gap` says what was reached.
    """
    problem, costly = _standard(problem), problem.c > 0
    if not (costly & (problem.b > 0)).any():  # f = 0 already has no loss
        alpha = np.zeros(len(costly))
        return Solution(problem.functions(alpha), alpha, 0.0, 0.0, solver, 0)
    points = np.count_nonzero(costly)
    if solver in ("auto", "lowrank") and suits_binning(problem) and (binned := solve_binned(problem, tol)):
        return binned
    small = points <= MERGE_POINTS and points * problem.X.shape[1] <= MERGE_ENTRIES
    if not small and costly.all() and (problem.task[1:] >= problem.task[:-1]).all():
        return SOLVERS[solver](problem, tol)
    rows, alpha = np.flatnonzero(costly), np.zeros(len(costly))
    if small and not sparse.issparse(problem.X):
        first, group = _distinct(problem.take(rows))
        merged = replace(problem.take(rows[first]), c=np.bincount(group, problem.c[rows]))
        solution = SOLVERS[solver](merged, tol)
        alpha[rows] = (solution.alpha / merged.c)[group] * problem.c[rows]
    else:
        rows = rows[np.concatenate(rows_by_task(problem.task[rows], problem.tasks))]
        solution = SOLVERS[solver](problem.take(rows), tol)
        alpha[rows] = solution.alpha
    return replace(solution, alpha=alpha)


def _standard(problem: Problem) -> Problem:
    """The problem in the types that the compiled loops take. Sparse points stay so, unless that saves nothing."""
    X = problem.X
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > max(2 * X.nnz, SMALL_ENTRIES):
        X = sparse.csr_array(X, dtype=float)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    else:
        X = np.ascontiguousarray(dense(X), float)
    y, c, b = (np.asarray(column, float) for column in (problem.y, problem.c, problem.b))
    return replace(problem, X=X, y=y, task=np.asarray(problem.task, np.int64), c=c, b=b)


def _distinct(problem: Problem) -> tuple[Array, Array]:
    """The first of each set of equal rows, by task and then in a canonical order; and each row's set.

    Weights and repeated rows then give the same fit to rounding, and not just to the tolerance.
    """
    columns = [problem.task, problem.X, problem.y, problem.b]
    table = np.column_stack(columns).astype(">f8", order="C")  # in this byte order, bytes sort as tasks do
    keys = table.view(f"V{table[0].nbytes}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
