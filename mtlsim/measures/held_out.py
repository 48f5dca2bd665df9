"""The error rate and the AUC on a table's held-out rows."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from mtlsim.arrays import Array
from mtlsim.solvers.kernel import rows_by_task
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, measure
from mtlsim.study.quantities import Quantity


@measure(
    Quantity(
        "risk",
        "error rate",
        "the error rate",
        by_task=True,
        leads_tasks=True,
        position=1,
        compared=0,
        meaning="the share of held-out rows that get the wrong label",
    ),
    Quantity(
        "auc",
        "AUC",
        "the AUC",
        higher_is_better=True,
        by_task=True,
        leads_tasks=True,
        position=2,
        meaning="the chance that a positive held-out row ranks above a negative one of its task",
    ),
    Quantity("target_risk", "target's error rate", "the target's error rate", compared=1, needs="target"),
    Quantity("target_auc", "target's AUC", "the target's AUC", higher_is_better=True, needs="target"),
    Quantity("split_overlap", "held-out rows over the others", random=False),
    scoring="held_out",
    essential=True,
)
def held_out_scores(cell: FittedCell) -> dict[str, Any]:
    """The overall risk counts rows equally. The overall AUC is the mean over the tasks that have both classes."""
    held, tasks = cell.held_out, len(cell.p)
    risks, aucs = np.full(tasks, np.nan), np.full(tasks, np.nan)
    for t, rows in enumerate(rows_by_task(held.task, tasks)):
        if len(rows):
            X, positive = held.X[rows], held.y[rows] > 0
            risks[t] = np.mean((cell.fit.values(X, t) >= 0) != positive)
            aucs[t] = _auc(cell.fit.ranking(X, t), positive)
    found: dict[str, Any] = {
        "risk": PerTask(risks, np.nan_to_num(risks) @ held.counts / held.counts.sum()),
        "auc": PerTask(aucs, _mean_where_defined(aucs)),
        "split_overlap": len(held.y) / (sum(task.params["rows"] for task in cell.tasks) - len(held.y)),
    }
    if cell.target is not None:
        found["target_risk"] = _mean_where_defined(risks[cell.target])
        found["target_auc"] = _mean_where_defined(aucs[cell.target])
    cell.row.tasks |= {"task_name": [task.params["name"] for task in cell.tasks], "held_out": held.counts.tolist()}
    return found


def _auc(ranking: Array, positive: Array) -> float:
    """Mann and Whitney's statistic: `roc_auc_score` spends far longer on checks than on a task's few rows."""
    ones, zeros = int(positive.sum()), int((~positive).sum())
    if not ones or not zeros:
        return np.nan
    return float((rankdata(ranking)[positive].sum() - ones * (ones + 1) / 2) / (ones * zeros))


def _mean_where_defined(values: Array) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan
