"""Floors: excess risks that a learner cannot get below however large N grows, because its functions are too few.

Both floors here are for learners whose tasks share one function. That function is allowed to be anything, so it is
chosen separately at each x, where the tasks count by their frequency times their density.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import softmax
from scipy.stats import qmc

from mtlsim.arrays import Array
from mtlsim.families import Family, Task
from mtlsim.families.integration import SCRAMBLES, TAIL_NODES, error, sobol_draw, value
from mtlsim.families.marginals import standard_normal
from mtlsim.kernels import Kernel
from mtlsim.losses import Loss, SmoothLoss
from mtlsim.theory.linear import label_tasks
from mtlsim.theory.risks import NEGLIGIBLE, ROUNDING, UNSEEN_NODES, Computed, Unresolved

POINTS = {1: 2**15, 2: 2**14}  # by dimension: in each scrambling, over all the tasks
POINTS_ABOVE, ENTRIES_ABOVE = 2**12, 2**17  # the second limits the points in many dimensions
MAX_WORK = 2e9  # in coordinates read: several seconds
MARGINAL_PROBES = 1024
NEWTON_STEPS, NEWTON_TOLERANCE = 40, 1e-9


@dataclass(frozen=True)
class _Points:
    """Points that stand for all the tasks at once. `mass` and `eta` have a row for each task."""

    X: Array
    mass: Array  # the probability of the task and the point
    eta: Array  # the task's regression function
    sampled: int  # how many of the points, which come first, are Sobol points and not atoms


def pooling_floor(family: Family, p: Array) -> Computed:
    """The least excess risk of any one function that serves every task, or the reason that it is unknown."""

    def losses(points: _Points) -> Array:
        if not family.outcome.has_classes:
            return (points.mass * (points.eta - _mean_over_tasks(points.mass, points.eta)) ** 2).sum(axis=0)
        # The function sides with the tasks that lean one way, and loses what the others would have won.
        leans = points.mass * (2 * points.eta - 1)
        return np.minimum(np.maximum(leans, 0).sum(axis=0), np.maximum(-leans, 0).sum(axis=0))

    model = family.linear
    if model is None or len(model.roots) > 1:
        return _integral(family, losses, _scramblings(family, p))
    if family.outcome.has_classes:
        return _integral(family, losses, _linear_scramblings(family, p))
    weights = np.broadcast_to(p @ model.weights, model.weights.shape)
    floor = float(p @ model.squared_errors(weights, np.full(len(p), p @ model.intercepts)))
    return Computed(floor if floor > ROUNDING * family.scale else 0.0, 0.0)


def own_space_floor(family: Family, p: Array, own: Kernel, loss: Loss, weights: Array) -> Computed:
    """The excess risk of the best fit h + g_t, where h is any function and each g_t belongs to a linear kernel.

    The fit minimises the loss at frequencies p, and `weights` weights the tasks in its risk.
    """
    if not isinstance(loss, SmoothLoss):
        return Computed(reason="a loss with kinks has many minimisers, and the penalty chooses among them")
    if (weights[p == 0] > 0).any():
        return Computed(reason="a target task has no data")

    def losses(points: _Points) -> Array:
        features = np.asarray(own.features(points.X))
        features = features / np.maximum(np.abs(features).max(axis=0), np.finfo(float).tiny)  # their units do not count
        if SCRAMBLES * len(features) * (len(points.mass) * features.shape[1]) ** 2 > MAX_WORK * family.resolution**2:
            raise Unresolved("the tasks' own parts have too many weights")
        if family.outcome.has_classes:
            f, lean = _minimise_loss(points, features, loss), 2 * points.eta - 1
            excess = np.maximum(np.where(f >= 0, -lean, lean), 0)
        else:
            excess = (_least_squares(points.mass, points.eta, features) - points.eta) ** 2
        return (weights[p > 0] / p[p > 0]) @ (points.mass * excess)

    return _integral(family, losses, _scramblings(family, p))


def _least_squares(mass: Array, target: Array, features: Array) -> Array:
    """The values h(x) + θ_t·features(x) that are closest to a target with a row for each task."""
    tasks, width = len(mass), features.shape[1]
    # The best h is the mean over the tasks of what the θ_t leave, so eliminating it centres each point.
    spread = mass / np.sqrt(np.maximum(mass.sum(axis=0), np.finfo(float).tiny))
    coupled = (spread.T[:, :, None] * features[:, None]).reshape(len(features), -1)
    normal = -coupled.T @ coupled
    for t in range(tasks):
        block = slice(t * width, (t + 1) * width)
        normal[block, block] += features.T @ (mass[t, :, None] * features)
    right = (mass * (target - _mean_over_tasks(mass, target))) @ features
    own = np.linalg.lstsq(normal, right.ravel(), rcond=1e-12)[0].reshape(tasks, width) @ features.T
    return own + _mean_over_tasks(mass, target - own)


def _minimise_loss(points: _Points, features: Array, loss: SmoothLoss) -> Array:
    """The same for the expected loss on labels, by Newton's method: each step is a weighted least-squares fit."""
    mass, eta, f = points.mass, points.eta, np.zeros(points.mass.shape)
    least = np.vdot(mass, loss.excess(eta, f))
    for _ in range(NEWTON_STEPS):
        slope = eta * loss.derivative(np.ones(1), f) + (1 - eta) * loss.derivative(-np.ones(1), f)
        curvature = loss.curvature(np.ones(1), f) + 1e-12
        step = _least_squares(mass * curvature, -slope / curvature, features)
        if -np.vdot(mass * slope, step) <= NEWTON_TOLERANCE:
            return f
        while (reached := np.vdot(mass, loss.excess(eta, f + step))) > least:
            step /= 2
        f, least = f + step, reached
    raise Unresolved("the best fit was not found")


def _mean_over_tasks(mass: Array, values: Array) -> Array:
    return (mass * values).sum(axis=0) / np.maximum(mass.sum(axis=0), np.finfo(float).tiny)


def _integral(family: Family, losses: Callable[[_Points], Array], scramblings: Iterator[_Points]) -> Computed:
    """The total of the losses, which are already weighted by their points' masses, over the scramblings."""
    totals, sampled = [], []
    try:
        for points in scramblings:
            weighted = losses(points)
            totals.append(weighted.sum())
            sampled.append(weighted[: points.sampled] / points.mass[:, : points.sampled].sum(axis=0))
    except Unresolved as reason:
        return Computed(reason=str(reason))
    parts, pointwise = np.resize(totals, SCRAMBLES), np.concatenate(sampled)
    zero = unseen = NEGLIGIBLE if family.outcome.has_classes else ROUNDING * family.scale
    if family.outcome.has_classes and len(pointwise):  # labels may be wrong in a region between the points
        unseen = UNSEEN_NODES / len(pointwise) * (pointwise[pointwise > 0].mean() if pointwise.any() else 0.5)
    elif len(pointwise):
        unseen += TAIL_NODES * pointwise.max() / len(pointwise)
    floor = float(value(parts))
    return Computed(floor if floor > zero else 0.0, float(error(parts) + unseen))


def _point_count(family: Family, tasks: int, dim: int, work_per_value: float) -> float:
    """The number of points in a scrambling, if every task can be evaluated at all of them."""
    count = POINTS.get(family.dim, min(POINTS_ABOVE, ENTRIES_ABOVE / dim)) * family.resolution
    if SCRAMBLES * max(count, 16 * tasks) * tasks * (work_per_value + 20) > MAX_WORK * family.resolution**2:
        raise Unresolved("there are too many tasks to evaluate each at the points of all")
    return count


def _scramblings(family: Family, p: Array) -> Iterator[_Points]:
    """Independent sets of points for the tasks with p > 0; just one set if they are all discrete."""
    tasks, p = [family.tasks[t] for t in np.flatnonzero(p)], p[p > 0]
    correlated = family.linear is not None and any(root.ndim == 2 for root in family.linear.roots)
    count = _point_count(family, len(tasks), family.dim, family.dim + correlated * family.dim**2 / 10)
    # An atom has no mass under a density, so discrete and continuous tasks never compete for a point.
    atoms = _atoms(tasks, p)
    continuous = [t for t, task in enumerate(tasks) if task.atoms() is None]
    if not continuous:
        yield atoms
        return
    for X, mass, eta in _sobol_points([tasks[t] for t in continuous], p[continuous], count):
        tables = np.zeros((2, len(tasks), len(X)))
        tables[:, continuous] = mass, eta
        mass, eta = np.concatenate([tables, [atoms.mass, atoms.eta]], axis=2)
        yield _Points(np.vstack([X, atoms.X]), mass, eta, len(X))


def _linear_scramblings(family: Family, p: Array) -> Iterator[_Points]:
    """The same for linear tasks with one covariance. Only the span of their weights matters, so X is drawn there."""
    model, present = family.linear, np.flatnonzero(p)
    assert model is not None
    count = _point_count(family, len(present), 1, min(len(present), family.dim) / 4)
    _, lengths, directions = np.linalg.svd(model.whitened(model.weights)[present].T, full_matrices=False)
    for Z in _normal_points(len(lengths), max(round(np.log2(count)), 4)):
        u = (directions.T * lengths) @ Z.T + model.intercepts[present, None]
        eta = np.array([label_tasks(family)[t].integrals.posterior(row) for t, row in zip(present, u, strict=True)])
        yield _Points(Z, np.broadcast_to(p[present, None] / len(Z), u.shape), eta, len(Z))


@lru_cache(maxsize=1)
def _normal_points(dim: int, power: int) -> list[Array]:
    """2^power standard normal points for each scrambling."""
    return [standard_normal(engine.random_base2(power)) for engine in _engines(dim)]


def _engines(dim: int) -> list[qmc.Sobol]:
    return [qmc.Sobol(dim, rng=np.random.default_rng((k, 1))) for k in range(SCRAMBLES)]


def _atoms(tasks: list[Task], p: Array) -> _Points:
    discrete = {t: atoms for t, task in enumerate(tasks) if (atoms := task.atoms()) is not None}
    every = np.vstack([np.empty((0, tasks[0].dim)), *(X for X, _ in discrete.values())])
    distinct, column = np.unique(every, axis=0, return_inverse=True)
    mass, eta = np.zeros((2, len(tasks), len(distinct)))
    for t, (X, probability) in discrete.items():
        own, column = np.split(column.ravel(), [len(X)])
        np.add.at(mass[t], own, p[t] * probability)
        eta[t, own] = tasks[t].regression_function(X)
    return _Points(distinct, mass, eta, 0)


def _sobol_points(tasks: list[Task], p: Array, count: float) -> Iterator[tuple[Array, Array, Array]]:
    """X, mass and eta for each scrambling. Every task adds points, and each point is shared out by the densities."""
    engines = _engines(tasks[0].uniforms)
    draws = [[sobol_draw(task, max(count / len(tasks), 16), engine) for engine in engines] for task in tasks]
    supports = np.array([np.mean([share for _, share in own]) for own in draws])
    log_weights = np.log(p / supports)  # a support scales the density up by what it leaves out
    alike = _same_marginal(tasks)
    for k in range(SCRAMBLES):
        counts = np.array([len(own[k][0]) for own in draws])
        X = np.concatenate([own[k][0] for own in draws])
        log_masses, eta = np.full((len(tasks), len(X)), -np.inf), np.zeros((len(tasks), len(X)))
        for t, task in enumerate(tasks):
            if alike:
                log_masses[t], eta[t] = log_weights[t], task.regression_function(X)
                continue
            if (log_density := task.log_density(X)) is None:
                raise Unresolved("the tasks' marginals differ, and their densities are unknown")
            inside = (log_density > -np.inf) & task.inside(X)
            # A density may be infinite at the very edge of its box.
            log_masses[t, inside] = log_weights[t] + np.minimum(log_density[inside], 1e300)
            eta[t, inside] = task.regression_function(X[inside])
        yield X, softmax(log_masses, axis=0) * np.repeat(p / counts, counts), eta


def _same_marginal(tasks: list[Task]) -> bool:
    """Whether all the tasks turn the same random numbers into the same points, so that their densities cancel."""
    u = np.random.default_rng(0).random((min(MARGINAL_PROBES, ENTRIES_ABOVE // tasks[0].dim), tasks[0].uniforms))
    first = tasks[0].points(u)[0]
    return len(first) == len(u) and all(np.array_equal(task.points(u)[0], first) for task in tasks[1:])
