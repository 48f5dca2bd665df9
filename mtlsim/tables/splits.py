"""Which rows of a table are held out. A split never looks at the outcomes, and never parts the rows of one unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mtlsim.arrays import Array


@dataclass(frozen=True, eq=False)
class Splitter:
    """Holds out the `share` of each task's units or, with `whole_tasks`, of the tasks.

    A `unit` is a row, or a row and its copies. Units are numbered from 0, and none lies in two tasks. If they are
    `ordered`, they are times, and every split holds out the latest.
    """

    task: Array
    unit: Array
    share: float
    whole_tasks: bool = False
    ordered: bool = False

    def training_sizes(self, fewest: bool = True) -> Array:
        """The fewest or the most rows of each task that a split within tasks leaves for training."""
        sizes = np.bincount(self.unit)
        by_size = (sizes[units] if self.ordered else np.sort(sizes[units]) for units in self._units)
        step = 1 if fewest or self.ordered else -1
        return np.array([own[::step][:count].sum() for own, count in zip(by_size, self._counts, strict=True)])

    @cached_property
    def training_rows(self) -> int:
        """The most rows that a split leaves for training."""
        if self.whole_tasks:
            return int(np.sort(np.bincount(self.task))[-_kept(len(self._units), self.share) :].sum())
        return int(self.training_sizes(fewest=False).sum())

    def split(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Training and held-out rows. Every prefix of the training rows has its share of each task."""
        counts = self._counts
        if self.whole_tasks:
            counts = np.where(rng.permutation(len(counts)) < _kept(len(counts), self.share), len(self.task), 0)
        training, held = [], []
        for units, count in zip(self._units, counts, strict=True):
            order = units if self.ordered else rng.permutation(units)
            training.append(order[:count])
            held.append(order[count:])
        pool = self._rows_of(np.concatenate(training))
        if self.ordered:
            pool = rng.permutation(pool)
        return pool[_interleaved(self.task[pool], rng)], self._rows_of(np.concatenate(held))

    @cached_property
    def _units(self) -> list[Array]:
        """Each task's units, in rising order."""
        task = self.task[np.unique(self.unit, return_index=True)[1]]
        return np.split(np.argsort(task, kind="stable"), np.cumsum(np.bincount(task))[:-1])

    @cached_property
    def _counts(self) -> Array:
        return _kept(np.array([len(units) for units in self._units]), self.share)

    def _rows_of(self, units: Array) -> Array:
        place = pd.Index(units).get_indexer(self.unit)
        return np.argsort(place, kind="stable")[(place < 0).sum() :]


def _kept(total: Array | int, held_out: float) -> Array:
    """How many are left for training, with at least one on each side where there are two."""
    held = np.maximum(np.floor(held_out * np.asarray(total) + 0.5), 1)
    return np.maximum(total - held, 1).astype(int)


def _interleaved(group: Array, rng: np.random.Generator) -> Array:
    """An order that keeps each group's own, and in which every prefix has its share of each group."""
    sizes = np.bincount(group)
    rank = np.argsort(np.argsort(group, kind="stable")) - (np.cumsum(sizes) - sizes)[group]
    return np.argsort((rank + rng.random(len(sizes))[group]) / sizes[group], kind="stable")
