"""A replicate's random draws.

Each stream is named by the seed, the replicate and its purpose, and by nothing else. So a sample at N is
a prefix of that at any larger N, all learners and axis values share it, and no order of work matters.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mtlsim.arrays import Array
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.study.design import Setting

HORIZON = 2.0**41  # beyond the limit on N


class Stream(IntEnum):
    """Stored studies rest on these numbers."""

    FREQUENCIES = 0
    TASKS = 1
    POINTS = 2
    COUNTS = 3
    LEARNER = 4


@dataclass(frozen=True)
class Sample:
    """N draws in their order, with y = ±1 and tasks numbered from 0, and the frequencies p behind them."""

    X: Array
    y: Array
    task: Array
    p: Array

    @property
    def counts(self) -> Array:
        return np.bincount(self.task, minlength=len(self.p))


def generator(seed: int, replicate: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(replicate, stream, index)))


def draw_frequencies(setting: Setting, replicate: int) -> Array:
    rng = generator(setting.seed, replicate, Stream.FREQUENCIES)
    return setting.frequencies.probabilities(len(setting.build()), rng)


def draw_sample(setting: Setting, n: int, replicate: int) -> Sample:
    family, p = setting.build(), draw_frequencies(setting, replicate)
    edges = np.cumsum(p)
    task = np.searchsorted(edges / edges[-1], generator(setting.seed, replicate, Stream.TASKS).random(n), "right")
    X, y = np.empty((n, family.dim)), np.empty(n, int)
    for t, rows in enumerate(rows_by_task(task, len(family))):
        X[rows], y[rows] = family.tasks[t].sample(len(rows), generator(setting.seed, replicate, Stream.POINTS, t))
    return Sample(X, y, task, p)


def draw_counts(p: Array, n: int, seed: int, replicate: int) -> Array:
    """Multinomial counts that are nested in N, in O(log N) steps.

    Tasks arrive as Poisson processes. Halving the time interval, with a stream for each node of that
    binary tree, homes in on the N-th arrival.
    """
    inside = generator(seed, replicate, Stream.COUNTS).poisson(p * HORIZON)
    counts, node = np.zeros_like(inside), 1
    while counts.sum() < n:
        early = generator(seed, replicate, Stream.COUNTS, node).binomial(inside, 0.5)
        if counts.sum() + early.sum() <= n:
            counts, inside, node = counts + early, inside - early, 2 * node + 1
        else:
            inside, node = early, 2 * node
    return counts
