"""What a study computes next, under `sweep.precision` and `sweep.until_settled`: only what an open question reads."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from mtlsim.analysis.claim_tests import ClaimTest
from mtlsim.analysis.claims import Route, cases, first_objection
from mtlsim.analysis.levels import Cell
from mtlsim.analysis.rates import rate_tests
from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import axis_values
from mtlsim.analysis.verdicts import Judgement
from mtlsim.config.schema import Sweep

# Stopping as soon as an interval looks narrow favours samples whose spread is small by chance. Looking first at this
# many replicates, and then seldom, keeps the intervals' coverage.
FIRST_LOOK = 20
MIN_GROWTH = 1.5
MAX_GROWTH = 4
PATIENCE = 100  # from this many replicates on, a forecast that the most allowed will not do is believed
Key = tuple[str, str, int]  # a point, a learner and n


def next_request(results: Results, sweep: Sweep) -> dict[Key, int]:
    """The replicates to have next, for each point, learner and n that needs more. Empty when the study is done.

    Only the rows that were asked for count, so that a study takes the same steps whether or not it was interrupted.
    Warns if it is a limit that stops the study.
    """
    if sweep.precision is None and not sweep.until_settled:
        return {}
    request = _Request(results, sweep)
    if sweep.precision is not None:
        request.narrow_slopes(sweep.precision)
    if sweep.until_settled:
        request.settle_claims()
    if not request.more:
        for shortfall in dict.fromkeys(request.shortfalls):
            warnings.warn(shortfall, stacklevel=2)
    return request.more


class _Request:
    """Collects what each open question needs."""

    def __init__(self, results: Results, sweep: Sweep) -> None:
        self.sweep, self.wanted, self.claim_set = sweep, results.wanted, results.claim_set
        self.runs = results.judged_rows(results.requested_runs)
        self.names = self.claim_set.asked or results.main_claims
        self._axes = results.axes
        self._points = {axis_values(point, results.axes): point for point, _, _ in self.wanted}
        self.more: dict[Key, int] = {}
        self.shortfalls: list[str] = []

    def _keys(self, learner: str, cells: Iterable[Cell], free_axes: Iterable[str] = ()) -> list[Key]:
        """The keys of these cells, at every value of the axes over which a claim takes the worst case."""
        held = [place for place, axis in enumerate(self._axes) if axis not in free_axes]
        points: dict[tuple[Any, ...], list[str]] = {}
        for values, point in self._points.items():
            points.setdefault(tuple(values[place] for place in held), []).append(point)
        places = ((tuple(cell[self._axes[place]] for place in held), int(cell["n"])) for cell in cells)
        return [(point, learner, n) for values, n in places for point in points[values]]

    def _fewest(self, keys: list[Key]) -> int:
        return min(self.wanted.get(key, 0) for key in keys)

    def _ask(self, keys: list[Key], replicates: int) -> None:
        for key in keys:
            if replicates > self.more.get(key, self.wanted.get(key, 0)):
                self.more[key] = replicates

    def _slopes(self) -> Iterator[tuple[str, ClaimTest, list[str]]]:
        for row, _, test in rate_tests(self.runs, self.claim_set):
            yield row["learner"], test, []
        for case, routes in cases(self.runs, self.claim_set, self.claim_set.claims):
            worst_axes = self.claim_set.worst_axes(self.claim_set.claims[case["claim"]])
            yield from ((case["learner"], each.test, worst_axes) for each in routes if isinstance(each.test, ClaimTest))

    def narrow_slopes(self, precision: float) -> None:
        widest = 0.0
        for learner, test, worst_axes in self._slopes():
            slope, obstacle = test.evidence.curve.slope(test.window), test.trial().obstacle
            width = slope.high - slope.low
            # A quantity that is zero has no slope to narrow, and one that is not random has no width.
            if width > 0 and not (obstacle and obstacle.verdict == "zero"):
                keys = self._keys(learner, test.cells[test.window], worst_axes)
                self._ask(keys, next_replicates(self._fewest(keys), width, precision, self.sweep.replicate_cap))
                widest = max(widest, width)
        if widest > precision:
            self.shortfalls.append(
                f"sweep.precision={precision:g} was not reached: with {max(self.wanted.values()):,} replicates, the "
                f"widest interval of a slope is {widest:.3g} wide; raise sweep.max_replicates"
            )

    def settle_claims(self) -> None:
        for case, routes in cases(self.runs, self.claim_set, self.names):
            objection = first_objection(routes)
            if objection is None or routes[objection].judgement.verdict != "inconclusive":
                continue
            # While one curve needs what this study cannot give it, only those that may refute the claim are worth more.
            waiting = [route for route in routes if route.needed and route.judgement.verdict == "inconclusive"]
            if all(self._advance(case, route, routes) for route in waiting if route.judgement.remedy != "replicates"):
                chosen = waiting
            else:
                chosen = [route for route in waiting if route.judgement.against]
            for route in chosen:
                self._advance(case, route, routes)

    def _advance(self, case: dict[str, Any], route: Route, routes: list[Route]) -> bool:
        """Ask for what an open curve needs, and say whether anything could be asked."""
        test, name, cap = route.test, case["claim"], self.sweep.replicate_cap
        if test is None or not test.open_cells():
            return False
        worst_axes = self.claim_set.worst_axes(self.claim_set.claims[name])
        keys = self._keys(case["learner"], test.open_cells(), worst_axes)
        replicates, larger = self._fewest(keys), None
        if isinstance(test, ClaimTest) and route.direction.keys == ("n",) and test.window.stop == len(test.cells):
            larger = next_size([int(cell["n"]) for cell in test.cells], self.sweep.max_n)
            if test.given_window and larger and larger > test.given_window[1]:
                larger = None
        step = next_step(route.judgement, replicates, cap, larger is not None)
        if step == "replicates":
            self._ask(keys, doubled(replicates, cap))
        elif step == "larger":  # a claim in several variables needs its whole grid at the new size
            cells = [{**cell, "n": larger} for each in routes if each.test for cell in each.test.cells]
            self._ask(self._keys(case["learner"], cells, worst_axes), replicates)
        elif route.judgement.remedy == "replicates":
            self.shortfalls.append(
                f"sweep.until_settled left {name} open, with {replicates:,} replicates; raise sweep.max_replicates"
            )
        elif route.judgement.remedy == "larger" and route.direction.keys == ("n",):
            self.shortfalls.append(f"sweep.until_settled left {name} open, for want of a larger n; raise sweep.max_n")
        return step is not None


def next_step(judgement: Judgement, replicates: int, cap: int, can_grow: bool) -> str | None:
    """What an open curve gets next: more "replicates", a "larger" size, or nothing."""
    hopeless = replicates >= cap or (replicates >= PATIENCE and judgement.needed > cap)
    if can_grow and (judgement.remedy in ("larger", "values") or (judgement.remedy == "replicates" and hopeless)):
        return "larger"
    return "replicates" if judgement.remedy == "replicates" and replicates < cap else None


def next_size(sizes: list[int], max_n: int | None) -> int | None:
    """The size that continues a grid by its last step, which is at least a doubling, or None if `max_n` bars it."""
    step = max(sizes[-1] / sizes[-2], 2) if len(sizes) > 1 else 2
    size = min(round(sizes[-1] * step), max_n or 0)
    return size if size >= MIN_GROWTH * sizes[-1] else None


def doubled(replicates: int, cap: int) -> int:
    """How many replicates to have at the next look, while a claim is open. No look is wasted just short of the cap."""
    wanted = max(2 * replicates, FIRST_LOOK)
    return wanted if MIN_GROWTH * wanted <= cap else cap


def next_replicates(replicates: int, width: float, precision: float, cap: int) -> int:
    """How many replicates to have at the next look, given the widest interval. The same number means stop."""
    if replicates < FIRST_LOOK:
        wanted = FIRST_LOOK
    elif width <= precision:
        wanted = replicates
    else:
        growth = 1.1 * (width / precision) ** 2  # a little more than 1/√R needs, so that the next look is the last
        wanted = math.ceil(replicates * min(max(growth, MIN_GROWTH), MAX_GROWTH))
    return max(replicates, min(wanted, cap))
