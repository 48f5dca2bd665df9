"""What a measured curve says of a claim. Rates are upper bounds: faster decay agrees."""

import numpy as np

from mtlsim.analysis.curves import Curve
from mtlsim.config.claims import Claim

MIN_POINTS = 3
MIN_REPLICATES = 5
# A bound (log N)^(−s) with s unknown allows any decay, however slow. A line has to be drawn somewhere:
# a curve counts as level when it surely falls more slowly than (log N)^(−FLAT).
FLAT = 1 / 3


def judge(curve: Curve, window: slice, claim: Claim, negligible: float, epsilon: float) -> tuple[str, str]:
    """The verdict, and its reason as the rest of a sentence about the quantity."""
    means, replicates = curve.means[window], int(curve.counts[window].min(initial=len(curve.values)))
    if len(means) < MIN_POINTS:
        return (
            "inconclusive",
            f"has {len(means)} sample size(s) in the window, and a verdict needs {MIN_POINTS}",
        )
    if replicates < MIN_REPLICATES:
        return "inconclusive", f"rests on {replicates} replicate(s), and a verdict needs {MIN_REPLICATES}"
    if (means[-2:] <= negligible).all():
        return "zero", "is zero at the largest sizes, so it has no rate"
    slope = curve.slope(window)
    if np.isnan(slope.low):
        return "inconclusive", "is zero in too many replicates for a slope to be estimated"

    measured = f"has slope {slope.estimate:.2f} (95% interval {slope.low:.2f} to {slope.high:.2f})"
    if claim.slope is None:
        return _judge_decay(curve, window, measured)
    allowed = f"the claimed {claim.slope:g} with ε = {epsilon:g}"
    if slope.low > claim.slope + epsilon:
        return "slower", f"{measured}, slower over this range than {allowed}"
    if slope.high <= claim.slope + epsilon:
        return "compatible", f"{measured}, at least as fast as {allowed}"
    return "inconclusive", f"{measured}, which straddles {allowed}"


def _judge_decay(curve: Curve, window: slice, measured: str) -> tuple[str, str]:
    """A claim that names no power of N, which only a curve that stops falling can contradict."""
    tails = [curve.log_power(slice(start, window.stop)) for start in range(window.start, window.stop - MIN_POINTS + 1)]
    if tails[0].high < -FLAT:
        return "slower", f"{measured}: it grows, where it is claimed to fall"
    for size, tail in zip(curve.sizes[window], tails, strict=False):
        if tail.high < FLAT:
            level = curve.means[window][-1]
            return "plateau", f"is level near {level:.3g} from N = {size:,.0f} on, where it is claimed to fall to zero"
    if tails[0].low > FLAT and not _may_be_levelling(curve, window, tails[-1].estimate):
        return "compatible", f"{measured} and keeps falling, which agrees with the claim"
    return "inconclusive", f"{measured}, and slow decay cannot be told from a plateau here"


def _may_be_levelling(curve: Curve, window: slice, last_log_power: float) -> bool:
    """The top of the curve looks flat, and a floor predicts it best, though neither is sure."""
    return last_log_power < FLAT and curve.models(window).get("best_model") == "floor"
