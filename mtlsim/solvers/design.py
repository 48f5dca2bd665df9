"""The design matrix of a problem on finite features: a weight vector for each task, and points sorted by task."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from mtlsim.arrays import Array, Points, chunks, dense
from mtlsim.compiling import compiled_in_place
from mtlsim.intrinsics import pointer
from mtlsim.solvers.factor import LARGEST_PRODUCT

POINTS_PER_FEATURE, MIN_POINTS = 20, 2000  # in a task's sample for the curvature, at full effort
MANY_TASKS, SMALL_TASK = 100, 5000  # a loop over this many tasks, of so few entries each, would be mostly overhead
TILE_ENTRIES = 50_000  # stays in the cache


def make_design(values: Points, task: Array, tasks: int) -> "Design":
    """The quickest design for these features, which have a column for each point."""
    if sparse.issparse(values):
        return SparseDesign(values, task, tasks)
    if tasks > MANY_TASKS and 0 < values.size < SMALL_TASK * tasks:
        return SmallTaskDesign(values, task, tasks)
    return Design(values, task, tasks)


def sharing_points(design: "Design") -> "Design":
    """The same design, or a quicker one if all tasks have the same points, as the outputs of one table do."""
    sizes = np.diff(design.edges)
    if design.tasks == 1 or sparse.issparse(design.values) or sizes.min() < sizes.max():
        return design
    if all(np.array_equal(block, design.blocks[0][0]) for block, _ in design.blocks[1:]):
        return SamePointsDesign(design.values, design.task, design.tasks)
    return design


class Design:
    """Features φ(x_i), in a column for each point, with the products that the solvers need."""

    def __init__(self, values: Points, task: Array, tasks: int) -> None:
        self.values, self.task, self.tasks = values, task, tasks
        self.rank, self.points = values.shape
        self.edges = np.searchsorted(task, np.arange(tasks + 1))

    @cached_property
    def blocks(self) -> list[tuple[Points, slice]]:
        """Each task's features, and its points."""
        return [(self.values[:, start:stop], slice(start, stop)) for start, stop in pairwise(self.edges)]

    def predict(self, weights: Array) -> Array:
        """f_{t_i}(x_i) for each point."""
        out = np.empty(self.points)
        for w, (block, rows) in zip(weights, self.blocks, strict=True):
            np.matmul(w, block, out=out[rows])
        return out

    def collect(self, coef: Array) -> Array:
        """Σ_i coef_i φ(x_i) within each task."""
        return np.array([block @ coef[rows] for block, rows in self.blocks])

    def take(self, features: Array) -> "Design":
        """The design on these features alone."""
        return type(self)(self.values[features], self.task, self.tasks)

    def curvature(self, weight: Array, effort: float | None = None) -> Array:
        """H_t = Σ_i weight_i φ(x_i) φ(x_i)ᵀ for each task."""
        H = np.zeros((self.tasks, self.rank, self.rank))
        if effort is None and weight.min() == weight.max():  # as in ridge regression, which then copies no feature
            for task, (block, _) in enumerate(self.blocks):
                for part in chunks(block.shape[1], LARGEST_PRODUCT // self.rank**2 + 1):
                    H[task] += weight[0] * dense(block[:, part] @ block[:, part].T)
            return H
        for task, tile in self.tiles(weight, effort):
            H[task] += tile @ tile.T
        return H

    def tiles(self, weight: Array, effort: float | None) -> Iterator[tuple[int, Array]]:
        """Tasks with columns √weight_i φ(x_i), in pieces.

        Given an `effort` from 0 to 1, a large task is thinned: heavy points all count, and light ones stand in for
        each other. That only bends a search direction, since gradients and gaps use every point.
        """
        piece = LARGEST_PRODUCT // self.rank**2 + 1
        if effort is None or sparse.issparse(self.values):
            roots = np.sqrt(weight)
            for task, (block, rows) in enumerate(self.blocks):
                for part in chunks(block.shape[1], min(piece, max(TILE_ENTRIES // self.rank, 2 * self.rank))):
                    yield task, dense(block[:, part]) * roots[rows][part]
            return
        size = int(effort * max(POINTS_PER_FEATURE * self.rank, MIN_POINTS))
        # A larger sample gives better steps, and is cheap while it costs less than a pass over all points.
        size = max(size, self.points // (50 * self.tasks))
        chosen, roots = np.empty(size + 2, np.int64), np.empty(size + 2)
        for task, (start, stop) in enumerate(pairwise(self.edges)):
            count = _thin(weight, start, stop, chosen, roots)
            for first in range(0, count, piece):
                tile = np.empty((self.rank, min(piece, count - first)))
                _scale_columns(tile, self.values, chosen[first:], roots[first:])
                yield task, tile


class SmallTaskDesign(Design):
    """Dense features in many small tasks. Sparse products take the place of the loops over tasks."""

    def __init__(self, values: Array, task: Array, tasks: int) -> None:
        super().__init__(values, task, tasks)
        self.rows = np.ascontiguousarray(values.T)
        parts = (self.rows[:, None, :], task, np.arange(self.points + 1))
        self.matrix = sparse.bsr_array(parts, shape=(self.points, tasks * self.rank))

    def predict(self, weights: Array) -> Array:
        return self.matrix @ weights.ravel()

    def collect(self, coef: Array) -> Array:
        return sparse.csr_array((coef, np.arange(self.points), self.edges), (self.tasks, self.points)) @ self.rows

    def curvature(self, weight: Array, effort: float | None = None) -> Array:
        if self.values.size * self.rank > 4 * SMALL_TASK * self.tasks:
            return super().curvature(weight, effort)
        return np.stack([self.collect(weight * feature) for feature in self.values], axis=1)


class SamePointsDesign(Design):
    """Tasks that all have the same points, so that one matrix product serves them all."""

    def predict(self, weights: Array) -> Array:
        return (weights @ self.values[:, : self.edges[1]]).ravel()

    def collect(self, coef: Array) -> Array:
        return coef.reshape(self.tasks, -1) @ self.values[:, : self.edges[1]].T


class SparseDesign(Design):
    """Sparse features, as one block-diagonal matrix."""

    def __init__(self, values: Points, task: Array, tasks: int) -> None:
        rows = sparse.csr_array(values.T)
        super().__init__(rows.T, task, tasks)
        columns = rows.indices + np.repeat(task * self.rank, np.diff(rows.indptr))
        self.matrix = sparse.csr_array((rows.data, columns, rows.indptr), (self.points, tasks * self.rank))
        self.transposed = self.matrix.T

    def predict(self, weights: Array) -> Array:
        return self.matrix @ weights.ravel()

    def collect(self, coef: Array) -> Array:
        return (self.transposed @ coef).reshape(self.tasks, self.rank)


@compiled_in_place
def _thin(weight: Array, start: int, stop: int, chosen: Array, roots: Array) -> int:
    """Draw points evenly in proportion to weight, with the roots of weights that keep the total. Returns how many."""
    size = len(chosen) - 2
    level = 0.0  # points at least this heavy are all kept
    if stop - start > size:
        own, level = pointer(weight, start), np.inf
        for _ in range(9):
            light, heavy = 0.0, 0
            for i in range(stop - start):
                light += own[i] if own[i] < level else 0.0
                heavy += own[i] >= level
            if light > 0.7 * (size - heavy) * level:
                break
            level = light / (size - heavy)
    count, carried = 0, 0.5 * level
    for i in range(start, stop):
        if weight[i] < level:
            carried += weight[i]
            if carried < level:
                continue
            carried -= level
        if count < len(chosen):
            chosen[count], roots[count] = i, np.sqrt(max(weight[i], level))
            count += 1
    return count


@compiled_in_place
def _scale_columns(tile: Array, values: Array, chosen: Array, roots: Array) -> None:
    for row in range(len(values)):
        for k in range(tile.shape[1]):
            tile[row, k] = values[row, chosen[k]] * roots[k]
