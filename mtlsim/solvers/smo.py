"""Sequential minimal optimisation: greedy steps on pairs of dual variables, in single precision.

See Steinwart, Hush and Scovel, "Training SVMs Without Offset".
The first of a pair is the point that gains most alone, and the second the one that gains most together with it.
The Gaussian kernel's rows are computed on demand and cached, and any other Hessian is given whole.
Points that rest on a bound are dropped as the rest settle.
Variables are signed by their label and scaled to give the Hessian a unit diagonal, so that every loop vectorises.
Rounding only bends the steps: the caller measures the result in double precision.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array, chunks
from mtlsim.compiling import LONGEST_CALL, compiled_in_place, inlined
from mtlsim.intrinsics import Pointer, pointer, reinterpret
from mtlsim.kernels import EXP2_SERIES, Gaussian, middle
from mtlsim.solvers.problem import Problem, Progress, RowWriter

CACHE_ENTRIES = 100_000_000  # 400 MB at most; pages are only taken as rows are written
STORED_ROWS = 32  # at a time, to stay in the cache
SHRINK_DISTANCE = 0.8  # times the worst violation: a point further than this from moving is dropped
SHRINK_SHARE = 0.6  # repacking the cache pays once no more than this share of the points stays
# Over-relaxation saves a quarter of the steps on a hard problem and slows an easy one. So it comes in during the first
# visit to the points, and goes no further than the correlation of the pair.
OVERSHOOT = 1.55
NOISE = 1e-6  # the rounding that gathers in a gradient, relative to the largest at the start
SERIES = tuple(np.float32(coefficient) for coefficient in EXP2_SERIES[:7])
# Without these casts, Numba widens every scalar to 64 bits, which halves the vectors.
f32: Any = np.float32
i32: Any = np.int32


class PairSteps:
    """The dual over `rows`, with every other variable held. A subclass supplies the rows of the Hessian."""

    cache: Array

    def __init__(self, rows: Array, alpha: Array, slack: Array, c: Array, root: Array) -> None:
        """`root` is ± the root of the Hessian's diagonal on these rows."""
        self.rows, self.alpha, self.c = rows, alpha, c
        gradient = slack[rows] / root
        self.unit = max(float(np.abs(gradient).max()), 1e-100)
        self.scale = root / self.unit
        limit = c[rows] * self.scale
        # Each variable's value and its two bounds; then its gradient, and its room to fall and to rise.
        self.box = np.array([alpha[rows] * self.scale, np.minimum(limit, 0), np.maximum(limit, 0)])
        self.state = np.array([gradient / self.unit, *(self.box[1:] - self.box[0]).clip(-1e30, 1e30)], f32)
        self.slot, self.owner = np.full(len(rows), -1), np.full(len(rows), -1)
        self.cursor = self.steps = 0

    def advance(self) -> Progress:
        """Take some steps, and drop the points that have settled."""
        size = len(self.rows)
        source, csr = self._source()
        row_work = size * (0.6 + 0.08 * (len(source[0]) if source else 0)) + 2.0 * (len(csr[0]) if csr else 0)
        cache = self.cache[: min(len(self.cache) // size, size) * size].reshape(-1, size)
        steps = max(min(self.steps // 8, size // 8), 200_000 // (size + 100), 32)
        pace = (steps, min(1 + self.steps / size, OVERSHOOT), row_work, 2 ** size.bit_length() - 1)
        self.steps += steps
        gain, work, self.cursor = _climb(
            self.state, self.box, cache, self.slot, self.owner, self.cursor, source, csr, pace
        )
        keep = np.empty(size, np.bool_)
        gap, span, free, kept = _survey(self.state, keep, SHRINK_DISTANCE)
        if 0 < kept <= SHRINK_SHARE * size and size > 64:
            self._shrink(np.flatnonzero(keep))
        exhausted = gap <= NOISE * span or gain <= 0
        return Progress(gain * self.unit**2, gap * self.unit**2, self.steps / size, kept, free, work, exhausted)

    def store(self) -> None:
        """Write the variables to `alpha`, with those on a bound exactly there."""
        value, c, before = self.box[0], self.c[self.rows], self.alpha[self.rows]
        after = np.where(value == c * self.scale, c, np.minimum(value / self.scale, c))
        self.alpha[self.rows] = np.where(value == before * self.scale, before, after)

    def _shrink(self, keep: Array) -> None:
        self.store()
        position, self.slot = np.full(len(self.rows), -1), np.full(len(keep), -1)
        position[keep] = np.arange(len(keep))
        self.cursor = _repack(self.cache, self.slot, self.owner, keep, position)
        self.rows, self.scale = self.rows[keep], self.scale[keep]
        self.box, self.state = self.box.take(keep, axis=1), self.state.take(keep, axis=1)

    def _source(self) -> tuple[tuple | None, tuple | None]:
        """What `_kernel_row` computes a row from. Numba compiles no code for a part that is None."""
        return None, None


class MatrixSteps(PairSteps):
    """Steps on a stored block of any Hessian. `hessian_rows(points, out)` writes rows of that block."""

    def __init__(
        self, hessian_rows: RowWriter, diagonal: Array, rows: Array, alpha: Array, slack: Array, c: Array
    ) -> None:
        super().__init__(rows, alpha, slack, c, np.sqrt(diagonal))
        self.slot, self.owner = np.arange(len(rows)), np.arange(len(rows))
        Q, buffer, scale = np.empty((len(rows), len(rows)), f32), np.empty((STORED_ROWS, len(rows))), diagonal**-0.5
        for part in chunks(len(rows), STORED_ROWS):
            block = buffer[: len(Q[part])]
            hessian_rows(self.slot[part], block)
            block *= scale
            np.multiply(block, scale[part, None], out=Q[part], casting="same_kind")
        np.fill_diagonal(Q, 1)
        self.cache = Q.ravel()


class GaussianSteps(PairSteps):
    """Steps for the Gaussian kernel, on rows that are sorted by task."""

    def __init__(self, problem: Problem, rows: Array, alpha: Array, slack: Array) -> None:
        assert isinstance(problem.kernel, Gaussian)
        self.problem, self.gamma, height = problem, problem.kernel.gamma, 1 + problem.kernel.constant
        roots = np.sqrt(problem.coupling.diagonal)
        self.correlation = (problem.coupling.M / np.outer(roots, roots) / height).astype(f32, order="C")
        self.task = problem.task[rows].astype(np.int64)
        super().__init__(rows, alpha, slack, problem.c, problem.y[rows] * roots[self.task] * math.sqrt(height / 2))
        self.features, self.sparse = self._single_precision(problem.X[rows])
        self.cache = np.empty(min(len(rows) ** 2, max(CACHE_ENTRIES, 2 * len(rows))), f32)

    @staticmethod
    def takes(problem: Problem) -> bool:
        return isinstance(problem.kernel, Gaussian) and problem.task_kernel is None

    def _source(self) -> tuple[tuple | None, tuple | None]:
        edges = np.searchsorted(self.task, np.arange(self.problem.tasks + 1))
        return (self.features, self.task, edges, self.correlation, f32(self.problem.kernel.constant)), self.sparse

    def _shrink(self, keep: Array) -> None:
        super()._shrink(keep)
        self.task = self.task[keep]
        if len(self.features):
            self.features = self.features.take(keep, axis=1)
        else:
            self.features, self.sparse = self._single_precision(self.problem.X[self.rows])

    def _single_precision(self, X: Array) -> tuple[Array, tuple[Array, ...] | None]:
        """The points, scaled so that K = 2^(−distance²): dense with a row for each feature, or as CSR arrays."""
        scale = math.sqrt(self.gamma / math.log(2))
        if sparse.issparse(X):
            csr = sparse.csr_array(X)
            parts = (scale * csr.data, csr.indices.astype(np.int64), csr.indptr.astype(np.int64))
            return np.empty((0, 0), f32), (*parts, np.zeros(X.shape[1]))
        features = np.zeros((-(-X.shape[1] // 4) * 4, len(X)), f32)
        features[: X.shape[1]] = ((X - middle(X)) * scale).clip(-1e15, 1e15).T
        return features, None


@compiled_in_place
def _climb(
    state: Array, box: Array, cache: Array, slot: Array, owner: Array, cursor: int, source: Any, csr: Any, pace: tuple
) -> tuple[float, float, int]:
    """Take some steps. Returns the dual's gain, the work in nanoseconds, and the next slot to fill."""
    steps, overshoot, row_work, mask = pace
    gradient, down, up = pointer(state, 0), pointer(state, 1), pointer(state, 2)
    value, low, high = pointer(box, 0), pointer(box, 1), pointer(box, 2)
    slot_of, owner_of = pointer(slot, 0), pointer(owner, 0)
    slots, size = cache.shape
    gain = work = u = v = 0.0
    row_i = row_j = down  # any finite numbers, as the first update moves nothing
    while True:
        i = j = _update((gradient, down, up), size, row_i, row_j, f32(u), f32(v), i32(mask))
        if i < 0 or steps == 0 or work > LONGEST_CALL:
            return gain, work, cursor
        for turn in range(2):
            if turn == 1:
                j = _partner((gradient, down, up), size, pointer(cache, slot_of[i]), i, i32(mask))
            if source is not None and slot_of[j] < 0:  # the oldest row makes way, unless this step needs it
                cursor = (cursor + (cursor % slots == slot_of[i])) % slots
                if owner_of[cursor] >= 0:
                    slot_of[owner_of[cursor]] = -1
                slot_of[j], owner_of[cursor] = cursor, j
                _kernel_row(pointer(cache, cursor), size, j, source, csr)
                cursor, work = cursor + 1, work + row_work
        row_i, row_j = pointer(cache, slot_of[i]), pointer(cache, slot_of[j])
        q = np.float64(row_i[j])
        factor = 1.0 if j == i else _clip(1 + abs(q), 1.0, overshoot)
        g, h = factor * gradient[i], factor * gradient[j]
        curvature = _clip(1 - q * q, 1e-6, 1.0)
        second = value[j] if j == i else _clip(value[j] + (h - q * g) / curvature, low[j], high[j])
        first = _clip(value[i] + g - q * (second - value[j]), low[i], high[i])
        u = first - value[i]
        second = first if j == i else _clip(value[j] + h - q * u, low[j], high[j])
        v = 0.0 if j == i else second - value[j]
        gain += u * (gradient[i] - 0.5 * u) + v * (gradient[j] - 0.5 * v - q * u)
        value[i], value[j] = first, second
        for point in (j, i):
            down[point] = _clip(low[point] - value[point], -1e30, 0.0)
            up[point] = _clip(high[point] - value[point], 0.0, 1e30)
            bound = (down[point] == 0) | (up[point] == 0)
            # A point that goes straight to a bound seldom moves again, so its new row is given up.
            if source is not None and bound and 0 <= slot_of[point] == cursor - 1:
                cursor -= 1
                slot_of[point] = owner_of[cursor] = -1
        steps, work = steps - 1, work + 100 + 0.6 * size


@inlined
def _clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@inlined
def _better(top: int, gain: float, position: int, mask: int) -> int:
    """Positive floats order as their bits do, and an integer maximum vectorises. The low bits carry the position."""
    rank = i32(i32(reinterpret(gain) & ~mask) | i32(position))
    return rank if rank > top else top


@inlined
def _update(state: tuple, size: int, row_i: Pointer, row_j: Pointer, u: float, v: float, mask: int) -> int:
    """Move the gradient by two rows. Returns the point that gains most alone, or −1 if none gains."""
    gradient, down, up = state
    for k in range(size):
        gradient[k] -= u * row_i[k] + v * row_j[k]
    top = i32(0)
    for k in range(size):
        step = _clip(gradient[k], down[k], up[k])
        top = _better(top, step * (gradient[k] - f32(0.5) * step), k, mask)
    return top & mask if top > mask else -1


@inlined
def _partner(state: tuple, size: int, row: Pointer, i: int, mask: int) -> int:
    """The point that gains most in a step together with point i."""
    gradient, down, up = state
    g, low, high = gradient[i], down[i], up[i]
    gradient[i] = down[i] = up[i] = 0  # as its own partner, it then gains what it would alone
    top = i32(0)
    for k in range(size):
        q, h = row[k], gradient[k]
        v = _clip((h - q * g) / (f32(1.000001) - q * q), down[k], up[k])
        rest = g - q * v
        u = _clip(rest, low, high)
        top = _better(top, u * (rest - f32(0.5) * u) + v * (h - f32(0.5) * v), k, mask)
    gradient[i], down[i], up[i] = g, low, high
    return top & mask


@inlined
def _kernel_row(row: Pointer, size: int, j: int, source: tuple, csr: tuple | None) -> None:
    features, task, edges, correlation, constant = source
    if csr is None:
        for k in range(size):
            row[k] = 0
        for group in range(len(features) // 4):
            a, b = pointer(features, 4 * group), pointer(features, 4 * group + 1)
            c, d = pointer(features, 4 * group + 2), pointer(features, 4 * group + 3)
            aj, bj, cj, dj = a[j], b[j], c[j], d[j]
            for k in range(size):
                p, q, r, s = a[k] - aj, b[k] - bj, c[k] - cj, d[k] - dj
                row[k] += p * p + q * q + r * r + s * s
    else:
        _sparse_distances(row, size, j, csr[0], csr[1], csr[2], csr[3])
    c0, c1, c2, c3, c4, c5, c6 = SERIES
    for k in range(size):
        x = -row[k] if row[k] < f32(40) else f32(-40)  # smaller powers would make slow subnormal products
        whole = np.rint(x)
        r = x - whole
        square = r * r
        series = c0 + c1 * r + square * (c2 + c3 * r + square * (c4 + c5 * r + square * c6))
        row[k] = series * reinterpret(i32(reinterpret(whole + f32(2**23 + 127)) << i32(23))) + constant
    factors, edge = pointer(correlation, task[j]), pointer(edges, 0)
    for t in range(len(correlation)):
        factor = factors[t]
        for k in range(edge[t], edge[t + 1]):
            row[k] *= factor
    row[j] = 1


@inlined
def _sparse_distances(
    row: Pointer, size: int, j: int, data: Array, indices: Array, indptr: Array, scratch: Array
) -> None:
    norm = 0.0
    for p in range(indptr[j], indptr[j + 1]):
        scratch[indices[p]] = data[p]
        norm += data[p] * data[p]
    for k in range(size):
        total = norm
        for p in range(indptr[k], indptr[k + 1]):
            total += data[p] * (data[p] - 2 * scratch[indices[p]])
        row[k] = max(total, 0.0)
    for p in range(indptr[j], indptr[j + 1]):
        scratch[indices[p]] = 0


@compiled_in_place
def _survey(state: Array, keep: Array, distance: float) -> tuple[float, float, int, int]:
    """Mark the points to keep. Returns the gap, the room of the free points, and how many are free and kept."""
    gradient, down, up = pointer(state, 0), pointer(state, 1), pointer(state, 2)
    gap, span, worst, free, kept = 0.0, 0.0, 0.0, 0, 0
    for k in range(len(keep)):
        room = up[k] if gradient[k] > 0 else down[k]
        gap += np.float64(room) * gradient[k]
        worst = abs(gradient[k]) if room != 0 and abs(gradient[k]) > worst else worst
        inside = (down[k] < 0) & (up[k] > 0)
        free, span = free + inside, span + inside * abs(room)
    for k in range(len(keep)):
        room = up[k] if gradient[k] > 0 else down[k]
        keep[k] = (room != 0) | (abs(gradient[k]) <= distance * worst)
        kept += keep[k]
    return gap, span, free, kept


@compiled_in_place
def _repack(cache: Array, slot: Array, owner: Array, keep: Array, position: Array) -> int:
    """Cut the cached rows down to the points kept, which move to `position`. Returns the first empty slot."""
    size, filled, kept = len(position), 0, pointer(keep, 0)
    for old in range(size):
        point, owner[old] = owner[old], -1
        if point >= 0 and position[point] >= 0:
            source, target = pointer(cache, old * size), pointer(cache, filled * len(keep))
            for k in range(len(keep)):
                target[k] = source[kept[k]]
            slot[position[point]], owner[filled] = filled, position[point]
            filled += 1
    return filled
