"""An active-set method that finishes the dual on a working set, where coordinate steps crawl.

A stage frees the worst violators, factors the Hessian of the free points, and walks along Newton's direction.
Whenever a point meets a bound it is fixed there, rotations take it out of the factor, and the walk goes on.
A ridge, which shrinks from stage to stage, keeps the factor definite at any rank. It also keeps the first walks from
fixing points that would have to be freed again. Every step raises the dual.
"""

import numpy as np
from scipy.linalg.blas import dtrsv

from mtlsim.arrays import Array
from mtlsim.compiling import LONGEST_CALL, compiled_in_place
from mtlsim.intrinsics import pointer
from mtlsim.solvers.factor import cholesky
from mtlsim.solvers.problem import RowWriter, gap_shares

MAX_STAGES = 60
MAX_STALLS = 3
RIDGE_REDUCTION = 0.1
SMALLEST_RIDGE = 1e-13  # relative to the diagonal
JOINING_SHARE = 0.02  # of the largest share of the gap; a violator with less waits for a later stage


def finish_work(free: int) -> float:
    """The nanoseconds that a finish usually takes, from this many free points."""
    return 4e5 + 40 * free**2 + free**3 / 10


class _Rows:
    """The rows of the Hessian that have been needed so far."""

    def __init__(self, compute: RowWriter, size: int) -> None:
        self.compute, self.slot, self.count = compute, np.full(size, -1), 0
        self.values = np.empty((0, size))

    def slots(self, points: Array) -> Array:
        new = points[self.slot[points] < 0]
        start, self.count = self.count, self.count + len(new)
        if self.count > len(self.values):
            grown = np.empty((min(2 * self.count, len(self.slot)), len(self.slot)))  # unwritten pages cost nothing
            grown[:start] = self.values[:start]
            self.values = grown
        if len(new):
            self.compute(new, self.values[start : self.count])
            self.slot[new] = np.arange(start, self.count)
        return self.slot[points]


def finish(hessian_rows: RowWriter, diagonal: Array, alpha: Array, slack: Array, c: Array, target: float) -> None:
    """Bring the gap over these points down to `target` if rounding allows, changing `alpha` and `slack` in place.

    `hessian_rows(points, out)` writes those rows of the Hessian, which has this `diagonal`.
    """
    Q, ridge, smallest, stalls = _Rows(hessian_rows, len(alpha)), _first_ridge(diagonal, alpha, slack, c), np.inf, 0
    floor = SMALLEST_RIDGE
    for _ in range(MAX_STAGES):
        shares = gap_shares(alpha, slack, c)
        gap = shares.sum()
        if gap <= target or stalls > MAX_STALLS:
            return
        free = _free_points(np.minimum(alpha, c - alpha), shares)
        slots, ridge = Q.slots(free), max(ridge, floor)
        system = np.empty((len(free), len(free)))
        _fill_system(system, Q.values, slots, free, ridge)
        try:
            L = cholesky(system)
        except np.linalg.LinAlgError:
            floor = 30 * ridge
            continue
        moved, pull, step = alpha[free], dtrsv(L, slack[free], lower=True), np.zeros(len(free))
        alive = np.ones(len(free), np.bool_)
        while not _walk(L.T, pull, moved, c[free], alive, step):
            pass
        change, before = moved - alpha[free], slack[free]
        _add_rows(slack, Q.values, slots, -change)
        alpha[free] = moved
        gain = 0.5 * change @ (before + slack[free])
        stalls += ridge == floor and gap > 0.9 * smallest and gain < 1e-3 * target + 1e-13 * abs(moved @ before)
        ridge, smallest = ridge * RIDGE_REDUCTION, min(gap, smallest)


def _first_ridge(diagonal: Array, alpha: Array, slack: Array, c: Array) -> float:
    """A ridge under which a typical free point's slack moves it about as far as its nearer bound."""
    room = np.minimum(alpha, c - alpha) * diagonal
    return min(float(np.abs(slack[room > 0]).sum() / room.sum()), 1e-2) if room.any() else 1e-2


def _free_points(room: Array, shares: Array) -> Array:
    """Those inside the box, and the worst violators. The likeliest to be fixed come last, where that is cheapest."""
    free = np.flatnonzero((room > 0) | (shares > JOINING_SHARE * shares.max()))
    inside = int(np.count_nonzero(room))
    return free[np.lexsort((-shares[free], -room[free]))[: inside + max(inside // 3, 32)]]


@compiled_in_place
def _add_rows(total: Array, values: Array, slots: Array, coef: Array) -> None:
    """total += coef @ values[slots], without a copy of those rows."""
    for j in range(len(coef)):
        row, factor = values[slots[j]], coef[j]
        for k in range(len(total)):
            total[k] += factor * row[k]


@compiled_in_place
def _fill_system(system: Array, values: Array, slots: Array, free: Array, ridge: float) -> None:
    """The upper triangle of the free points' Hessian, with its ridge."""
    for j in range(len(free)):
        row, out, columns = values[slots[j]], system[j, j:], free[j:]
        for k in range(len(columns)):
            out[k] = row[np.uint64(columns[k])]
        out[0] = out[0] * (1 + ridge) + 1e-200


@compiled_in_place
def _walk(R: Array, pull: Array, alpha: Array, c: Array, alive: Array, step: Array) -> bool:
    """Follow Newton's direction R⁻¹ pull, fixing points as they meet a bound. Returns False to be called again."""
    size, work = len(pull), 0.0
    pull, alpha, c, step = pointer(pull, 0), pointer(alpha, 0), pointer(c, 0), pointer(step, 0)
    while work < LONGEST_CALL:
        work += 0.3 * size * size
        length, blocked = 1.0, -1
        for k in range(size - 1, -1, -1):
            if alive[k] and length > 0:
                row, total = pointer(R, k), pull[k]
                for p in range(k + 1, size):
                    total -= row[p] * step[p]
                step[k] = total / row[k]
                room = c[k] - alpha[k] if step[k] > 0 else alpha[k]
                if room < length * abs(step[k]):
                    length, blocked = room / abs(step[k]), k
        for k in range(size):
            alpha[k] = min(max(alpha[k] + length * step[k], 0.0), c[k])
            pull[k] *= 1 - length
        if blocked < 0:
            return True
        alpha[blocked] = c[blocked] if step[blocked] > 0 else 0.0
        alive[blocked], step[blocked] = False, 0.0
        for k in range(blocked + 1, size):  # rotate the fixed point's row into the later ones
            if alive[k]:
                row, spare = pointer(R, k), pointer(R, blocked)
                radius = np.sqrt(row[k] * row[k] + spare[k] * spare[k])
                cos, sin = row[k] / radius, spare[k] / radius
                for p in range(k, size):
                    row[p], spare[p] = cos * row[p] + sin * spare[p], cos * spare[p] - sin * row[p]
                pull[k], pull[blocked] = cos * pull[k] + sin * pull[blocked], cos * pull[blocked] - sin * pull[k]
    return False
