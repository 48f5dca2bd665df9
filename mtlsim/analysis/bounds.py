"""A claimed bound as numbers: the slopes that its terms allow, and the constants that fit them to the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.optimize import nnls

from mtlsim.analysis.curves import Curve, log_log
from mtlsim.arrays import Array


@dataclass(frozen=True)
class Bound:
    """A claim along one curve. `terms` has a row for each term of the rate, or is None if the claim names none.

    Each term has an unknown positive constant, so the bound's slope can be anything between those of its terms.
    """

    sizes: Array
    terms: Array | None = None
    side: Literal["upper", "lower", "exact"] = "upper"

    @cached_property
    def _term_curves(self) -> list[Curve]:
        if self.terms is None:
            return []
        # A term that is zero or negative everywhere adds nothing. One that is so in places rises or falls steeply.
        terms = np.fmax(self.terms[(self.terms > 0).any(axis=1)], 1e-300)
        return [Curve(self.sizes, term[None], random=False) for term in terms]

    @cached_property
    def envelopes(self) -> tuple[Curve, Curve]:
        """The curves that take, from each size to the next, the least and the greatest of the terms' slopes."""
        steps = np.diff(np.log([curve.means for curve in self._term_curves]), axis=1)
        logs = (np.append(0, np.cumsum(each)) for each in (steps.min(axis=0), steps.max(axis=0)))
        least, greatest = (Curve(self.sizes, np.exp(np.clip(each, -700, 700))[None], random=False) for each in logs)
        return least, greatest

    def slopes(self, window: slice) -> tuple[float, float]:
        """The least and greatest slope that any constants give. Rounding is removed, so that −1/4 reads −0.25."""
        if self.terms is None:
            return np.nan, np.nan
        least, greatest = (round(curve.slope(window).estimate, 12) + 0.0 for curve in self.envelopes)
        return least, greatest

    def slope(self, window: slice) -> float:
        """The slope that the claim allows at most, or for a lower bound at least."""
        least, greatest = self.slopes(window)
        return least if self.side == "lower" else greatest

    def vanishes(self, window: slice) -> bool:
        """Whether the claim has the quantity fall to zero."""
        return self.side != "lower" and self._falls_to_zero(window)

    def _falls_to_zero(self, window: slice) -> bool:
        return all(_falls_to_zero(curve, window) for curve in self._term_curves)

    def tolerance(self, window: slice, epsilon: float) -> float:
        """ε, but at most half the slope of a vanishing rate, since ε would swallow a slow one such as 1/log N."""
        if self._falls_to_zero(window):
            return min(epsilon, abs(self.slope(window)) / 2)
        return epsilon

    def limits(self, window: slice, tolerance: float) -> tuple[float, float]:
        """The lowest and highest measured slope that agree with the claim."""
        least, greatest = self.slopes(window)
        return (
            -np.inf if self.side == "upper" else least - tolerance,
            np.inf if self.side == "lower" else greatest + tolerance,
        )

    def nearest_curve(self, slope: float, window: slice) -> Curve:
        """The edge of the bound that a measured slope is compared with."""
        below = self.side == "lower" or (self.side == "exact" and slope < self.slopes(window)[0])
        return self.envelopes[0 if below else 1]


def _falls_to_zero(term: Curve, window: slice) -> bool:
    if not term.slope(window).estimate < -1e-9:
        return False
    # As a power of log N, a term that has a floor loses its pace.
    first, last = (term.log_power(slice(k, k + 2)).estimate for k in (window.start, window.stop - 2))
    return last >= 0.75 * first


def power_of_logarithm(rate: Curve, window: slice) -> float:
    """k, if the rate is N^a (log N)^k over the window, and otherwise 0."""
    sizes, logs = rate.sizes[window], np.log(rate.means[window])
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes), log_log(sizes)])
    fitted = np.linalg.lstsq(design, logs, rcond=None)[0]
    exact = len(sizes) > design.shape[1] and np.allclose(design @ fitted, logs, rtol=0, atol=1e-8)
    return round(float(fitted[-1]), 4) if exact else 0


def fit_constants(terms: Array, means: Array) -> Array:
    """A non-negative constant for each term, such that their sum has the least relative error from positive means."""
    if len(terms) == 1:
        return np.exp([np.log(means / terms[0]).mean()])
    relative = (np.fmax(terms, 0) / means).T
    scales = np.maximum(relative.max(axis=0), 1e-300)
    return nnls(relative / scales, np.ones(len(means)))[0] / scales
