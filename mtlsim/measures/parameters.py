"""How well a fit recovers the true weights, where the tasks have any. Intercepts do not count."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.measures.risk import linear_fit
from mtlsim.study.arguments import name_of
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure, on_target
from mtlsim.study.quantities import Quantity
from mtlsim.theory.linear import subspace_error
from mtlsim.validation import ConfigError

ZERO_WEIGHT = 1e-8  # of a task's largest weight
ROUNDING = 1e-12  # of the length of the true weights
Replaceable = partial(Quantity, best="low", replaceable=True)  # users may have measures under these names


# Each of these is measured in every task, and averaged over all tasks and over the target.
BY_TASK = (
    Replaceable(
        "parameter_error",
        r"parameter error $\|\hat w - w\|_2$",
        "the parameter error",
        meaning="the Euclidean distance from a task's fitted weights to its true ones",
        slopes=True,
        compared=-2,
    ),
    Replaceable(
        "support_recovered",
        "share of supports recovered",
        "the share of supports recovered",
        meaning="the share of fits in which exactly the right weights are nonzero",
        best="high",
    ),
    Replaceable(
        "support_true_positive_rate",
        "true positive rate",
        "the true positive rate",
        meaning="the share of the truly nonzero weights that the fit keeps",
        best="high",
    ),
    Replaceable(
        "support_false_discovery_rate",
        "false discovery rate",
        "the false discovery rate",
        meaning="the share of the fit's nonzero weights that are truly zero",
    ),
)


@measure(
    *(replace(each, by_task=True) for each in BY_TASK),
    *map(on_target, BY_TASK),
    Replaceable(
        "worst_task_parameter_error",
        "worst task's parameter error",
        "the worst task's parameter error",
        meaning="the largest distance from any task's fitted weights to its true ones",
    ),
    Replaceable(
        "subspace_error",
        r"subspace error $\sin\theta$",
        "the subspace error",
        meaning="the sine of the largest angle between the true subspace and the learned one",
    ),
)
def parameters(cell: FittedCell) -> dict[str, Any]:
    """The parameter error; with the subspace error or support recovery if the tasks have a subspace or zeros."""
    if (truth := cell.truth.get("w")) is None:
        return {}
    truth = np.broadcast_to(truth, (len(cell.p), np.shape(truth)[-1]))
    family = cell.family.linear if isinstance(cell.sample.origin, Family) else None
    weights = _fitted_weights(cell, truth.shape[1], checked=family is not None)
    found = {} if family is None or family.basis is None else _subspace(cell, family.basis, weights)
    if weights is None:
        return found
    errors, size = np.linalg.norm(weights - truth, axis=1), np.linalg.norm(truth, axis=1)
    by_task = {"parameter_error": np.where(errors <= ROUNDING * size, 0.0, errors)}
    if not truth.all():
        by_task |= zip((each.name for each in BY_TASK[1:]), _support_scores(truth != 0, weights), strict=True)
    found["worst_task_parameter_error"] = by_task["parameter_error"].max()
    if cell.target is not None:
        found |= {f"target_{name}": values[cell.target].mean() for name, values in by_task.items()}
    return found | by_task


def _fitted_weights(cell: FittedCell, count: int, checked: bool) -> Array | None:
    """A method says what its weights are. Those of a class are `checked` against its predictions, on linear tasks."""
    declared = None if cell.fit.linear is None else cell.fit.linear[0]
    if cell.spec.function and declared is not None and declared.shape[1] != count:
        cause = f"returned a coef of {declared.shape[1]} weights, but the true w has {count}"
        raise ConfigError(f"{name_of(cell.estimator)} {cause}")
    if checked and not (cell.spec.function and declared is not None):
        return None if (fit := cell.once(linear_fit)) is None else fit.weights
    return declared if declared is not None and declared.shape[1] == count else None


def _subspace(cell: FittedCell, basis: Array, weights: Array | None) -> dict[str, Any]:
    """A learner that estimates the subspace itself says so, with a row for each direction."""
    declared = getattr(cell.model, "components_", [])
    if np.ndim(declared) == 2 and np.shape(declared)[1] == cell.family.dim:
        weights = np.asarray(declared, float)[: basis.shape[1]]
    return {} if weights is None else {"subspace_error": subspace_error(basis, weights)}


def _support_scores(support: Array, weights: Array) -> Array:
    """For each task: whether the nonzero weights are the true ones, their true positive and false discovery rates."""
    sizes = np.abs(weights)
    chosen = sizes > ZERO_WEIGHT * sizes.max(axis=1, keepdims=True)
    missed, false = (support & ~chosen).sum(axis=1), (chosen & ~support).sum(axis=1)
    true_positive_rate = 1 - missed / np.maximum(support.sum(axis=1), 1)
    scores = (missed + false == 0).astype(float), true_positive_rate, false / np.maximum(chosen.sum(axis=1), 1)
    return np.where(np.isnan(weights).any(axis=1), np.nan, scores)
