"""From stored rows to the tables of runs, tasks and orders, and their summary."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.study.estimators import BUILT_IN

CELL = ["learner", "n", "replicate"]
RUN_COLUMNS = [
    *("status", "gap", "excess_risk", "excess_hinge", "bayes_risk"),
    *("sample_error", "regularization_error", "frequency_error"),
]
TEXT_COLUMNS = ["order", "tuned", "violations", "message", "replay"]
TASK_COLUMNS = ["task", "p", "m", "excess_risk", "bayes_risk"]
SIGNED = ("sample_error", "frequency_error", "risk_difference")
REPLAY = "python -m mtlsim.replay"
INTEGRATION = "_integration_error"
SMALL_SHARE = 0.1  # an integration error above this share of the value is reported


def learner_rank(name: str) -> tuple[int, str]:
    return [*BUILT_IN, name].index(name), name


def axis_values(point: str, axes: Sequence[str]) -> tuple[Any, ...]:
    """A point's values as table cells; anything but a number or text is shown as JSON."""
    values = json.loads(point)
    return tuple(v if type(v := values[axis]) in (int, float, str) else json.dumps(v) for axis in axes)


def point_rank(point: str, axes: Sequence[str]) -> tuple[Any, ...]:
    return tuple((isinstance(value, str), value) for value in axis_values(point, axes))


def build_tables(rows: list[tuple[Any, ...]], axes: list[str]) -> dict[str, pd.DataFrame]:
    """runs, tasks, orders and timings. Neither rows nor columns depend on the order of the work."""
    points = {row[0] for row in rows}
    ranks, values = {p: point_rank(p, axes) for p in points}, {p: axis_values(p, axes) for p in points}
    rows.sort(key=lambda row: (ranks[row[0]], learner_rank(row[1]), row[2], row[3]))
    cells = pd.DataFrame([(*values[row[0]], *row[1:4]) for row in rows], columns=[*axes, *CELL])

    runs = pd.DataFrame([_with_replay(json.loads(row[5]), *row[:4]) for row in rows])
    for name in set(SIGNED) & set(runs):
        runs[f"abs_{name}"] = runs[name].abs()
    runs = runs.reindex(columns=[*RUN_COLUMNS, *sorted(set(runs) - {*RUN_COLUMNS, *TEXT_COLUMNS}), *TEXT_COLUMNS])
    runs[TEXT_COLUMNS] = runs[TEXT_COLUMNS].astype(object).fillna("").astype(str)

    tasks = _unnest(cells, (json.loads(row[6]) for row in rows))
    tasks["task"] = tasks.groupby(level=0).cumcount()
    first = [*axes, *CELL, *TASK_COLUMNS]
    tasks = tasks.reindex(columns=[*first, *sorted(set(tasks) - set(first))])
    return {
        "runs": pd.concat([cells, runs], axis=1),
        "tasks": tasks.reset_index(drop=True),
        "orders": _unnest(cells, (json.loads(row[7]) for row in rows)).reset_index(drop=True),
        "timings": cells.assign(seconds=[row[4] for row in rows]),
    }


def _with_replay(run: dict[str, Any], point: str, learner: str, n: int, replicate: int) -> dict[str, Any]:
    """A row in trouble gets the command that computes it again, from inside the study's folder."""
    if run["status"] != "ok" or run.get("violations"):
        at = [f"{axis}={json.dumps(value, ensure_ascii=False)}" for axis, value in json.loads(point).items()]
        run["replay"] = f"{REPLAY} . " + shlex.join([f"learner={learner}", f"n={n}", f"replicate={replicate}", *at])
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
    quantities = [name for name in runs if name not in {*axes, *CELL, "status", *TEXT_COLUMNS}]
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
    for quantity in (name.removesuffix(INTEGRATION) for name in runs if name.endswith(INTEGRATION)):
        sizes = runs[keys].assign(value=runs[quantity].abs(), error=runs[quantity + INTEGRATION])
        means = sizes.groupby(keys, sort=False).mean().reset_index().assign(quantity=quantity)
        found.append(means[means["error"] > np.maximum(SMALL_SHARE * means["value"], 1e-14)])
    return pd.concat(found) if found else pd.DataFrame(columns=[*keys, "value", "error", "quantity"])
