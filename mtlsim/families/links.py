"""The link η(u) of a linear task, and risks as integrals over u alone.

Write u = offset + scale · z with z standard normal. Given z, a linear predictor is normal, so its risks given z have
closed forms. One integral over z remains, whatever the dimension. Gauss–Legendre segments take it, cut finely wherever
the link or the predictor's loss is not smooth.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit, ndtr

from mtlsim.arrays import Array
from mtlsim.families.task import probabilities
from mtlsim.losses import Loss, normal_density
from mtlsim.validation import ConfigError

Link = Callable[[Array], Array]
LINKS: dict[str, Link] = {"sign": lambda u: np.heaviside(u, 0.5), "logistic": expit, "probit": ndtr}

REACH = 8  # standard deviations; the mass beyond is 1e-15
ORDER = 8
_ROOTS, _WEIGHTS = legendre.leggauss(ORDER)
NODES, WEIGHTS = (_ROOTS + 1) / 2, _WEIGHTS / 2
# The link is scanned up to both ends of a segment, since a jump could hide between the last node and the end.
SCAN = np.linspace(1e-11, 1 - 1e-11, 129)
_SMOOTH = np.linalg.qr(legendre.legvander(2 * SCAN - 1, ORDER - 1)).Q
TOLERANCE = 1e-11  # for a segment's mass times the link's distance from a polynomial on it
MAX_SEGMENTS = 20_000
# A link's features tend to lie at u of order 1, which is a narrow range of z when the weights are long.
LANDMARKS = np.array([-16, -4, -1, 0, 1, 4, 16])
NAMED_LINK_CUTS = np.array([0, *(sign * u for sign in (-1, 1) for u in (1, 2, 3, 4, 6, 8, 12, 16, 24))])
# Cuts around a kink of the loss, in units of the width over which the predictor's own scatter smooths it.
AROUND_KINK = np.array([-8, -5.5, -3.5, -1.75, 0, 1.75, 3.5, 5.5, 8])


@dataclass(frozen=True)
class LinkIntegrals:
    """Integrals against one task's η."""

    link: Link  # η as a function of u, before labels are flipped
    scale: float  # the standard deviation of u
    label_noise: float
    offset: float = 0.0  # the mean of u

    @cached_property
    def edges(self) -> Array:
        """Values of z between which 2η − 1 and its size are as good as polynomials."""
        if self.link in LINKS.values():  # these need no scan
            return _edges(NAMED_LINK_CUTS, self.offset, self.scale)

        def shapes(z: Array) -> Array:
            signal = self._signal(z)
            return np.array([signal, np.abs(signal)])

        return _smooth_segments(shapes, self.offset, self.scale, "link")

    @cached_property
    def bayes_risk(self) -> float:
        """E[min(η, 1 − η)]."""
        _, mass, eta = self.quadrature()
        return float(np.average(1 - np.abs(2 * eta - 1), weights=mass)) / 2

    def quadrature(self) -> tuple[Array, Array, Array]:
        """Values of z, their masses and η there, for integrating a smooth function of z and η."""
        z, mass = _nodes(self.edges)
        return z, mass, self.posterior(self.offset + self.scale * z)

    def posterior(self, u: Array) -> Array:
        """η at these values of u, label noise included."""
        return self.label_noise + (1 - 2 * self.label_noise) * probabilities(self.link(u), u, "u", "link")

    def _signal(self, z: Array) -> Array:
        """2η − 1."""
        return 2 * self.posterior(self.offset + self.scale * z) - 1


def excess_risks(
    tasks: Sequence[LinkIntegrals], slope: Array, scatter: Array, intercept: Array, loss: Loss
) -> tuple[Array, Array]:
    """Each task's excess risk and excess loss, under its own f = intercept + slope · z + scatter · z′.

    Here z′ is standard normal, and independent of z and of the label. Arrays below have a row for each task.
    """
    # The tiny numbers turn a zero into the limit from the side that predicts +1.
    slope, scatter, intercept = slope[:, None], np.maximum(scatter, 1e-150)[:, None], intercept[:, None] + 1e-100
    kinks = np.array([0.0, *loss.kinks])[:, None]
    distances = (kinks + (scatter * AROUND_KINK - intercept)[:, None]).reshape(len(tasks), -1)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        cuts = np.fmin(np.fmax(distances / slope, -REACH), REACH)
    # Spare edges stay at the end of the range, where they make segments without mass.
    edges = np.full((len(tasks), max(len(task.edges) for task in tasks)), float(REACH))
    for row, task in zip(edges, tasks, strict=True):
        row[: len(task.edges)] = task.edges
    z, mass = _nodes(np.sort(np.hstack([edges, cuts])))
    eta, mean = _posteriors(tasks, z), intercept + slope * z

    wrong = ndtr(np.where(eta >= 0.5, -mean, mean) / scatter)
    if loss.label_slope is None:
        given_z = eta * loss.normal_mean(1.0, mean, scatter) + (1 - eta) * loss.normal_mean(-1.0, mean, scatter)
    else:  # the part that is not linear in f does not depend on the label, so it needs no conditioning on z
        given_z = loss.normal_mean(1.0, intercept, np.hypot(slope, scatter)) + loss.label_slope * (1 - eta) * mean
    excess_loss = np.vecdot(mass, given_z - loss.bayes_value(eta))
    return np.vecdot(mass, np.abs(2 * eta - 1) * wrong), np.maximum(excess_loss, 0)


def _posteriors(tasks: Sequence[LinkIntegrals], z: Array) -> Array:
    """η for each task, at its own row of z."""
    u = np.array([task.offset for task in tasks])[:, None] + np.array([task.scale for task in tasks])[:, None] * z
    first = tasks[0]
    if all(task.link is first.link and task.label_noise == first.label_noise for task in tasks):
        return first.posterior(u)
    return np.array([task.posterior(row) for task, row in zip(tasks, u, strict=True)])


def normal_expectation(function: Link, offset: float, scale: float, key: str) -> float | None:
    """E function(u) for a normal u; None if a far tail or a pole may count. The function may jump."""
    z, mass = _nodes(np.arange(-REACH, REACH + 1.0))
    size = float(mass @ np.abs(function(offset + scale * z))) or 1.0
    z, mass = _nodes(_smooth_segments(lambda z: function(offset + scale * z)[None] / size, offset, scale, key))
    values = function(offset + scale * z)
    mean = float(mass @ values)
    return mean if ndtr(-REACH) * np.abs(values).max() <= 1e-9 * abs(mean) < np.inf else None


def _edges(cuts: Array, offset: float, scale: float) -> Array:
    """The whole values of z, and those at which u takes these values."""
    return np.union1d(np.arange(-REACH, REACH + 1), np.clip((cuts - offset) / (scale or 1), -REACH, REACH))


def _smooth_segments(shapes: Callable[[Array], Array], offset: float, scale: float, key: str) -> Array:
    """Values of z between which some functions of z are as good as polynomials, by halving the rough segments."""
    edges = _edges(LANDMARKS, offset, scale)
    start, length = edges[:-1], np.diff(edges)
    while len(start):
        z = start[:, None] + length[:, None] * SCAN
        values = shapes(z)
        roughness = np.abs(values - values @ _SMOOTH @ _SMOOTH.T).max(axis=(0, 2))
        rough = roughness * length * normal_density(np.abs(z).min(axis=1)) > TOLERANCE
        start, length = start[rough], length[rough] / 2
        edges = np.append(edges, start + length)
        start, length = np.append(start, start + length), np.tile(length, 2)
        if len(edges) > MAX_SEGMENTS:
            raise ConfigError(f"changes too often to be integrated on {MAX_SEGMENTS:,} segments", key)
    return np.sort(edges)


def _nodes(edges: Array) -> tuple[Array, Array]:
    """Values of z and their masses on the segments between edges, which may have a row for each task."""
    length = np.diff(edges)[..., None]
    z = edges[..., :-1, None] + length * NODES
    shape = (*edges.shape[:-1], -1)
    return z.reshape(shape), (length * WEIGHTS * normal_density(z)).reshape(shape)
