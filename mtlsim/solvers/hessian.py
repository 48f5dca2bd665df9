"""The dual's Hessian Q_ij = ½ y_i y_j M[t_i, t_j] K(x_i, x_j) in double precision, which maps α to the margins."""

from collections.abc import Callable

import numpy as np

from mtlsim.arrays import Array
from mtlsim.compiling import compiled
from mtlsim.solvers.kernel import KernelRows
from mtlsim.solvers.problem import Problem


class StoredKernel:
    """A whole kernel matrix, and each task's Σ α_j y_j K(x_j, ·) at the last α. Those sums serve any coupling."""

    def __init__(self, problem: Problem) -> None:
        self.K = KernelRows(problem.kernel, problem.X).block(problem.X)
        self.signed, self.sums = np.zeros(len(self.K)), np.zeros((problem.tasks, len(self.K)))

    def margins(self, problem: Problem, alpha: Array) -> Array:
        """Q α."""
        margins = np.empty(len(alpha))
        _update_sums(self.sums, self.signed, self.K, alpha * problem.y, problem.task, problem.coupling.M, margins)
        return 0.5 * problem.y * margins


class Hessian:
    """Products with Q, and its rows, for a problem sorted by task."""

    def __init__(self, problem: Problem, stored: StoredKernel | None) -> None:
        self.problem, self.stored = problem, stored
        self.kernel_rows = [] if stored else [KernelRows(problem.kernel, X) for _, X in problem.blocks]
        self.alpha, self.values = np.zeros(len(problem.y)), np.zeros(len(problem.y))

    def margins(self, alpha: Array) -> Array:
        """Q α. For the Gaussian kernel, it costs in proportion to the variables that moved since the last call."""
        problem = self.problem
        if self.stored:
            return self.stored.margins(problem, alpha)
        if problem.kernel.name == "linear":
            functions = problem.functions(alpha)
            for (rows, X), w, intercept in zip(problem.blocks, functions.weights, functions.intercepts, strict=True):
                self.values[rows] = X @ w + intercept
        else:
            change, self.alpha = problem.functions(alpha - self.alpha), alpha.copy()
            for (rows, _), kernel_rows, coef in zip(problem.blocks, self.kernel_rows, change.coef.T, strict=True):
                self.values[rows] += kernel_rows.combine(change.centres[coef != 0], coef[coef != 0])
        return self.values * problem.y

    def restricted(self, working: Array) -> Callable[[Array, Array], None]:
        """A function that writes rows of the block of Q on the sorted points `working`."""
        problem = self.problem
        X, y, task = problem.X[working], problem.y[working], problem.task[working]
        kernel_rows = KernelRows(problem.kernel, X)

        def write(points: Array, out: Array) -> None:
            if self.stored:
                _gather(out, self.stored.K, working[points], working)
            else:
                kernel_rows.block(X[points], out)
            _couple(out, points, y, task, problem.coupling.M)

        return write


@compiled
def _update_sums(sums: Array, old: Array, K: Array, new: Array, task: Array, M: Array, out: Array) -> None:
    """Move each task's sums from the `old` signed α to the `new`, and write what M makes of them at each point."""
    for j in range(len(new)):
        if new[j] != old[j]:
            total, row, change = sums[task[j]], K[j], new[j] - old[j]
            for k in range(len(row)):
                total[k] += change * row[k]
            old[j] = new[j]
    for k in range(len(out)):
        value = 0.0
        for t in range(len(M)):
            value += M[task[k], t] * sums[t, k]
        out[k] = value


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
