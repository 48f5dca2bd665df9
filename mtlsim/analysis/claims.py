"""The tables of claims: each claim's verdict over all of its directions, and its rate fitted to the data."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from mtlsim.analysis.bounds import fit_constants
from mtlsim.analysis.claim_tests import FINDING_COLUMNS, ClaimSet, ClaimTest
from mtlsim.analysis.evidence import MIN_REPLICATES, has_status
from mtlsim.analysis.levels import Cell, LevelTest
from mtlsim.analysis.verdicts import AGREEMENTS, FAILURES, Judgement, reason, unsettled
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim, Direction

CLAIM_COLUMNS = [
    *("claim", "learner", "quantity", "along", "claimed_slope", "slope", "low", "high", "verdict", "reason"),
    *("bound", "rate", "source", "n", "from", "to", "points", "replicates", "stable", *FINDING_COLUMNS),
    *("asked", "statistic", "variable", "decided_along", "untested", "level", "tolerance", "mean"),
]
POINT_COLUMNS = ["measured", "low", "high", "fitted", "in_window"]
Row = dict[str, Any]


@dataclass(frozen=True)
class Route:
    """One curve through the grid of a claim's swept variables, with the claim's test on it."""

    direction: Direction
    fixed: Cell  # the swept keys that do not change along it
    test: ClaimTest | LevelTest | None
    outermost: bool = True  # whether those keys are at their largest values
    first: bool = True  # whether it runs along the claim's first direction

    @property
    def needed(self) -> bool:
        """Whether the claim needs this curve to agree. Any curve can refute it."""
        return self.outermost or self.first

    @property
    def along(self) -> str:
        """Its entry in the column `along`."""
        return "+".join(self.direction.keys)

    @property
    def judgement(self) -> Judgement:
        """The verdict along this curve alone."""
        return self.test.judgement if self.test else unsettled(reason("not_measured"), "measure")


class ClaimTables:
    """Judges every claim of a study."""

    def __init__(self, runs: pd.DataFrame, claim_set: ClaimSet) -> None:
        self.claim_set, self.axes = claim_set, list(claim_set.variables.axes)
        self._rows: dict[str, list[Row]] = {"claims": [], "directions": [], "constants": [], "collapse": []}
        self._curves: dict[tuple[Any, ...], dict[str, Array]] = {}
        self._deciding: dict[tuple[Any, ...], Row] = {}
        self._whole = [key for key in (*self.axes, "n") if is_integer_dtype(runs[key])]
        for case, routes in cases(runs, claim_set, claim_set.claims):
            self._add_case(claim_set.claims[case["claim"]], case, routes)

        self.claims = self._table("claims", CLAIM_COLUMNS)
        self.directions = self._table("directions", CLAIM_COLUMNS).drop(columns=["decided_along", "untested"])
        self.constants = self._table("constants", ["claim", "learner", "n", "term", "constant"])
        self.collapse = self._table("collapse", ["claim", "learner", "n", *POINT_COLUMNS])

    def curve(self, row: Mapping[str, Any]) -> pd.DataFrame:
        """The measured and fitted values along the curve of a row of `claims` or `directions`."""
        if (points := self._curves.get(self._key(row))) is None:
            return pd.DataFrame(columns=["x", *POINT_COLUMNS])
        return pd.DataFrame({name: values[np.isfinite(points["measured"])] for name, values in points.items()})

    def deciding_row(self, row: Mapping[str, Any]) -> Row:
        """The row of `directions` that gave a row of `claims` its verdict, or else that row itself."""
        return self._deciding.get(self._key(row), dict(row))

    def _key(self, row: Mapping[str, Any]) -> tuple[Any, ...]:
        values = (row.get(key) for key in ("claim", "learner", "along", "n", *self.axes))
        return tuple(None if pd.isna(value) else value for value in values)

    def _table(self, name: str, columns: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(self._rows.pop(name), columns=[*self.axes, *columns])
        # Whole numbers stay whole beside the gaps where a claim runs along them.
        return table.astype({key: "Int64" for key in self._whole if table[key].isna().any()})

    def _add_case(self, claim: Claim, case: Row, routes: list[Route]) -> None:
        tests = [route.test for route in routes if route.test]
        asked = case["claim"] in self.claim_set.asked
        shared = case | {"quantity": claim.quantity, "bound": claim.bound, "rate": claim.rate_text}
        shared |= {"source": claim.source, "asked": asked, "statistic": _statistic(claim)}
        rows = [shared | self._route_row(route) for route in routes]
        self._add_fit(claim, case, routes, rows, asked)

        if any(route.direction != routes[0].direction for route in routes):
            self._rows["directions"] += rows
        cells = [cell for test in tests for cell in test.cells]
        untested = _untested(self.claim_set, claim, cells) if cells else []
        objection = first_objection(routes)
        # claims.csv has a row for each curve along the first direction, and those come first.
        for own in range(sum(route.first for route in routes)):
            deciding = own if objection is None else objection
            judgement = self._overall(routes[deciding], routes)
            if untested and objection is None:
                judgement = judgement.noting(reason("untested", untested))
            row = rows[own] | self.claim_set.verdict_columns(judgement, tests)
            self._rows["claims"].append(row | {"decided_along": routes[deciding].along, "untested": " ".join(untested)})
            if deciding != own:
                self._deciding[self._key(row)] = rows[deciding]

    def _route_row(self, route: Route) -> Row:
        row = {**route.fixed, "along": route.along, "variable": route.direction.variable}
        row |= route.test.row() if route.test else {"points": 0, "replicates": 0, "stable": True}
        return row | self.claim_set.verdict_columns(route.judgement, [route.test] if route.test else [])

    def _overall(self, deciding: Route, routes: list[Route]) -> Judgement:
        """The verdict of the deciding curve, with a reason that names its direction if there are several."""
        judgement = deciding.judgement
        others = [route for route in routes if route.direction != deciding.direction]
        if not others:
            return judgement
        # Each key is called by the variable that it sweeps, such as T.
        straight = [route.direction for route in routes if len(route.direction.keys) == 1]
        names = {direction.keys[0]: self.claim_set.spoken(direction.variable) for direction in straight}

        def direction_text(route: Route, fixed: Cell) -> str:
            return reason("direction", [names[key] for key in route.direction.keys], self.claim_set.setting_text(fixed))

        if judgement.verdict in AGREEMENTS:
            directions = list(dict.fromkeys(direction_text(route, {}) for route in others))
            return judgement.noting(reason("agrees_elsewhere", directions))
        text = reason("decided_along", judgement, direction_text(deciding, deciding.fixed))
        return Judgement(judgement.verdict, text, remedy=judgement.remedy)

    def _add_fit(self, claim: Claim, case: Row, routes: list[Route], rows: list[Row], asked: bool) -> None:
        """Fit the rate's constants to the cells in the curves' windows, and keep each curve for drawing."""
        keys = [key for key in (*self.axes, "n") if key not in self.claim_set.worst_axes(claim)]
        points: dict[tuple[Any, ...], Row] = {}
        curves = []
        for route, row in zip(routes, rows, strict=True):
            if route.test:
                curve = self._curves[self._key(row)] = route.test.points()
                places = [tuple(cell[key] for key in keys) for cell in route.test.cells]
                curves.append((curve, places))
                for k, (place, cell) in enumerate(zip(places, route.test.cells, strict=True)):
                    point = points.setdefault(place, {"cell": cell} | {name: curve[name][k] for name in POINT_COLUMNS})
                    point["in_window"] |= curve["in_window"][k]
        used = np.array([point["in_window"] and 0 < point["measured"] < np.inf for point in points.values()])
        if claim.rate is None or not used.any():
            return
        terms = self.claim_set.terms(claim, [point.pop("cell") for point in points.values()])
        values = np.array(list(terms.values()))
        constants = fit_constants(values[:, used], np.array([point["measured"] for point in points.values()])[used])
        for point, fitted in zip(points.values(), constants @ np.fmax(values, 0), strict=True):
            point["fitted"] = fitted
        for curve, places in curves:
            curve["fitted"] = np.array([points[place]["fitted"] for place in places])
        if asked:
            for term, constant in zip(terms, constants, strict=True):
                self._rows["constants"].append(case | {"term": term, "constant": constant})
            for place, point in points.items():
                self._rows["collapse"].append(case | dict(zip(keys, place, strict=True)) | point)


def beyond_the_design(claims: pd.DataFrame) -> pd.Series:
    """For each row of `claims` or `directions`, whether the study has too few values or replicates for any verdict."""
    few_replicates = (claims["remedy"] == "replicates") & (claims["replicates"] < MIN_REPLICATES)
    is_own_curve = claims.get("decided_along", claims["along"]) == claims["along"]
    few_values = (claims["remedy"] == "values") & is_own_curve & claims["level"].isna()
    return few_replicates | few_values


def cases(runs: pd.DataFrame, claim_set: ClaimSet, names: Collection[str]) -> Iterator[tuple[Row, list[Route]]]:
    """Each case of these claims, with its curves.

    A *case* is a learner at one value of each axis that the claim does not sweep. Each case has its own constants.
    """
    made = {learner: dict(claim_set.made_for(learner)) for learner in runs["learner"].unique()}
    for name, claim in claim_set.claims.items():
        asked = name in claim_set.asked
        # Nobody asked for a built-in claim, and a study at one size is about something else.
        if name not in names or not (asked or (runs["n"].nunique() > 1 and claim.quantity in runs)):
            continue
        own, keys = (
            runs[runs["learner"].isin([each for each in made if name in made[each]])],
            claim_set.case_keys(claim),
        )
        measured = claim.quantity in own and own[claim.quantity].notna().any()
        for values, rows in own.groupby(keys, sort=False):
            routes = list(_routes(claim_set, claim, rows))
            tests = [route.test for route in routes if route.test]
            for test in tests:
                test.curves = len(tests)
            # A study's own claim never goes unanswered, but need not list the learners that lack its quantity.
            if tests or (asked and (claim.learners or not measured or has_status(rows, "failed").any())):
                yield dict(zip(keys, values, strict=True)) | {"claim": name}, routes


def _routes(claim_set: ClaimSet, claim: Claim, rows: pd.DataFrame) -> Iterator[Route]:
    """Every curve along the first direction, and then those along the others and the diagonals, at large values."""
    directions = claim_set.variables.directions(claim) or [Direction()]
    if len(directions) == 1:
        is_level = claim.level is not None
        test = claim_set.prepare_level(claim, rows) if is_level else claim_set.prepare(claim, rows, directions[0])
        yield Route(directions[0], {}, test)
        return
    keys = [direction.keys[0] for direction in directions]
    grids = {key: _grid_values(claim_set, claim, rows, each) for key, each in zip(keys, directions, strict=True)}
    for direction, key in zip(directions, keys, strict=True):
        others = [other for other in keys if other != key]
        for values, line in rows.groupby(others, sort=False):
            fixed = dict(zip(others, values, strict=True))
            large = all(fixed[other] in grids[other][len(grids[other]) // 2 :] for other in others)
            if large or key == keys[0]:
                outermost = all(fixed[other] in grids[other][-1:] for other in others)
                yield Route(direction, fixed, claim_set.prepare(claim, line, direction), outermost, key == keys[0])
    if not all(grids.values()):
        return
    for count in range(2, len(keys) + 1):
        for growing in itertools.combinations(directions, count):
            yield _diagonal(claim_set, claim, rows, growing, grids)


def _grid_values(claim_set: ClaimSet, claim: Claim, rows: pd.DataFrame, direction: Direction) -> list[Any]:
    """A swept key's values in the order in which its variable grows, within any window that the study sets."""
    key = direction.keys[0]
    cells = rows.drop_duplicates(key)[[*claim_set.variables.axes, "n"]].to_dict("records")
    first, last = claim_set.window(claim, direction) or (0, np.inf)
    sizes = claim_set.values(direction.variable, cells)
    return [cells[k][key] for k in np.argsort(sizes) if sizes[k] > 0 and first <= sizes[k] <= last]


def _diagonal(
    claim_set: ClaimSet, claim: Claim, rows: pd.DataFrame, growing: tuple[Direction, ...], grids: dict[str, list[Any]]
) -> Route:
    """The curve on which these keys take one step each, up to the corner where every swept key is largest."""
    keys = [direction.keys[0] for direction in growing]
    length = min(len(grids[key]) for key in keys)
    fixed = {key: values[-1] for key, values in grids.items() if key not in keys}
    cells = pd.DataFrame({key: grids[key][-length:] for key in keys} | fixed)
    line = rows[pd.MultiIndex.from_frame(rows[list(cells)]).isin(pd.MultiIndex.from_frame(cells))]
    # Against the variable that grows most, the slope is smallest, so ε means what it does along one variable.
    ends = line[[*claim_set.variables.axes, "n"]].drop_duplicates().to_dict("records")
    if not ends:
        return Route(Direction(tuple(keys)), fixed, None, first=False)
    widest = max(growing, key=lambda each: round(float(np.ptp(np.log(claim_set.values(each.variable, ends)))), 9))
    direction = Direction(tuple(keys), widest.variable)
    return Route(direction, fixed, claim_set.prepare(claim, line, direction), first=False)


def first_objection(routes: list[Route]) -> int | None:
    """The curve that refutes a claim, or else one that leaves it open, or None if the claim agrees with the data."""
    # The outermost curves are furthest into the limit, so they speak first.
    order = sorted(range(len(routes)), key=lambda k: not routes[k].outermost)
    for k in order:
        if routes[k].judgement.verdict in FAILURES:
            return k
    still_open = [k for k in order if routes[k].needed and routes[k].judgement.verdict == "inconclusive"]
    # One that may refute the claim speaks first, and then one that needs more than replicates.
    found = {k: routes[k].judgement for k in still_open}
    return min(found, key=lambda k: (not found[k].against, found[k].remedy == "replicates"), default=None)


def _statistic(claim: Claim) -> str:
    statistic = f"{claim.quantile:g} quantile" if claim.quantile else "bias" if claim.bias else "mean"
    return f"worst {statistic}" if claim.worst_over else statistic


def _untested(claim_set: ClaimSet, claim: Claim, cells: list[Cell]) -> list[str]:
    """The rate's variables that have one value in all of a case's cells."""
    known = claim_set.variables.at(cells[-1])
    return [name for name in sorted(claim.variables) if name in known and np.ptp(claim_set.values(name, cells)) == 0]
