"""One quantity's curve along N or another variable, and its slopes, with bootstrap intervals."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from mtlsim.arrays import Array

RESAMPLES = 1000
ROUNDING = 1e-9


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval. NaN marks what the data cannot give."""

    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @property
    def excludes_zero(self) -> bool:
        """Whether it lies wholly on one side of zero, beyond rounding."""
        return self.low > ROUNDING or self.high < -ROUNDING

    def scaled(self, factor: float) -> "Interval":
        """The interval with its width multiplied by a factor."""
        half = factor * (self.high - self.estimate)
        return Interval(self.estimate, self.estimate - half, self.estimate + half)

    def shifted(self, step: float) -> "Interval":
        """The interval with a number added to it."""
        return Interval(self.estimate + step, self.low + step, self.high + step)


def t_quantile(replicates: Array | int, intervals: Array | int = 1) -> Array:
    """Student's t for two-sided intervals that all hold with probability 95% (Bonferroni). NaN for one replicate."""
    return stdtrit(np.asarray(replicates, float) - 1, 1 - 0.025 / np.asarray(intervals, float))


def mean_interval(values: Array, confidence: float = 0.95, shares: bool = False) -> Interval:
    """The mean of independent replicates, with an interval that allows for skew.

    Values that are all 0 or 1 get Clopper and Pearson's interval. So do other `shares` between 0 and 1, with as many
    trials as would give their variance. Any others get Student's, stretched on the side of the longer tail.
    """
    values, tail = np.asarray(values, float), (1 - confidence) / 2
    count, mean = len(values), float(np.mean(values))
    if count < 2 or not np.isfinite(mean):
        return Interval(mean, *[mean if np.isinf(mean) else np.nan] * 2)
    spread, t = float(values.std()), stdtrit(count - 1, 1 - tail)
    binary = np.isin(values, [0, 1]).all()
    if binary or (shares and ((values >= 0) & (values <= 1)).all()):
        trials = float(count)
        if not binary and spread > ROUNDING:
            trials = (count - 1) * mean * (1 - mean) / spread**2 * (ndtri(tail) / t) ** 2
        hits, misses = mean * trials, (1 - mean) * trials
        low, high = betaincinv(hits, misses + 1, tail), betaincinv(hits + 1, misses, 1 - tail)
        return Interval(mean, float(low) if hits else 0, float(high) if misses else 1)
    ends = np.array([t, -t])
    if spread and abs(skew := np.mean(((values - mean) / spread) ** 3) / (6 * np.sqrt(count))) > ROUNDING:
        ends = (np.cbrt(1 + 6 * skew * (ends - skew)) - 1) / (2 * skew)  # Hall's cubic, which removes the skew of t
    error = spread / np.sqrt(count - 1)
    return Interval(mean, float(mean - max(ends[0], t) * error), float(mean - min(ends[1], -t) * error))


def expanded_level(level: float, replicates: int) -> float:
    """The bootstrap percentile that has this one-sided level, since the plain one is too short in small samples."""
    return float(ndtr(stdtrit(replicates - 1, level) * np.sqrt(replicates / (replicates - 1))))


@lru_cache(maxsize=2)
def _resamples(replicates: int) -> Array:
    """How often each replicate appears in each resample."""
    size = int(np.clip(2e7 // replicates, 100, RESAMPLES))
    return np.random.default_rng(0).multinomial(replicates, np.full(replicates, 1 / replicates), size).astype(float)


class Curve:
    """A quantity's mean absolute value at each size, with its sampling noise.

    The bootstrap resamples whole replicates, since a replicate's samples are nested and its values are correlated.

    Parameters
    ----------
    sizes : array
        Increasing positive values of N, or of the variable that the curve runs along.
    values : array
        A row for each replicate and a column for each size. NaN marks a missing cell. With a third axis in front, for
        several settings, the curve is the worst of them at each size.
    random : bool
        False declares that the quantity does not depend on the sample, which one replicate cannot show.
    quantile : float, optional
        `means` then holds this quantile over the replicates.
    shared : float
        For replicates that are splits of one table: the variance that they share, over that between them.
    """

    def __init__(
        self, sizes: Array, values: Array, random: bool = True, quantile: float | None = None, shared: float = 0
    ) -> None:
        self.sizes, self.quantile, self.shared = np.asarray(sizes, float), quantile, shared
        self.values = np.abs(values if np.ndim(values) == 3 else values[None])
        self.counts = np.isfinite(self.values).sum(axis=1).min(axis=0)
        by_setting = self._statistic(np.ones((1, self.values.shape[1])))
        self.means, self.worst_settings = by_setting[:, 0].max(axis=0), by_setting[:, 0].argmax(axis=0)
        # Replicates that agree at every size show that it is not random, and any that differ overrule a declaration.
        differ = np.abs(self.values - by_setting) > ROUNDING * by_setting
        self.random = bool(differ.any() or (random and self.counts.min(initial=2) < 2))
        self._slopes: dict[tuple[int, int], Interval] = {}

    def _statistic(self, weights: Array) -> Array:
        """The mean or quantile by setting, row of `weights` and size, with each replicate counted that often."""
        present = np.isfinite(self.values)
        totals = weights @ present
        if self.quantile is None:
            with np.errstate(divide="ignore", invalid="ignore"):
                return weights @ np.where(present, self.values, 0) / totals
        found = np.empty_like(totals)
        for setting, size in np.ndindex(len(self.values), len(self.sizes)):
            values = self.values[setting, :, size]
            order = np.argsort(values)  # NaN comes last
            reached = weights[:, order].cumsum(axis=1) >= self.quantile * totals[setting, :, size, None] - ROUNDING
            found[setting, :, size] = values[order[reached.argmax(axis=1)]]
        return found

    @cached_property
    def resampled(self) -> Array:
        """The curve of each bootstrap resample, one to a row."""
        replicates = self.values.shape[1]
        resampled = self._statistic(_resamples(replicates)).max(axis=0)
        if not self.shared:
            return resampled
        # More splits of one table cannot remove the error that comes from the table itself.
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.means * (resampled / self.means) ** np.sqrt(1 + replicates * self.shared)

    @cached_property
    def _resampled_logs(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.resampled)

    @cached_property
    def errors(self) -> Array:
        """The standard error of each of `means`."""
        if not self.random:
            return np.zeros(len(self.sizes))
        deviations = np.nan_to_num(self.resampled - self.means)
        return np.where(self.counts > 1, deviations.std(axis=0), np.nan)

    def replicates(self, window: slice) -> int:
        """The fewest replicates at any size in the window."""
        counts = self.counts[window]
        return int(counts.min()) if len(counts) else 0

    def slope(self, window: slice) -> Interval:
        """The least-squares slope of log mean against log size."""
        ends = window.indices(len(self.sizes))[:2]
        if ends not in self._slopes:
            self._slopes[ends] = self._combine_logs(slope_weights(np.log(self.sizes[window])), window)
        return self._slopes[ends]

    def log_power(self, window: slice) -> Interval:
        """The least-squares estimate of s in (log N)^(−s)."""
        return self._combine_logs(slope_weights(-log_log(self.sizes[window])), window)

    def bend(self, window: slice) -> Interval:
        """The slope over the second half of a window of three sizes or more, less that over the first half."""
        x = np.log(self.sizes[window])
        early, late = halves(slice(0, len(x)))
        weights = np.zeros(len(x))
        weights[late] += slope_weights(x[late])
        weights[early] -= slope_weights(x[early])
        return self._combine_logs(weights, window)

    def _combine_logs(self, weights: Array, window: slice) -> Interval:
        """A weighted sum of the log means in the window."""
        means = self.means[window]
        if not weights.any() or not (means > 0).all():
            return Interval()
        estimate, replicates = float(np.log(means) @ weights), self.replicates(window)
        if not self.random:
            return Interval(estimate, estimate, estimate)
        if replicates < 2:
            return Interval(estimate)
        with np.errstate(invalid="ignore"):
            resampled = self._resampled_logs[:, window] @ weights
        usable = resampled[np.isfinite(resampled)]
        if len(usable) < 0.975 * len(resampled):
            return Interval(estimate)
        # Percentile intervals are too short with few replicates; Student's correction restores the coverage.
        half = float(t_quantile(replicates) * usable.std() * np.sqrt(replicates / (replicates - 1)))
        return Interval(estimate, estimate - half, estimate + half)


def slope_weights(x: Array) -> Array:
    """The weights w for which w · y is the least-squares slope of y against x. They are zero if x does not vary."""
    centred = x - x.sum() / max(len(x), 1)
    spread = centred @ centred
    return centred / spread if spread > 1e-24 else np.zeros(len(x))


def halves(window: slice) -> tuple[slice, slice]:
    """The first and second half of a window. They share its middle size, if it has one."""
    length = (window.stop - window.start + 1) // 2
    return slice(window.start, window.start + length), slice(window.stop - length, window.stop)


def log_log(sizes: Array) -> Array:
    """log log N, with sizes below 2 read as 2."""
    return np.log(np.log(np.maximum(sizes, 2)))
