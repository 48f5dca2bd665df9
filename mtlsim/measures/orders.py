"""Where a curriculum's own order stands among all the orders of its tasks."""

from functools import cache
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from mtlsim.learners.adaptive import Step
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.risks import kernel_predictors, predictor_risks


@measure(
    Quantity("order_quantile", "share of orders that are better"),
    Quantity("order_correlation", "rank correlation of bound and error"),
    Quantity("best_order_error", "best order"),
    Quantity("average_order_error", "average order"),
    Quantity("worst_order_error", "worst order"),
    applies=lambda spec: spec.all_orders,
    scoring="integration",
)
def every_order(cell: FittedCell) -> dict[str, Any]:
    """Fills orders.csv with the bound and the true mean error of each order."""
    model, sample, family = cell.model, cell.sample, cell.family
    if not cell.counts.all():
        return {}

    @cache
    def true_error(step: Step) -> float:
        risks = predictor_risks(family, step.task, kernel_predictors(step.function)[0])
        return float(risks.value[0] + family.bayes_risks[step.task])

    orders = list(model.every_order(sample.X, sample.y, sample.task))
    errors = np.array([np.mean([true_error(step) for step in steps]) for steps in orders])
    grid_size = len(cell.spec.candidates) or 1
    bounds = np.array([2 * model.bound(cell.spec.delta, grid_size, steps).rhs for steps in orders])
    chosen = [[step.task for step in steps] == model.order_ for steps in orders]
    cell.row.orders = {
        "order": [" > ".join(str(step.task) for step in steps) for steps in orders],
        "error_bound": bounds.tolist(),
        "mean_error": errors.tolist(),
        "chosen": chosen,
    }
    converged = all(step.gap <= model.tol for steps in orders for step in steps)
    cell.require(converged, "a step of some order stopped short of its tolerance")
    own, varied = errors[chosen.index(True)], np.ptp(errors) > 0 and np.ptp(bounds) > 0
    return {
        "order_quantile": np.mean(errors < own) + np.mean(errors == own) / 2,
        "order_correlation": spearmanr(bounds, errors).statistic if varied else np.nan,
        "best_order_error": errors.min(),
        "average_order_error": errors.mean(),
        "worst_order_error": errors.max(),
    }
