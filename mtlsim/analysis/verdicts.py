"""From the evidence on one curve to a verdict with its reason: first what bars any verdict, and then the rule."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mtlsim.analysis.bounds import Bound, power_of_logarithm
from mtlsim.analysis.curves import Curve, Interval
from mtlsim.analysis.evidence import MIN_REPLICATES, Evidence
from mtlsim.analysis.population_share import population_dominates_from
from mtlsim.analysis.rule import FLOOR_POINTS, MIN_POINTS, Rule
from mtlsim.arrays import Array
from mtlsim.sentences import Sentences

reason = Sentences("mtlsim.analysis", "reasons.jinja")

FAILURES = ("slower", "faster", "plateau", "below", "above")
AGREEMENTS = ("compatible", "zero")
UNRESOLVED_SHARE = 0.5  # with this much error in its values, a curve supports no verdict
EXACT = 1e-8  # beside a value of zero, an integration error up to this is that of an exact method
MAX_REPLICATES = 100_000  # more than this is no useful advice
MANY_REPLICATES = 2000  # beside more than this, further sizes are the cheaper remedy
TAIL_REPLICATES = 3  # a quantile needs this many replicates beyond it


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason, which continues a sentence about the quantity."""

    verdict: str
    reason: str
    remedy: str = ""  # for an open claim: replicates, larger, values, resolution, data or measure
    needed: float = 0  # the replicates that would settle it if the estimates stayed; infinite if none would
    against: bool = False  # whether an open curve's slope points to a refutation

    def noting(self, note: str) -> "Judgement":
        """The same, with a further clause in its reason."""
        return replace(self, reason=f"{self.reason}; {note}")


def unsettled(finding: str, remedy: str, along: str = "", needed: float = 0) -> Judgement:
    """The verdict `inconclusive`, with what would settle the claim."""
    advice = float(f"{needed:.2g}") if needed < MAX_REPLICATES else 0
    return Judgement("inconclusive", reason("unsettled", finding, remedy, along, advice), remedy, needed)


def too_noisy(finding: str, replicates: int, shared: float, sure: float) -> Judgement:
    """An open verdict whose weakest condition is this `sure`. A table's splits stop helping once they share most."""
    needed = np.inf if sure <= 0 else 0 if shared else 1.1 * replicates / sure**2
    return unsettled(finding, "data" if replicates * shared > 4 else "replicates", needed=needed)


def describe(evidence: Evidence, window: slice) -> str:
    """The curve's ends and its slope, as the rest of a sentence about the quantity."""
    curve = evidence.curve
    if np.isnan(curve.slope(window).estimate):
        return reason("no_slope")
    return reason("measured", evidence.along, curve.sizes[window], curve.means[window], curve.slope(window))


def log_factor(curve: Curve, bound: Bound, window: slice) -> Interval:
    """The k for which the claimed rate times (log N)^k fits the curve best."""
    if bound.terms is None or not (curve.sizes[window] >= 2).all():
        return Interval()
    measured = curve.log_power(window)
    claimed = bound.nearest_curve(curve.slope(window).estimate, window).log_power(window).estimate
    return Interval(-measured.estimate, -measured.high, -measured.low).shifted(claimed)


@dataclass(frozen=True)
class Trial:
    """One claim on one window of a curve. The rule may also read sizes from `first` on, where they are sound."""

    evidence: Evidence
    bound: Bound
    window: slice
    first: int
    epsilon: float
    curves: int = 1  # on which the same claim could be refuted

    @cached_property
    def rule(self) -> Rule:
        unsound = np.logical_or.reduce([self.evidence.missing > 0, *self._defects.values()])
        first = max(self.first, int(np.flatnonzero(unsound[: self.window.start]).max(initial=-1)) + 1)
        return Rule(self.evidence.curve, self.bound, self.window, first, self.epsilon, self.curves)

    @property
    def verdict(self) -> str:
        """That of `judgement`, without the work of explaining it."""
        if self.obstacle:
            return self.obstacle.verdict
        finding = self.rule.finding
        if finding == "level":
            return "plateau" if self.bound.terms is None and self.rule.slope.low <= self.rule.flat else "slower"
        return "inconclusive" if not finding or (finding == "compatible" and self._slow_population) else finding

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict and its reason."""
        if self.obstacle:
            return self.obstacle
        evidence, window = self.evidence, self.window
        judgement = self._open() if self.verdict == "inconclusive" else self._decided()
        if not np.isnan(since := population_dominates_from(evidence, window.stop)):
            share = min(float(evidence.population_shares[window][-1]), 1)
            judgement = judgement.noting(reason("population", evidence.along, since, share))
        if gap := self._gap(slice(self.first, window.start)):
            return judgement.noting(reason("gap_below", gap))
        return judgement

    @cached_property
    def largest_floor(self) -> float:
        """The highest floor that the data allow, if the claim has the quantity tend to zero."""
        if self.obstacle or not self.rule.vanishes:
            return np.nan
        return self.rule.floors.largest_share() * float(self.evidence.curve.means[self.window][-1])

    @property
    def _least_replicates(self) -> int:
        quantile = self.evidence.curve.quantile
        return int(np.ceil(TAIL_REPLICATES / min(quantile, 1 - quantile) - 1e-9)) if quantile else MIN_REPLICATES

    @cached_property
    def _defects(self) -> dict[str, Array]:
        """The sizes whose means are of no use to the rule, by cause."""
        evidence, curve = self.evidence, self.evidence.curve
        zero = curve.means <= evidence.negligible
        allowed = np.where(zero, max(evidence.negligible, EXACT), UNRESOLVED_SHARE * curve.means)
        return {
            "few": curve.random & (curve.counts < self._least_replicates),
            "infinite": np.isinf(curve.means),
            "unresolved": evidence.error > allowed,
            "hidden_bias": ~zero & (evidence.bias_error > allowed),
            "zero": zero | np.isnan(np.diag(curve.log_covariance)),
        }

    @property
    def _ends_at_zero(self) -> bool:
        """Whether the two largest sizes are zero, and not by the luck with which a rare event stays away."""
        curve, negligible, stop = self.evidence.curve, self.evidence.negligible, self.window.stop
        if not len(seen := np.flatnonzero(curve.means[:stop] > negligible)):
            return True
        earlier = np.abs(curve.values[..., : seen[-1] + 1])
        share = np.mean(earlier[~np.isnan(earlier)] > negligible)
        return bool(seen[-1] < stop - 2 and (not curve.random or (1 - share) ** curve.counts[stop - 1] < 0.05))

    def _gap(self, window: slice) -> str:
        """The values that are missing at the worst size of a window, if there are any."""
        evidence = self.evidence
        if not evidence.missing[window].any():
            return ""
        k = window.start + int((evidence.missing / evidence.rows)[window].argmax())
        counts = evidence.missing[k], evidence.failed[k], evidence.rows[k], evidence.absent[k]
        return reason("missing", evidence.along, evidence.curve.sizes[k], *counts)

    @cached_property
    def obstacle(self) -> Judgement | None:
        """The verdict, if the curve is not one whose shape the rule can weigh."""
        evidence, window, along = self.evidence, self.window, self.evidence.along
        sizes = evidence.curve.sizes[window]
        defects = {cause: found[window] for cause, found in self._defects.items()}
        if (floor := evidence.computed_floor(window)) > 0 and self.bound.vanishes(window):
            return Judgement("plateau" if self.bound.terms is None else "slower", reason("computed_floor", floor))
        if gap := self._gap(window):
            return unsettled(gap, "measure")
        if len(sizes) < MIN_POINTS:
            return unsettled(reason("few_values", along, len(sizes), MIN_POINTS), "values", along)
        # This comes before the check for zero, since a few replicates of a random quantity can all be zero by chance.
        if defects["few"].any():
            fewest = evidence.curve.replicates(window)
            return unsettled(reason("few_replicates", fewest, self._least_replicates), "replicates")
        if defects["infinite"].any():
            finding = reason("infinite", along, sizes[defects["infinite"]][-1])
            if defects["infinite"][-2:].all():
                return Judgement("compatible" if self.bound.side == "lower" else "slower", finding)
            return unsettled(finding, "larger", along)
        if self._ends_at_zero and not defects["unresolved"][-2:].any():
            return Judgement("zero" if self.bound.side == "upper" else "faster", reason("zero", self.bound.side))
        for cause, errors, remedy in (
            ("unresolved", evidence.error, "resolution"),
            ("hidden_bias", evidence.bias_error, "replicates"),
        ):
            if (found := defects[cause]).any():
                return unsettled(reason(cause, along, sizes[found][0], errors[window][found][0]), remedy)
        if defects["zero"].any():
            resampled = evidence.curve.random and not np.isnan(evidence.curve.shared)
            return unsettled(reason("often_zero"), "replicates" if resampled else "larger", along)
        return None

    def _claimed(self) -> str:
        if self.bound.terms is None:
            return ""
        return reason("claimed", self.bound.side, *self.bound.slopes(self.window), self.rule.tolerance)

    def _decided(self) -> Judgement:
        measured, finding = describe(self.evidence, self.window), self.rule.finding
        if finding == "level":
            return Judgement(self.verdict, reason("level", measured, self.rule.slope.low > self.rule.flat))
        if finding != "compatible":
            return Judgement(self.verdict, reason("refuted", measured, self._claimed()))
        if self.bound.terms is None:
            last = self.evidence.curve.means[self.window][-1]
            return Judgement(finding, reason("no_floor", measured, self.largest_floor, self.largest_floor / last))
        return self._with_logarithm(Judgement(finding, reason("agrees", measured, self._claimed())))

    def _open(self) -> Judgement:
        """Names the condition that is furthest from holding, for the finding that the slope points to."""
        rule, curve, along = self.rule, self.evidence.curve, self.evidence.along
        measured = describe(self.evidence, self.window)
        if rule.finding:
            return unsettled(reason("slow_population", measured), "larger", along)
        leanings = [name for name, each in rule.conditions.items() if each.get("slope", each.get("level", 1)) > 0]
        conditions = rule.conditions[[*leanings, "compatible"][0]]
        weakest = min(conditions, key=lambda name: conditions[name])
        floor = self.largest_floor / curve.means[self.window][-1] if weakest == "floor" else np.nan
        finding = reason("doubt", weakest, measured, self._claimed(), along, rule, floor)
        sure = max(min(each.values()) for each in rule.conditions.values())
        judgement = too_noisy(finding, curve.replicates(self.window), curve.shared, sure)
        # On a few sizes, a floor can imitate almost any curve.
        short = weakest == "floor" and self.window.stop < FLOOR_POINTS and MANY_REPLICATES < judgement.needed < np.inf
        if short or not rule.within_reach:
            judgement = unsettled(finding, "larger", along)
        return replace(judgement, against=conditions is not rule.conditions["compatible"])

    def _with_logarithm(self, judgement: Judgement) -> Judgement:
        """A note on the power of log N, where the tolerance could hide it."""
        window, bound, slope = self.window, self.bound, self.evidence.curve.slope(self.window)
        extra, (lowest, highest) = log_factor(self.evidence.curve, bound, window), bound.limits(window, 0)
        excluded = slope.above(highest) > 1 or slope.below(lowest) > 1
        rate = bound.nearest_curve(slope.estimate, window)
        own = power_of_logarithm(rate, window)
        near = abs(slope.estimate - rate.slope(window).estimate) < self.epsilon
        if np.isnan(extra.estimate) or not (excluded or (own and near)):
            return judgement
        note = reason("hidden_logarithm", self.evidence.along, excluded, extra, own, extra.shifted(own))
        return judgement.noting(note)

    @property
    def _slow_population(self) -> bool:
        """Whether the population curve is most of the quantity and too slow, so that the slope is a fading part's."""
        evidence, top = self.evidence, slice(self.window.stop - MIN_POINTS, self.window.stop)
        if np.isnan(population_dominates_from(evidence, top.stop)):
            return False
        own = Curve(evidence.curve.sizes, evidence.population[None], random=False).slope(top).estimate
        return own > self.bound.limits(top, self.epsilon)[1]
