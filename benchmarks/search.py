"""The cells that a search needs to come near a known worst case, against a grid."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.timing import Options, Row, verdict
from mtlsim.arrays import Array
from mtlsim.search.rounds import Place, Trials, explore
from mtlsim.search.spec import Key

PROBLEMS, ENOUGH = 10, 8  # a method must come within 10% of the worst on this many of them
NOISE = 0.2  # of one replicate, as a share of the mean: this much is common to all points, and as much is a point's own
MAX_GRID = 10**6


@dataclass(frozen=True)
class Peaks:
    """A risk of 0.2 with a bell of height 1 at a random place inside the unit cube, and perhaps a lower one."""

    keys: int
    peaks: int
    seed: int

    def mean(self, points: Array) -> Array:
        rng = np.random.default_rng(self.seed)
        centres = rng.uniform(0.15, 0.85, (2, self.keys))
        while np.linalg.norm(centres[0] - centres[1]) < 0.35:
            centres = rng.uniform(0.15, 0.85, (2, self.keys))
        bells = [np.exp(-np.square(points - centre).mean(axis=1) / (2 * 0.12**2)) for centre in centres]
        return 0.2 + np.maximum(bells[0], 0.7 * bells[1] * (self.peaks > 1))

    def observed(self, points: Array, replicates: int, own: Array) -> Array:
        """Means over the first replicates. `own` is each point's mean of its own noise."""
        common = np.random.default_rng([self.seed, 1]).standard_normal(replicates).mean()
        return self.mean(points) * (1 + NOISE * (common + own))

    def is_near_worst(self, point: Array) -> bool:
        return bool(self.mean(np.array([point]))[0] >= 0.9 * 1.2)

    def searched(self, cells: int) -> Array:
        def score(places: list[Place], replicates: int) -> Array:
            streams = [np.random.default_rng([self.seed, abs(hash(place))]) for place in places]
            own = np.array([stream.standard_normal(replicates).mean() for stream in streams])
            return self.observed(np.array(places), replicates, own)

        trials = Trials([Key(low=0, high=1)] * self.keys, np.asarray)
        explore(trials, score, cells, least=2, random=True, seed=self.seed)
        return np.array(trials.worst())

    def on_grid(self, side: int, replicates: int) -> Array:
        points = (np.indices([side] * self.keys).reshape(self.keys, -1).T + 0.5) / side
        own = np.random.default_rng([self.seed, 2]).standard_normal(len(points)) / np.sqrt(replicates)
        return points[self.observed(points, replicates, own).argmax()]


def _succeeds(problems: list[Peaks], method: Callable[..., Array], *arguments: int) -> bool:
    misses = (not problem.is_near_worst(method(problem, *arguments)) for problem in problems)
    return not any(total > PROBLEMS - ENOUGH for total in itertools.accumulate(misses))


def search_cells(options: Options) -> Iterator[Row]:
    """Cells to come within 10% of the worst. The grid's side and replicates are the cheapest in hindsight."""
    for keys, peaks in ((1, 2), (2, 1), (2, 2), (3, 2), (4, 1), (6, 2)):
        problems = [Peaks(keys, peaks, PROBLEMS * options.draw + k) for k in range(PROBLEMS)]
        budgets = (round(40 * 2 ** (step / 2)) for step in range(16))
        ours = next(cells for cells in budgets if _succeeds(problems, Peaks.searched, cells))
        grids = [(side**keys * 2**k, side, 2**k) for side in range(2, 30) for k in range(8) if side**keys <= MAX_GRID]
        grid = next(cells for cells, *shape in sorted(grids) if _succeeds(problems, Peaks.on_grid, *shape))
        case, measured = f"{keys} key(s), {peaks} peak(s)", f"{ours / grid:.2g} ({ours:,} cells against {grid:,})"
        yield verdict(case, measured, "at most 0.25" if keys > 1 else "none", keys == 1 or ours / grid <= 0.25)
