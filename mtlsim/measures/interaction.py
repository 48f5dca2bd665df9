"""How far the multi-task fit is from the single-task one with the same kernel and λ (Chen and Gao, Section 3.2.1)."""

from typing import Any

import numpy as np

from mtlsim.families.integration import value
from mtlsim.learners import SingleTaskSVC
from mtlsim.measures.risk import task_excess_risks, values_at_nodes
from mtlsim.solvers import Expansion
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.risks import differences, kernel_predictors, task_risks


@measure(
    Quantity(
        "risk_difference",
        "difference in risk",
        "the absolute difference in risk from the single-task fit",
        signed=True,
        negligible=1e-9,
    ),
    Quantity(
        "disagreement",
        "sign disagreement",
        "the sign disagreement with the single-task fit",
        negligible=1e-7,
        by_task=True,
    ),
    Quantity("l2_distance", "$L^2$ distance", "the L2 distance to the single-task fit", negligible=1e-6),
    Quantity(
        "clipped_l2_distance",
        "clipped $L^2$ distance",
        "the clipped L2 distance to the single-task fit",
        negligible=1e-6,
    ),
    Quantity("rkhs_distance", "RKHS distance", "the RKHS distance to the single-task fit", negligible=1e-3),
    applies=lambda spec: spec.interaction,
    scoring="integration",
)
def interaction(cell: FittedCell) -> dict[str, Any]:
    """Distances in risk, in sign, in L² and in the RKHS, each weighted by p."""
    params = {key: setting for key, setting in cell.params.items() if key not in ("coupling", "graph")}
    single = cell.fitter.fit(SingleTaskSVC, "with_task", params)
    cell.require(single.converged, "the single-task fit for the interaction stopped short of its tolerance")

    p, rules, shared = cell.p, list(enumerate(cell.family.rules)), cell.once(values_at_nodes)
    singles = kernel_predictors(single.functions)
    alone = [singles[t].at_nodes(rule) for t, rule in rules]
    disagreement, l2, clipped = value(np.stack([differences(rule, shared[t], alone[t]) for t, rule in rules], 1))
    risk_alone = task_risks(cell.family, singles)[0].value
    gap = Expansion.total([cell.fit.functions, single.functions.mix(-np.eye(len(p)))])
    return {
        "risk_difference": p @ (task_excess_risks(cell) - risk_alone),
        "disagreement": PerTask(disagreement, p @ disagreement),
        "l2_distance": np.sqrt(p @ l2),
        "clipped_l2_distance": np.sqrt(p @ clipped),
        "rkhs_distance": np.sqrt(np.maximum(p @ gap.gram().diagonal(), 0)),
    }
