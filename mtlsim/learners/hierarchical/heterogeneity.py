"""In which terms the tasks differ, by a test that assumes nothing about the noise but that rows are independent.

Each row has a score for its task's level, and each pair of a task's rows has one for a slope. If the task has the
shared level or slope, two of its scores have a product of mean zero, however skewed or unequal their noise is. The
statistic sums these products. Its reference is what it would be if each score had a random sign.

Where tasks lie in different regions, an error in the shared function looks like a departure. Draws from the posterior
of that error say how much of each task's score it could explain, and the reference allows for that.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, stdtr

from mtlsim.arrays import Array

NEXT_BELOW = 0.2  # a slope with a larger p-value explains too little to change the others'


@dataclass(frozen=True)
class Departures:
    """The tests of some terms, which run along the last axis. A term that no task can show has the p-value NaN.

    `spread` is the standard deviation of the tasks' true departures. `estimate` and `se` have a row for each task, and
    are shrunk as that spread implies.
    """

    p_value: Array
    spread: Array
    estimate: Array
    se: Array


def departures(features: Array, task: Array, own: Array, precision: Array, errors: Array, noise: Array) -> Departures:
    """Test the level and then the slope of each feature, for one latent function.

    `own` is each row's outcome less the shared part, with its `precision`, and `errors` has a column for each draw of
    the shared part's error. `noise` is each task's variance at a precision of 1. The rows are sorted by task.
    """
    adder, information = _adder(task, len(noise)), precision[:, None]
    doubt = _doubt((adder @ (information * errors))[:, None], adder @ information)
    level = _test(adder, own[:, None], information, doubt, noise)
    found = [level, *([_slopes(features, task, own, precision, errors, noise)] if features.shape[1] else [])]
    return Departures(*(np.concatenate([vars(each)[name] for each in found], axis=-1) for name in vars(level)))


def _slopes(features: Array, task: Array, own: Array, precision: Array, errors: Array, noise: Array) -> Departures:
    """A slope that differs is taken out before the rest are tested again, or features that go with it would follow."""
    low, high = _pairs(features, task)
    adder, columns = _adder(task[low[:, 0]], len(noise)), np.arange(features.shape[1])
    run = features[high, columns] - features[low, columns]
    run[run < 1e-9] = 0
    information = run**2 / (1 / precision[low] + 1 / precision[high])
    run[run == 0] = 1
    sums = [adder @ ((information[:, [j]] / run[:, [j]]) * (errors[high[:, j]] - errors[low[:, j]])) for j in columns]
    doubt = _doubt(np.stack(sums, axis=1), adder @ information)

    def test(chosen: Array) -> Departures:
        rise = own[high[:, chosen]] - own[low[:, chosen]]
        return _test(adder, rise / run[:, chosen], information[:, chosen], doubt[:, chosen], noise)

    found = test(columns)
    left = columns[np.isfinite(found.p_value)]
    threshold = NEXT_BELOW / max(len(left), 1)
    while len(left := left[found.p_value[left] < threshold]) > 1:
        first = left[np.lexsort((-found.spread[left], found.p_value[left]))[0]]
        own, left = own - found.estimate[task, first] * features[:, first], left[left != first]
        again = test(left)
        found.p_value[left] = np.maximum(again.p_value, found.p_value[left])
        found.spread[left], found.estimate[:, left], found.se[:, left] = again.spread, again.estimate, again.se
    return found


def _pairs(features: Array, task: Array) -> tuple[Array, Array]:
    """For each feature, each task's lowest row with its highest, and so on inward. A pair's difference has no level."""
    counts = np.bincount(task)
    rows, ends = np.arange(len(task)), np.cumsum(counts)
    mirror = (2 * ends - counts - 1)[task] - rows
    # Ties fall at random, since a file may be sorted by its outcome.
    keys = features.T + 1e-6 * np.random.default_rng(0).random(len(task))
    order = np.argsort(keys + (np.ptp(keys) + 1) * task).T
    return order[rows < mirror], order[mirror[rows < mirror]]


def _adder(task: Array, tasks: int) -> sparse.csr_array:
    """The matrix that sums over each task's entries, which are sorted by task."""
    starts = np.searchsorted(task, np.arange(tasks + 1))
    return sparse.csr_array((np.ones(len(task)), np.arange(len(task)), starts), (tasks, len(task)))


def _doubt(sums: Array, known: Array) -> Array:
    """The mean square of each task's sum of scores, less what all tasks have in common. The last axis has the draws."""
    common = sums.sum(axis=0) / np.maximum(known.sum(axis=0), 1e-300)[:, None]
    return ((sums - known[..., None] * common) ** 2).mean(axis=-1)


def _test(adder: sparse.csr_array, measured: Array, information: Array, doubt: Array, noise: Array) -> Departures:
    """Each entry of `measured` is an independent estimate of its task's departure, with this information."""
    known = adder @ information
    total = np.maximum(known.sum(axis=0), 1e-300)
    scores = information * (measured - (information * measured).sum(axis=0) / total)
    squares = scores**2
    sums, second, fourth, sixth = (adder @ each for each in (scores, squares, squares**2, squares**2 * squares))
    weight = 1 / (1 + known * len(known) / total)  # so that neither the largest task nor the smallest decide

    parts = weight * (sums**2 - second)
    statistic = parts.sum(axis=0)
    # Among a few rows, skewed noise often has one sign throughout. So the task that says most counts only half.
    tempered = statistic - parts.max(axis=0).clip(0) / 2
    expected = (weight * (known**2 - adder @ information**2)).sum(axis=0)  # of the statistic, at a spread of 1
    variance = 2 * (weight**2 * ((second + doubt) ** 2 - fourth)).sum(axis=0)
    third = 8 * (weight**3 * ((second + doubt) ** 3 - 3 * (second + doubt) * fourth + 2 * sixth)).sum(axis=0)
    testable = (expected > 1e-9 * (weight * known**2).sum(axis=0)) & ((known > 0).sum(axis=0) > 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A χ² with the same skewness. With none, as for two scores in each task, that is the normal distribution.
        dof = np.fmin(8 / (third / variance**1.5) ** 2, 1e4)
        p_value = np.nan_to_num(chdtrc(dof, np.maximum(dof + tempered * np.sqrt(2 * dof / variance), 0)), nan=1)
        p_value = np.fmin(p_value, _alone(adder, scores, information, doubt, noise))
        between = np.where(testable, np.maximum(statistic / expected, 0), 0)
    error = noise[:, None] + doubt / np.maximum(known, 1e-300)
    shrunk = between / (between * known + error)
    return Departures(np.where(testable, p_value, np.nan), between**0.5, shrunk * sums, (shrunk * error) ** 0.5)


def _alone(adder: sparse.csr_array, scores: Array, information: Array, doubt: Array, noise: Array) -> Array:
    """A p-value for the one task that departs most, since signs alone cannot show that it departs very far.

    It is the cube root of a t test's, whose tail is far too thin under skewed noise.
    """
    sums, known, counts = adder @ scores, adder @ information, adder @ np.sign(information)
    within = adder @ (scores - information * (adder.T @ (sums / known))) ** 2
    variance = np.fmax(within * counts / (counts - 1), noise.mean() * known) + doubt
    tails = np.where(counts > 1, 2 * stdtr(counts - 1, -np.abs(sums) / np.sqrt(variance)), 1)
    return np.cbrt(len(sums) * np.fmin.reduce(tails))
