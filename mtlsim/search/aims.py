"""What a search makes worst: a mean, a ratio, a distance from a level, or a claim's slope."""

from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import mean_interval
from mtlsim.analysis.results import Results
from mtlsim.arrays import Array
from mtlsim.config.schema import SETTING
from mtlsim.search.spec import SearchSpec
from mtlsim.study.quantities import Quantity
from mtlsim.validation import ConfigError, at_key

WORST_SIDE = {"upper": "high", "lower": "low", "exact": "either"}  # by a claim's bound


@dataclass(frozen=True)
class Aim(ABC):
    """A *score* is the searched value, on a scale on which 0 is the reference. `worst` is "high", "low" or "either"."""

    quantity: Quantity
    learner: str
    worst: str

    def badness(self, scores: Array) -> Array:
        return np.abs(scores) if self.worst == "either" else scores if self.worst == "high" else -scores

    def shown(self, scores: Array) -> Array:
        """Scores as a reader sees them."""
        return scores

    @abstractmethod
    def scores(self, results: Results) -> pd.Series:
        """The score in each setting."""

    @abstractmethod
    def measured(self, results: Results) -> dict[str, Any]:
        """The `value` in a study of one setting, with `low` and `high` and the `finding` that they support."""

    def _finding(self, low: float, high: float, reference: float) -> str:
        above, below = low > reference, high < reference
        if (above and self.worst != "low") or (below and self.worst != "high"):
            return "worse"
        return "better" if above or below else "unclear"

    def _means(self, results: Results, learner: str) -> pd.Series:
        values = results.values(self.quantity.name)
        return values[values["learner"] == learner].groupby(SETTING)[self.quantity.name].mean()


@dataclass(frozen=True)
class Mean(Aim):
    level: float | None = None
    claim: str | None = None  # that names the level, and may allow a tolerance

    def shown(self, scores: Array) -> Array:
        return scores + (self.level or 0)

    def scores(self, results: Results) -> pd.Series:
        return self._means(results, self.learner) - (self.level or 0)

    def measured(self, results: Results) -> dict[str, Any]:
        values = results.values(self.quantity.name)[self.quantity.name].to_numpy(float)
        if len(values) == 1:  # of a quantity that is not random
            value = low = high = values[0]
        else:
            value, low, high = astuple(mean_interval(values, shares=self.level is not None and 0 < self.level < 1))
        finding = "" if self.level is None else self._finding(low, high, self.level)
        if self.claim:
            finding = results.claims.set_index("claim").loc[self.claim, "verdict"]
        return {"value": value, "low": low, "high": high, "finding": finding}


@dataclass(frozen=True)
class Ratio(Aim):
    baseline: str

    def shown(self, scores: Array) -> Array:
        return np.exp(scores)

    def scores(self, results: Results) -> pd.Series:
        mine, base = self._means(results, self.learner), self._means(results, self.baseline)
        if (mine < 0).any() or (base < 0).any():
            raise ConfigError(f"needs a quantity that is never negative, unlike {self.quantity.name}", "relative_to")
        with np.errstate(divide="ignore"):
            return np.log(mine / base).mask(mine == base, 0)

    def measured(self, results: Results) -> dict[str, Any]:
        value = low = high = float(self.shown(self.scores(results).iloc[0]))
        if results.runs["replicate"].max() > 0:
            row = results.compare(self.quantity.name).iloc[0]
            low, high = np.nan_to_num(row["ratio_low"]), np.nan_to_num(row["ratio_high"], nan=np.inf, posinf=np.inf)
            # The difference can show a loss even where the baseline's mean is 0, and the ratio has no interval.
            finding = "unclear" if row["effect"] == "unclear" else self._finding(row["low"], row["high"], 0)
        else:
            finding = self._finding(low, high, 1)
        return {"value": value, "low": low, "high": high, "finding": finding}


@dataclass(frozen=True)
class Slope(Aim):
    claim: str

    def scores(self, results: Results) -> pd.Series:
        return self._worst_rows(results).set_index(SETTING)["score"]

    def measured(self, results: Results) -> dict[str, Any]:
        rows = self._worst_rows(results).rename(columns={"slope": "value", "verdict": "finding"})
        if rows.empty:
            return {"finding": "inconclusive"}
        return rows.iloc[0][["value", "low", "high", "finding", "claimed_slope", "reason"]].to_dict()

    def _worst_rows(self, results: Results) -> pd.DataFrame:
        """With further axes, a setting has several curves. Its slope is that of the one furthest from the claim."""
        rows = results.claims[results.claims["claim"] == self.claim].dropna(subset="slope")
        rows = rows.assign(score=rows["slope"] - rows["claimed_slope"].astype(float).fillna(0))
        return rows.sort_values("score", key=self.badness).groupby(SETTING).tail(1)


def aim_of(spec: SearchSpec, learner: str, pilot: Results) -> Aim:
    """A user's quantities are known only once a row is, so the aim is read from a `pilot` study."""
    if spec.claim is not None:
        claim = pilot.declared_claims[spec.claim]
        quantity, worst = pilot.quantity(claim.quantity), WORST_SIDE[claim.bound]
        if claim.level is not None:
            return Mean(quantity, learner, worst, claim.level, spec.claim)
        return Slope(quantity, learner, worst, spec.claim)
    quantity = pilot.main_quantity if spec.quantity is None else pilot.quantity(spec.quantity)
    with at_key("quantity"):
        pilot.values(quantity.name)
    level = spec.level if spec.level is not None or isinstance(quantity.best, str) else quantity.best
    if level is not None and spec.relative_to is None:
        return Mean(quantity, learner, spec.worst or "either", level)
    if not (side := spec.worst or {"low": "high", "high": "low"}.get(str(quantity.best))):
        cause = f"must be high or low, since {quantity.name} does not say whether more or less of it is better"
        raise ConfigError(cause, "worst")
    return (
        Mean(quantity, learner, side) if spec.relative_to is None else Ratio(quantity, learner, side, spec.relative_to)
    )
