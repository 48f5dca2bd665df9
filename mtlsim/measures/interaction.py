"""How far the multi-task fit is from the single-task one with the same kernel and λ (Chen and Gao, Section 3.2.1)."""

from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families.integration import value
from mtlsim.measures.risk import linear_fit, task_risks, values_at_nodes
from mtlsim.solvers import Expansion
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, integrates, measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.linear import Coefficients, linear_differences
from mtlsim.theory.risks import differences, exact_risks, integrated_risks, kernel_predictors


@measure(
    Quantity(
        "risk_difference",
        "difference in risk",
        "the absolute difference in risk from the single-task fit",
        meaning="the multi-task fit's risk less the single-task fit's",
        signed=True,
    ),
    Quantity(
        "disagreement",
        "sign disagreement",
        "the sign disagreement with the single-task fit",
        meaning="the share of new points to which the multi-task and single-task fits give different labels",
        negligible=1e-7,
        by_task=True,
    ),
    Quantity(
        "l2_distance",
        "$L^2$ distance",
        "the L2 distance to the single-task fit",
        meaning="the root mean square difference between the multi-task and single-task functions",
    ),
    Quantity(
        "clipped_l2_distance",
        "clipped $L^2$ distance",
        "the clipped L2 distance to the single-task fit",
        meaning="the root mean square difference between the two functions, after both are limited to [−1, 1]",
        negligible=1e-6,
    ),
    Quantity(
        "rkhs_distance",
        "RKHS distance",
        "the RKHS distance to the single-task fit",
        meaning="the distance between the two functions in the kernel's own norm, which the penalty uses",
    ),
    applies=lambda spec: integrates(spec) and spec.interaction,
    scoring="integration",
)
def interaction(cell: FittedCell) -> dict[str, Any]:
    """Distances in risk, in sign, in L² and in the kernel's norm, each weighted by p."""
    if not cell.fit.has_functions:
        return {}
    single, p = cell.fitter.single_task_twin(cell.fit), cell.p
    cell.require(single.converged, "the single-task fit for the interaction stopped short of its tolerance")
    risks_alone, (disagreement, l2, clipped) = _risks_and_differences(cell, single.functions)
    found = {"risk_difference": p @ (cell.once(task_risks).risk.value - risks_alone), "l2_distance": np.sqrt(p @ l2)}
    if cell.family.outcome.has_classes:
        found["disagreement"] = PerTask(disagreement, p @ disagreement)
        found["clipped_l2_distance"] = np.sqrt(p @ clipped)
    if single.functions.own is None:  # two kernels have no one norm
        negated = Expansion(single.functions.kernel, single.functions.centres, -single.functions.coef)
        norms = Expansion.total([cell.fit.functions, negated]).squared_norms()
        found["rkhs_distance"] = np.sqrt(np.maximum(p @ norms, 0))
    unit = np.sqrt(cell.family.scale)  # of the outcome
    roundings = {"risk_difference": 1e-9 * unit**2, "l2_distance": 1e-6 * unit, "rkhs_distance": 1e-3 * unit}
    for name, rounding in roundings.items():
        if abs(found.get(name, np.inf)) <= rounding:  # what the solvers leave between two equal fits
            found[name] = 0.0
    return found


def _risks_and_differences(cell: FittedCell, single: Expansion) -> tuple[Array, Array]:
    """Each task's single-task excess risk, and the three `differences` between the two fits."""
    family = cell.family
    if (fit := cell.once(linear_fit)) is not None:
        other = Coefficients(single.weights, single.intercepts)
        return exact_risks(family, other, cell.loss).risk.value, linear_differences(family, fit, other)
    singles = kernel_predictors(single, len(family))
    by_task = zip(family.rules, cell.once(values_at_nodes), singles, strict=True)
    found = [differences(rule, shared, alone.at_nodes(rule)) for rule, shared, alone in by_task]
    return integrated_risks(family, singles, cell.loss).risk.value, value(np.stack(found, 1))
