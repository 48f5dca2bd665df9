"""Claims of a level, such as a coverage of 95%: a mean is weighed against a number, at the largest n or in a window."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import Interval, mean_interval
from mtlsim.analysis.evidence import ABSENT, MIN_REPLICATES, has_status
from mtlsim.analysis.verdicts import Judgement, reason, too_noisy, unsettled
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim

# Of the interval that decides. It is above 95%, since `until_settled` looks again after each doubling.
CONFIDENCE = 0.99
UNBOUNDED_REPLICATES = 20  # the mean of anything but shares needs this many before its skew can be allowed for
Cell = Mapping[str, Any]  # the values of the axes and of n


class LevelTest:
    """One claim of a level, for one learner. `places` has each cell with its name and rows, in the order of n."""

    curves = 1

    def __init__(self, claim: Claim, places: list[tuple[Cell, str, pd.DataFrame]], shared: float = 0) -> None:
        assert claim.level is not None
        self.claim, self.shared, self._shares = claim, shared, 0 < claim.level < 1
        self.cells, self._names, self._rows = (list(each) for each in zip(*places, strict=True))
        self._values = [rows[claim.quantity].dropna().to_numpy(float) for rows in self._rows]
        self._sizes = np.array([cell["n"] for cell in self.cells], float)
        first, last = claim.window or (self._sizes[-1], np.inf)
        self._judged = np.flatnonzero((first <= self._sizes) & (self._sizes <= last))
        self._lowest = -np.inf if claim.bound == "upper" else claim.level - claim.level_tolerance
        self._highest = np.inf if claim.bound == "lower" else claim.level + claim.level_tolerance

    def _interval(self, k: int, confidence: float = 0.95) -> Interval:
        values = self._values[k]
        if not len(values):
            return Interval()
        mean, low, high = vars(mean_interval(values, confidence, self._shares)).values()
        wider = np.sqrt(1 + len(values) * self.shared) - 1
        return (
            Interval(mean, low - wider * (mean - low), high + wider * (high - mean))
            if wider
            else Interval(mean, low, high)
        )

    def _judge(self, k: int, among: int) -> Judgement:
        """The verdict in one cell, as one of several that could refute the claim."""
        rows, values = self._rows[k], self._values[k]
        if missing := len(rows) - len(values):
            failed, absent = (has_status(rows, status).sum() for status in ("failed", ABSENT))
            return unsettled(reason("missing_at", self._names[k], missing, failed, len(rows), absent), "measure")
        bounded = np.isin(values, [0, 1]).all() or (self._shares and ((values >= 0) & (values <= 1)).all())
        if len(values) < (least := MIN_REPLICATES if bounded else UNBOUNDED_REPLICATES):
            return unsettled(reason("few_replicates", len(values), least), "replicates")
        confidence = 1 - (1 - CONFIDENCE) / among
        mean = self._interval(k, confidence)
        finding = reason("level_measured", mean, confidence, self._names[k], self.claim)
        if mean.high < self._lowest or mean.low > self._highest:
            return Judgement("below" if mean.high < self._lowest else "above", finding)
        if self._lowest <= mean.low and mean.high <= self._highest:
            return Judgement("compatible", finding)
        sure = abs(min(mean.above(self._lowest), mean.below(self._highest)))
        return too_noisy(finding, len(values), self.shared, sure)

    @cached_property
    def _judgements(self) -> dict[int, Judgement]:
        return {k: self._judge(k, len(self._judged)) for k in self._judged.tolist()}

    @cached_property
    def _deciding(self) -> int:
        """The gravest cell, and among equals the last."""
        gravity = {"compatible": 0, "inconclusive": 1}
        found = self._judgements
        return max(found, key=lambda k: (gravity.get(found[k].verdict, 2), k), default=len(self.cells) - 1)

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict, which also names the largest size outside the window at which the claim surely fails."""
        if not len(self._judged):
            return unsettled(reason("few_values", "n", 0, 1), "values", "n")
        judgement = self._judgements[self._deciding]
        others = [k for k in range(len(self.cells)) if k not in self._judgements]
        failing = [k for k in others if self._judge(k, len(others)).verdict in ("below", "above")]
        if failing and judgement.verdict not in ("below", "above"):
            return judgement.noting(reason("fails_earlier", self._names[failing[-1]], self._interval(failing[-1])))
        return judgement

    @property
    def unconverged(self) -> tuple[int, int]:
        """How many of the rows that count are unconverged, and how many there are."""
        flags = [has_status(self._rows[k], "unconverged") for k in self._judged]
        return sum(int(each.sum()) for each in flags), sum(map(len, flags))

    def open_cells(self) -> list[Cell]:
        """Those whose replicates could change the verdict."""
        return [self.cells[k] for k, each in self._judgements.items() if each.verdict == "inconclusive"]

    def row(self) -> dict[str, Any]:
        """Its own columns of claims.csv."""
        mean, sizes = self._interval(self._deciding), self._sizes[self._judged]
        row = {"level": self.claim.level, "tolerance": self.claim.level_tolerance, "stable": True}
        row |= {"mean": mean.estimate, "low": mean.low, "high": mean.high, "points": len(sizes)}
        row |= {"from": min(sizes, default=np.nan), "to": max(sizes, default=np.nan)}
        return row | {"replicates": len(self._values[self._deciding])}

    def points(self) -> dict[str, Array]:
        """The mean in each cell with its interval, for drawing."""
        mean, low, high = np.array([[*vars(self._interval(k)).values()] for k in range(len(self.cells))]).T
        in_window = np.isin(np.arange(len(mean)), self._judged)
        fitted = np.full(len(mean), self.claim.level)
        return {"x": self._sizes, "measured": mean, "low": low, "high": high, "fitted": fitted, "in_window": in_window}
