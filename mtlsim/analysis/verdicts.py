"""The rule that turns a measured curve and a claim into a verdict. calibration/verdicts.py measures its errors."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from mtlsim.analysis.bounds import Bound, power_of_logarithm
from mtlsim.analysis.curves import Curve, Interval, halves, t_quantile
from mtlsim.analysis.evidence import MIN_POINTS, MIN_REPLICATES, Evidence, upper_half
from mtlsim.analysis.floors import fitted_floor_share, floor_share
from mtlsim.analysis.population_share import population_dominates_from
from mtlsim.sentences import Sentences

reason = Sentences("mtlsim.analysis", "reasons.jinja")

FAILURES = ("slower", "faster", "plateau")
AGREEMENTS = ("compatible", "zero")
# "It vanishes" allows any decay, however slow, so lines have to be drawn. A curve is level when it surely falls more
# slowly than (log N)^(−FLAT), and it vanishes when any floor is surely less than FLOOR_SHARE of its last mean.
FLAT = 1 / 3
FLOOR_SHARE = 0.72  # a little under ¾, so that a floor of ¾ is missed in under a tenth of studies, real ones too
# It also vanishes if straight throughout, surely steeper than −STEEP, and its fitted floor is under FITTED_SHARE.
STEEP, FITTED_SHARE = 0.25, 0.3
UNRESOLVED_SHARE = 0.5  # with this much integration error in its values, a curve supports no verdict
EXACT = 1e-8  # an integration error up to this is that of an exact method
MAX_REPLICATES = 10_000  # more than this is no useful advice
TAIL_REPLICATES = 3  # a quantile needs this many replicates beyond it
# The odds of a transient's slope, on its way from 0 to its limit, grow as N^(1/2) or faster. Under a factor of log N
# they grow as about N^(1/10).
TRANSIENT_PACE = 0.25
EARLY_SLOPE = 0.3  # a curve that falls more slowly than this may be at the start of a transient


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason, which continues a sentence about the quantity."""

    verdict: str
    reason: str
    largest_floor: float = np.nan
    remedy: str = ""  # for an open claim: replicates, larger, values, resolution, data or measure

    def noting(self, note: str) -> "Judgement":
        """The same, with a further clause in its reason."""
        return replace(self, reason=f"{self.reason}; {note}")


def unsettled(finding: str, remedy: str, along: str = "", needed: int = 0, floor: float = np.nan) -> Judgement:
    """The verdict `inconclusive`, with what would settle the claim."""
    return Judgement("inconclusive", reason("unsettled", finding, remedy, along, needed), floor, remedy)


def describe(evidence: Evidence, window: slice, sentence: str = "measured") -> str:
    """The curve's ends and its slope, as the rest of a sentence about the quantity."""
    curve = evidence.curve
    if np.isnan(curve.slope(window).estimate):
        return reason("no_slope")
    return reason(sentence, evidence.along, curve.sizes[window], curve.means[window], curve.slope(window))


def log_factor(curve: Curve, bound: Bound, window: slice) -> Interval:
    """The k for which the claimed rate times (log N)^k fits the curve best."""
    if bound.terms is None or not (curve.sizes[window] >= 2).all():
        return Interval()
    measured = curve.log_power(window)
    claimed = bound.nearest_curve(curve.slope(window).estimate, window).log_power(window).estimate
    return Interval(-measured.estimate, -measured.high, -measured.low).shifted(claimed)


def _pace(curve: Curve, window: slice, target: float, slack: float = 0) -> float:
    """How fast the slope moves toward a target within a window, for each unit of log N. `slack` is added to its fall.

    Both ends of a transient count: how fast the slope leaves zero, and how fast it closes on the target.
    """
    first, second = halves(window)
    early, late = curve.slope(first).estimate + slack / 2, curve.slope(second).estimate - slack / 2
    toward, progress = np.sign(target - early), 0.0
    if not toward * (late - early) > 0:
        return 0
    if late < 0 and toward < 0:
        progress += np.log(late / early) if early < 0 else np.inf
    if np.isfinite(target):
        progress += np.log((target - early) / (target - late)) if toward * (target - late) > 0 else np.inf
    return float(progress / np.log(curve.sizes[second] / curve.sizes[first]).mean())


@dataclass(frozen=True)
class Rule:
    """One claim on one window of a curve. `curves` is the number of curves on which that claim could be refuted."""

    evidence: Evidence
    window: slice
    bound: Bound
    epsilon: float
    curves: int = 1

    @property
    def curve(self) -> Curve:
        return self.evidence.curve

    def judge(self) -> Judgement:
        """The first check that applies gives the verdict."""
        evidence, window = self.evidence, self.window
        if (floor := evidence.computed_floor(window)) > 0 and self.bound.vanishes(window):
            return Judgement("plateau" if self.bound.terms is None else "slower", reason("computed_floor", floor))
        gap = evidence.largest_gap(window)
        if gap and gap.missing > gap.rows / 2:
            return unsettled(reason("mostly_missing", evidence.along, **asdict(gap)), "measure")
        if obstacle := self._without_slope():
            return obstacle
        if self.bound.terms is None:
            judgement = self._stopped() or self._judge_floor(describe(evidence, window))
        else:
            judgement = self._judge_rate()
        judgement = self._with_population(judgement)
        if gap:
            return judgement.noting(reason("partly_missing", evidence.along, **asdict(gap)))
        return judgement

    def _unsettled(self, finding: str, remedy: str = "replicates", needed: int = 0, floor: float = np.nan) -> Judgement:
        if remedy == "replicates" and not self.curve.random:
            remedy = "larger"
        return unsettled(finding, remedy, self.evidence.along, needed, floor)

    def _too_noisy(self, finding: str, needed: int = 0, floor: float = np.nan) -> Judgement:
        """More splits of a table stop helping once most of the variance is what they share."""
        exhausted = self.curve.replicates(self.window) * self.curve.shared > 4
        return self._unsettled(finding, "data" if exhausted else "replicates", needed, floor)

    def _sure_slope(self, window: slice) -> Interval:
        """An interval that holds for all of the claim's curves at once, as a refutation needs."""
        if self.curves == 1 or not self.curve.random:
            return self.curve.slope(window)
        replicates = self.curve.replicates(window)
        return self.curve.slope(window).scaled(float(t_quantile(replicates, self.curves) / t_quantile(replicates)))

    def _without_slope(self) -> Judgement | None:
        """The verdict on a curve that is too short, too noisy or too small to have a slope worth judging."""
        evidence, window, curve = self.evidence, self.window, self.curve
        means, errors = curve.means[window], np.nan_to_num(evidence.error[window])
        if len(means) < MIN_POINTS:
            return self._unsettled(reason("few_values", evidence.along, len(means), MIN_POINTS), "values")
        needed = MIN_REPLICATES
        if curve.quantile:
            needed = int(np.ceil(TAIL_REPLICATES / min(curve.quantile, 1 - curve.quantile) - 1e-9))
        # This comes before the next check, since a few replicates of a random quantity can all be zero by chance.
        if curve.random and curve.replicates(window) < needed:
            return self._unsettled(reason("few_replicates", curve.replicates(window), needed))
        if (means[-2:] <= evidence.negligible).all() and (errors[-2:] <= max(evidence.negligible, EXACT)).all():
            if self.bound.side == "upper":
                return Judgement("zero", reason("zero"))
            return Judgement("faster", reason("zero_below_bound"))
        unresolved = errors > np.maximum(UNRESOLVED_SHARE * means, EXACT * (means <= evidence.negligible))
        if unresolved.any():
            size, error = curve.sizes[window][unresolved][0], errors[unresolved][0]
            return self._unsettled(reason("unresolved", evidence.along, size, error), "resolution")
        if np.isnan(curve.slope(window).low):
            return self._unsettled(reason("often_zero"))
        return None

    def _judge_rate(self) -> Judgement:
        window, bound = self.window, self.bound
        slope, sure = self.curve.slope(window), self._sure_slope(window)
        (least, greatest), tolerance = bound.slopes(window), bound.tolerance(window, self.epsilon)
        lowest, highest = bound.limits(window, tolerance)
        measured, claimed = describe(self.evidence, window), reason("claimed", bound.side, least, greatest, tolerance)

        refuted = None
        if sure.low > highest:
            refuted = self._transient(greatest) or Judgement("slower", reason("refuted", measured, claimed))
        elif sure.high < lowest:
            refuted = self._transient(least) or Judgement("faster", reason("refuted", measured, claimed))
        if refuted and refuted.verdict in FAILURES:
            return refuted
        vanishes = bound.vanishes(window)
        if vanishes and (stopped := self._stopped()):
            return replace(stopped, verdict="slower") if stopped.verdict in FAILURES else stopped
        if refuted:
            return refuted
        if slope.low < lowest or slope.high > highest:
            beyond = slope.low > highest or slope.high < lowest
            finding = reason("straddles", measured, claimed, self.curves if beyond else 1)
            return self._too_noisy(finding, self._replicates_needed(sure if beyond else slope, lowest, highest))
        agrees = reason("agrees", measured, claimed)
        # A floor bends only the top of a curve, which a slope over the whole window can hide.
        judgement = self._judge_floor(agrees) if vanishes else Judgement("compatible", agrees)
        return self._with_logarithm(judgement) if judgement.verdict == "compatible" else judgement

    def _replicates_needed(self, slope: Interval, lowest: float, highest: float) -> int:
        """About how many replicates would clear the nearer limit, if the estimate stayed. 0 if there is no telling."""
        margin = min(abs(slope.estimate - lowest), abs(slope.estimate - highest))
        needed = self.curve.replicates(self.window) * ((slope.high - slope.estimate) / max(margin, 1e-9)) ** 2
        if needed > MAX_REPLICATES or self.curve.shared:
            return 0
        step = 10 ** max(int(np.log10(max(needed, 1))) - 1, 1)
        return int(np.ceil(needed / step)) * step

    def _transient(self, target: float) -> Judgement | None:
        """`inconclusive`, if the curve's slope may still be on its way to this one, at the pace of a transient."""
        curve, window, everything = self.curve, self.window, slice(0, self.window.stop)
        toward = np.sign(target - curve.slope(window).estimate)
        bend, overall_bend = curve.bend(window), curve.bend(everything)
        bends, bends_overall = (each.excludes_zero and toward * each.estimate > 0 for each in (bend, overall_bend))
        if (bends or bends_overall) and _pace(curve, window, target) >= TRANSIENT_PACE:
            finding = self._bending(window)
            # A bend that is barely significant may be chance, which more replicates would show.
            return self._unsettled(finding, "larger") if bend.scaled(2).excludes_zero else self._too_noisy(finding)
        # Early in a transient the slopes are small, so noise hides even their doubling. A curve that has just begun
        # to fall therefore refutes nothing until the window rules that doubling out.
        just_begun = curve.slope(everything).high < 0 and curve.slope(window).estimate > -EARLY_SLOPE and toward < 0
        paces = _pace(curve, everything, target), _pace(curve, window, target, slack=bend.high - bend.estimate)
        if just_begun and min(paces) >= TRANSIENT_PACE:
            return self._too_noisy(self._bending(everything))
        return None

    def _bending(self, window: slice) -> str:
        early, late = (self.curve.slope(half).estimate for half in halves(window))
        return reason("bending", describe(self.evidence, window), early, late)

    def _stopped(self) -> Judgement | None:
        """The verdict on a curve that surely does not fall, over the window or over its top sizes."""
        window, level = self.window, None
        for start in range(window.start, window.stop - MIN_POINTS + 1):
            tail = slice(start, window.stop)
            # The fall of (log N)^(−FLAT). Among small numbers, such as counts of tasks, a logarithm would be steep.
            flat = FLAT / max(float(np.log(self.curve.sizes[tail]).mean()), np.log(1000))
            slope = self._sure_slope(tail)
            if slope.low > 0 and slope.estimate > flat:
                return self._transient(-np.inf) or Judgement("slower", describe(self.evidence, tail, "grows"))
            if level is None and slope.low > -flat:
                level = Judgement("plateau", describe(self.evidence, tail, "level"))
        return level and (self._transient(-np.inf) or level)

    def _judge_floor(self, finding: str) -> Judgement:
        """`compatible` if the curve surely falls, and shows no high floor."""
        share = floor_share(self.curve, self.window)
        largest = share.high * float(self.curve.means[self.window][-1])
        if not self.curve.slope(self.window).high < 0:
            return self._too_noisy(reason("maybe_level", finding), floor=largest)
        if share.high < FLOOR_SHARE or self._straight_and_steep(share):
            # Without a rate, the floor is all that is tested, so the reason gives it.
            text = reason("no_floor", finding, largest, share.high) if self.bound.terms is None else finding
            return Judgement("compatible", text, largest)
        if steepening := self._transient(-np.inf):
            return replace(steepening, largest_floor=largest)
        doubt = reason("maybe_floor", finding, largest, share)
        if share.low >= FLOOR_SHARE:  # more replicates would only show the floor more clearly
            return self._unsettled(doubt, "larger", floor=largest)
        return self._too_noisy(doubt, floor=largest)

    def _straight_and_steep(self, share: Interval) -> bool:
        curve, window = self.curve, self.window
        if share.low >= FITTED_SHARE or share.estimate >= FLOOR_SHARE:  # the top of the curve suggests a floor
            return False
        if self.evidence.straight_window(upper_half(window.stop)).start > 0:  # a slow start can hide a floor
            return False
        if curve.slope(window).high >= -STEEP or curve.bend(window).low > 0:
            return False
        return fitted_floor_share(curve, window) < FITTED_SHARE

    def _with_logarithm(self, judgement: Judgement) -> Judgement:
        """A note on the power of log N, where the tolerance could hide it."""
        curve, window, bound = self.curve, self.window, self.bound
        slope, extra = curve.slope(window), log_factor(curve, bound, window)
        lowest, highest = bound.limits(window, tolerance=0.005)  # less than this does not show in a printed slope
        excluded = slope.low > highest or slope.high < lowest
        rate = bound.nearest_curve(slope.estimate, window)
        own = power_of_logarithm(rate, window)
        near = abs(slope.estimate - rate.slope(window).estimate) < self.epsilon
        if np.isnan(extra.estimate) or not (excluded or (own and near)):
            return judgement
        note = reason("hidden_logarithm", self.evidence.along, excluded, extra, own, extra.shifted(own))
        return judgement.noting(note)

    def _with_population(self, judgement: Judgement) -> Judgement:
        """Once the population curve is most of the quantity, the measured slope is that of a part that fades."""
        evidence, window = self.evidence, self.window
        since = population_dominates_from(evidence, window.stop)
        if np.isnan(since):
            return judgement
        note = reason("population", evidence.along, since, min(float(evidence.population_shares[window][-1]), 1))
        top = slice(window.stop - MIN_POINTS, window.stop)
        own = Curve(self.curve.sizes, evidence.population[None], random=False).slope(top).estimate
        if judgement.verdict == "compatible" and own > self.bound.limits(top, self.epsilon)[1]:
            finding = reason("slow_population", describe(evidence, window), note, own)
            return self._unsettled(finding, "larger", floor=judgement.largest_floor)
        return judgement.noting(note)
