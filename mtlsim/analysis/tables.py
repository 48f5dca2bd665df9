"""From stored rows to the tables of runs, tasks and orders, and their summary."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.performance import ESTIMATE_COLUMNS
from mtlsim.store.rows import StoredRow
from mtlsim.study.learners.types import LEARNER_TYPES
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity

CELL = ["learner", "n", "replicate"]
NOTE_COLUMNS = ["tuned", "violations", "message", "replay"]
REPLAY = "python -m mtlsim.replay"
SMALL_SHARE = 0.1  # an integration error above this share of the value is reported


def learner_rank(name: str) -> tuple[int, str]:
    """Sorts the built-in learners first, in their usual order, and the others by name."""
    return [*LEARNER_TYPES, name].index(name), name


def axis_values(point: str, axes: Sequence[str]) -> tuple[Any, ...]:
    """A point's values as table cells; anything but a number or text is shown as JSON."""
    values = json.loads(point)
    return tuple(v if type(v := values[axis]) in (int, float, str) else json.dumps(v) for axis in axes)


def point_rank(point: str, axes: Sequence[str], settings: Sequence[str] = ()) -> tuple[Any, ...]:
    """Sorts points by their axis values, with numbers before text, and named settings in their given order."""
    values = zip(axes, axis_values(point, axes), strict=True)
    places = (settings.index(value) if axis == "setting" and value in settings else value for axis, value in values)
    return tuple((isinstance(place, str), place) for place in places)


def in_table_order(rows: Sequence[StoredRow], axes: list[str], meta: Mapping[str, Any]) -> list[StoredRow]:
    """Sorted, so that no table depends on the order of the work. Settings and own learners keep the study's order."""
    settings = list(meta["config"].get("sweep", {}).get("settings") or ())
    points = {point: point_rank(point, axes, settings) for point in {row.point for row in rows}}
    order = [*LEARNER_TYPES, *meta["requested"]["learners"], *sorted({row.learner for row in rows})]
    return sorted(rows, key=lambda row: (points[row.point], order.index(row.learner), row.n, row.replicate))


def build_tables(rows: list[StoredRow], axes: list[str], quantities: Mapping[str, Quantity]) -> dict[str, pd.DataFrame]:
    """runs, tasks, orders, estimates and timings, from rows that are `in_table_order`."""
    values = {point: axis_values(point, axes) for point in {row.point for row in rows}}
    keys = [(*values[row.point], row.learner, row.n, row.replicate) for row in rows]
    cells = pd.DataFrame(keys, columns=[*axes, *CELL])
    placed = sorted((each.position, name) for name, each in quantities.items() if each.position is not None)
    leading = [name for _, name in placed]
    texts = [*(name for name, each in quantities.items() if each.text), *NOTE_COLUMNS]

    runs = pd.DataFrame([_with_replay(row) for row in rows])
    for name, quantity in quantities.items():
        if quantity.signed and name in runs:
            runs[quantity.magnitude] = runs[name].abs()
    runs = runs.reindex(columns=["status", *leading, *sorted(set(runs) - {"status", *leading, *texts}), *texts])
    runs[texts] = runs[texts].astype(object).fillna("").astype(str)

    tasks = _unnest(cells, (json.loads(row.tasks) for row in rows))
    tasks["task"] = tasks.groupby(level=0).cumcount()
    first = [*axes, *CELL, "task", "p", "m", *(name for name in leading if quantities[name].leads_tasks)]
    tasks = tasks.reindex(columns=[*first, *sorted(set(tasks) - set(first))])
    estimates = _unnest(cells, (json.loads(row.estimates) for row in rows))
    fit_seconds = np.array([row.fit_seconds for row in rows], float)
    return {
        "runs": pd.concat([cells, runs], axis=1),
        "tasks": tasks.reset_index(drop=True),
        "orders": _unnest(cells, (json.loads(row.orders) for row in rows)).reset_index(drop=True),
        "estimates": estimates.reindex(columns=[*axes, *CELL, *ESTIMATE_COLUMNS]).reset_index(drop=True),
        "timings": cells.assign(seconds=[row.seconds for row in rows], fit_seconds=fit_seconds),
    }


def _with_replay(row: StoredRow) -> dict[str, Any]:
    """A row in trouble gets the command that computes it again, from inside the study's folder."""
    run = json.loads(row.run)
    if run["status"] != "ok" or run.get("violations"):
        at = [f"{axis}={json.dumps(value, ensure_ascii=False)}" for axis, value in json.loads(row.point).items()]
        cell = [f"learner={row.learner}", f"n={row.n}", f"replicate={row.replicate}"]
        run["replay"] = f"{REPLAY} . " + shlex.join([*cell, *at])
    return run


def _unnest(cells: pd.DataFrame, tables: Iterator[dict[str, list[Any]]]) -> pd.DataFrame:
    """Each cell's small table, one below the other, indexed by the cell's row number."""
    columns: dict[str, list[Any]] = {}
    owners: list[int] = []
    for owner, table in enumerate(tables):
        for name, entries in table.items():
            column = columns.setdefault(name, [])
            column.extend([np.nan] * (len(owners) - len(column)) + entries)
        owners.extend([owner] * len(next(iter(table.values()), ())))
    padded = {name: column + [np.nan] * (len(owners) - len(column)) for name, column in columns.items()}
    return cells.iloc[owners].assign(**padded)


def summarise(runs: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """Mean, standard error and count of each numeric column. A failed row has no values, so is not counted."""
    keys = [*axes, "learner", "n"]
    quantities = [name for name in runs.select_dtypes("number") if name not in {*axes, *CELL}]
    grouped = runs.astype(dict.fromkeys(quantities, float)).groupby(keys, sort=False)[quantities]
    statistics = {"mean": grouped.mean(), "se": grouped.sem(), "replicates": grouped.count()}
    index = statistics["mean"].index.to_frame(index=False)
    summary = index.loc[index.index.repeat(len(quantities))].assign(
        quantity=quantities * len(index),
        **{name: table.to_numpy().ravel() for name, table in statistics.items()},
    )
    return summary[summary["replicates"] > 0].reset_index(drop=True)


def poorly_integrated(runs: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """Where the mean integration error is not small beside the mean size of the value."""
    keys, found = [*axes, "learner", "n"], []
    for quantity in (name.removesuffix(INTEGRATION_ERROR) for name in runs if name.endswith(INTEGRATION_ERROR)):
        sizes = runs[keys].assign(value=runs[quantity].abs(), error=runs[quantity + INTEGRATION_ERROR])
        means = sizes.groupby(keys, sort=False).mean().reset_index().assign(quantity=quantity)
        found.append(means[means["error"] > np.maximum(SMALL_SHARE * means["value"], 1e-14)])
    return pd.concat(found) if found else pd.DataFrame(columns=[*keys, "value", "error", "quantity"])
