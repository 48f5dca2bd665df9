"""How high a floor a falling curve may hide, by fitting floor + scale · shape."""

from functools import lru_cache

import numpy as np

from mtlsim.analysis.curves import Curve, log_log
from mtlsim.arrays import Array

POWERS = 2 ** np.arange(-4.5, 1.01, 1 / 16)[:, None]  # 0.04 to 2, with ¼, ½ and 1 among them
STEEP_POWERS = 2 ** np.arange(1, 6, 1 / 8)[:, None]  # offered only to a low floor: no grid could rule them out
LOG_POWERS = 2 ** np.arange(-2, 0.63, 1 / 8)[:, None]  # ¼ to 1.5
AFTER_KNEE, AFTER_CORNER = (2 ** np.arange(-2, most, 1 / 8)[:, None] for most in (1.01, 0.26))  # ¼ to 2, and to 1.2
MISFIT = 1e-3  # no shape is trusted to be closer than this to a real curve, however exact its values
FINE_POWERS = np.geomspace(0.02, 3, 150)[:, None]  # where the exponent itself is reported


class FloorTest:
    """Likelihood ratios between low floors and high ones, over a window of three sizes or more with positive means.

    `wiggle` is a relative error at each size, beside the sampling noise.
    """

    def __init__(self, curve: Curve, window: slice, wiggle: float = 0) -> None:
        means, covariance = curve.means[window], curve.log_covariance[window, window]
        # Few replicates cannot give every correlation, so they are taken to fade as powers of that of neighbours.
        spread, steps = np.sqrt(np.diag(covariance)), np.arange(len(means))
        correlation = np.clip(np.diag(covariance, 1).sum() / max(spread[1:] @ spread[:-1], 1e-300), 0, 0.99)
        spread = np.maximum(spread, 0.1 * spread.max())  # replicates may agree at a size by chance
        covariance = np.outer(spread, spread) * correlation ** np.abs(steps[:, None] - steps)
        weights = np.linalg.inv(np.linalg.cholesky(covariance + (wiggle**2 + MISFIT**2) * np.eye(len(means))))
        relative = weights * (means[-1] / means)
        self._data, self._flat = weights.sum(axis=1), relative.sum(axis=1)
        self._shapes = _shapes(tuple(curve.sizes[window])) @ relative.T
        self._t = curve.t(window)

    def below(self, share: float) -> float:
        """How sure it is that any floor is below this share of the last mean, as `Interval.below` counts it."""
        edge, gentle = share * self._flat + (1 - share) * self._shapes, slice(len(STEEP_POWERS), None)
        gain = _fit(self._data, edge, self._shapes)[0].max() - _fit(self._data, edge[gentle], self._flat)[0].max()
        return float(np.sign(gain) * np.sqrt(abs(gain)) / self._t)

    def largest_share(self) -> float:
        """The highest floor that is not ruled out, as a share of the last mean, to within 1%."""
        low, high = 0.0, 1.0
        while high - low > 0.01:
            middle = (low + high) / 2
            low, high = (low, middle) if self.below(middle) >= 1 else (middle, high)
        return high


@lru_cache(maxsize=16)
def _shapes(grid: tuple[float, ...]) -> Array:
    """Ways to fall to zero, one to a row and each 1 at the last size. The steep ones come first."""
    sizes = np.array(grid)
    x, logs = sizes / sizes[-1], np.log(np.maximum(sizes, 2))
    steep = np.exp(np.minimum(-STEEP_POWERS * np.log(x), 100))
    # A slow start is flat below a soft knee, or half as steep below a corner.
    knees = np.geomspace(min(x[0] / 2, 1 / 64), 1 / 2, 11)
    soft = [((x + knee) / (1 + knee)) ** -AFTER_KNEE for knee in knees]
    corners = [np.sqrt(x * np.maximum(x, knee)) ** -AFTER_CORNER for knee in knees[::2]]
    return np.vstack([steep, x**-POWERS, *soft, *corners, (logs / logs[-1]) ** -LOG_POWERS])


def _fit(data: Array, first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Least squares for a · first + b · second, row by row, with neither negative: the explained squares, a and b."""
    uu, vv, uv = (np.einsum("...i,...i", u, v) for u, v in ((first, first), (second, second), (first, second)))
    on_first, on_second = first @ data, second @ data
    a = np.maximum((on_first - on_second * uv / vv) / np.maximum(uu - uv**2 / vv, 1e-12 * uu), 0)
    b = np.maximum((on_second - a * uv) / vv, 0)
    a = np.maximum((on_first - b * uv) / uu, 0)
    return 2 * (a * on_first + b * on_second - a * b * uv) - a**2 * uu - b**2 * vv, a, b


def decay_models(curve: Curve, window: slice) -> dict[str, float | str]:
    """Three models of decay, fitted without the largest size, and how far each misses it, as |log ratio|."""
    sizes, means = curve.sizes[window], curve.means[window]
    if len(sizes) < 4 or not curve.positive[window].all() or sizes[1] < 3:
        return {}
    misses = {}
    for name, x in (("power", np.log(sizes)), ("log", log_log(sizes))):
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
    """The floor, scale and exponent of floor + scale · (N / N₀)^(−exponent), by least relative error."""
    explained, scales, floors = _fit(np.ones(len(means)), (sizes / sizes[0]) ** -FINE_POWERS / means, 1 / means)
    best = explained.argmax()
    return float(floors[best]), float(scales[best]), float(FINE_POWERS[best, 0])
