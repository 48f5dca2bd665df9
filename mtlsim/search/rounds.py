"""Where to spend a search's replicates: few on many Sobol points, and then more where the worst may be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import qmc

from mtlsim.arrays import Array
from mtlsim.search.spec import Key
from mtlsim.search.surface import Surface

Place = tuple[float, ...]  # a point of the unit cube
# Each round's share of the budget, and its replicates as a multiple of the first round's.
ROUNDS = ((0.28, 1), (0.1, 1), (0.1, 1), (0.1, 2), (0.1, 2), (0.1, 4), (0.1, 4), (0.12, 8))
# The first round has this many points at most. A larger budget buys replicates, since with common random numbers
# no number of points makes up for too few of those.
POINTS_PER_KEY, MAX_FIRST_POINTS = 32, 96
LEAST_RIVALS = 5  # a round takes more replicates only if it can afford them at this many points
CANDIDATES = 256


@dataclass
class Trials:
    """The score at each place tried, which is NaN where the learner failed, and the replicates behind it."""

    keys: Sequence[Key]
    badness: Callable[[Array], Array]  # of scores; the worst has the highest
    scores: dict[Place, float] = field(default_factory=dict)
    replicates: dict[Place, int] = field(default_factory=dict)

    def surface(self) -> Surface | None:
        """The smoothed scores, or None if no place has one. An infinite score counts as the most extreme finite one."""
        scores = np.array([*self.scores.values()])
        known, finite = ~np.isnan(scores), scores[np.isfinite(scores)]
        if not len(finite):
            return None
        places, replicates = np.array([*self.scores])[known], np.array([*self.replicates.values()])[known]
        unordered = np.array([key.choices is not None for key in self.keys])
        return Surface(places, scores[known].clip(finite.min(), finite.max()), replicates, unordered)

    def worst(self) -> Place | None:
        """The place whose smoothed score is worst, if any has a score."""
        surface = self.surface()
        return self.ranked(surface)[0] if surface else None

    def ranked(self, surface: Surface) -> list[Place]:
        """The places that have a score, with the worst by the smoothed score first."""
        places = [place for place, score in self.scores.items() if not np.isnan(score)]
        return [places[k] for k in np.argsort(-self.badness(surface.mean(np.array(places))), kind="stable")]


def explore(
    trials: Trials, score: Callable[[list[Place], int], Array], budget: int, least: int, random: bool, seed: int
) -> None:
    """Fill `trials`, with at most `budget` replicates over all places, and at least `least` at each.

    `score` gives the scores of some places over their first replicates. A score that is not `random` gets `least`.
    """
    rng = np.random.default_rng(seed)
    sobol = qmc.Sobol(len(trials.keys), rng=rng)
    cover = _snapped(sobol.random(4 * CANDIDATES), trials.keys)
    first_share, first_points = ROUNDS[0][0], min(POINTS_PER_KEY * len(trials.keys), MAX_FIRST_POINTS)
    first = max(least, math.ceil(first_share * budget / min(first_points, len(cover)))) if random else least
    allowed = 0.0
    for share, multiple in ROUNDS:
        allowed += share * budget
        replicates = max(first, min(first * multiple, int(share * budget / LEAST_RIVALS))) if random else first
        affordable = math.ceil(share * min(budget / first, first_points / first_share))
        surface = trials.surface()
        wanted = cover if surface is None else _promising(trials, surface, 2 * affordable, sobol, rng)
        chosen: list[Place] = []
        spent = sum(trials.replicates.values())
        for place in wanted:
            cost = replicates - trials.replicates.get(place, 0)
            if cost > 0 and spent + cost <= allowed and len(chosen) < affordable:
                chosen.append(place)
                spent += cost
        if chosen:
            trials.scores |= dict(zip(chosen, score(chosen, replicates), strict=True))
            trials.replicates |= dict.fromkeys(chosen, replicates)


def _promising(trials: Trials, surface: Surface, count: int, sobol: qmc.Sobol, rng: np.random.Generator) -> list[Place]:
    """Thompson sampling: the worst place of each of several surfaces that the data allow, after the likeliest one."""
    leaders = np.array(trials.ranked(surface)[:16])
    spread = rng.choice([0.03, 0.1, 0.2], (4 * CANDIDATES, 1))
    near = leaders[rng.integers(len(leaders), size=len(spread))] + spread * rng.normal(size=(len(spread), sobol.d))
    near = near.clip(0, 1)  # so that the edges of the ranges are tried too
    near = near[np.argsort(-trials.badness(surface.mean(near)))]
    pool = np.vstack([leaders, near[: CANDIDATES // 2], near[CANDIDATES // 2 :: 8], sobol.random(CANDIDATES)])
    candidates = _snapped(pool, trials.keys)
    draws = np.vstack([surface.mean(np.array(candidates)), surface.draws(np.array(candidates), count, rng)])
    chosen: list[int] = []
    for badness in trials.badness(draws)[: len(candidates)]:
        badness[chosen] = -np.inf
        chosen.append(int(badness.argmax()))
    return [candidates[k] for k in chosen]


def _snapped(points: Array, keys: Sequence[Key]) -> list[Place]:
    """The distinct places whose values the keys can take."""
    return [*{tuple(key.place(key.value(u)) for key, u in zip(keys, point, strict=True)): None for point in points}]
