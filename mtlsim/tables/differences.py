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
) -> pd.DataFrame:
    """Like `paired_differences`, for replicates that are random splits of one table.

    The intervals allow for the rows that the splits share, and for how few rows a score rests on. They hold for all
    pairs of learners at once, so also for the pairs of the one that turns out best.
    """
    cell, within = [*axes, *CELL], ["n", "task"] if by_task else ["n"]
    table = tasks if by_task else runs
    measured = table[[*cell, *within[1:]]].assign(value=table[quantity.name])
    sizes_behind = _sizes_behind(tasks, cell, quantity, by_task)
    measured = measured.join(runs.set_index(cell)[OVERLAP], on=cell).join(sizes_behind, on=sizes_behind.index.names)
    measured["overlap"] = shared_variance(measured[OVERLAP], measured["shuffled"].fillna(np.inf))
    measured = measured.dropna(subset="value")

    learners, sizes = measured["learner"].nunique(), measured["n"].nunique()
    share = np.ones(len(measured))
    if sizes > 1:
        is_largest = measured["n"] == measured["n"].max()
        share = np.where(is_largest, LARGEST_SIZE_SHARE, (1 - LARGEST_SIZE_SHARE) / (sizes - 1))
    measured["multiplicity"] = math.comb(learners, 2) / (sizes * share)

    score = quantity.name.removeprefix("target_")
    counts_errors = outcome.has_classes and score == "risk"
    differences = all_pairs(measured, axes, within, baseline, quantity, counts_errors)
    if counts_errors or score == "auc":  # two shares cannot differ by more than 1
        ends = ["low", "high", "pointwise_low", "pointwise_high"]
        differences[ends] = differences[ends].clip(-1, 1)
    if by_task and len(differences):
        differences = differences.join(tasks.groupby([*axes, "task"])["task_name"].first(), on=[*axes, "task"])
    return differences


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

    They are rows or, if whole tasks are held out, tasks. Studies from before version 0.3 did not record them.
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
