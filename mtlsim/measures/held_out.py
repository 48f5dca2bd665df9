"""The scores of a fit on held-out rows: a generator's test set, or part of a table."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.learners.scoring import auc
from mtlsim.outcomes import BINARY, Outcome
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.study.fitted import FittedCell
from mtlsim.study.learners.fit import Fit
from mtlsim.study.measuring import PerTask, measure, on_target
from mtlsim.study.quantities import Quantity
from mtlsim.study.sampling import Sample

ROUNDING = 1e-24  # of the mean squared outcome
MIN_PROBABILITY = 1e-6  # otherwise one row of a class that training lacked would make the log loss infinite

SCORES = (
    Quantity(
        "risk",
        "error rate",
        "the error rate",
        meaning="the average error on held-out rows: 0 or 1 for a label, and the squared difference for a number",
        leads_tasks=True,
        position=1,
        compared=0,
        best="low",
    ),
    Quantity(
        "excess_risk",
        "excess risk",
        "the excess risk",
        meaning="how far a learner's error on the test points is above that of their true means",
        compared=2,
        best="low",
    ),
    Quantity(
        "auc",
        "AUC",
        "the AUC",
        meaning="the chance that a positive held-out row ranks above a negative one of the same task",
        leads_tasks=True,
        position=2,
        best="high",
    ),
    Quantity(
        "log_loss",
        "log loss",
        "the log loss",
        meaning="the average of minus the logarithm of the probability that a held-out row's true label was given",
        replaceable=True,
        best="low",
    ),
)
TEST_ERRORS = [
    Quantity(f"{each.name}_se", phrase=f"the standard error of the {each.name.replace('_', ' ')}", replaceable=True)
    for each in SCORES[:2]
]


@measure(
    *(replace(each, by_task=True) for each in SCORES),
    *TEST_ERRORS,
    *map(on_target, (*SCORES, *TEST_ERRORS)),
    Quantity("split_overlap", "held-out rows over the others", random=False),
    scoring="held_out",
    essential=True,
)
def held_out_scores(cell: FittedCell) -> dict[str, Any]:
    """The risk and the log loss are means over rows. The AUC is the mean over the tasks that have both classes."""
    if (held := cell.sample.held_out) is None:
        return {}
    cell.row.tasks["held_out"] = held.counts.tolist()
    for name, value in cell.sample.columns.items():
        (cell.row.tasks if isinstance(value, list) else cell.row.run)[name] = value
    losses = _losses(cell.fit.values(held.X, held.task), held, cell.sample)
    scores = {name: mean_over_rows(each, held) for name, each in losses.items()}
    if held.outcome.has_classes and _has_outcomes(held):
        scores |= _scores_of_labels(cell.fit, held)
    found: dict[str, Any] = dict(scores)
    if cell.target is not None:
        found |= {f"target_{name}": _mean_where_defined(score.values[cell.target]) for name, score in scores.items()}
        cell.row.tasks["in_target"] = [t in cell.target for t in range(len(held.p))]
    for name, each in losses.items() if held.given else ():  # a table's rows are not drawn anew
        found[f"{name}_se"] = _standard_error(each)
        if cell.target is not None:
            errors = [_standard_error(each[held.task == t]) for t in cell.target if held.counts[t]]
            found[f"target_{name}_se"] = math.hypot(*errors) / len(errors) if errors else np.nan
    return found


def _has_outcomes(held: Sample) -> bool:
    """A generator's test set may give only their means."""
    return not held.given or "y" in held.given


def _losses(values: Array, held: Sample, training: Sample) -> dict[str, Array]:
    """Each row's share of the risk, if its outcome is known, and of the excess risk, if its mean is."""
    losses = {"risk": _errors(held.outcome, held.y, values)} if _has_outcomes(held) else {}
    if (mean := held.given.get("mean")) is not None and held.outcome is BINARY:
        margin = 2 * mean - 1 if training.has_zero_one_labels else mean  # 2η − 1
        losses["excess_risk"] = np.abs(margin) * BINARY.errors(BINARY.decide(margin), values)
    elif mean is not None:
        losses["excess_risk"] = _errors(held.outcome, mean, values)
    return losses


def _errors(outcome: Outcome, y: Array, values: Array) -> Array:
    """An error that is only rounding, on the scale of y, is 0."""
    errors = outcome.errors(y, values)
    return np.where(errors <= ROUNDING * np.vdot(y, y) / len(y), 0.0, errors)


def _scores_of_labels(fit: Fit, held: Sample) -> dict[str, PerTask]:
    scores = {"auc": auc_within_tasks(fit.ranking(held.X, held.task), held)} if held.outcome is BINARY else {}
    if (probabilities := fit.probabilities(held.X, held.task)) is not None:
        given = probabilities[np.arange(len(held.y)), np.maximum(held.y, 0)]  # the label -1 has the first column
        scores["log_loss"] = mean_over_rows(-np.log(np.maximum(given, MIN_PROBABILITY)), held)
    return scores


def _standard_error(losses: Array) -> float:
    size = len(losses)
    deviations = losses - losses.sum() / size
    return math.sqrt(deviations @ deviations / (size * (size - 1))) if size > 1 else math.nan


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


def _mean_where_defined(values: Array) -> float:
    defined = [value for value in values.tolist() if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan
