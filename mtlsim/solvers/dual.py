"""The working-set path, for kernels of high rank. It never forms the whole kernel matrix of a large problem.

A round improves the points that are still active and leaves the rest at their bounds. While they are
many, it takes a small working set at a time and drops points as they settle. Once their block of the
kernel matrix fits the cache, it is stored and they are solved together. Every point's slack is then
brought up to date, which gives the exact gap and the next round's active points.
"""

import numpy as np

from mtlsim.arrays import Array
from mtlsim.solvers.kernel import KernelRows, rows_by_task
from mtlsim.solvers.problem import Problem, Solution, primal_and_dual, relative_gap
from mtlsim.solvers.subproblem import descend, gap_shares, solve_block, violations

WORKING_SET = 320
CACHE_POINTS = 3000  # the cached block takes at most 72 MB
SHRINK_EVERY = 6
SHRINK_DISTANCE = 0.25  # times the worst violation: a point further than this from moving is dropped
PASSES_PER_ROUND = 12
MAX_ROUNDS = 60
MAX_STALLS = 4


class _Margins:
    """How the margins y f(x) of fixed points respond to a change in α."""

    def __init__(self, problem: Problem, rows: Array) -> None:
        self.problem, self.y = problem, problem.y[rows]
        groups = rows_by_task(problem.task[rows], problem.tasks)
        self.groups = [
            (t, own, KernelRows(problem.kernel, problem.X[rows[own]])) for t, own in enumerate(groups) if len(own)
        ]

    def __call__(self, sources: Array, change: Array) -> Array:
        problem, out = self.problem, np.empty(len(self.y))
        signed, task, Z = 0.5 * change * problem.y[sources], problem.task[sources], problem.X[sources]
        for t, own, rows in self.groups:
            coef = signed * problem.coupling.M[t, task]
            out[own] = rows.combine(Z[coef != 0], coef[coef != 0])
        return out * self.y


def solve_dual(problem: Problem, tol: float) -> Solution:
    c, b, n = problem.c, problem.b, len(problem.y)
    margins = _Margins(problem, np.arange(n))
    rng = np.random.default_rng(0)  # only spreads the working sets; a fit is reproducible
    alpha, slack = np.zeros(n), b.copy()
    primal, dual = primal_and_dual(c, b, alpha, slack)
    best, stalls, rounds = (alpha.copy(), primal, dual), 0, 0
    while relative_gap(*best[1:]) > tol and stalls <= MAX_STALLS and rounds < MAX_ROUNDS:
        rounds += 1
        before, previous = alpha.copy(), dual
        pull = violations(alpha, slack, c)
        active = np.flatnonzero(pull >= -pull.max())
        active, local = _sweep(problem, alpha, active, slack[active], tol, rng)
        _solve_cached(problem, alpha, active, local, tol, dual)
        moved = np.flatnonzero(alpha != before)
        slack -= margins(moved, (alpha - before)[moved])
        primal, dual = primal_and_dual(c, b, alpha, slack)
        gap, best_gap = abs(primal - dual), abs(best[1] - best[2])
        stalls += not (gap < 0.9 * best_gap or dual - previous > tol * abs(dual))
        if gap < best_gap:
            best = (alpha.copy(), primal, dual)
    alpha, primal, dual = best
    return Solution(problem.functions(alpha), alpha, primal, max(dual, 0.0), "dual", rounds)


def _sweep(
    problem: Problem, alpha: Array, active: Array, slack: Array, tol: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Improve α by small working sets. Returns the points to cache, with their slacks."""
    margins = None
    for step in range(1, PASSES_PER_ROUND * len(active) // WORKING_SET):
        if len(active) <= (CACHE_POINTS if step > 1 else 3 * WORKING_SET):
            break
        margins = margins or _Margins(problem, active)
        a, c = alpha[active], problem.c[active]
        shares = gap_shares(a, slack, c)
        if shares.sum() <= tol * (alpha @ problem.b) / 8:
            break
        chosen = _working_set(shares, slack * problem.y[active], rng)
        rows, new = active[chosen], a[chosen]
        target = 0.1 * shares[chosen].sum()
        descend(problem.hessian(rows), new, slack[chosen], c[chosen], target, 4 * WORKING_SET)
        slack -= margins(rows, new - alpha[rows])
        alpha[rows] = new
        if step % SHRINK_EVERY == 0:
            pull = violations(alpha[active], slack, c)
            keep = pull >= -SHRINK_DISTANCE * pull.max()
            if keep.mean() < 0.85:
                active, slack, margins = active[keep], slack[keep], None
    if len(active) > CACHE_POINTS:
        keep = np.argpartition(violations(alpha[active], slack, problem.c[active]), -CACHE_POINTS)[-CACHE_POINTS:]
        return active[keep], slack[keep]
    return active, slack


def _working_set(shares: Array, direction: Array, rng: np.random.Generator) -> Array:
    """Violators drawn at random by size, half pushing f up and half down.

    The worst violators sit together and pull one way, so a set of those alone can hardly move.
    """
    keys = np.sign(direction) * np.sqrt(np.abs(shares)) / (1 - rng.random(len(shares)))
    half = WORKING_SET // 2
    order = np.argpartition(keys, (half, len(keys) - half))
    return np.concatenate([order[:half], order[-half:]])


def _solve_cached(problem: Problem, alpha: Array, active: Array, slack: Array, tol: float, dual: float) -> None:
    """Solve for the active points together, on their stored block of the kernel matrix."""
    if len(active) == 0:
        return
    Q, a, c = problem.hessian(active), alpha[active], problem.c[active]
    descend(Q, a, slack, c, 0.0, len(active))  # far enough to know the objective's size
    alpha[active] = a
    solve_block(Q, a, slack, c, tol * max(dual, 0.5 * float(alpha @ problem.b)) / 4)
    alpha[active] = a
