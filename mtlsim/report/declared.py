"""Declared tables: means with their standard errors, with the best learner marked."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.config.figures import find_dimension
from mtlsim.config.tables import MEASURES, TableSpec
from mtlsim.plotting.chart import NothingToShow
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import capital, literal, number, plain
from mtlsim.plotting.selection import kept, leading_quantity
from mtlsim.report.wording import say
from mtlsim.study.pictures import spread
from mtlsim.study.preflight.figures import check_table
from mtlsim.validation import ConfigError, parse, suggest

DEFAULTS = ("main", "estimates")
MAX_ACROSS = 5  # columns of numbers, unless more were asked for
MAX_CELLS = 20_000
SIGNS = {"tied": "†", "incomplete": "‡"}  # the best is bold, where type can be
# A measure of an estimate is ranked by the column of which it is the mean, or the root of the mean.
RANKED_BY = {"bias": "error", "mse": "squared_error", "rmse": "squared_error", "coverage": "covered"}


@dataclass(frozen=True)
class Cell:
    text: str = ""
    mark: str = ""  # best, tied, incomplete or none

    @property
    def signed(self) -> str:
        return self.text + SIGNS.get(self.mark, "")


@dataclass(frozen=True)
class Table:
    """A declared table. Its texts may hold mathematics."""

    stub: list[str]  # the headings of the rows' labels
    columns: list[tuple[str, ...]]  # each column's heading at each level
    rows: list[tuple[list[str], list[Cell]]]
    caption: str
    numbers: pd.DataFrame  # the same rows and columns, with each cell as its mean, standard error and mark

    def spans(self) -> list[list[tuple[str, int]]]:
        """Each level of the headings, as a text and the number of columns that it covers."""
        levels = range(1, len(self.columns[0]) + 1)
        runs = (itertools.groupby(column[:level] for column in self.columns) for level in levels)
        return [[(heading[-1], len(list(run))) for heading, run in level] for level in runs]


@lru_cache(maxsize=1)  # the files, the page and the terminal all show them
def declared_tables(results: Results) -> tuple[dict[str, Table], list[str]]:
    """A study's tables by name, and a warning for each of its own that has nothing to show."""
    tables, cautions = {}, []
    for name, spec in _specs(results).items():
        try:
            tables[name] = _table(results, spec)
        except NothingToShow as reason:
            if name in results.header.meta.get("tables", {}):
                cautions.append(literal(f"The table {name} is not written: {reason}."))
    return tables, cautions


def named_table(results: Results, name: str, changes: Mapping[str, Any]) -> Table:
    """One table, with some keys changed. Raises `ConfigError` if the study has none of this name."""
    from mtlsim.plotting.gallery import outline  # which imports matplotlib

    specs = _specs(results)
    if name not in specs and not changes:
        raise ConfigError(f"this study has no table '{name}'; {suggest(name, specs)}")
    spec = parse(TableSpec, {**specs.get(name, TableSpec()).given(), **changes})
    check_table(spec, outline(results))
    try:
        return _table(results, spec)
    except NothingToShow as reason:
        raise ConfigError(f"this study has no table '{name}': {reason}") from None


def _specs(results: Results) -> dict[str, TableSpec]:
    """The study's own tables or else, if it has several learners, settings or an estimate, the usual ones."""
    own = parse(dict[str, TableSpec | None], results.header.meta.get("tables", {}))
    specs = {name: spec for name, spec in own.items() if spec}
    varies = results.learners[1:] or (results.points[1:] and not results.claim_set.asked)
    if specs or not (varies or len(results.estimates)):
        return specs
    sizes = sorted(results.runs.groupby("n")["learner"].nunique().loc[lambda count: count == count.max()].index)
    shown = sizes[-1:] if results.axes or len(results.estimates) else [sizes[k] for k in spread(len(sizes), 4)]
    leading, estimands = leading_quantity(results), results.performance["estimand"].unique()
    main = next((each for each in estimands if leading.startswith(f"{each}_") and not results.options.quantity), None)
    values = {"main": _measures(results, main) if main else [leading]}
    if others := [each for each in estimands if each != main]:
        values["estimates"] = _measures(results, others[0])
    where = {"n": [int(n) for n in shown]}
    return {name: TableSpec(values=each, where=where) for name, each in values.items() if each and name not in own}


def _measures(results: Results, estimand: str) -> list[str]:
    """What says how good an estimate is. For a vector, those are the means over its components."""
    rows = results.performance[results.performance["estimand"] == estimand]
    if (rows["component"] != "").any():
        return [*filter(results.has, (f"{estimand}_{end}" for end in ("squared_error", "covered", "width")))]
    usual = ("bias", "empirical_se", "rmse", "coverage", "width")
    return [f"{estimand}_{measure}" for measure in usual if measure in set(rows["measure"])]


def _means(results: Results, name: str, learners: list[str] | None) -> pd.DataFrame:
    """`standings` of a quantity, or of a measure of an estimate such as effect_bias."""
    if results.has(name) and name in (*results.runs, *results.timings):
        return results.standings(name, learners).assign(component="")
    rows = results.performance.rename(columns={"value": "mean"})
    rows = rows[rows["estimand"].astype(str) + "_" + rows["measure"].astype(str) == name]
    if rows.empty:
        raise NothingToShow(f"the study has no values of {name}")
    estimand, measure = rows[["estimand", "measure"]].iloc[0]
    cell, column = [*results.axes, "learner", "n"], f"{estimand}_{RANKED_BY.get(measure)}"
    is_ranked = results.has(column) and (rows["component"] == "").all()
    asked = rows[cell].join(results.runs.groupby(cell).size().rename("asked"), on=cell)["asked"]
    rows = rows.assign(quantity=name, survivors=rows["replicates"] < asked)
    if not is_ranked:
        return rows.assign(best=False, tied=False)
    return rows.merge(results.standings(column, learners)[[*cell, "best", "tied"]], on=cell)


def _table(results: Results, spec: TableSpec) -> Table:
    quantities, axes = spec.values or [leading_quantity(results)], results.axes
    means = pd.concat([_means(results, name, spec.where.get("learner")) for name in quantities], ignore_index=True)
    cell, runs = [*axes, "learner", "n"], results.runs
    failed = runs.loc[runs["status"] == "failed", cell].drop_duplicates()  # which may have left no mean at all
    gaps = failed.merge(means[["quantity", "component"]].drop_duplicates(), how="cross")
    if len(gaps):
        means = pd.concat([means, gaps.assign(survivors=True, best=False, tied=False, replicates=0)])
        means = means.drop_duplicates([*cell, "quantity", "component"], ignore_index=True)
    means, values = kept(results, means, spec.where, [*axes, "n", "component", "learner", "quantity"])
    down, across = _places(spec, values, axes)
    is_marked = spec.mark_best and len(values["learner"]) > 1
    kinds = [means["survivors"], means["best"] & is_marked, means["tied"] & is_marked]
    means = _with_formats(means, axes).assign(mark=np.select(kinds, ["incomplete", "best", "tied"], ""))
    found = {(_key(row, down), _key(row, across)): row for row in means.to_dict("records")}
    rows, columns = (
        sorted({key[side] for key in found}, key=lambda key: [values[name].index(value) for name, value in key])
        for side in (0, 1)
    )
    if len(rows) * len(columns) > MAX_CELLS:
        raise NothingToShow(f"it would be past the limit of {MAX_CELLS:,} cells; choose some with `where`")

    estimands = list(means["estimand"].dropna().unique()) if "estimand" in means else []
    labels = {
        f"{estimand}_{measure}": f"{words} of {literal(estimand)}" if estimands[1:] else words
        for estimand, (measure, words) in itertools.product(estimands, MEASURES.items())
    }
    names = Names(results, labels | spec.labels)
    headings = [tuple(names.setting({name: value}) for name, value in column) for column in columns]
    cells = [[found.get((row, column), {}) for column in columns] for row in rows]
    numbers = pd.DataFrame([dict(row) for row in rows])
    for heading, column in zip(headings, zip(*cells, strict=True), strict=True):
        for key, ending in (("mean", ""), ("se", " se"), ("mark", " mark")):
            numbers.insert(numbers.shape[1], plain(", ".join(heading)) + ending, [c.get(key) for c in column], True)
    body = [
        ([names.value(*each) for each in row], [_cell(each, spec.digits) for each in own])
        for row, own in zip(rows, cells, strict=True)
    ]
    fixed = {name: values[name][0] for name in (*axes, "n", "learner") if name not in (*down, *across)}
    counts = means["replicates"][means["replicates"] > 0].agg(["min", "max"]).fillna(0)
    subject = spec.caption or say("table_subject", names, quantities, names.setting(fixed), estimands)
    caption = f"{subject} {say('table_notes', names, *counts, set(means['mark']))}"
    return Table([capital(names.dimension(name)) for name in down], headings, body, caption, numbers)


def _places(spec: TableSpec, values: dict[str, list[Any]], axes: list[str]) -> tuple[list[str], list[str]]:
    """The dimensions of the rows and of the columns. Whatever varies gets a place, so nothing is averaged away."""
    down, across = ([find_dimension(name, axes) for name in given or ()] for given in (spec.rows, spec.columns))
    free = [name for name in values if len(values[name]) > 1 and name not in (*down, *across)]
    if not down and not across:
        others = [name for name in free if name != "learner"]
        if math.prod(len(values[name]) for name in others) <= MAX_ACROSS:
            across = others
        else:
            across = ["quantity"] if "quantity" in free else ["learner"]
    elif not across:
        across = free
    down = [*(name for name in free if name not in across), *down]
    if len(values["n"]) == 1 and "n" in across and across[1:]:  # the caption gives it
        across.remove("n")
    unplaced = [name for name in ("quantity", "learner") if name not in (*down, *across)]
    return down or unplaced[-1:], across or unplaced[:1]


def _key(row: Mapping[Any, Any], dimensions: list[str]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, row[name]) for name in dimensions)


def _with_formats(means: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """Adds the decimal `places` and the `power` of ten, which the learners' cells of one column have in common."""
    column, sizes = [means[name] for name in ("quantity", *axes, "n")], means[["mean", "se"]].abs().astype(float)
    magnitudes = np.floor(np.log10(sizes.where((sizes > 0) & (sizes < np.inf))))
    power = magnitudes.max(axis=1).groupby(column).transform("median").floordiv(1)
    # The largest standard error gets two digits, and every other at least one, unless it is only rounding.
    own = 1 - magnitudes["se"].where(sizes["se"] > 1e-6 * sizes["mean"])
    places = np.fmax(own.groupby(column).transform("min"), own - 1)
    return means.assign(places=places, power=power.mask(power.between(-3, 5), 0))


def _cell(row: Mapping[Any, Any], digits: int | None) -> Cell:
    """Such as 0.0431 (0.0052)."""
    if pd.isna(row.get("mean")):
        return Cell("–", row.get("mark", ""))
    if not np.isfinite(row["mean"]) or (digits is None and pd.isna(row["places"])):
        return Cell(number(row["mean"], 4), row["mark"])
    power = 0 if digits else int(row["power"])
    places = digits or max(int(row["places"]) + power, 0)
    mean, se = (f"{row[key] / 10.0**power:z,.{places}f}".replace("-", "−") for key in ("mean", "se"))
    text = mean if pd.isna(row["se"]) else f"{mean} ({se})"
    return Cell(text + (rf"${{\times}}10^{{{power}}}$" if power else ""), row["mark"])
