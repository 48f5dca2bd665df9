"""How well a linear predictor recovers the true weights of linear tasks. Intercepts do not count."""

from functools import partial
from typing import Any

import numpy as np

from mtlsim.measures.risk import linear_fit, target_weights
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.linear import subspace_error, support_scores

Replaceable = partial(Quantity, best="low", replaceable=True)  # users may have measures under these names


@measure(
    Replaceable(
        "parameter_error",
        r"parameter error $\|\hat w - w\|_2$",
        "the parameter error",
        meaning="the Euclidean distance from a task's fitted weights to its true ones, averaged over the tasks",
        by_task=True,
        slopes=True,
    ),
    Replaceable(
        "worst_task_parameter_error",
        "worst task's parameter error",
        "the worst task's parameter error",
        meaning="the largest distance from any task's fitted weights to its true ones",
    ),
    Replaceable(
        "target_parameter_error",
        "target's parameter error",
        "the target's parameter error",
        meaning="the distance from the fitted weights to the true ones, on the target tasks",
        needs="target",
    ),
    Replaceable(
        "subspace_error",
        r"subspace error $\sin\theta$",
        "the subspace error",
        meaning="the sine of the largest angle between the true subspace and the learned one",
    ),
    Replaceable(
        "support_recovered",
        "share of supports recovered",
        "the share of supports recovered",
        meaning="the share of tasks in which exactly the right weights are nonzero",
        best="high",
        by_task=True,
    ),
    Replaceable(
        "support_true_positive_rate",
        "true positive rate",
        "the true positive rate",
        meaning="the share of the truly nonzero weights that the fit keeps",
        best="high",
        by_task=True,
    ),
    Replaceable(
        "support_false_discovery_rate",
        "false discovery rate",
        "the false discovery rate",
        meaning="the share of the fit's nonzero weights that are truly zero",
        by_task=True,
    ),
    scoring="integration",
)
def parameters(cell: FittedCell) -> dict[str, Any]:
    """The parameter error; with the subspace error or support recovery if the tasks have a subspace or zeros."""
    truth, fit = cell.family.linear, cell.once(linear_fit)
    if truth is None:
        return {}
    found: dict[str, Any] = {}
    if truth.basis is not None:
        # A learner that estimates the subspace itself says so, with a row for each direction.
        declared = getattr(cell.model, "components_", [])
        if np.ndim(declared) == 2 and np.shape(declared)[1] == cell.family.dim:
            found["subspace_error"] = subspace_error(truth.basis, np.asarray(declared, float)[: truth.basis.shape[1]])
        elif fit is not None:
            found["subspace_error"] = subspace_error(truth.basis, fit.weights)
    if fit is None:
        return found
    errors = np.linalg.norm(fit.weights - truth.weights, axis=1)
    found |= {"parameter_error": errors, "worst_task_parameter_error": errors.max()}
    if cell.target is not None:
        found["target_parameter_error"] = target_weights(cell) @ errors
    if not truth.support.all():
        names = ("support_recovered", "support_true_positive_rate", "support_false_discovery_rate")
        found |= zip(names, support_scores(truth, fit.weights), strict=True)
    return found
