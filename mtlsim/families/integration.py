"""Integrals over a task's marginal, each with an estimate of its own error.

A rule has several parts that each estimate the whole integral: a fine and a coarse quadrature in one
and two dimensions, and independently scrambled Sobol sets above. An integral stays a vector over the
parts through sums and differences, so the error of S, say, reflects what cancels in it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from mtlsim.arrays import Array, compiled
from mtlsim.families.lines import NODES, ORDER, WEIGHTS, line_nodes
from mtlsim.families.task import Task

GRIDS = {1: (1, 192), 2: (80, 40)}  # lines, and segments on each
SCRAMBLES, SOBOL_POINTS = 8, 2048
TO_POWERS = np.linalg.inv(np.vander(NODES, increasing=True))  # node values → the cubic through them
SIGN_CHECKS = 8

Integrand = Callable[[Array, Array], Sequence[Array]]


def value(parts: Array) -> Array:
    return parts[..., 0] if parts.shape[-1] == 2 else parts.mean(axis=-1)


def error(parts: Array) -> Array:
    """The distance to the coarse rule, or two standard errors over the scramblings."""
    if parts.shape[-1] == 2:
        return np.abs(parts[..., 0] - parts[..., 1])
    return 2 * parts.std(axis=-1, ddof=1) / np.sqrt(parts.shape[-1])


@dataclass(frozen=True)
class Rule:
    """Nodes with η there. Within each part, the weights sum to 1."""

    points: Array
    weights: Array
    eta: Array
    part: Array
    segmented: bool

    def integrate(self, integrand: Integrand, values: Array, levels: Sequence[float] = ()) -> Array:
        """E[integrand(η, values)], as an array of integrals by parts.

        `values` has a row for each of some smooth functions at the nodes. The integrand may jump or
        bend where one of them crosses one of `levels`: segments are cut there and integrated again.
        """
        rule, values = self.cut(values, levels) if self.segmented and levels else (self, values)
        return np.array([np.bincount(rule.part, rule.weights * terms) for terms in integrand(rule.eta, values)])

    def cut(self, values: Array, levels: Sequence[float]) -> tuple["Rule", Array]:
        """The rule with segments split at the crossings, and the values interpolated to its nodes."""
        segment, start, length = _cut(values.reshape(len(values), -1, ORDER) @ TO_POWERS.T, np.array(levels, float))
        basis = ((start[:, None] + length[:, None] * NODES)[..., None] ** np.arange(ORDER)) @ TO_POWERS

        def extended(known: Array) -> Array:
            new = np.einsum("snk,fsk->fsn", basis, known.reshape(len(known), -1, ORDER)[:, segment])
            return np.hstack([known, new.reshape(len(known), -1)])

        density = np.einsum("snk,sk->sn", basis, self.weights.reshape(-1, ORDER)[segment] / WEIGHTS)
        weights = np.append(self.weights, np.maximum(density, 0) * np.outer(length, WEIGHTS))
        weights.reshape(-1, ORDER)[segment] = 0
        eta = np.clip(extended(self.eta[None])[0], 0, 1)
        part = np.append(self.part, self.part.reshape(-1, ORDER)[segment])
        return Rule(extended(self.points.T).T, weights, eta, part, True), extended(values)


def integration_rule(task: Task, resolution: float, seed: int) -> Rule:
    """`resolution` scales the nodes along each axis, or the number of Sobol points."""
    if task.dim in GRIDS:
        parts = [_quadrature(task, resolution * scale) for scale in (1, 0.55)]
    else:
        parts = [_sobol(task, SOBOL_POINTS * resolution, (seed, k)) for k in range(SCRAMBLES)]
    return _rule(task, parts)


def training_rule(task: Task, resolution: float, sobol_points: float, seed: int) -> Rule:
    """A rule of one part to fit a function to. Above one dimension, it shares no node with the others."""
    if task.dim in GRIDS:
        return _rule(task, [_quadrature(task, resolution)])
    return _rule(task, [_sobol(task, sobol_points, (seed, SCRAMBLES))])


def _rule(task: Task, parts: list[tuple[Array, Array]]) -> Rule:
    points, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    part = np.repeat(np.arange(len(parts)), [len(mass) for _, mass in parts])
    eta = np.full(len(points), 0.5)
    eta[weights > 0] = task.posterior(points[weights > 0])
    return Rule(points, weights, eta, part, task.dim in GRIDS)


def _sobol(task: Task, size: float, seed: tuple[int, int]) -> tuple[Array, Array]:
    """About `size` scrambled Sobol points of the marginal, with equal weights."""
    engine = qmc.Sobol(task.dim + 1, rng=np.random.default_rng(seed))
    X = task.draw(engine.random_base2(max(round(np.log2(size)), 4)))[0]
    while len(X) < size / 2:  # a small support; doubling keeps the sequence balanced
        X = np.concatenate([X, task.draw(engine.random(engine.num_generated))[0]])
    return X, np.full(len(X), 1 / len(X))


def _quadrature(task: Task, resolution: float) -> tuple[Array, Array]:
    lines, segments = GRIDS[task.dim]
    charts = task.charts()
    if task.dim == 2:  # the errors of many charts average out, so each can be coarser
        resolution *= max(len(charts) ** -0.25, 0.5)
        lines = round(lines * resolution)
    nodes = [line_nodes(task, chart, lines, round(segments * resolution)) for chart in charts]
    points, mass = (np.concatenate(column) for column in zip(*nodes, strict=True))
    return points, mass / mass.sum()


@compiled
def _cut(cubics: Array, levels: Array) -> tuple[Array, Array, Array]:
    """The pieces of each segment in which a cubic crosses a level: segment, start and length."""
    owners, starts, lengths = [0][:0], [0.0][:0], [0.0][:0]
    cuts = np.empty(len(cubics) * len(levels) * SIGN_CHECKS + 2)
    for segment in range(cubics.shape[1]):
        count = 0
        for function in range(len(cubics)):
            c0, c1, c2, c3 = cubics[function, segment]
            for level in levels:
                if abs(c0 - level) > abs(c1) + abs(c2) + abs(c3):
                    continue
                above = c0 >= level
                for check in range(SIGN_CHECKS):
                    low, high = check / SIGN_CHECKS, (check + 1) / SIGN_CHECKS
                    if (c0 + high * (c1 + high * (c2 + high * c3)) >= level) == above:
                        continue
                    for _ in range(45):
                        x = (low + high) / 2
                        low, high = (x, high) if (c0 + x * (c1 + x * (c2 + x * c3)) >= level) == above else (low, x)
                    cuts[count], count, above = low, count + 1, not above
        if count:
            cuts[count], cuts[count + 1] = 0.0, 1.0
            edges = np.sort(cuts[: count + 2])
            for k in range(count + 1):
                owners.append(segment)
                starts.append(edges[k])
                lengths.append(edges[k + 1] - edges[k])
    return np.array(owners, np.int64), np.array(starts), np.array(lengths)
