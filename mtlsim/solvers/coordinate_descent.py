"""Coordinate steps on the dual for the linear kernel, keeping the weights up to date, as LIBLINEAR does.

See Hsieh, Chang, Lin, Keerthi and Sundararajan, "A Dual Coordinate Descent Method for Large-scale Linear SVM".
A step reads and writes one row of X, so memory is the non-zeros plus the weights. With z_t = Σ α_i y_i x_i over
task t, the coupling gives 2 w_t = own_t z_t + Σ_k loadings[t, k] signs[k] u_k, where u_k = Σ_s loadings[s, k] z_s.
A step therefore touches its own task's z and each shared u, however many tasks there are.
"""

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array
from mtlsim.compiling import LONGEST_CALL, compiled_in_place
from mtlsim.intrinsics import prefetch
from mtlsim.kernels import Linear
from mtlsim.solvers.problem import Problem, Progress

SHRINK_DISTANCE = 0.7  # times the last pass's worst violation: a point further than this from moving is dropped
# Over-relaxation saves a quarter of the passes on a hard problem and slows an easy one, so it comes in gradually.
OVERSHOOT, OVERSHOOT_PER_PASS = 1.45, 0.02
SHORTEST_SPELL = 1e5  # nanoseconds


class WeightSteps:
    """The dual over `rows`, with every other variable held."""

    def __init__(self, problem: Problem, rows: Array, alpha: Array, slack: Array) -> None:
        X, coupling, tasks = problem.X, problem.coupling, problem.tasks
        if sparse.issparse(X):
            unsigned = X.indices.astype(np.int32, copy=False).view(np.uint32)  # spares a test for negative indices
            self.matrix = (X.data, unsigned, X.indptr.astype(np.int64))
        else:
            self.matrix = (X.ravel(), np.empty(0, np.uint32), np.arange(len(X) + 1) * X.shape[1])
        own, loadings, signs = coupling.own, coupling.loadings, coupling.signs
        if tasks == 1:
            own, loadings, signs = coupling.M[0], np.empty((1, 0)), np.empty(0)
        # The factors with which each task adds to its own sum and the shared ones, and with which it reads them.
        write, read = np.column_stack([np.ones(tasks), loadings]), np.column_stack([own, loadings * signs]) / 2
        # The sums hold only the change since the start, whose slacks are given. Their last column is the constant's.
        sums = np.zeros((tasks + len(signs), X.shape[1] + 1))
        self.model = (sums, np.ascontiguousarray(write), np.ascontiguousarray(read), float(problem.kernel.constant))
        self.points = np.column_stack([alpha, problem.y, problem.c, slack, problem.diagonal, problem.task])
        self.row_work = 20 + (1.5 if sparse.issparse(X) else 0.4) * read.shape[1] * len(self.matrix[0]) / len(alpha)
        self.alpha, self.rows, self.worst, self.passes = alpha, rows.copy(), np.inf, 0
        self.floor = 1e-13 * np.abs(slack[rows]).max()

    @staticmethod
    def takes(problem: Problem) -> bool:
        return isinstance(problem.kernel, Linear) and problem.task_kernel is None

    def advance(self) -> Progress:
        """Pass over the points in random order, and drop those that have settled."""
        gain, work, piece = 0.0, 0.0, int(LONGEST_CALL / self.row_work) + 1
        while work < SHORTEST_SPELL:
            self.passes += 1
            work += 5000 + self.row_work * len(self.rows)
            _shuffle(self.rows, self.passes)
            totals, kept = np.zeros(4), 0
            settings = (SHRINK_DISTANCE * self.worst, min(1 + OVERSHOOT_PER_PASS * self.passes, OVERSHOOT))
            for start in range(0, len(self.rows), piece):
                rows = self.rows[start : start + piece]
                kept += _sweep(self.matrix, self.model, self.points, rows, self.rows[kept:], settings, totals)
            gained, gap, self.worst, free = totals.tolist()
            gain, self.rows = gain + gained, self.rows[:kept]
        return Progress(gain, gap, self.passes, kept, int(free), work, self.worst <= self.floor)

    def store(self) -> None:
        """Write the variables to `alpha`."""
        self.alpha[:] = self.points[:, 0]


@compiled_in_place
def _shuffle(rows: Array, seed: int) -> None:
    """Fisher and Yates's shuffle, by a linear congruential generator; NumPy's would take a fifth of a pass."""
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for k in range(len(rows)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        rows[k], rows[other] = rows[other], rows[k]


@compiled_in_place
def _sweep(matrix: tuple, model: tuple, points: Array, rows: Array, keep: Array, settings: tuple, totals: Array) -> int:
    """Step on each of `rows`. Those still unsettled are written to `keep`, and their number is returned.

    `totals` gathers the dual's gain, the gap as each point saw it, the worst violation and the number of free points.
    """
    data, indices, indptr = matrix
    sums, write, read, constant = model
    distance, overshoot = settings
    kept, last = 0, sums.shape[1] - 1
    usual_length = min(len(data) // len(points) + 8, 128)  # prefetching by each row's own would mispredict a branch
    for position in range(len(rows)):
        i, soon, later = rows[position], rows[min(position + 2, len(rows) - 1)], rows[min(position + 5, len(rows) - 1)]
        # In random order, rows would otherwise arrive one cache miss at a time.
        prefetch(np.int64(indptr.ctypes.data) + 8 * later)
        prefetch(np.int64(points.ctypes.data) + points.strides[0] * later)
        for p in range(indptr[soon], indptr[soon] + usual_length, 8):
            prefetch(np.int64(data.ctypes.data) + 8 * p)
            if len(indices):
                prefetch(np.int64(indices.ctypes.data) + 4 * p)

        alpha, y, c, slack, diagonal = points[i, 0], points[i, 1], points[i, 2], points[i, 3], points[i, 4]
        task, start, count = int(points[i, 5]), np.uint64(indptr[i]), np.uint64(indptr[i + 1] - indptr[i])
        for k in range(read.shape[1]):
            z = np.uint64(task if k == 0 else len(read) + k - 1)
            product = constant * sums[z, last]
            if len(indices):
                # Two sums take turns. A single one would compile to gather instructions, which are slow on short rows.
                other = 0.0
                for q in range(count):
                    product, other = other, product + data[start + q] * sums[z, indices[start + q]]
                product += other
            else:
                for q in range(count):
                    product += data[start + q] * sums[z, q]
            slack -= y * read[task, k] * product
        room = c - alpha if slack > 0 else -alpha
        if room != 0 or abs(slack) <= distance:
            keep[kept] = i
            kept += 1
        if room == 0:
            continue

        moved = min(max(alpha + overshoot * slack / diagonal, 0.0), c)
        change, points[i, 0] = moved - alpha, moved
        totals[0] += change * (slack - 0.5 * diagonal * change)
        totals[1] += room * slack
        totals[2] = max(totals[2], abs(slack))
        totals[3] += 0 < moved < c
        for k in range(read.shape[1]):
            z, factor = np.uint64(task if k == 0 else len(read) + k - 1), y * change * write[task, k]
            sums[z, last] += factor
            if len(indices):
                for q in range(count):
                    sums[z, indices[start + q]] += factor * data[start + q]
            else:
                for q in range(count):
                    sums[z, q] += factor * data[start + q]
    return kept
