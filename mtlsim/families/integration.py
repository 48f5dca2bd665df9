"""Integrals over a task's marginal, each with an estimate of its own error.

A rule has several parts that each estimate the whole integral: a fine and two coarse quadratures in one
and two dimensions, and independently scrambled Sobol sets above. An integral stays a vector over the
parts through sums and differences, so the error of S, say, reflects what cancels in it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import qmc

from mtlsim.arrays import Array
from mtlsim.compiling import compiled
from mtlsim.families.lines import NODES, ORDER, WEIGHTS, line_nodes
from mtlsim.families.task import Task

GRIDS = {1: (1, 192), 2: (80, 40)}  # lines, and segments on each
# One coarse rule agrees with the fine one by chance too often to bound its error.
SCALES = (1, 0.54, 0.36)
SCRAMBLES, SOBOL_POINTS = 8, 2048
FAR_POINTS = 4096
FULL_SOBOL_SIZE = 1024  # tasks times dimensions
TO_POWERS = np.linalg.inv(np.vander(NODES, increasing=True))  # node values → the cubic through them
SIGN_CHECKS = 8
ROUNDING = 1e-12
BEYOND_REACH = 1e-10  # the mass of a normal marginal that the quadratures leave out
FAINT_WEIGHT = 1e-9  # only nodes near that reach, or near a break, have less
PEAK = 10  # times its mean, above which a function's values belong to its tail
TAIL_NODES = 4  # what lies past the last node may be worth this many of it, under a tail as heavy as mass^(−0.8)

Integrand = Callable[[Array, Array], Sequence[Array]]
Pieces = tuple[Array, Array, Array]  # each one's segment, and its start and length as shares of that segment


def value(parts: Array) -> Array:
    """The fine rule's estimate, or the mean over the scramblings."""
    return parts.mean(axis=-1) if parts.shape[-1] == SCRAMBLES else parts[..., 0]


def error(parts: Array) -> Array:
    """The larger distance to a coarse rule, or three standard errors over the scramblings."""
    if parts.shape[-1] == SCRAMBLES:
        spread = 3 * parts.std(axis=-1, ddof=1) / np.sqrt(SCRAMBLES)
    else:
        spread = np.abs(parts - parts[..., :1]).max(axis=-1)
    return spread + ROUNDING * np.abs(value(parts))


def has_lines(task: Task) -> bool:
    """Whether the task is integrated along lines, and not as a sum over atoms or at Sobol points."""
    return task.dim in GRIDS and task.atoms() is None and bool(task.charts())


def part_count(task: Task) -> int:
    """How many parts the task's rule has. A discrete task has as many as a continuous one, so that they add."""
    return len(SCALES) if task.dim in GRIDS and (task.atoms() is not None or task.charts()) else SCRAMBLES


@dataclass(frozen=True)
class QuadratureRule:
    """Nodes, and in `eta` the regression function there: η, or the mean μ. Within each part, the weights sum to 1."""

    points: Array
    weights: Array
    eta: Array
    part: Array
    segmented: bool
    eta_range: tuple[float, float] = (0, 1)

    def integrate(self, integrand: Integrand, values: Array, levels: Sequence[float] = ()) -> Array:
        """E[integrand(η, values)], as an array of integrals by parts.

        `values` has a row for each of some smooth functions at the nodes. The integrand may jump or
        bend where one of them crosses one of `levels`: segments are cut there and integrated again.
        """
        rule, values = self.cut(values, levels) if self.segmented and levels else (self, values)
        return np.array([np.bincount(rule.part, rule.weights * terms) for terms in integrand(rule.eta, values)])

    def tail_error(self, terms: Array) -> float:
        """What the mean of an unbounded function may lack, given its values at the nodes, which are not negative.

        All the parts stop short of the far tail, or of a pole, so their agreement says nothing about it. The largest
        contribution of one node does. Where a few nodes carry the whole mean, it has no bound.
        """
        parts = np.bincount(self.part, self.weights * terms)
        used = self.part == 0 if self.segmented else slice(None)
        peaks, weights = np.maximum(terms[used] - PEAK * value(parts), 0), self.weights[used]
        largest = (weights * peaks).max() / (1 if self.segmented else len(parts))
        if self.segmented and self.points.shape[1] == 2:  # a pole along a curve has a peak on every line
            top = np.argsort(-peaks)[: 4 * GRIDS[2][0]]
            largest = max(largest, weights[top] @ (peaks[top] - peaks[top[-1]]))
        unseen = TAIL_NODES * min(largest, 2 * error(parts)) + self.beyond_reach(terms)
        margin = value(parts) - 3 * unseen
        if unseen and margin <= 0:
            return np.inf
        # On a function that is not smooth, the fine quadrature is little better than the coarse ones.
        return float((unseen and unseen * value(parts) / margin) + (error(parts) if self.segmented else 0))

    def beyond_reach(self, terms: Array) -> float:
        """What the mean of a function that is not negative may gain outside a quadrature's reach."""
        faint = (self.weights > 0) & (self.weights < FAINT_WEIGHT)
        return TAIL_NODES * BEYOND_REACH * float(terms[faint].max(initial=0))

    def cut(self, values: Array, levels: Sequence[float]) -> tuple["QuadratureRule", Array]:
        """The rule with segments split at the crossings, and the values interpolated to its nodes."""
        return self._split(values, *self._pieces_between(values, levels))

    def refined(self, f: Array, levels: Sequence[float], count: int) -> "QuadratureRule":
        """The rule cut where f crosses a level, with `count` equal segments on either side of each cut."""
        if not self.segmented:
            return self
        segment, start, length = self._pieces_between(f[None], levels)
        starts = start[:, None] + length[:, None] * np.arange(count) / count
        return self.split(np.repeat(segment, count), starts.ravel(), np.repeat(length / count, count))

    def _pieces_between(self, values: Array, levels: Sequence[float]) -> Pieces:
        """The pieces of each segment in which a row of `values` crosses a level, judged by its cubic."""
        return _cut(values.reshape(len(values), -1, ORDER) @ TO_POWERS.T, np.array(levels, float))

    def split(self, segment: Array, start: Array, length: Array) -> "QuadratureRule":
        """The rule with some segments replaced by pieces that fill them. The pieces come last."""
        return self._split(np.empty((0, len(self.eta))), segment, start, length)[0]

    def _split(self, values: Array, segment: Array, start: Array, length: Array) -> tuple["QuadratureRule", Array]:
        """The same, with each row of `values` interpolated to the new nodes."""
        density = (self.weights.reshape(-1, ORDER) / WEIGHTS).ravel()
        known, whole = np.vstack([density, self.eta, self.points.T, values]), np.ones(len(density) // ORDER, bool)
        whole[segment] = False
        pieces = _interpolated(known, segment, start[:, None] + length[:, None] * NODES)
        pieces[0] *= length[:, None]
        spliced = np.hstack([known.compress(whole.repeat(ORDER), axis=1), pieces.reshape(len(known), -1)])
        points, values = np.split(spliced[2:], [self.points.shape[1]])
        weights = (np.maximum(spliced[0], 0).reshape(-1, ORDER) * WEIGHTS).ravel()
        part = np.append(self.part[::ORDER][whole], self.part[::ORDER][segment]).repeat(ORDER)
        eta = np.clip(spliced[1], *self.eta_range)
        return QuadratureRule(points.T, weights, eta, part, True, self.eta_range), values

    def at(self, segment: Array, along: Array) -> Array:
        """A point in each of these segments, a share `along` of the way through it."""
        return _interpolated(self.points.T, segment, along[:, None])[..., 0].T

    @property
    def segment_masses(self) -> Array:
        return self.weights.reshape(-1, ORDER).sum(axis=1)


def _interpolated(known: Array, segment: Array, along: Array) -> Array:
    """Each row of `known`, by its cubic in each of these segments, at that segment's row of `along`."""
    basis = np.vander(along.ravel(), ORDER, increasing=True) @ TO_POWERS
    by_segment = known.reshape(len(known), -1, ORDER)[:, segment].transpose(1, 2, 0)
    return (basis.reshape(*along.shape, ORDER) @ by_segment).transpose(2, 0, 1)


def sobol_points(tasks: int, dim: int) -> float:
    """The points in each scrambling for one task. Many tasks in many dimensions get down to an eighth as many."""
    return SOBOL_POINTS * float(np.clip(FULL_SOBOL_SIZE / (tasks * dim), 1 / 8, 1))


def integration_rule(task: Task, resolution: float, seed: int, tasks: int = 1) -> QuadratureRule:
    """The rule for one of so many `tasks`. `resolution` scales the nodes along each axis, or the Sobol points."""
    if (atoms := task.atoms()) is not None:
        parts = [atoms] * part_count(task)
    elif has_lines(task):
        parts = [_quadrature(task, resolution * scale) for scale in SCALES]
    else:
        parts = [_sobol(task, sobol_points(tasks, task.dim) * resolution, (seed, k)) for k in range(SCRAMBLES)]
    return _rule(task, parts)


def training_rule(task: Task, resolution: float, points: float, seed: int) -> QuadratureRule:
    """A rule of one part to fit a function to. Its Sobol points are none of the integration rule's."""
    if (atoms := task.atoms()) is not None:
        return _rule(task, [atoms])
    if has_lines(task):
        return _rule(task, [_quadrature(task, resolution)])
    return _rule(task, [_sobol(task, points, (seed, SCRAMBLES))])


def _rule(task: Task, parts: list[tuple[Array, Array]]) -> QuadratureRule:
    points, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    part = np.repeat(np.arange(len(parts)), [len(mass) for _, mass in parts])
    eta, used = np.full(len(points), 0.5), weights > 0
    eta[used] = task.regression_function(points if used.all() else points[used])
    return QuadratureRule(points, weights, eta, part, has_lines(task), task.outcome.regression_range)


def _sobol(task: Task, size: float, seed: tuple[int, int]) -> tuple[Array, Array]:
    """About `size` scrambled Sobol points of the marginal, with equal weights."""
    X, _ = sobol_draw(task, size, qmc.Sobol(task.uniforms, rng=np.random.default_rng(seed)))
    return X, np.full(len(X), 1 / len(X))


def sobol_draw(task: Task, size: float, engine: qmc.Sobol) -> tuple[Array, float]:
    """About `size` of the engine's next points, as points of the task; and the share that fell in its support."""
    tried = 2 ** max(round(np.log2(size)), 4)
    X = task.points(engine.random(tried))[0]
    while len(X) < size / 2:  # a small support; doubling keeps the sequence balanced
        X, tried = np.concatenate([X, task.points(engine.random(tried))[0]]), 2 * tried
    return X, len(X) / tried


def far_points(task: Task) -> tuple[Array, Array]:
    """Points of the task that reach much further into its tails than a rule's, with weights that undo that.

    They come from normal scores, of which half are stretched in one coordinate, and half in all.
    """
    rng, (one, every) = np.random.default_rng(0), (3, 1 + 2 / np.sqrt(task.dim))
    z = rng.standard_normal((FAR_POINTS, task.dim))
    z[::2] *= every
    z[np.arange(1, FAR_POINTS, 2), rng.integers(task.dim, size=FAR_POINTS // 2)] *= one
    z = z.clip(-7.5, 7.5)  # further out, a uniform rounds to 1
    in_one, in_every = ((1 - stretch**-2) * z**2 / 2 - np.log(stretch) for stretch in (one, every))
    log_density = np.logaddexp(np.log(np.exp(in_one).mean(axis=1)), in_every.sum(axis=1))
    X, weights = task.points(np.column_stack([ndtr(z), np.exp(-log_density)]))  # the last column follows its row
    return X, weights / weights.sum()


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
