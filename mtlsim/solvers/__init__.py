"""Solvers for the problem of `problem.py`. They know nothing of learners or studies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array, dense
from mtlsim.losses import Hinge, Loss, SmoothLoss
from mtlsim.solvers import selective, smooth_loss
from mtlsim.solvers.auto import solve_auto
from mtlsim.solvers.binning import solve_binned, suits_binning
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.dual import solve_dual
from mtlsim.solvers.features import FeatureCache, linear_rank
from mtlsim.solvers.kernel import Expansion, rows_by_task
from mtlsim.solvers.lowrank import solve_lowrank
from mtlsim.solvers.problem import Problem, Solution
from mtlsim.solvers.reference import solve_reference
from mtlsim.solvers.selective.penalties import GramPenalty, Penalty, SharedSparsity, SparseDeviations, TraceNorm
from mtlsim.solvers.threads import one_scipy_thread
from mtlsim.solvers.warm import WarmStart, recall, warm_starts

__all__ = [
    "SOLVERS",
    "Coupling",
    "Expansion",
    "Penalty",
    "Problem",
    "SharedSparsity",
    "Solution",
    "SparseDeviations",
    "TraceNorm",
    "check_solver",
    "solve",
    "solve_along",
    "warm_starts",
]


class Route(NamedTuple):
    """A way to solve, with the losses and the penalties that it takes.

    `run` takes a problem with positive costs, sorted by task, the relative duality gap to reach, and what is known
    from earlier solves on the same points.
    """

    run: Callable[[Problem, float, WarmStart], Solution]
    loss: type
    penalty: type = Coupling


SOLVERS: dict[str, list[Route]] = {
    "auto": [
        Route(solve_auto, Hinge),
        Route(smooth_loss.solve_auto, SmoothLoss),
        Route(selective.solve_auto, Loss, Penalty),
    ],
    "lowrank": [
        Route(solve_lowrank, Hinge),
        Route(smooth_loss.solve_lowrank, SmoothLoss),
        Route(selective.solve_lowrank, Loss, Penalty),
    ],
    "dual": [
        Route(solve_dual, Hinge),
        Route(smooth_loss.solve_dual, SmoothLoss),
        Route(selective.solve_dual, Loss, GramPenalty),
    ],
    "cvxopt": [Route(solve_reference, Hinge)],
}
MERGE_POINTS, MERGE_ENTRIES = 2000, 200_000
SMALL_ENTRIES = 20_000  # sparse points that fit in this many entries are quicker to use as an array


def check_solver(solver: str, loss: Loss, penalty: type = Coupling) -> Route:
    """The solver's path for this loss and type of penalty, or a ValueError that names the solvers that have one."""
    suitable = {
        name: path
        for name, paths in SOLVERS.items()
        for path in paths
        if isinstance(loss, path.loss) and issubclass(penalty, path.penalty)
    }
    if solver not in suitable:
        problem = f"the {loss.name} loss" + ("" if issubclass(penalty, Coupling) else " with this penalty")
        raise ValueError(f"solver={solver!r} does not take {problem}; use {' or '.join(map(repr, suitable))}.")
    return suitable[solver]


def solve(problem: Problem, solver: str = "auto", tol: float = 1e-6, features: FeatureCache | None = None) -> Solution:
    """Minimise the problem's primal until the relative duality gap is at most `tol`, if it can be.

    `solver` is one of `SOLVERS`. The solution's `gap` says what was reached. Solves that differ only in `b` may
    share a cache of `features`.
    """
    return next(solve_along(problem, [problem.coupling], solver, tol, features))


def solve_along(
    problem: Problem,
    couplings: Sequence[Coupling | Penalty],
    solver: str = "auto",
    tol: float = 1e-6,
    features: FeatureCache | None = None,
) -> Iterator[Solution]:
    """Solve the problem under each coupling in turn. The solves share kernel work, and start from each other.

    Parameters
    ----------
    problem : Problem
    couplings : list of Coupling or Penalty
        They take the place of the problem's own. Falling penalties work best.
    solver : {"auto", "lowrank", "dual", "cvxopt"}
    tol : float
    features : FeatureCache, optional
        What earlier solves found out about the kernel on the same points.

    Yields
    ------
    Solution
    """
    problem, solve_exactly = _standard(problem), None
    for coupling in couplings:
        problem = replace(problem, coupling=coupling)
        path = check_solver(solver, problem.loss, type(coupling))
        if problem.task_kernel is not None and getattr(coupling, "parts", None) is None:
            raise ValueError("task_kernel needs a penalty on a shared part and on each task's own, as in Eq. (5).")
        with one_scipy_thread():
            if solver in ("auto", "lowrank") and suits_binning(problem) and (binned := solve_binned(problem, tol)):
                solution = binned
            elif _zero_has_no_loss(problem):
                solution = _zero_solution(problem, solver)
            else:
                solve_exactly = solve_exactly or _prepare(problem, path, tol, len(couplings) > 1, features)
                solution = solve_exactly(coupling)
        if isinstance(coupling, Penalty):
            assert solution.sizes is not None
            yield replace(solution, shared_weights=coupling.shared_weights(solution.sizes))
        else:
            yield replace(solution, shared_weights=problem.terms[0].coupling.shared_weights)


def _zero_has_no_loss(problem: Problem) -> bool:
    return not problem.c @ problem.losses(np.zeros(len(problem.y)))


def _zero_solution(problem: Problem, solver: str) -> Solution:
    alpha, sizes = np.zeros(len(problem.y)), None
    if isinstance(problem.coupling, Penalty):
        rank = linear_rank(problem) if problem.kernel.is_linear else 1
        sizes = problem.coupling.norms(np.zeros((problem.tasks, rank)))
        problem = replace(problem, coupling=problem.coupling.quadratic_part(problem.tasks))
    return Solution(problem.functions(alpha), alpha, 0.0, 0.0, solver, 0, sizes=sizes)


def _prepare(
    problem: Problem, path: Route, tol: float, many: bool, features: FeatureCache | None
) -> Callable[[Coupling | Penalty], Solution]:
    """Arrange the rows as the paths take them, once. Returns a solver for any coupling, in the problem's own order."""
    memory, costly = recall(problem), problem.c > 0
    memory.many, memory.kernels = many, (features or memory.kernels[0], memory.kernels[1])
    rows, group = memory.arrangement = memory.arrangement or _arrange(problem, np.flatnonzero(costly))
    arranged = problem if len(rows) == len(costly) and (rows[1:] > rows[:-1]).all() else problem.take(rows)
    if group is not None:
        arranged = replace(arranged, c=np.bincount(group, problem.c[costly]))

    def solve_under(coupling: Coupling | Penalty) -> Solution:
        solution = path.run(replace(arranged, coupling=coupling), tol, memory)
        memory.start, memory.solver = solution.alpha / arranged.c, solution.solver
        alpha = np.zeros(len(costly))
        if group is None:
            alpha[rows] = solution.alpha
        else:
            alpha[costly] = memory.start[group] * problem.c[costly]
        return replace(solution, alpha=alpha)

    return solve_under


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
    for kernel in filter(None, (problem.kernel, problem.task_kernel)):
        kernel.check(X)
    y, c, b = (np.asarray(column, float) for column in (problem.y, problem.c, problem.b))
    return replace(problem, X=X, y=y, task=np.asarray(problem.task, np.int64), c=c, b=b)


def _arrange(problem: Problem, rows: Array) -> tuple[Array, Array | None]:
    """The rows to solve for, sorted by task; and where repeats have merged, which of those stands for each of `rows`.

    In a small problem, repeats merge and the order is canonical. Weights and repeated rows then give the same fit to
    rounding, and not just to the tolerance.
    """
    most = min(MERGE_POINTS, MERGE_ENTRIES / problem.X.shape[1]) / (10 if problem.loss.smooth else 1)
    if sparse.issparse(problem.X) or len(rows) > most:
        return rows[np.concatenate(rows_by_task(problem.task[rows], problem.tasks))], None
    table = np.column_stack([problem.task, problem.X, problem.y, problem.b])[rows]
    keys = table.astype(">f8", order="C").view(f"V{table[0].nbytes}")  # in this byte order, bytes sort as tasks do
    _, first, group = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return rows[first], group
