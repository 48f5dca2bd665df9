"""The dual's Hessian Q_ij = ½ y_i y_j M[t_i, t_j] K(x_i, x_j) in double precision, which maps α to the margins."""

from collections.abc import Callable

import numpy as np

from mtlsim.arrays import Array, compiled
from mtlsim.solvers.kernel import KernelRows
from mtlsim.solvers.problem import Problem


class Hessian:
    """Products with Q, and its rows, for a problem sorted by task. `K` is the kernel matrix, if it is stored."""

    def __init__(self, problem: Problem, K: Array | None = None) -> None:
        self.problem, self.K = problem, K
        self.edges = np.searchsorted(problem.task, np.arange(problem.tasks + 1))
        self.kernel_rows: dict[int, KernelRows] = {}

    def times(self, alpha: Array) -> Array:
        """Q α, at a cost in proportion to the non-zeros of α."""
        problem, out = self.problem, np.zeros(len(alpha))
        used = np.flatnonzero(alpha)
        signed, task = 0.5 * alpha[used] * problem.y[used], problem.task[used]
        if self.K is not None:
            _add_stored(out, self.K, used, signed, task, problem.coupling.M, self.edges)
        elif problem.kernel.name == "linear":
            functions = problem.functions(alpha)
            for (rows, X), w, intercept in zip(problem.blocks, functions.weights, functions.intercepts, strict=True):
                out[rows] = X @ w + intercept
        else:
            Z = problem.X[used]
            for t, (rows, X) in enumerate(problem.blocks):
                if t not in self.kernel_rows:
                    self.kernel_rows[t] = KernelRows(problem.kernel, X)
                coef = signed * problem.coupling.M[t, task]
                out[rows] = self.kernel_rows[t].combine(Z[coef != 0], coef[coef != 0])
        return out * problem.y

    def restricted(self, working: Array) -> Callable[[Array, Array], None]:
        """A function that writes rows of the block of Q on the sorted points `working`."""
        problem = self.problem
        X, y, task = problem.X[working], problem.y[working], problem.task[working]
        kernel_rows = KernelRows(problem.kernel, X)

        def write(points: Array, out: Array) -> None:
            if self.K is not None:
                _gather(out, self.K, working[points], working)
            else:
                kernel_rows.block(X[points], out)
            _couple(out, points, y, task, problem.coupling.M)

        return write


@compiled
def _add_stored(out: Array, K: Array, used: Array, signed: Array, task: Array, M: Array, edges: Array) -> None:
    for j in range(len(used)):
        for t in range(len(M)):
            factor = signed[j] * M[task[j], t]
            if factor != 0:
                part, row = out[edges[t] : edges[t + 1]], K[used[j], edges[t] : edges[t + 1]]
                for k in range(len(part)):
                    part[k] += factor * row[k]


@compiled
def _gather(out: Array, K: Array, rows: Array, columns: Array) -> None:
    for j in range(len(rows)):
        for k in range(len(columns)):
            out[j, k] = K[rows[j], np.uint64(columns[k])]


@compiled
def _couple(K: Array, points: Array, y: Array, task: Array, M: Array) -> None:
    """Turn rows of the kernel matrix into rows of Q."""
    factors, last = np.empty(len(y)), -1
    for j in range(len(points)):
        if task[points[j]] != last:
            last = task[points[j]]
            for k in range(len(y)):
                factors[k] = 0.5 * y[k] * M[last, task[k]]
        row, sign = K[j], y[points[j]]
        for k in range(len(y)):
            row[k] *= sign * factors[k]
