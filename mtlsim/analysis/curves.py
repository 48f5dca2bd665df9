"""Slopes and decay models for one quantity, measured along N or another axis in several replicates."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, stdtrit

from mtlsim.arrays import Array

RESAMPLES = 1000
ROUNDING = 1e-9
FLOOR_EXPONENTS = np.geomspace(0.02, 3, 150)


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval. NaN marks what the data cannot give."""

    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan


def t_quantile(replicates: Array | int, intervals: Array | int = 1) -> Array:
    """The two-sided point of Student's t at which several intervals all hold with probability 95% (Bonferroni).

    Parameters
    ----------
    replicates : int or array
        The sample size. A single replicate gives NaN.
    intervals : int or array
        How many intervals must hold at once.
    """
    return stdtrit(np.asarray(replicates, float) - 1, 1 - 0.025 / np.asarray(intervals, float))


def expanded_level(level: float, replicates: int) -> float:
    """The bootstrap percentile that has this one-sided level, since the plain one is too short in small samples.

    Parameters
    ----------
    level : float
        Such as 0.95.
    replicates : int
        At least two.
    """
    return float(ndtr(stdtrit(replicates - 1, level) * np.sqrt(replicates / (replicates - 1))))


@lru_cache(maxsize=2)
def _resamples(replicates: int) -> Array:
    """How often each replicate appears in each resample."""
    size = int(np.clip(2e7 // replicates, 100, RESAMPLES))
    return np.random.default_rng(0).multinomial(replicates, np.full(replicates, 1 / replicates), size).astype(float)


class Curve:
    """A quantity's mean absolute value at each size, with its sampling noise.

    Resampling takes whole rows, since a replicate's samples are nested and its values are therefore correlated.

    Parameters
    ----------
    sizes : array
        Increasing positive values of N, or of the axis that the curve runs along.
    values : array
        A row for each replicate and a column for each size. NaN marks a missing cell.
    random : bool
        False declares that the quantity does not depend on the sample, which one replicate cannot show.
    """

    def __init__(self, sizes: Array, values: Array, random: bool = True) -> None:
        self.sizes, self.values = np.asarray(sizes, float), np.abs(values)
        self.counts = np.isfinite(values).sum(axis=0)
        with np.errstate(invalid="ignore"):
            self.means = np.nansum(self.values, axis=0) / self.counts
        # Replicates that agree at every size show that it is not random, and any that differ overrule a declaration.
        differ = np.abs(self.values - self.means) > ROUNDING * self.means
        self.random = bool(differ.any() or (random and self.counts.min(initial=2) < 2))

    @cached_property
    def resampled(self) -> Array:
        """The means of each bootstrap resample, one resample to a row."""
        weights = _resamples(len(self.values))
        with np.errstate(divide="ignore", invalid="ignore"):
            return weights @ np.nan_to_num(self.values) / (weights @ np.isfinite(self.values))

    @cached_property
    def _resampled_logs(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.resampled)

    def replicates(self, window: slice) -> int:
        """The fewest replicates at any size in the window."""
        return int(min(self.counts[window], default=0))

    def slope(self, window: slice) -> Interval:
        """Of log mean against log N."""
        return self._regress(np.log(self.sizes[window]), window)

    def log_power(self, window: slice) -> Interval:
        """s in (log N)^(−s)."""
        return self._regress(-_log_log(self.sizes[window]), window)

    def _regress(self, x: Array, window: slice) -> Interval:
        if len(x) < 2 or np.ptp(x) == 0 or not (self.means[window] > 0).all():
            return Interval()
        contrast = (x - x.mean()) / np.square(x - x.mean()).sum()
        estimate, replicates = float(np.log(self.means[window]) @ contrast), self.replicates(window)
        if not self.random:
            return Interval(estimate, estimate, estimate)
        logs = self._resampled_logs[:, window]
        usable = np.isfinite(logs).all(axis=1)
        if replicates < 2 or usable.mean() < 0.975:
            return Interval(estimate)
        # Percentile intervals are too short with few replicates; Student's correction restores the coverage.
        spread = (logs[usable] @ contrast).std() * np.sqrt(replicates / (replicates - 1))
        half = float(t_quantile(replicates) * spread)
        return Interval(estimate, estimate - half, estimate + half)

    def models(self, window: slice) -> dict[str, float | str]:
        """Three decay laws fitted without the largest N, and how far each misses it, as |log ratio|."""
        sizes, means = self.sizes[window], self.means[window]
        if len(sizes) < 4 or not (means > 0).all() or sizes[1] < 3:
            return {}
        misses = {}
        for name, x in (("power", np.log(sizes)), ("log", _log_log(sizes))):
            misses[name] = abs(np.polyval(np.polyfit(x[:-1], np.log(means[:-1]), 1), x[-1]) - np.log(means[-1]))
        floor, scale, exponent = fit_floor(sizes[:-1], means[:-1])
        misses["floor"] = abs(np.log((floor + scale * (sizes[-1] / sizes[0]) ** -exponent) / means[-1]))
        floor, _, exponent = fit_floor(sizes, means)
        return {
            "floor": floor,
            "floor_slope": -exponent,
            **{f"holdout_{name}": float(miss) for name, miss in misses.items()},
            # A floor of zero is the power law again, so the richer model has to win clearly.
            "best_model": min(misses, key=lambda name: misses[name] + 1e-3 * (name == "floor")),
        }


def fit_floor(sizes: Array, means: Array) -> tuple[float, float, float]:
    """floor + scale · (N / N₀)^(−exponent), with neither term negative, by least relative error."""
    flat, decay = 1 / means, (sizes / sizes[0]) ** -FLOOR_EXPONENTS[:, None] / means
    # Projecting out the floor leaves a one-variable fit for each exponent; then both are held at zero or above.
    rest = decay - np.outer(decay @ flat / (flat @ flat), flat)
    scale = np.maximum(rest.sum(axis=1) / np.maximum(np.square(rest).sum(axis=1), 1e-300), 0)
    floor = np.maximum((1 - scale[:, None] * decay) @ flat / (flat @ flat), 0)
    scale = np.where(floor > 0, scale, decay.sum(axis=1) / np.square(decay).sum(axis=1))
    best = np.square(np.outer(floor, flat) + scale[:, None] * decay - 1).sum(axis=1).argmin()
    return float(floor[best]), float(scale[best]), float(FLOOR_EXPONENTS[best])


def _log_log(sizes: Array) -> Array:
    return np.log(np.log(np.maximum(sizes, 2)))
