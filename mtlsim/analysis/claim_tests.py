"""Which claim is made for which learner, and the test of one claim on one curve."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.bounds import Bound
from mtlsim.analysis.evidence import Evidence, gather
from mtlsim.analysis.population_share import population_dominates_from
from mtlsim.analysis.verdicts import FAILURES, Judgement, Rule, log_factor, reason
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim, Direction, Grid, built_in_claims, find_axis
from mtlsim.config.schema import Analysis
from mtlsim.formula import formula
from mtlsim.sentences import value_text
from mtlsim.study.measuring import built_in_measures, quantities_of
from mtlsim.study.quantities import Quantity

FINDING_COLUMNS = [
    *("largest_floor", "computed_floor", "population_share", "population_from"),
    *("remedy", "log_factor", "log_factor_low", "log_factor_high"),
]
ALONG_N = Direction()
Cell = Mapping[str, Any]  # the values of the axes and of n


@dataclass
class ClaimTest:
    """One claim on one curve."""

    evidence: Evidence
    bound: Bound
    epsilon: float
    given_window: list[float] | list[int] | None = None
    cells: list[Cell] = field(default_factory=list)  # one for each size of the curve
    curves: int = 1  # on which the same claim is judged
    note: str = ""

    def __post_init__(self) -> None:
        self._upper = self.evidence.window(self.given_window)
        self._judgements: dict[int, Judgement] = {}

    def judged_from(self, start: int) -> Judgement:
        """The verdict if the window began at this size."""
        if start not in self._judgements:
            window = slice(start, self._upper.stop)
            self._judgements[start] = Rule(self.evidence, window, self.bound, self.epsilon, self.curves).judge()
        return self._judgements[start]

    @cached_property
    def window(self) -> slice:
        """The sizes that count: the upper half of the grid, and below it as far as the curve is straight.

        A bend can hide in the noise. So the smaller sizes never overrule the upper half, and they settle a claim only
        if the upper half leans the same way.
        """
        upper = self._upper
        straight = upper if self.given_window else self.evidence.straight_window(upper)
        narrow, wide = (self.judged_from(window.start).verdict for window in (upper, straight))
        if narrow == wide or (narrow == "inconclusive" and self._upper_half_supports(wide)):
            return straight
        return upper

    def _upper_half_supports(self, verdict: str) -> bool:
        upper = self._upper
        slope = self.evidence.curve.slope(upper)
        if self.bound.terms is None:
            return verdict not in FAILURES and slope.estimate < 0
        if verdict in FAILURES:
            lowest, highest = self.bound.limits(upper, tolerance=0)
            still_bending = self.judged_from(upper.start).remedy == "larger"
            return not still_bending and (slope.low > highest if verdict == "slower" else slope.high < lowest)
        lowest, highest = self.bound.limits(upper, 2 * self.bound.tolerance(upper, self.epsilon))
        return lowest < slope.estimate < highest

    @property
    def judgement(self) -> Judgement:
        """The verdict, and its reason."""
        judgement = self.judged_from(self.window.start)
        return judgement.noting(self.note) if self.note else judgement

    def nearby_starts(self) -> list[int]:
        """The window's own start, and its neighbours."""
        start, possible = self.window.start, self.evidence.starts(self.window)
        return [start, *(k for k in (start - 1, start + 1) if k in possible)]

    def row(self) -> dict[str, Any]:
        """The columns that rates.csv and claims.csv share."""
        evidence, window, judgement = self.evidence, self.window, self.judgement
        curve, shares = evidence.curve, evidence.population_shares[window]
        slope, factor = curve.slope(window), log_factor(curve, self.bound, window)
        return {
            "claimed_slope": self.bound.slope(window),
            "slope": slope.estimate,
            "low": slope.low,
            "high": slope.high,
            "verdict": judgement.verdict,
            "reason": judgement.reason,
            "remedy": judgement.remedy,
            "points": len(curve.sizes[window]),
            "replicates": curve.replicates(window),
            "stable": len({self.judged_from(start).verdict for start in self.nearby_starts()}) == 1,
            "largest_floor": judgement.largest_floor,
            "computed_floor": evidence.computed_floor(window),
            "population_share": shares[-1] if len(shares) else np.nan,
            "population_from": population_dominates_from(evidence, window.stop),
            "log_factor": factor.estimate,
            "log_factor_low": factor.low,
            "log_factor_high": factor.high,
        }


def built_in_quantities() -> dict[str, Quantity]:
    """What the built-in measures declare for simulated tasks."""
    return quantities_of(built_in_measures("integration"))


@dataclass(frozen=True)
class ClaimSet:
    """A study's claims, with what it takes to apply them to its tables."""

    options: Analysis
    claims: Mapping[str, Claim] = field(default_factory=built_in_claims)
    quantities: Mapping[str, Quantity] = field(default_factory=built_in_quantities)
    estimators: Mapping[str, str] = field(default_factory=dict)  # by learner; by default, the learner's name
    variables: Grid = field(default_factory=Grid)
    size_name: str = "N"  # what sentences call n
    asked: Collection[str] = ()  # the names of the study's own claims
    losses: Mapping[str, str] = field(default_factory=dict)  # by learner; by default, the hinge
    shared_variance: float = 0  # of replicates that are splits of one table, as in `Curve`

    def made_for(self, learner: str) -> Iterator[tuple[str, Claim]]:
        """The claims that are made for a learner, with their names."""
        estimator, loss = self.estimators.get(learner, learner), self.losses.get(learner, "hinge")
        covering = {name: claim for name, claim in self.claims.items() if claim.covers(learner, estimator, loss)}
        taken = {claim.quantity for name, claim in covering.items() if self.is_built_in(name) and not claim.fallback}
        return ((name, claim) for name, claim in covering.items() if not (claim.fallback and claim.quantity in taken))

    def is_built_in(self, name: str) -> bool:
        """Whether a claim comes with the package, or replaces one that does."""
        return name in built_in_claims()

    def first_key(self, claim: Claim) -> str:
        """The column that a claim's rows in claims.csv run along: "n", or the key of an axis."""
        return [*self.variables.directions(claim), ALONG_N][0].keys[0]

    def worst_axes(self, claim: Claim) -> list[str]:
        """The keys of the axes over which a claim takes the worst case."""
        return [find_axis(name, self.variables.axes) or name for name in claim.worst_over or []]

    def case_keys(self, claim: Claim) -> list[str]:
        """The columns that a claim does not sweep. Each combination of their values has its own constants."""
        swept = {self.first_key(claim), *self.worst_axes(claim)}
        swept |= {direction.keys[0] for direction in self.variables.directions(claim)}
        return [key for key in (*self.variables.axes, "learner", "n") if key not in swept]

    def spoken(self, name: str) -> str:
        """What a reason calls a variable or an axis."""
        if name == "n":
            return self.size_name
        if size := self.variables.sizes_by_axis.get(name):
            return size
        short = name.rpartition(".")[2]
        return short if find_axis(short, self.variables.axes) == name else name

    def setting_text(self, cell: Cell) -> str:
        """Such as "h = 0.01, N = 256"."""
        texts = {key: value if isinstance(value, str) else value_text(value, 6) for key, value in cell.items()}
        return ", ".join(f"{self.spoken(key)} = {text}" for key, text in texts.items())

    def values(self, name: str, cells: list[Cell]) -> Array:
        """A variable's or an axis's value in each cell."""
        return np.array([cell[name] if name in cell else self.variables.at(cell).get(name) for cell in cells], float)

    def terms(self, claim: Claim, cells: list[Cell]) -> dict[str, Array]:
        """Each term of a claim's rate, with its value in each cell."""
        known, names = self.variables.at(cells[-1]), claim.variables
        values = {name: self.values(name, cells) for name in names if name in known}
        texts = formula(str(claim.rate)).terms(values)
        return {text: np.broadcast_to(formula(text)(values), len(cells)) for text in texts}

    def rate(self, claim: Claim, cell: Cell) -> float:
        """The value of a claim's rate in one cell, as it is written; 1 if the claim names none."""
        if isinstance(claim.rate, str):
            return float(formula(claim.rate)(self.variables.at(cell)))
        return claim.rate or 1.0

    def prepare(
        self, claim: Claim, rows: pd.DataFrame, direction: Direction = ALONG_N, column: str | None = None
    ) -> ClaimTest | None:
        """The test of a claim on the rows of one curve, or None if they have no value of its quantity.

        `column` is judged in place of the claim's quantity, if it is given.
        """
        name = column or claim.quantity
        if name not in rows:
            return None
        keys = {key: rows[key].to_numpy() for key in (*self.variables.axes, "n")}
        _, firsts, places = np.unique(keys[direction.keys[0]].astype(float), return_index=True, return_inverse=True)
        cells: list[Cell] = [{key: values[first] for key, values in keys.items()} for first in firsts]
        x = self.values(direction.variable, cells)
        terms = None if claim.rate is None else np.array(list(self.terms(claim, cells).values()))
        # Logarithms are taken of both. Rows from an earlier request may lie where the rate is not positive.
        rates = np.ones(len(x)) if terms is None else np.fmax(terms, 0).sum(axis=0)
        x = np.where((x > 0) & (rates > 0) & np.isfinite(rates), x, np.nan)

        worst_axes = self.worst_axes(claim)
        settings = rows.groupby(worst_axes, sort=False).ngroup().to_numpy() if worst_axes else None
        quantity, along = self.quantities.get(name) or Quantity(name), self.spoken(direction.variable)
        along_n = direction.keys == ("n",)
        evidence = gather(rows, quantity, along, x[places], settings, claim.quantile, along_n, self.shared_variance)
        if evidence is None:
            return None
        curve = evidence.curve
        kept = [int(np.flatnonzero(x == size)[0]) for size in curve.sizes]
        bound = Bound(curve.sizes, None if terms is None else terms[:, kept], claim.bound)
        test = ClaimTest(evidence, bound, self.options.epsilon, self.window(claim, direction), [cells[k] for k in kept])
        if settings is not None:
            worst = np.argmax(settings == curve.worst_settings[-1])
            setting = self.setting_text({axis: keys[axis][worst] for axis in worst_axes})
            test.note = reason("worst_case", along, curve.sizes[-1], setting)
        return test

    def window(self, claim: Claim, direction: Direction) -> list[float] | list[int] | None:
        """The first and last value that count along a direction, if the study sets them."""
        own = claim.window if direction.keys == (self.first_key(claim),) else None
        return own or (self.options.window if direction == ALONG_N else None)
