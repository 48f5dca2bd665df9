"""The rows that a declared figure plots, and which of their dimensions go along x, into lines and into panels."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.claims import beyond_the_design
from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import axis_values
from mtlsim.config.figures import ENDS, FigureSpec, find_dimension
from mtlsim.plotting.chart import NothingToShow
from mtlsim.plotting.statistics import NORMAL_QUANTILE, STATISTICS, finite
from mtlsim.study.pictures import spread

THEOREM, FREQUENCY_LEMMA = "theorem4", "lemma5"  # as conf/claims/chen_gao.yaml names them
LEMMAS = ("lemma3", "lemma4", FREQUENCY_LEMMA)
MAX_SIZES = 3  # panels for n, unless they were asked for
MAX_PANELS = 12  # likewise
MAX_DECLARED_PANELS = 48


@dataclass
class Selection:
    """A figure's rows, and the place of each dimension that varies in them."""

    rows: pd.DataFrame  # a column for each dimension, and `value`, `low` and `high`
    values: dict[str, list[Any]]  # of each dimension, in order
    x: str
    lines: list[str]
    panels: list[str]
    thinned: dict[str, int] = field(default_factory=dict)  # how many values a dimension has, if only some are shown

    def thin(self, dimension: str, most: int) -> None:
        """Keep evenly spaced values of a dimension, with the first and the last among them."""
        if len(values := self.values[dimension]) > most:
            self.thinned.setdefault(dimension, len(values))
            self.values[dimension] = [values[k] for k in spread(len(values), most)] if most > 1 else values[-1:]
            self.rows = self.rows[self.rows[dimension].isin(self.values[dimension])]


def leading_quantity(results: Results, by_task: bool = False) -> str:
    """The quantity that a study is about: the one on which learners are compared, or else one that was measured."""
    main = results.task_quantity if by_task else results.main_quantity
    claimed = [results.quantity(claim.quantity).magnitude for claim in results.declared_claims.values()]
    if results.has(main.name):
        return main.name
    measured = [name for name in (main.population, *claimed) if name and name in results.runs and results.has(name)]
    return next((name for name in measured if results.runs[name].any()), main.name)


def lemmas(results: Results) -> list[str]:
    """The claims on the terms that bound Theorem 4, if the study leads with that theorem and can judge them."""
    if results.leading_claims != [THEOREM] or results.claim_set.asked:
        return []
    judged = set(results.claims.loc[~beyond_the_design(results.claims), "claim"])
    return [name for name in LEMMAS if name in judged]


def select(results: Results, spec: FigureSpec) -> Selection:
    """Apply a declaration to a study's tables."""
    axes = results.axes
    x = NORMAL_QUANTILE if spec.show == "qq" else spec.x and find_dimension(spec.x, axes)
    lines, panels = ([find_dimension(name, axes) for name in names or ()] for names in (spec.lines, spec.panels))
    by_task = "task" in (x, *lines, *panels, *spec.where)
    quantities = spec.y or [leading_quantity(results, by_task)]
    dimensions = ["quantity", "learner", *axes, "n", *(["task"] if by_task else [])]

    statistic = STATISTICS[spec.show]
    parts = [part for name in quantities if len(part := statistic.rows(results, name, by_task))]
    if not parts or (rows := finite(pd.concat(parts, ignore_index=True))).empty:
        wanted = f"{statistic.needs} of {', '.join(quantities)}{' by task' if by_task else ''}"
        raise NothingToShow(f"the study has no {wanted}")
    rows, values = kept(results, rows, spec.where, [*dimensions, *([x] if x == NORMAL_QUANTILE else [])])

    free = [name for name in dimensions if len(values[name]) > 1 and name not in (x, *lines, *panels)]
    x = x or _default_x(free, values, axes, taken=[*lines, *panels])
    free, lines, panels = ([name for name in names if name != x] for names in (free, lines, panels))
    if not lines and (options := [name for name in ("learner", *axes, "n") if name in free]):
        lines = options[:1]
    # Quantities come last, and so run across a grid of panels.
    chosen = sorted((name for name in free if name not in lines), key=lambda name: name == "quantity")
    selection = Selection(rows, values, x, lines, [*panels, *chosen])
    if "n" in chosen:
        selection.thin("n", MAX_SIZES)
    _limit_panels(selection, [name for name in chosen if name != "quantity"], MAX_PANELS)
    _limit_panels(selection, selection.panels, MAX_DECLARED_PANELS)
    return selection


def kept(
    results: Results, rows: pd.DataFrame, where: Mapping[str, list[Any]], dimensions: list[str]
) -> tuple[pd.DataFrame, dict[str, list[Any]]]:
    """The rows that a `where` keeps, and each dimension's values: numbers ascending, and names as they were given."""
    points = [axis_values(point, results.axes) for point in results.header.meta["requested"]["points"]]
    order = dict(zip(results.axes, zip(*points, strict=True), strict=True)) | {"learner": tuple(results.learners)}
    for given, wanted in where.items():
        name = find_dimension(given, results.axes)
        order[name] = tuple(_cell(value, rows[name]) for value in wanted)
        if (rows := rows[rows[name].isin(order[name])]).empty:
            raise NothingToShow(f"no row has {name} in {wanted}")
    return rows, {name: _ordered(rows[name], order.get(name, ())) for name in dimensions}


def matching(table: pd.DataFrame, keys: Mapping[str, Any]) -> pd.DataFrame:
    """The rows of a table that have these values."""
    wanted = np.ones(len(table), bool)
    for column, value in keys.items():
        wanted &= (table[column] == value).to_numpy(bool, na_value=False)
    return table[wanted]


def _default_x(free: list[str], values: dict[str, list[Any]], axes: list[str], taken: list[str]) -> str:
    numeric = [axis for axis in axes if not any(isinstance(value, str) for value in values[axis])]
    varying = [name for name in ("n", *numeric, *axes) if name in free]
    return next((name for name in (*varying, "learner", "n", "quantity") if name not in taken), "n")


def _limit_panels(selection: Selection, dimensions: list[str], most: int) -> None:
    while dimensions and math.prod(len(selection.values[name]) for name in selection.panels) > most:
        longest = max(dimensions, key=lambda name: len(selection.values[name]))
        others = math.prod(len(selection.values[name]) for name in selection.panels if name != longest)
        if (count := len(selection.values[longest])) == 1:
            return
        selection.thin(longest, max(most // others, min(count - 1, 3)))


def _cell(value: Any, column: pd.Series) -> Any:
    """A filter's value as the tables hold it."""
    if isinstance(value, str) and value in ENDS and pd.api.types.is_numeric_dtype(column):
        return ENDS[value](column)
    return value if type(value) in (int, float, str) else json.dumps(value)


def _ordered(column: pd.Series, order: tuple[Any, ...]) -> list[Any]:
    present = column.drop_duplicates().tolist()
    if any(isinstance(value, str) for value in present):
        return [value for value in dict.fromkeys([*order, *present]) if value in present]
    return sorted(present)
