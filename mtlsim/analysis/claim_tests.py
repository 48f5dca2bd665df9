"""Which claim is made for which learner, and the test of one claim on one curve."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.bounds import Bound
from mtlsim.analysis.curves import t_quantile
from mtlsim.analysis.evidence import Evidence, gather
from mtlsim.analysis.levels import Cell, LevelTest
from mtlsim.analysis.population_share import population_dominates_from
from mtlsim.analysis.rule import BEND_RANGE, FLOOR_POINTS, MIN_POINTS, SLOPE_RANGE, top_range
from mtlsim.analysis.verdicts import AGREEMENTS, FAILURES, Judgement, Trial, log_factor, reason, unsettled
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim, Direction, Grid, built_in_claims, find_axis
from mtlsim.config.schema import Analysis
from mtlsim.formula import formula
from mtlsim.sentences import value_text
from mtlsim.study.quantities import Quantity

FINDING_COLUMNS = [
    *("largest_floor", "computed_floor", "population_share", "population_from"),
    *("remedy", "log_factor", "log_factor_low", "log_factor_high", "unconverged"),
]
ALONG_N = Direction()


@dataclass
class ClaimTest:
    """One claim of a rate on one curve."""

    evidence: Evidence
    bound: Bound
    epsilon: float
    given_window: list[float] | list[int] | None = None
    cells: list[Cell] = field(default_factory=list)  # one for each size of the curve
    curves: int = 1  # on which the same claim is judged
    note: str = ""

    def __post_init__(self) -> None:
        sizes = self.evidence.curve.sizes
        self.window = top_range(sizes, SLOPE_RANGE)
        self.wide = top_range(sizes, BEND_RANGE, FLOOR_POINTS)  # every size that the rule reads
        if bounds := self.given_window:
            self.window = self.wide = slice(int((sizes < bounds[0]).sum()), int((sizes <= bounds[1]).sum()))
        self._trials: dict[tuple[int, int], Trial] = {}

    def trial(self, start: int | None = None) -> Trial:
        """The claim on its window, or on one that begins at another size."""
        key = self.window.start if start is None else start, self.curves
        if key not in self._trials:
            window = slice(key[0], self.window.stop)
            self._trials[key] = Trial(self.evidence, self.bound, window, self.wide.start, self.epsilon, self.curves)
        return self._trials[key]

    @property
    def judgement(self) -> Judgement:
        """The verdict, and its reason."""
        return self.trial().judgement.noting(self.note) if self.note else self.trial().judgement

    @property
    def starts(self) -> range:
        """Every start from which a window with the same end could be judged."""
        return range(self.window.stop - MIN_POINTS + 1)

    def nearby_starts(self) -> list[int]:
        """The window's own start, and its neighbours."""
        start = self.window.start
        return [start, *(k for k in (start - 1, start + 1) if k in self.starts)]

    @property
    def unconverged(self) -> tuple[int, int]:
        """How many of the rows that count are unconverged, and how many there are."""
        return int(self.evidence.unconverged[self.wide].sum()), int(self.evidence.rows[self.wide].sum())

    def open_cells(self) -> list[Cell]:
        """Those whose replicates could change the verdict."""
        return self.cells[self.wide]

    def row(self) -> dict[str, Any]:
        """Its own columns of rates.csv and claims.csv."""
        evidence, window = self.evidence, self.window
        curve, shares = evidence.curve, evidence.population_shares[window]
        slope, factor, sizes = curve.slope(window), log_factor(curve, self.bound, window), curve.sizes[window]
        return {
            "claimed_slope": self.bound.slope(window),
            "slope": slope.estimate,
            "low": slope.low,
            "high": slope.high,
            "from": min(sizes, default=np.nan),
            "to": max(sizes, default=np.nan),
            "points": len(sizes),
            "replicates": curve.replicates(window),
            "stable": len({self.trial(start).verdict for start in self.nearby_starts()}) == 1,
            "largest_floor": self.trial().largest_floor,
            "computed_floor": evidence.computed_floor(window),
            "population_share": shares[-1] if len(shares) else np.nan,
            "population_from": population_dominates_from(evidence, window.stop),
            "log_factor": factor.estimate,
            "log_factor_low": factor.low,
            "log_factor_high": factor.high,
        }

    def points(self) -> dict[str, Array]:
        """The measured curve with its intervals, for drawing."""
        curve = self.evidence.curve
        half = curve.errors * t_quantile(np.maximum(curve.counts, 2))
        in_window = np.zeros(len(curve.sizes), bool)
        in_window[self.window] = True
        points = {"x": curve.sizes, "measured": curve.means, "low": curve.means - half, "high": curve.means + half}
        return points | {"fitted": np.full(len(curve.sizes), np.nan), "in_window": in_window}


@dataclass(frozen=True)
class ClaimSet:
    """A study's claims, with what it takes to apply them to its tables."""

    options: Analysis
    claims: Mapping[str, Claim] = field(default_factory=built_in_claims)
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    estimators: Mapping[str, str] = field(default_factory=dict)  # by learner; by default, the learner's name
    variables: Grid = field(default_factory=Grid)
    size_name: str = "N"  # what sentences call n
    asked: Collection[str] = ()  # the names of the study's own claims
    losses: Mapping[str, str] = field(default_factory=dict)  # by learner; by default, the hinge
    shared_variance: float = 0  # of replicates that are splits of one table, as in `Curve`; NaN if unknown
    fixed_tasks: bool = False  # whether the tasks are random, but the same in every replicate
    has_n: bool = True  # whether the study has sizes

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

    def verdict_columns(self, judgement: Judgement, tests: Sequence[ClaimTest | LevelTest]) -> dict[str, Any]:
        """A verdict as columns, with a reason that names unconverged rows and tasks that were drawn only once."""
        unconverged, rows = max((test.unconverged for test in tests), default=(0, 0))
        if np.isnan(self.shared_variance) and judgement.verdict in (*AGREEMENTS, *FAILURES, "inconclusive"):
            judgement = unsettled(reason("one_split"), "data")
        if unconverged:
            judgement = judgement.noting(reason("unconverged", unconverged, rows))
        if self.fixed_tasks:
            judgement = judgement.noting(reason("fixed_tasks"))
        row = {"verdict": judgement.verdict, "reason": judgement.reason, "remedy": judgement.remedy}
        return row | {"unconverged": unconverged}

    def prepare_level(self, claim: Claim, rows: pd.DataFrame) -> LevelTest | None:
        """The test of a claim of a level on one case's rows, or None if they have no value of its quantity."""
        if claim.quantity not in rows or rows[claim.quantity].isna().all():
            return None
        keys, places = ["n", *self.worst_axes(claim)], []
        for _, own in rows.sort_values("n", kind="stable").groupby(keys, sort=False):
            cell: Cell = {key: own[key].iloc[0] for key in (*self.variables.axes, "n")}
            places.append((cell, self.setting_text({key: cell[key] for key in keys[not self.has_n :]}), own))
        return LevelTest(claim, places, np.nan_to_num(self.shared_variance))

    def prepare(
        self, claim: Claim, rows: pd.DataFrame, direction: Direction = ALONG_N, column: str | None = None
    ) -> ClaimTest | None:
        """The test of a claim of a rate on the rows of one curve, or None if they have no value of its quantity.

        `column` is judged in place of the claim's quantity, if it is given.
        """
        test = self._prepare(claim, rows, direction, column or claim.quantity, claim.bias)
        if test and claim.bias and claim.bound == "upper" and test.trial().verdict == "inconclusive":
            # A bias may be too small to measure. It is never above the mean size of the errors.
            errors = self._prepare(claim, rows, direction, column or claim.quantity, bias=False)
            if errors and errors.trial().verdict in AGREEMENTS:
                return replace(errors, note="; ".join(filter(None, [reason("bias_within_errors"), errors.note])))
        return test

    def _prepare(
        self, claim: Claim, rows: pd.DataFrame, direction: Direction, name: str, bias: bool
    ) -> ClaimTest | None:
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
        along_n, shared = direction.keys == ("n",), self.shared_variance
        evidence = gather(rows, quantity, along, x[places], settings, claim.quantile, along_n, shared, bias)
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
