"""The dual restricted to a working set: maximise slackᵀδ − ½ δᵀQδ over 0 ≤ α + δ ≤ c."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from mtlsim.arrays import Array, compiled
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.interior import interior_point
from mtlsim.solvers.newton import Design

SMALL_BLOCK = 256
STAGES = 12


def gap_shares(alpha: Array, slack: Array, c: Array) -> Array:
    """Each point's part of the duality gap; zero where its optimality condition holds."""
    return c * np.maximum(slack, 0) - alpha * slack


@compiled
def descend(Q: Array, alpha: Array, slack: Array, c: Array, target: float, steps: int) -> bool:
    """Greedy coordinate ascent, in place. Returns whether the working set's gap reached `target`."""
    n = len(alpha)
    diagonal = np.maximum(np.diag(Q), 1e-300)
    inverse = 1 / diagonal
    gain = np.empty(n)
    # Doubles that are not negative order as their bits do, and an integer maximum vectorises.
    bits = gain.view(np.int64)
    for step in range(steps):
        if step % 16 == 0:
            gap = 0.0
            for i in range(n):
                gap += c[i] * max(slack[i], 0.0) - alpha[i] * slack[i]
            if gap <= target:
                return True
        for i in range(n):
            change = min(max(slack[i] * inverse[i], -alpha[i]), c[i] - alpha[i])
            gain[i] = change * (slack[i] - 0.5 * diagonal[i] * change)
        top = 0
        for i in range(n):
            top = max(top, (bits[i] & ~0xFFFF) | i)  # the low bits carry the position
        if top <= 0xFFFF:
            return True
        j = top & 0xFFFF
        moved = min(max(alpha[j] + slack[j] * inverse[j], 0.0), c[j])
        change, alpha[j] = moved - alpha[j], moved
        row = Q[j]
        for i in range(n):
            slack[i] -= change * row[i]
    return False


def violations(alpha: Array, slack: Array, c: Array) -> Array:
    """How far each point is from its optimality condition; negative where it rests on a bound."""
    return np.where(alpha <= 0, slack, np.where(alpha >= c, -slack, np.abs(slack)))


def solve_block(Q: Array, alpha: Array, slack: Array, c: Array, target: float) -> None:
    """Reach `target`, in place. Most of the work is done on the free points and the nearest to joining them."""
    n = len(alpha)
    for _ in range(STAGES):
        if descend(Q, alpha, slack, c, target, 3 * n):
            return
        free = (alpha > 0) & (alpha < c)
        size = max(int(1.3 * free.sum()), int(free.sum()) + SMALL_BLOCK)
        if size < 0.75 * n:
            keep = np.sort(np.argpartition(np.where(free, np.inf, violations(alpha, slack, c)), -size)[-size:])
            part, change = alpha[keep], np.zeros(n)
            goal = max(target / 2, 0.02 * gap_shares(alpha, slack, c).sum())
            solve_block(Q[keep].take(keep, axis=1), part, slack[keep], c[keep], goal)
            change[keep], alpha[keep] = part - alpha[keep], part
            slack -= Q @ change
    # Newton steps cost as much as some rank² coordinate steps, and a thinned block shows whether the rank is low.
    thinned = Q[:: -(-n // SMALL_BLOCK), :: -(-n // SMALL_BLOCK)]
    rank = dpstrf(thinned, tol=1e-15 * Q.diagonal().max())[2]
    if not descend(Q, alpha, slack, c, target, (n if rank == len(thinned) else rank) ** 2 // 4):
        _newton(Q, alpha, slack, c, target)


def _newton(Q: Array, alpha: Array, slack: Array, c: Array, target: float) -> None:
    """The interior-point method, for a block too ill-conditioned for coordinate steps."""
    n = len(alpha)
    factor, order, rank, _ = dpstrf(Q, tol=1e-15 * Q.diagonal().max())
    features = np.empty((rank, n))
    features[:, order - 1] = np.triu(factor[:rank])
    design, half = Design(features, np.zeros(n, int), 1), Coupling.independent(np.array([0.5]))
    found = interior_point(design, np.ones(n), c, slack + Q @ alpha, half, 1e-15, target / 100)
    # Interior points never touch a bound. Those that clearly belong on one go there, so they can be shrunk.
    new = found.alpha
    after = slack - Q @ (new - alpha)
    reach = 1e-3 * np.abs(after) / np.maximum(Q.diagonal(), 1e-300)
    snapped = np.where((after < 0) & (new < reach), 0, np.where((after > 0) & (c - new < reach), c, new))
    for candidate in (snapped, new):
        change = candidate - alpha
        margins = Q @ change
        if change @ (slack - 0.5 * margins) >= -target / 100:
            alpha[:], slack[:] = candidate, slack - margins
            if descend(Q, alpha, slack, c, target, 20 * n):
                return
