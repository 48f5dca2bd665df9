"""The scores of a fit on a table's held-out rows: its risk, its AUC and its log loss."""

from dataclasses import replace
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.learners.scoring import auc
from mtlsim.outcomes import BINARY, Outcome
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, measure
from mtlsim.study.quantities import Quantity
from mtlsim.study.sampling import Sample

MIN_PROBABILITY = 1e-6  # otherwise one row of a class that training lacked would make the log loss infinite

RISK = Quantity(
    "risk",
    "error rate",
    "the error rate",
    by_task=True,
    leads_tasks=True,
    position=1,
    compared=0,
    best="low",
    meaning="the average error on held-out rows: 0 or 1 for a label, and the squared difference for a number",
)
TARGET_RISK = Quantity(
    "target_risk", "target's error rate", "the target's error rate", compared=1, best="low", needs="target"
)


def table_quantities(outcome: Outcome) -> dict[str, Quantity]:
    """The quantities that this outcome renames."""
    if outcome.has_classes:
        return {}
    name = outcome.risk_name
    meaning = "the average squared difference between a held-out row's outcome and its prediction"
    return {
        RISK.name: replace(RISK, label=name, phrase=f"the {name}", meaning=meaning),
        TARGET_RISK.name: replace(TARGET_RISK, label=f"target's {name}", phrase=f"the target's {name}"),
    }


@measure(
    RISK,
    Quantity(
        "auc",
        "AUC",
        "the AUC",
        best="high",
        by_task=True,
        leads_tasks=True,
        position=2,
        meaning="the chance that a positive held-out row ranks above a negative one of the same task",
    ),
    Quantity(
        "log_loss",
        "log loss",
        "the log loss",
        best="low",
        by_task=True,
        meaning="the average of minus the logarithm of the probability that a held-out row's true label was given",
        replaceable=True,
    ),
    TARGET_RISK,
    Quantity("target_auc", "target's AUC", "the target's AUC", best="high", needs="target"),
    Quantity(
        "target_log_loss", "target's log loss", "the target's log loss", best="low", needs="target", replaceable=True
    ),
    Quantity("split_overlap", "held-out rows over the others", random=False),
    scoring="held_out",
    essential=True,
)
def held_out_scores(cell: FittedCell) -> dict[str, Any]:
    """The risk and the log loss are means over rows. The AUC is the mean over the tasks that have both classes."""
    held, fit = cell.held_out, cell.fit
    scores = {"risk": mean_over_rows(held.outcome.errors(held.y, fit.values(held.X, held.task)), held)}
    if held.outcome is BINARY:
        scores["auc"] = auc_within_tasks(fit.ranking(held.X, held.task), held)
    if held.outcome.has_classes and (probabilities := fit.probabilities(held.X, held.task)) is not None:
        given = probabilities[np.arange(len(held.y)), np.maximum(held.y, 0)]  # the label -1 has the first column
        scores["log_loss"] = mean_over_rows(-np.log(np.maximum(given, MIN_PROBABILITY)), held)

    cell.row.tasks["held_out"] = held.counts.tolist()
    for name, value in cell.sample.columns.items():
        (cell.row.tasks if isinstance(value, list) else cell.row.run)[name] = value
    found: dict[str, Any] = dict(scores)
    if cell.target is not None:
        found |= {f"target_{name}": _mean_where_defined(score.values[cell.target]) for name, score in scores.items()}
        cell.row.tasks["in_target"] = [t in cell.target for t in range(len(held.p))]
    return found


def mean_over_rows(losses: Array, held: Sample) -> PerTask:
    """The weighted mean of each row's loss, in each task and overall."""
    weight = np.ones(len(losses)) if held.weight is None else held.weight
    totals, masses = (np.bincount(held.task, values, len(held.p)) for values in (weight * losses, weight))
    return PerTask(totals / np.where(masses > 0, masses, np.nan), totals.sum() / masses.sum())


def auc_within_tasks(ranking: Array, held: Sample) -> PerTask:
    """The AUC of each task, and their mean."""
    weight = np.ones(len(ranking)) if held.weight is None else held.weight
    by_task = rows_by_task(held.task, len(held.p))
    aucs = np.array([auc(ranking[rows], held.y[rows] > 0, weight[rows]) if len(rows) else np.nan for rows in by_task])
    return PerTask(aucs, _mean_where_defined(aucs))


def split_overlap() -> None:
    """Moved."""


def _mean_where_defined(values: Array) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan
