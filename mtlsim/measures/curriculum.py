"""Pentina, Sharmanska and Lampert's Theorem 1, and where a curriculum's order stands among all the orders.

The bound weights tasks equally, and is undefined if one of them has no data.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from mtlsim.families.integration import value
from mtlsim.learners.adaptive import Step
from mtlsim.measures.risk import task_risks, values_at_nodes
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import integrates, measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.risks import gibbs_risk, kernel_predictors, predictor_risks


@measure(
    Quantity("order", meaning="the order in which the tasks were learned", text=True),
    Quantity("chains", "number of chains", meaning="the number of separate sequences that the tasks were split into"),
    Quantity(
        "mean_error",
        "mean error",
        "the mean error",
        meaning="the error rate, with the tasks weighted equally",
        best="low",
    ),
    Quantity(
        "gibbs_risk",
        "Gibbs risk",
        "the Gibbs risk",
        meaning="the error rate when standard normal noise is added to the fitted weights",
        best="low",
    ),
    Quantity("bound_error", "the bound's training error", meaning="the Gibbs risk on the training points", best="low"),
    Quantity(
        "bound_complexity",
        "the bound's complexity",
        meaning="the bound's price for how far each task's function moved from the one before",
    ),
    Quantity(
        "bound_confidence",
        "the bound's confidence term",
        meaning="the bound's price for holding with high probability, for all orders at once",
    ),
    Quantity(
        "bound_rhs",
        "bound on the Gibbs risk",
        "the bound on the Gibbs risk",
        meaning="the sum of the bound's three terms, which the Gibbs risk is unlikely to exceed",
        best="low",
    ),
    Quantity(
        "error_bound",
        "bound on the mean error",
        "the bound on the mean error",
        meaning="twice the bound on the Gibbs risk, which the mean error is unlikely to exceed",
        best="low",
    ),
    Quantity(
        "bound_vacuous", "share of vacuous bounds", meaning="how often the bound on the error is 1 or more, and useless"
    ),
    Quantity("bound_exceeded", "share of exceeded bounds", meaning="how often the Gibbs risk is above its bound"),
    applies=lambda spec: integrates(spec) and spec.delta is not None,
    scoring="integration",
)
def curriculum_bound(cell: FittedCell) -> dict[str, Any]:
    """The order that was chosen, the bound in its parts, and the risks that it bounds."""
    model, kernel = cell.model, cell.fit.functions.kernel
    fitted = zip(cell.family.rules, cell.once(values_at_nodes), strict=True)
    gibbs = float(np.mean([value(gibbs_risk(rule, values, kernel)) for rule, values in fitted]))
    found = {
        "order": " | ".join(" > ".join(map(str, chain)) for chain in model.chains_),
        "chains": len(model.chains_),
        "mean_error": np.mean(cell.once(task_risks).risk.value + cell.family.bayes_risks),
        "gibbs_risk": gibbs,
    }
    if not cell.counts.all():
        return found
    bound = model.bound(cell.spec.delta, len(cell.spec.candidates) or 1)
    return found | {
        "bound_error": bound.error,
        "bound_complexity": bound.complexity,
        "bound_confidence": bound.confidence,
        "bound_rhs": bound.rhs,
        "error_bound": 2 * bound.rhs,
        "bound_vacuous": bound.vacuous,
        "bound_exceeded": gibbs > bound.rhs,
    }


@measure(
    Quantity(
        "order_quantile",
        "share of orders that are better",
        meaning="the share of all the orders of the tasks that give a lower error than the chosen one",
        best="low",
    ),
    Quantity(
        "order_correlation",
        "rank correlation of bound and error",
        meaning="how well the bound ranks the orders by their true error, from −1 to 1",
    ),
    Quantity("best_order_error", "best order", meaning="the mean error of the best order of the tasks", best="low"),
    Quantity(
        "average_order_error",
        "average order",
        meaning="the mean error, averaged over all orders of the tasks",
        best="low",
    ),
    Quantity("worst_order_error", "worst order", meaning="the mean error of the worst order of the tasks", best="low"),
    applies=lambda spec: integrates(spec) and spec.all_orders,
    scoring="integration",
)
def every_order(cell: FittedCell) -> dict[str, Any]:
    """Fills orders.csv with the bound and the true mean error of each order."""
    model, sample, family = cell.model, cell.sample, cell.family
    if not cell.counts.all():
        return {}

    @cache
    def true_error(step: Step) -> float:
        f, t = step.function, step.task
        exact = family.tasks[t].linear_risks(f.weights[0], f.intercepts[0]) if f.is_linear else None
        excess = exact[0] if exact else predictor_risks(family, t, kernel_predictors(f, 1)[0]).value[0]
        return float(excess + family.bayes_risks[t])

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
