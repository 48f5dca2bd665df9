"""A replicate's random draws: frequencies, samples, and the task counts alone where N is too large to sample."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.outcomes import BINARY, Outcome
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.store.design import Setting, Shape
from mtlsim.store.streams import Stream, generator

T = TypeVar("T")
HORIZON = 2.0**41  # beyond the limit on N


@dataclass(frozen=True)
class Sample:
    """One cell's data: N draws in their order, and what else their source knows.

    Attributes
    ----------
    X : ndarray of shape (N, d)
        The points.
    y, task : ndarray of shape (N,)
        Their outcomes (±1 for binary labels), and their tasks, numbered from 0.
    p : ndarray of shape (T,)
        The frequencies that the tasks were drawn with.
    outcome : Outcome
        The type of y.
    weight : ndarray of shape (N,) or None
        How many rows each one counts as, if a table has weights or the sample is merged.
    groups : ndarray of shape (N,) or None
        A number that a row shares with its copies, if a table has any. Cross-validation keeps them in one fold.
    classes : int
        The number of a table's classes.
    merged : bool
        Whether each row is the mean of `weight` nearly equal points, as it may be past N = 10⁷ in one dimension.
    held_out : Sample or None
        The rows that a fit is scored on: a generator's test set, or part of a table.
    given : dict
        The other keys that a generator returned, such as `truth`.
    origin : object
        The family or the table that it was drawn from.
    columns : dict
        What the source adds to each row: numbers for runs.csv, and lists for tasks.csv.
    undrawn : ndarray of shape (T,) or None
        Each task's number of points, in a cell about the population. Such a cell has no rows.
    """

    X: Array
    y: Array
    task: Array
    p: Array
    outcome: Outcome = BINARY
    weight: Array | None = None
    groups: Array | None = None
    classes: int = 0
    merged: bool = False
    held_out: "Sample | None" = field(default=None, repr=False)
    given: Mapping[str, Any] = field(default_factory=dict, repr=False)
    origin: Any = field(default=None, repr=False)
    columns: Mapping[str, Any] = field(default_factory=dict, repr=False)
    undrawn: Array | None = field(default=None, repr=False)

    @cached_property
    def counts(self) -> Array:
        """Each task's number of points."""
        if self.undrawn is not None:
            return self.undrawn
        return np.bincount(self.task, self.weight if self.merged else None, len(self.p)).astype(int)

    @property
    def shape(self) -> Shape:
        """The numbers of points, tasks and features, as `N`, `T` and `d`."""
        return Shape(int(self.counts.sum()), len(self.p), math.prod(self.X.shape[1:]))

    @property
    def truth(self) -> Mapping[str, Any]:
        """What a generator returned as `truth`; or a family's `tasks`, and their weights `w` if they have any."""
        if not isinstance(family := self.origin, Family):
            return self.given.get("truth", {})
        return {"tasks": family.tasks} | ({} if family.true_weights is None else {"w": family.true_weights})

    def copied(self, part: T) -> T:
        """A copy of the sample or of a part of it, for users' code. The true tasks are shared.

        Parameters
        ----------
        part : object
            The sample, or one of its attributes.
        """
        return deepcopy(part, {id(each): each for each in (self.origin, getattr(self.origin, "tasks", None))})

    @cached_property
    def has_zero_one_labels(self) -> bool:
        """Whether a generator coded its binary labels as 0 and 1. `y` has them as ±1 all the same."""
        test = self.given.get("test", {})
        return all(np.min(each) >= 0 for each in (self.given.get("y", -1), test.get("y", 0), test.get("mean", 0)))


def draw_frequencies(setting: Setting, replicate: int, tasks: int | None = None) -> Array:
    rng = generator(setting.seed, replicate, Stream.FREQUENCIES)
    return setting.frequencies.probabilities(tasks or len(setting.build()), rng)


def draw_shares(setting: Setting, n: int, replicate: int, family: Family) -> tuple[Array, Array]:
    """Each task's probability and its number of points, without a sample."""
    if setting.sizes is not None:
        counts = setting.counts(n, len(family), family.dim)
        return counts / counts.sum(), counts
    p = draw_frequencies(setting, replicate, len(family))
    return p, draw_counts(p, n, setting.seed, replicate)


def draw_sample(setting: Setting, n: int, replicate: int, family: Family | None = None) -> Sample:
    """Each task's points at one n are a prefix of its points at any larger n."""
    family = family or setting.build(n, replicate)
    rng = generator(setting.seed, replicate, Stream.TASKS)
    if setting.sizes is None:
        p = draw_frequencies(setting, replicate, len(family))
        task = random_tasks(p, n, rng)
    else:
        p, counts = draw_shares(setting, n, replicate, family)
        task = rng.permutation(np.repeat(np.arange(len(family)), counts))  # an online learner meets them mixed
    X = np.empty((len(task), family.dim))
    y: Array = np.empty(len(task), family.outcome.dtype)
    streams = point_streams(setting, replicate, family)
    for each, rows, stream in zip(family.tasks, rows_by_task(task, len(family)), streams, strict=True):
        X[rows], y[rows] = each.sample(len(rows), stream)
    return Sample(X, y, task, p, family.outcome, origin=family)


def random_tasks(p: Array, size: int, rng: np.random.Generator) -> Array:
    edges = np.cumsum(p)
    return np.searchsorted(edges / edges[-1], rng.random(size), "right")


def point_streams(setting: Setting, replicate: int, family: Family) -> Iterator[np.random.Generator]:
    """A random stream for each task in turn, which does not depend on the number of tasks."""
    if family.outcome.has_classes:  # stored studies rest on these streams
        for t in range(len(family)):
            yield generator(setting.seed, replicate, Stream.POINTS, t)
        return
    # Making a generator costs more than a small task's sample, so one is restarted from a random state for each task.
    rng = generator(setting.seed, replicate, Stream.POINTS)
    state = rng.bit_generator.state
    for high, low in rng.bit_generator.random_raw((len(family), 2)).tolist():
        state["state"]["state"] = high << 64 | low
        rng.bit_generator.state = state
        yield rng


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
