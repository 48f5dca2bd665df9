"""Simulated statistics whose means are known, and the claims that are made of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.arrays import Array

SIZES = LONG = 2 ** np.arange(5, 17)  # the default study's grid
SHORT, FOURS = 2 ** np.arange(6, 12), 4 ** np.arange(3, 9)
Rng = np.random.Generator
Statistic = Callable[[Rng, int, Array], Array]  # this many replicates at these sizes, one to a row


def as_runs(values: Array, learner: str = "learner", sizes: Array = SIZES) -> pd.DataFrame:
    """Replicates of a curve as rows of runs.csv, in the column `risk`."""
    replicate, n = np.meshgrid(np.arange(len(values)), sizes, indexing="ij")
    return pd.DataFrame({"learner": learner, "n": n.ravel(), "replicate": replicate.ravel(), "risk": values.ravel()})


def walks(rng: Rng, replicates: int, sizes: Array = SIZES, terms: int = 4) -> Array:
    """Standardised means of nested samples, by term, replicate and size."""
    steps = rng.normal(size=(terms, replicates, len(sizes))) * np.sqrt(np.diff(sizes, prepend=0))
    return steps.cumsum(axis=-1) / np.sqrt(sizes)


def mean(rng: Rng, replicates: int, sizes: Array) -> Array:
    """The mean of n standard normals, in nested samples. Its absolute value has the mean √(2/πn)."""
    return walks(rng, replicates, sizes, 1)[0] / np.sqrt(sizes)


def squared_mean(rng: Rng, replicates: int, sizes: Array) -> Array:
    """Its mean is 1/n."""
    return mean(rng, replicates, sizes) ** 2


def maximum(rng: Rng, replicates: int, sizes: Array) -> Array:
    """One less the largest of n uniforms, in nested samples. Its mean is 1/(n + 1)."""
    return np.minimum.accumulate(rng.beta(1, np.diff(sizes, prepend=0), (replicates, len(sizes))), axis=1)


def smallest_spacing(rng: Rng, replicates: int, sizes: Array) -> Array:
    """The smallest gap that n uniforms leave in [0, 1]. Its mean is 1/(n + 1)²."""
    return rng.beta(1, sizes, (replicates, len(sizes))) / (sizes + 1)


def largest_spacing(rng: Rng, replicates: int, sizes: Array) -> Array:
    """The largest of n exponential gaps of mean 1/n. Its mean is (1 + 1/2 + … + 1/n)/n, or about (log n)/n."""
    return -np.log(maximum(rng, replicates, sizes)) / sizes


def histogram(rng: Rng, replicates: int, sizes: Array) -> Array:
    """The integrated squared error of a histogram with n^(1/3) bins, for the density 2x. It is of order n^(−2/3)."""
    errors = []
    for n in sizes:
        bins = round(n ** (1 / 3))
        mass = np.diff(np.linspace(0, 1, bins + 1) ** 2)
        errors.append(bins * np.square(rng.multinomial(n, mass, replicates) / n - mass).sum(axis=1) + 1 / (3 * bins**2))
    return np.column_stack(errors)


def risk_noise(rng: Rng, replicates: int, sizes: Array, terms: int = 4) -> Array:
    """The mean of several squared errors. With four, it is as noisy as the default study's risks."""
    return np.square(walks(rng, replicates, sizes, terms)).mean(axis=0)


def other_noise(rng: Rng, replicates: int, sizes: Array) -> Array:
    """One at random of: slight noise, skewed noise, noise that grows with n, and a factor for each replicate."""
    normal = walks(rng, replicates, sizes, 1)[0]
    spreads: list[Array | float] = [0.1, 0.8, np.minimum(0.2 + 0.06 * np.arange(len(sizes)), 1), 0.3]
    spread = spreads[kind := rng.integers(4)]
    factor = rng.exponential(size=(replicates, 1)) if kind == 3 else 1
    return factor * np.exp(spread * normal - np.square(spread) / 2)


@dataclass(frozen=True)
class Known:
    """A claim whose truth is known. `keys` are its further keys."""

    statistic: Statistic
    rate: str | None
    true: bool
    sizes: Array
    keys: dict[str, Any] = field(default_factory=dict)


Kind = Callable[[Rng], Known]  # draws the curve of one study
POWERS = [(mean, 1 / 2), (squared_mean, 1), (maximum, 1), (smallest_spacing, 2), (histogram, 2 / 3)]


def curve(
    means: Callable[[Array], Array], power: float | None, true: bool, sizes: Array, noise: Statistic, **keys: Any
) -> Known:
    """A curve with these means, claimed to be of order n^(−power), or without one to tend to zero."""
    rate = None if power is None else f"n^({-power})"
    return Known(lambda rng, count, n: means(n.astype(float)) * noise(rng, count, n), rate, true, sizes, keys)


def one(means: Callable[[Array], Array], power: float | None, true: bool, sizes: Array) -> Kind:
    """The same curve in every study."""
    return lambda rng: curve(means, power, true, sizes, risk_noise)


def powers(sizes: Array, error: float, **keys: Any) -> Kind:
    """One of five statistics, claimed to have an exponent that is this much more than the truth."""

    def draw(rng: Rng) -> Known:
        statistic, power = POWERS[rng.integers(len(POWERS))]
        return Known(statistic, f"n^(-{power + error})", error == 0, sizes, keys)

    return draw


def _setting(rng: Rng) -> tuple[Array, float]:
    """A grid and an exponent."""
    return [LONG, SHORT, FOURS][rng.integers(3)], rng.uniform(0.4, 1.2)


def _between(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def knees(least: float, most: float) -> Kind:
    """A true power behind a slow start, whose knee has a sharpness in this range and lies anywhere in the grid."""

    def draw(rng: Rng) -> Known:
        (sizes, p), k = _setting(rng), _between(rng, least, most)
        knee = _between(rng, sizes[0], sizes[-1])
        return curve(lambda n: (1 + (n / knee) ** k) ** (-p / k), p, True, sizes, other_noise)

    return draw


def second_power(rng: Rng) -> Known:
    """A true power that takes over, at a corner, from one that is a third to two thirds as steep."""
    (sizes, p), early = _setting(rng), rng.uniform(1 / 3, 2 / 3)
    knee = _between(rng, sizes[0], sizes[-1] / 4)
    return curve(lambda n: np.minimum((n / knee) ** (-early * p), (n / knee) ** -p), p, True, sizes, other_noise)


def fast_start(rng: Rng) -> Known:
    """The sum of two powers, claimed to fall 0.25 faster than the slower one, which takes over within the grid."""
    (sizes, p), faster = _setting(rng), rng.uniform(0.4, 1)
    knee = _between(rng, sizes[0], sizes[-1] / 4)
    return curve(lambda n: (n / knee) ** -p + (n / knee) ** -(p + faster), p + 0.25, False, sizes, other_noise)


def abrupt_fast_start(rng: Rng) -> Known:
    """The same, where the faster part is a power that ends at a corner, or fades exponentially."""
    (sizes, p), faster, corner = _setting(rng), rng.uniform(0.3, 1), rng.random() < 0.5
    knee = _between(rng, sizes[0], sizes[-1] / 4)

    def means(n: Array) -> Array:
        return n**-p * (np.maximum(knee / n, 1) ** faster if corner else 1 + 5 * faster * np.exp(-n / knee))

    return curve(means, p + 0.25, False, sizes, other_noise)


def fading_fast_start(rng: Rng) -> Known:
    """The same, where a factor of 2 to 20 fades away, and is at most 1.5 by a quarter of the largest size."""
    (sizes, p), factor, k = _setting(rng), _between(rng, 1, 19), rng.uniform(1, 3)
    knee = _between(rng, sizes[0], sizes[-1] / 4) / (2 * factor) ** (1 / k)
    return curve(lambda n: n**-p * (1 + factor / (1 + (n / knee) ** k)), p + 0.25, False, sizes, other_noise)


def hidden_floor(rng: Rng) -> Known:
    """A floor of 75% to 95% of the last mean, behind a slow start of any sharpness."""
    (sizes, p), k, share = _setting(rng), _between(rng, 0.5, 4), rng.uniform(0.75, 0.95)
    knee = _between(rng, sizes[0], sizes[-1] / 2)

    def means(n: Array) -> Array:
        return share + (1 - share) * ((1 + (n / knee) ** k) / (1 + (sizes[-1] / knee) ** k)) ** (-1.5 * p / k)

    return curve(means, None, False, sizes, other_noise)


def logarithm(rng: Rng) -> Known:
    """A power times a power of log n, with the true rate claimed, or one that is false by 0.25."""
    (sizes, p), k, error = _setting(rng), rng.choice([-1, 0.5, 1, 2]), rng.choice([0, 0.25])
    known = curve(lambda n: np.log(n) ** k * n**-p, None, error == 0, sizes, other_noise)
    return Known(known.statistic, f"log(n)^({k}) * n^({-p - error})", known.true, sizes)


def slow_logarithm(rng: Rng) -> Known:
    """A power of log n from −½ to −2, claimed to tend to zero."""
    sizes, k = _setting(rng)[0], rng.uniform(0.5, 2)
    return curve(lambda n: np.log(n) ** -k, None, True, sizes, other_noise)


def wiggles(rng: Rng) -> Known:
    """A power with waves of up to 25%, 4-fold to 50-fold long, with the true rate claimed or one false by 0.25."""
    (sizes, p), error = _setting(rng), rng.choice([0, 0.25])
    height, pace, phase = rng.uniform(0.05, 0.25), 2 * np.pi / np.log(_between(rng, 4, 50)), rng.uniform(0, 2 * np.pi)

    def means(n: Array) -> Array:
        return n**-p * np.exp(height * np.sin(pace * np.log(n) + phase))

    return curve(means, p + error, error == 0, sizes, other_noise)


# Of these, at least 85% must be decided under sweep.until_settled.
POWER_KINDS = {
    f"{name}, {grid}": powers(sizes, error)
    for grid, sizes in (("n = 32 to 65,536", LONG), ("n = 64 to 2,048", SHORT), ("six sizes in steps of four", FOURS))
    for name, error in (("true powers", 0), ("powers false by 0.25", 0.25))
}
# The rule's constants were chosen on those, and on these.
TUNING_KINDS = {
    "(n + 3,000)^(−1/2), to n = 2,048": one(lambda n: (n + 3000) ** -0.5, 0.5, True, SHORT),
    "1/(1 + √(n/500)), to n = 2,048": one(lambda n: 1 / (1 + np.sqrt(n / 500)), 0.5, True, SHORT),
    "1 − exp(−2,000/n), to n = 2,048": one(lambda n: -np.expm1(-2000 / n), 1, True, SHORT),
    "20/n + 1/√n, claimed n^(−3/4)": one(lambda n: 20 / n + n**-0.5, 0.75, False, LONG),
    "a floor of 75%, half as steep below 2,048": one(
        lambda n: (3 + LONG[-1] / n) * np.sqrt(np.minimum(n / 2048, 1)), None, False, LONG
    ),
    "fast starts: sums of two powers": fast_start,
    "fast starts that end at a corner, or exponentially": abrupt_fast_start,
    "1/n tends to zero": one(lambda n: 1 / n, None, True, LONG),
    "a constant, claimed to tend to zero": one(np.ones_like, None, False, LONG),
}
# These had no part in that choice. Each study draws its own shape, exponent, grid and noise.
FRESH_KINDS = {
    "soft knees": knees(0.5, 1),
    "sharp knees": knees(2, 10),
    "a corner between two powers": second_power,
    "fast starts that fade as 1/(1 + (n/n₀)^k)": fading_fast_start,
    "floors behind slow starts": hidden_floor,
    "powers with logarithms": logarithm,
    "logarithms that tend to zero": slow_logarithm,
    "wiggles": wiggles,
    "true powers, claimed as exact": powers(LONG, 0, bound="exact"),
    "lower bounds false by 0.25": powers(LONG, -0.25, bound="lower"),
    "true powers, for the 0.9 quantile": powers(LONG, 0, quantile=0.9),
    "the largest spacing is at most (log n)/n": lambda rng: Known(largest_spacing, "log(n) / n", True, LONG),
}
# On these grids the curves are nearly a constant and nearly n^(−3/4), so no target is set.
BEYOND_THE_GRID = {
    "(n + 30,000)^(−1/2), to n = 2,048": one(lambda n: (n + 30_000) ** -0.5, 0.5, True, SHORT),
    "40/n + 1/√n, claimed n^(−3/4), to n = 2,048": one(lambda n: 40 / n + n**-0.5, 0.75, False, SHORT),
}
