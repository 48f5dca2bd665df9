"""The rule that weighs a curve's shape against a claim. docs/verdicts.md states it, and calibration/ measures it.

Each verdict has a few conditions. A condition's value says how sure it is, in half-widths of a 95% interval, so it
holds from 1 on. The verdict whose conditions all hold is given, and with none the claim stays open.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtlsim.analysis.bounds import Bound
from mtlsim.analysis.curves import Curve, Interval
from mtlsim.analysis.floors import FloorTest
from mtlsim.arrays import Array

MIN_POINTS = 3
# The slope, the bend and the top slope are measured over about these ratios of the largest size to the smallest.
SLOPE_RANGE, BEND_RANGE, TOP_RANGE = 40, 250, 4
FLOOR_POINTS = 5  # a floor is fitted to this many sizes if there are so many, since its model has four parameters
PACE = 0.4  # a slow start (1 + (n/n₀)^k)^(c/k) is allowed for if k is above this
FLAT = 1 / 4  # a curve is level if it falls more slowly than (log n)^(−FLAT)
FLOOR_SHARE = 0.7  # a curve tends to zero if any floor is less than this share of its last mean
MARGIN = 0.25  # in half-widths, by which the noisier slopes at the top and beyond must be within a claim
OUT_OF_REACH = -1.5  # a condition that is this far from holding will not hold with more replicates either


def top_range(sizes: Array, ratio: float, least: int = MIN_POINTS) -> slice:
    """The largest sizes, as many as come nearest to spanning this ratio, and at least `least` if there are so many."""
    start = np.abs(np.log(sizes * ratio / sizes[-1])).argmin() if len(sizes) else 0
    return slice(max(min(int(start), len(sizes) - least), 0), len(sizes))


@dataclass(frozen=True)
class Rule:
    """One claim on one curve, whose means have logarithms and standard errors from `first` to the window's end."""

    curve: Curve
    bound: Bound
    window: slice  # of the slope
    first: int
    epsilon: float
    curves: int = 1  # on which the same claim could be refuted

    def _range(self, ratio: float, least: int) -> slice:
        """A top range that holds the window."""
        start = top_range(self.curve.sizes[: self.window.stop], ratio, least).start
        return slice(min(max(start, self.first), self.window.start), self.window.stop)

    @cached_property
    def wide(self) -> slice:
        return self._range(BEND_RANGE, MIN_POINTS)

    @cached_property
    def wiggle(self) -> float:
        return self.curve.wiggle(self.wide)

    @cached_property
    def slope(self) -> Interval:
        return self.curve.slope(self.window, self.wiggle)

    @cached_property
    def bend(self) -> Interval:
        return self.curve.bend(self.wide, self.wiggle)

    @cached_property
    def ahead(self) -> Interval:
        return self.curve.slope_ahead(self.wide, self.wiggle)

    @property
    def flat(self) -> float:
        """The fall of a level curve. Among small numbers, such as counts of tasks, a logarithm's would be steep."""
        return FLAT / max(float(np.log(self.curve.sizes[self.window]).mean()), np.log(1000))

    @cached_property
    def top(self) -> slice:
        start = top_range(self.curve.sizes[: self.window.stop], TOP_RANGE, least=2).start
        return slice(max(start, self.window.start), self.window.stop)

    @cached_property
    def top_slope(self) -> Interval:
        return self.curve.slope(self.top, self.wiggle)

    @property
    def last(self) -> slice:
        """The three largest sizes, whose own parabola shows a turn that a wider one would smooth away."""
        return slice(self.window.stop - MIN_POINTS, self.window.stop)

    def turned(self, curve: Curve) -> Interval:
        """That parabola's slope at twice the last size. Three sizes carry less far than the wide range does."""
        return curve.slope_ahead(self.last, reach=2)

    @cached_property
    def tolerance(self) -> float:
        return self.bound.tolerance(self.window, self.epsilon)

    @cached_property
    def vanishes(self) -> bool:
        return self.bound.vanishes(self.window)

    @cached_property
    def floors(self) -> FloorTest:
        return FloorTest(self.curve, self._range(1, FLOOR_POINTS), self.wiggle)

    @cached_property
    def conditions(self) -> dict[str, dict[str, float]]:
        """For each finding that the claim allows, how sure each of its conditions is. Refutations come first."""
        edges = {}
        if self.bound.terms is not None:
            least, greatest = self.bound.envelopes
            edges = {"slower": (1, greatest)} if self.bound.side != "lower" else {}
            edges |= {"faster": (-1, least)} if self.bound.side != "upper" else {}
        found = {name: self._beyond(sign, edge) for name, (sign, edge) in edges.items()}
        if self.vanishes:
            found["level"] = self._level()
        bonferroni = self.curve.t(self.window) / self.curve.t(self.window, self.curves)
        found = {name: {key: sure * bonferroni for key, sure in each.items()} for name, each in found.items()}
        within = [self._within(sign, edge) for sign, edge in edges.values()]
        found["compatible"] = {key: min(each[key] for each in within) for key in (within[0] if within else ())}
        if self.vanishes:
            found["compatible"]["floor"] = self.floors.below(FLOOR_SHARE)
        return found

    @property
    def finding(self) -> str | None:
        """The first whose conditions all hold."""
        return next((name for name, each in self.conditions.items() if min(each.values()) >= 1), None)

    @property
    def within_reach(self) -> bool:
        """Whether more replicates on this grid may give a finding."""
        noise = np.sqrt(np.diag(self.curve.log_covariance)[self.wide].mean())
        return self.wiggle < 2 * noise and any(min(each.values()) > OUT_OF_REACH for each in self.conditions.values())

    def _beyond(self, sign: int, edge: Curve) -> dict[str, float]:
        """The slope is beyond the claim's, still is at the top, and bends toward it less than a transient would."""
        slope, claimed = (each.slope(self.wide).estimate for each in (self.curve, edge))
        if sign > 0 and self.vanishes and claimed < 0:  # a slow start, whose slope goes from 0 to the claimed one
            transient = PACE * slope * (1 - slope / claimed)
        else:  # the slope may have started anywhere, and is taken to be halfway
            transient = PACE * (claimed - slope) / 2
        return {
            "slope": sign * self.slope.above(edge.slope(self.window).estimate + sign * self.tolerance),
            "bend": sign * self.bend.above(edge.bend(self.wide).estimate + transient),
            "top": sign * self.top_slope.above(edge.slope(self.top).estimate),
        }

    def _level(self) -> dict[str, float]:
        """The curve is level or grows, and neither measurably bends down nor is estimated to fall next."""
        slowing = -PACE * max(self.slope.estimate, 0)  # a curve that grows may do so ever more slowly
        bends_down = self.bend.below(slowing)
        ahead = self.ahead.above(-self.flat)
        steady = min(np.inf if ahead >= 0 else ahead, np.inf if bends_down < 1 else -bends_down)
        return {"level": self.slope.above(-self.flat), "steady": steady}

    def _within(self, sign: int, edge: Curve) -> dict[str, float]:
        """The slope is within the claim's, and is estimated to be so at the top and just beyond the grid."""
        allowed, claimed = sign * self.tolerance, edge.slope(self.window).estimate
        top = sign * self.top_slope.below(edge.slope(self.top).estimate + allowed)
        ahead = sign * self.ahead.below(edge.slope_ahead(self.wide).estimate + allowed)
        turn = np.inf
        if sign * self.curve.bend(self.last).above(edge.bend(self.last).estimate) >= 1:
            turn = sign * self.turned(self.curve).below(self.turned(edge).estimate + allowed)
        if sign > 0 and claimed >= 0:  # the parabola of a curve that settles on a constant would turn up
            ahead = turn = np.inf
        slope = sign * self.slope.below(claimed + allowed)
        later = {"top_within": top, "ahead": ahead, "turn": turn}
        return {"slope": slope} | {name: sure / MARGIN if sure > 0 else sure for name, sure in later.items()}
