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

    def above(self, limit: float) -> float:
        """How far the estimate is above a limit, in half-widths. From 1 on, the whole interval is: it is *sure*."""
        return (self.estimate - limit) / max(self.estimate - self.low, ROUNDING)

    def below(self, limit: float) -> float:
        """How far the estimate is below a limit, in half-widths."""
        return (limit - self.estimate) / max(self.high - self.estimate, ROUNDING)

    def shifted(self, step: float) -> "Interval":
        """The interval with a number added to it."""
        return Interval(self.estimate + step, self.low + step, self.high + step)


def t_quantile(replicates: Array | float, intervals: Array | int = 1) -> Array:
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
    down, up = skewed_t(t, float(np.mean(((values - mean) / (spread or 1)) ** 3)), count)
    error = spread / np.sqrt(count - 1)
    return Interval(mean, float(mean - down * error), float(mean + up * error))


def skewed_t(t: Array, skewness: Array | float, replicates: Array | int) -> tuple[Array, Array]:
    """The standard errors from a mean down and up to its limits: t, or up to 2t on the longer tail's side."""
    a = np.nan_to_num(skewness) / (6 * np.sqrt(replicates))
    a = np.where(np.abs(a) > ROUNDING, a, ROUNDING)
    down, up = (side * (np.cbrt(1 + 6 * a * (side * t - a)) - 1) / (2 * a) for side in (1, -1))  # by Hall's cubic
    return np.clip(down, t, 2 * t), np.clip(up, t, 2 * t)  # beyond that, the cubic is at its turning point


def expanded_level(level: float, replicates: int) -> float:
    """The bootstrap percentile that has this one-sided level, since the plain one is too short in small samples."""
    return float(ndtr(stdtrit(replicates - 1, level) * np.sqrt(replicates / (replicates - 1))))


@lru_cache(maxsize=8)
def _resamples(replicates: int) -> Array:
    """How often each replicate appears in each resample."""
    size = int(np.clip(2e6 // replicates, 200, RESAMPLES))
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
    components : int, optional
        The values are errors of an estimate, whose bias is wanted. Each setting has this many along the third axis,
        and `means` holds the length of their mean vector.
    """

    def __init__(
        self,
        sizes: Array,
        values: Array,
        random: bool = True,
        quantile: float | None = None,
        shared: float = 0,
        components: int = 0,
    ) -> None:
        self.sizes, self.quantile, self.shared = np.asarray(sizes, float), quantile, shared
        self.components = components
        values = values if np.ndim(values) == 3 else values[None]
        self.values = values if components else np.abs(values)
        self.counts = (~np.isnan(values)).sum(axis=1).min(axis=0)
        by_setting = self._statistic(np.ones((1, values.shape[1])))[:, 0]
        self.means, self.worst_settings = by_setting.max(axis=0), by_setting.argmax(axis=0)
        self.positive = (self.means > 0) & (self.means < np.inf)  # where it has a logarithm
        # Replicates that agree at every size show that it is not random, and any that differ overrule a declaration.
        differ = np.fmin.reduce(np.abs(values), axis=1) < (1 - ROUNDING) * np.fmax.reduce(np.abs(values), axis=1)
        self.random = bool(differ.any() or (random and self.counts.min(initial=2) < 2))

    def _statistic(self, weights: Array) -> Array:
        """The mean or quantile by setting, row of `weights` and size, with each replicate counted that often."""
        totals = weights @ ~np.isnan(self.values)
        if self.quantile is None:
            with np.errstate(divide="ignore", invalid="ignore"):
                means = weights @ np.where(np.isfinite(self.values), self.values, 0) / totals
            means = np.where(np.isinf(self.values).any(axis=1, keepdims=True), np.inf, means)
            return (
                np.linalg.norm(means.reshape(-1, self.components, *means.shape[1:]), axis=1)
                if self.components
                else means
            )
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
        return self._statistic(_resamples(self.values.shape[1])).max(axis=0)

    @cached_property
    def _inflation(self) -> Array:
        """Of the bootstrap's spread, which is too small with few replicates, and blind to what replicates share."""
        return np.sqrt((1 + self.counts * self.shared) * self.counts / np.maximum(self.counts - 1, 1))

    @cached_property
    def log_covariance(self) -> Array:
        """Of the logarithms of `means`. It is NaN for a size with one replicate, or whose resamples are often zero."""
        if not self.random:
            return np.zeros((len(self.sizes),) * 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(self.resampled / self.means)
        usable = np.isfinite(logs)
        logs = np.where(usable, logs, 0)
        logs = (logs - logs.mean(axis=0)) * self._inflation
        logs[:, (usable.mean(axis=0) < 0.975) | (self.counts < 2)] = np.nan
        return logs.T @ logs / len(logs)

    @cached_property
    def errors(self) -> Array:
        """The standard error of each of `means`."""
        if not self.random:
            return np.zeros(len(self.sizes))
        with np.errstate(invalid="ignore"):
            deviations = np.nan_to_num(self.resampled - self.means)
        return np.where(self.counts > 1, deviations.std(axis=0) * self._inflation, np.nan)

    def replicates(self, window: slice) -> int:
        """The fewest replicates at any size in the window."""
        counts = self.counts[window]
        return int(counts.min()) if len(counts) else 0

    def t(self, window: slice, intervals: int = 1) -> float:
        """The standard errors in a half-width, for this many intervals at once. Without noise, only wiggles count."""
        return float(t_quantile(self.replicates(window) if self.random else np.inf, intervals))

    def slope(self, window: slice, wiggle: float = 0) -> Interval:
        """The least-squares slope of log mean against log size."""
        return self.contrast(slope_weights(np.log(self.sizes[window])), window, wiggle)

    def log_power(self, window: slice) -> Interval:
        """The least-squares estimate of s in (log N)^(−s)."""
        return self.contrast(slope_weights(-log_log(self.sizes[window])), window)

    def bend(self, window: slice, wiggle: float = 0) -> Interval:
        """How much the slope rises for each unit of log size, on the least-squares parabola."""
        return self.contrast(2 * _parabola(tuple(self.sizes[window]))[1][0], window, wiggle)

    def slope_ahead(self, window: slice, wiggle: float = 0, reach: float = 4) -> Interval:
        """That parabola's slope at `reach` times the last size."""
        square, linear, _ = _parabola(tuple(self.sizes[window]))[1]
        return self.contrast(linear + 2 * np.log(reach) * square, window, wiggle)

    def wiggle(self, window: slice) -> float:
        """The log means' scatter about that parabola, beyond three times the variance that their noise explains."""
        design, fit = _parabola(tuple(self.sizes[window]))
        rest = np.eye(len(design)) - design @ fit
        squares = np.square(rest @ np.log(self.means[window] / self.means[window][-1])).sum()
        excess = squares - 3 * np.sum(rest * self.log_covariance[window, window])
        return float(np.sqrt(max(excess, 0) / max(len(design) - 3, 1)))

    def contrast(self, weights: Array, window: slice, wiggle: float = 0) -> Interval:
        """A weighted sum of the log means in a window. `wiggle` is a further, independent error in each."""
        if not weights.any() or not self.positive[window].all():
            return Interval()
        estimate = float(np.log(self.means[window]) @ weights)
        variance = weights @ self.log_covariance[window, window] @ weights + wiggle**2 * (weights @ weights)
        half = self.t(window) * float(np.sqrt(np.maximum(variance, 0)))
        return Interval(estimate, estimate - half, estimate + half)


@lru_cache(maxsize=64)
def _parabola(sizes: tuple[float, ...]) -> tuple[Array, Array]:
    """The columns x², x and 1, where x is log size and 0 at the last; and the matrix that fits them to a curve."""
    design = np.vander(np.log(np.array(sizes) / sizes[-1]), 3)
    return design, np.linalg.pinv(design)


def slope_weights(x: Array) -> Array:
    """The weights w for which w · y is the least-squares slope of y against x. They are zero if x does not vary."""
    centred = x - x.sum() / max(len(x), 1)
    spread = centred @ centred
    return centred / spread if spread > 1e-24 else np.zeros(len(x))


def log_log(sizes: Array) -> Array:
    """log log N, with sizes below 2 read as 2."""
    return np.log(np.log(np.maximum(sizes, 2)))
