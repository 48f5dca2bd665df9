"""Gauss–Legendre segments along lines through a chart, cut wherever the task is not smooth.

One dimension has one line. Two have a lattice of slanted lines, wrapped around the square, in the
direction that crosses the Bayes boundary most often: the thin sliver between two boundaries is then
measured along each line instead of falling between two.
"""

from dataclasses import dataclass

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families.task import Parametrisation, RegressionTask, Task

ORDER = 4
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(ORDER)
NODES, WEIGHTS = (_ROOTS + 1) / 2, _WEIGHTS / 2
SLANT = (3 - np.sqrt(5)) / 2
PHASE = np.sqrt(2) - 1  # keeps scans and lines off the round numbers where formulas break
# In one dimension, segments shrink towards each break: at large N, the loss lives in a thin layer there.
GRADING = 3.0 ** -np.arange(1, 17)
MAX_GRADED_BREAKS = 40


@dataclass(frozen=True)
class _Lines:
    task: Task
    chart: Parametrisation
    offsets: Array
    slant: float = 0.0
    swapped: bool = False

    def at(self, line: Array, along: Array) -> tuple[Array, Array]:
        if self.task.dim == 1:
            return self.chart(along[:, None])
        across = (self.offsets[line] + self.slant * along) % 1
        return self.chart(np.column_stack([across, along] if self.swapped else [along, across]))

    def state(self, line: Array, along: Array) -> tuple[Array, Array]:
        """A code for outside the support, or inside on either side of the Bayes boundary; and a height.

        Segments are cut where the code changes or the height jumps.
        """
        X, mass = self.at(line, along)
        if isinstance(self.task, RegressionTask):  # the odd factor keeps a jump in one from cancelling one in the other
            height = self.task.unchecked_mean(X) + PHASE * self.task.unchecked_noise(X)
            return (mass > 0).astype(int), np.where((mass > 0) & np.isfinite(height), height, 0)
        eta = np.where(mass > 0, np.nan_to_num(self.task.posterior(X, checked=False)), 0)
        return (mass > 0) * (1 + (eta >= 0.5)), eta

    def scan(self, points: int) -> tuple[Array, Array, Array]:
        along = np.concatenate([[1e-12], (np.arange(points) + PHASE) / points, [1 - 1e-12]])
        lines = len(self.offsets)
        code, eta = self.state(np.repeat(np.arange(lines), len(along)), np.tile(along, lines))
        return along, code.reshape(lines, -1), eta.reshape(lines, -1)

    def crossings(self) -> int:
        along, code, _ = self.scan(32)
        wraps = np.diff(np.floor(self.offsets[:, None] + self.slant * along)) != 0
        return int(((np.diff(code) != 0) & ~wraps).sum())

    def breaks(self, points: int) -> tuple[Array, Array]:
        """Where the code changes or η jumps, by a scan and then bisection."""
        along, code, eta = self.scan(points)
        rise = np.abs(np.diff(eta))
        padded = np.pad(rise, ((0, 0), (1, 1)), mode="reflect")
        size = (
            1 if self.task.outcome.has_classes else np.median(np.abs(eta - np.median(eta))) + 1e-9 * np.abs(eta).max()
        )
        jumps = rise > 3 * np.minimum(padded[:, :-2], padded[:, 2:]) + 1e-4 * size
        line, cell = np.nonzero((np.diff(code) != 0) | jumps)
        low, high = along[cell], along[cell + 1]
        low_code, high_code = code[line, cell], code[line, cell + 1]
        low_eta, high_eta = eta[line, cell], eta[line, cell + 1]
        for _ in range(40):
            middle = (low + high) / 2
            middle_code, middle_eta = self.state(line, middle)
            steeper = np.abs(middle_eta - low_eta) > np.abs(high_eta - middle_eta)
            left = np.where(low_code != high_code, middle_code != low_code, steeper)
            low, high = np.where(left, low, middle), np.where(left, middle, high)
            low_eta, high_eta = np.where(left, low_eta, middle_eta), np.where(left, middle_eta, high_eta)
        return line, (low + high) / 2


def line_nodes(task: Task, chart: Parametrisation, lines: int, segments: int) -> tuple[Array, Array]:
    """Points and their masses, ORDER in a row for each segment."""
    bundle = _Lines(task, chart, (np.arange(lines) + PHASE) / lines)
    if task.dim == 2:
        options = (_Lines(task, chart, bundle.offsets, s, swap) for swap in (False, True) for s in (SLANT, -SLANT))
        bundle = max(options, key=_Lines.crossings)
    line, cut = bundle.breaks(segments * (32 if task.dim == 1 else 4))
    pieces = []
    for k, offset in enumerate(bundle.offsets):
        own, grid = cut[line == k], np.linspace(0, 1, segments + 1)
        if task.dim == 2:
            # Staggered, or a thin strip across the lines, such as a tree's leaf, could miss every node.
            grid = np.append(grid[:-1] + (k * PHASE) % 1 / segments, [0, 1])
            own = np.append(own, ((bundle.slant > 0) - offset) / bundle.slant)  # where the line wraps
        elif len(own) <= MAX_GRADED_BREAKS:
            own = (own[:, None] + np.concatenate([-GRADING, [0], GRADING]) * (2 / segments)).ravel()
        edges = np.union1d(grid, np.clip(own, 0, 1))
        pieces.append(np.column_stack([np.full(len(edges) - 1, k), edges[:-1], np.diff(edges)]))
    table = np.concatenate(pieces)
    line, start, length = table[table[:, 2] > 1e-13].T
    X, mass = bundle.at(np.repeat(line.astype(int), ORDER), (start[:, None] + length[:, None] * NODES).ravel())
    mass = mass * np.outer(length / lines, WEIGHTS).ravel()
    kept = np.repeat(mass.reshape(-1, ORDER).sum(axis=1) > 1e-15 * mass.sum(), ORDER)
    return X[kept], mass[kept]
