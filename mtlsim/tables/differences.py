"""Paired differences between learners, where the replicates are splits of one table and so share their rows."""

import math

import numpy as np
import pandas as pd

from mtlsim.analysis.comparisons import all_pairs
from mtlsim.analysis.tables import CELL
from mtlsim.outcomes import BINARY, Outcome
from mtlsim.study.quantities import Quantity

OVERLAP = "split_overlap"  # a column of runs.csv: held-out over training rows
LARGEST_SIZE_SHARE = 0.8  # of the 5% chance of error, since a model is chosen at that size
MAX_CORRELATION = 0.9  # of two splits' scores


def split_differences(
    runs: pd.DataFrame,
    tasks: pd.DataFrame,
    axes: list[str],
    baseline: str,
    quantity: Quantity,
    by_task: bool = False,
    outcome: Outcome = BINARY,
    by_time: bool = False,
) -> pd.DataFrame:
    """Like `paired_differences`, but the intervals hold for all pairs of learners at once."""
    measured = replicated_scores(runs, tasks, axes, quantity, by_task, by_time)
    learners, sizes = measured["learner"].nunique(), measured["n"].nunique()
    share = np.ones(len(measured))
    if sizes > 1:
        is_largest = measured["n"] == measured["n"].max()
        share = np.where(is_largest, LARGEST_SIZE_SHARE, (1 - LARGEST_SIZE_SHARE) / (sizes - 1))
    measured["multiplicity"] = math.comb(learners, 2) / (sizes * share)

    within, is_rate = ["n", "task"] if by_task else ["n"], counts_errors(quantity, outcome)
    differences = all_pairs(measured, axes, within, baseline, quantity, is_rate)
    if is_rate or quantity.name.removeprefix("target_") == "auc":  # two shares cannot differ by more than 1
        ends = ["low", "high", "pointwise_low", "pointwise_high"]
        differences[ends] = differences[ends].clip(-1, 1)
    if by_task and len(differences):
        differences = differences.join(tasks.groupby([*axes, "task"])["task_name"].first(), on=[*axes, "task"])
    return differences


def counts_errors(quantity: Quantity, outcome: Outcome) -> bool:
    return outcome.has_classes and quantity.name.removeprefix("target_") == "risk"


def replicated_scores(
    runs: pd.DataFrame,
    tasks: pd.DataFrame,
    axes: list[str],
    quantity: Quantity,
    by_task: bool = False,
    by_time: bool = False,
) -> pd.DataFrame:
    """Each replicate's `value`, with its `overlap` with the others and the independent `units` that it rests on."""
    cell = [*axes, *CELL]
    table, keys = (tasks, [*cell, "task"]) if by_task else (runs, cell)
    sizes_behind = _sizes_behind(tasks, cell, quantity, by_task)
    scores = table[keys].assign(value=table.get(quantity.name, np.nan)).join(sizes_behind, on=keys)
    overlap = scores.join(runs.set_index(cell)[OVERLAP], on=cell)[OVERLAP]
    scores["overlap"] = shared_variance(overlap, scores["shuffled"].fillna(np.inf))
    scores = scores.dropna(subset="value")
    if not by_time:
        return scores
    # Every split holds out the same rows, so only the tasks can stand for replicates.
    name = quantity.name.removeprefix("target_")
    if by_task or name not in ("risk", "auc", "log_loss"):
        return scores.groupby([key for key in keys if key != "replicate"], as_index=False).mean().assign(replicate=0)
    own = tasks[tasks["in_target"].astype(bool)] if quantity.needs else tasks
    own = own.dropna(subset=name).merge(scores[[*cell, "units"]], on=cell)
    weight = own["held_out"] * own["p"] / own["rows"] if name != "auc" and not quantity.needs else own["p"] ** 0
    own = own.assign(value=own[name] * weight / weight.groupby([own[key] for key in cell]).transform("mean"))
    means = own.groupby([*axes, "learner", "n", "task"], as_index=False)[["value", "units"]].mean()
    return means.rename(columns={"task": "replicate"}).assign(overlap=0.0)


def shared_variance(overlap: float | pd.Series, shuffled: float | pd.Series = np.inf) -> float | pd.Series:
    """The variance of a table's score that no number of splits removes, over the variance between its splits.

    That is ρ / (1 − ρ), where ρ is the correlation of two splits' scores. With a share f of the rows held out, Nadeau
    and Bengio take ρ = f, the chance that a held-out row is held out again, which gives `overlap` itself. But where
    learners are about equal, a difference comes from pairs of a training row and a held-out row. The two may swap
    roles, so another split of a task of `shuffled` = m rows parts them with probability 2f(1 − f)·m/(m − 1).
    """
    held_out = overlap / (1 + overlap)
    parted = 2 * held_out * (1 - held_out) / (1 - 1 / np.maximum(shuffled, 2))
    # A part of a tiny task's score involves all its rows, and no split changes it. This is exact for a vote among four.
    correlation = np.clip(parted + 2.0 ** (1 - shuffled), held_out, MAX_CORRELATION)
    return correlation / (1 - correlation)


def _sizes_behind(tasks: pd.DataFrame, cell: list[str], quantity: Quantity, by_task: bool) -> pd.DataFrame:
    """For each score, the independent `units` that it rests on, and how many are `shuffled` together in a split.

    They are rows or, if whole tasks are held out, tasks. A stored study may lack them.
    """
    known = tasks.set_index([*cell, "task"]).reindex(columns=["held_out", "rows", "minority_rows", "in_target"])
    by_rows = ((known["held_out"] > 0) & (known["held_out"] < known["rows"])).groupby(cell).transform("any")
    units = known["rows"]
    if quantity.name.removeprefix("target_") == "auc":  # it knows no more than the rarer class's rows can tell
        units = known["minority_rows"]
    units = units.where(by_rows, units.clip(upper=1))
    shuffled = known["rows"].where(by_rows, known["rows"].groupby(cell).transform("count").replace(0, np.nan))
    if by_task:
        return pd.DataFrame({"units": units, "shuffled": shuffled})
    if quantity.needs:
        units = units.where(known["in_target"].astype(bool), 0)
    return pd.DataFrame({"units": units.groupby(cell).sum(min_count=1), "shuffled": shuffled.groupby(cell).mean()})
