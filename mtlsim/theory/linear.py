"""Linear predictors of linear tasks: their exact risks in any dimension, and the errors in their weights."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np
from scipy.special import ndtri, owens_t

from mtlsim.arrays import Array, chunks
from mtlsim.families import Family
from mtlsim.families.linear_tasks import LinearClassificationTask, along_and_across
from mtlsim.families.links import excess_risks
from mtlsim.losses import Loss

Function = Callable[[Array], Array]

# A function must be linear on draws from its task, and on some moved far out, where it may be clipped, or far in.
PROBE_RADII = np.repeat([1, 10, 0.01], [160, 80, 16])
AXES_AT_ONCE = 512
SEGMENTS_AT_ONCE = 800  # over the tasks that are integrated together, to stay in the processor's cache
# A Fibonacci lattice of standard normal points in the plane.
LATTICE = ndtri((np.outer([1, 2584], np.arange(4181)) % 4181 + 0.5) / 4181)


class Coefficients(NamedTuple):
    """The functions x ↦ weights[t]·x + intercepts[t]."""

    weights: Array
    intercepts: Array


def label_tasks(family: Family) -> list[LinearClassificationTask]:
    """The tasks of a linear family with labels."""
    return cast(list[LinearClassificationTask], family.tasks)


def linear_risks(family: Family, fit: Coefficients, loss: Loss) -> tuple[Array, Array]:
    """Each task's excess risk and excess loss."""
    assert family.linear is not None
    if not family.outcome.has_classes:
        risks = family.linear.squared_errors(*fit)
        return risks, risks
    model = family.linear
    slope, scatter = along_and_across(model.whitened(fit.weights), model.whitened(model.weights))
    tasks, found = label_tasks(family), np.empty((2, len(family)))
    for part in chunks(len(family), SEGMENTS_AT_ONCE // len(tasks[0].integrals.edges) + 1):
        integrals = [task.integrals for task in tasks[part]]
        found[:, part] = excess_risks(integrals, slope[part], scatter[part], fit.intercepts[part], loss)
    return found[0], found[1]


def best_linear_predictors(family: Family) -> Coefficients:
    """The least-squares linear approximation of E[y | x] in each task."""
    model = family.linear
    assert model is not None
    if not family.outcome.has_classes:
        return Coefficients(model.weights, model.intercepts)
    slopes, intercepts = np.zeros(len(family)), np.zeros(len(family))
    for t, task in enumerate(label_tasks(family)):
        # Under a normal x it is a multiple of the task's own weights, so a regression on u = w·x finds it.
        z, mass, eta = task.integrals.quadrature()
        intercepts[t] = mass @ (2 * eta - 1)
        if task.scale:
            slopes[t] = mass @ ((2 * eta - 1) * z) / task.scale
    return Coefficients(slopes[:, None] * model.weights, intercepts)


def linear_differences(family: Family, f: Coefficients, g: Coefficients) -> Array:
    """For each task: P(sgn f ≠ sgn g), E(f − g)², and E(f − g)² with both clipped to [−1, 1]."""
    assert family.linear is not None
    u, v = family.linear.whitened(f.weights), family.linear.whitened(g.weights)
    squared = np.square(u - v).sum(axis=1) + (f.intercepts - g.intercepts) ** 2
    if not family.outcome.has_classes:
        return np.array([np.full(len(u), np.nan), squared, np.full(len(u), np.nan)])

    # f and g are jointly normal. The tiny numbers turn a zero into the limit from the side that predicts +1.
    sd_f, sd_g = (np.maximum(np.linalg.norm(weights, axis=1), 1e-100) for weights in (u, v))
    u, v = u / sd_f[:, None], v / sd_g[:, None]
    cosine = np.where(u.any(axis=1) & v.any(axis=1), 1 - np.square(u - v).sum(axis=1) / 2, 0)
    sine = np.maximum(np.sqrt(np.maximum(1 - cosine**2, 0)), 1e-100)
    h, k = (np.where(b == 0, 1e-50, b) / sd for b, sd in ((f.intercepts, sd_f), (g.intercepts, sd_g)))
    owen = owens_t(h, (k - cosine * h) / (h * sine)) + owens_t(k, (h - cosine * k) / (k * sine))
    disagreement = np.clip(2 * owen + (np.sign(h) != np.sign(k)), 0, 1)

    clipped = np.empty(len(u))
    for t in range(len(u)):
        at_f = f.intercepts[t] + sd_f[t] * LATTICE[0]
        at_g = g.intercepts[t] + sd_g[t] * (cosine[t] * LATTICE[0] + sine[t] * LATTICE[1])
        clipped[t] = np.mean((at_f.clip(-1, 1) - at_g.clip(-1, 1)) ** 2)
    return np.array([disagreement, squared, clipped])


def checked_coefficients(
    family: Family, functions: Sequence[Function], declared: Coefficients | None = None
) -> Coefficients | None:
    """The weights and intercepts of one function for each task; None unless each is linear on its task's points.

    A learner's own `declared` ones are tried first. Otherwise they are read from the functions' values.
    """
    model = family.linear
    assert model is not None
    normals = PROBE_RADII[:, None] * np.random.default_rng(0).standard_normal((len(PROBE_RADII), family.dim))

    @lru_cache(maxsize=1)
    def probes(root: int) -> Array:
        return normals * model.roots[root] if model.roots[root].ndim == 1 else normals @ model.roots[root].T

    def agrees(t: int, weights: Array, intercept: float) -> bool:
        X = probes(model.root_index[t])
        size = (np.abs(X) @ np.abs(weights)).max() + abs(intercept)
        return bool(np.abs(X @ weights + intercept - functions[t](X)).max() <= 1e-10 * size)

    # A pooled learner has one function for all the tasks, which is probed once for each covariance.
    distinct = {(f, root): t for t, (f, root) in enumerate(zip(functions, model.root_index.tolist(), strict=True))}
    if (
        declared is not None
        and declared.weights.shape[1] == family.dim
        and all(agrees(t, declared.weights[t], declared.intercepts[t]) for t in distinct.values())
    ):
        return declared
    read: dict[Function, tuple[Array, float]] = {}
    for (f, root), t in distinct.items():
        if f not in read:
            read[f] = _values_on_axes(f, probes(root).std(axis=0))
        if not agrees(t, *read[f]):
            return None
    found = Coefficients(*(np.array(column) for column in zip(*(read[f] for f in functions), strict=True)))
    # A classification tree may give one score everywhere but in a small leaf.
    return None if family.outcome.has_classes and not found.weights.any() else found


def _values_on_axes(f: Function, steps: Array) -> tuple[Array, float]:
    """The weights and the intercept that f has if it is linear, from a step along each axis and from the origin."""
    dim = len(steps)
    blocks = (np.eye(len(range(dim + 1)[rows]), dim, rows.start) * steps for rows in chunks(dim + 1, AXES_AT_ONCE))
    values = np.concatenate([f(points) for points in blocks])
    return (values[:-1] - values[-1]) / steps, float(values[-1])


def subspace_error(basis: Array, learned: Array) -> float:
    """The sine of the largest angle between an orthonormal basis and the leading directions of some learned vectors.

    The vectors are the rows of `learned`. If they span fewer dimensions than the basis, the error is 1.
    """
    rank = basis.shape[1]
    _, sizes, directions = np.linalg.svd(learned, full_matrices=False)
    if len(sizes) < rank or sizes[rank - 1] <= 1e-12 * sizes[0]:
        return 1.0
    # From the part outside the subspace, since 1 − cos² would lose half the digits of a small angle.
    outside = directions[:rank] - directions[:rank] @ basis @ basis.T
    return min(float(np.linalg.norm(outside, 2)), 1.0)
