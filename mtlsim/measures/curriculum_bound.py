"""Pentina, Sharmanska and Lampert's Theorem 1, which weights tasks equally and is undefined if one has no data."""

from typing import Any

import numpy as np

from mtlsim.families.integration import value
from mtlsim.measures.risk import task_excess_risks, values_at_nodes
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.risks import gibbs_risk


@measure(
    Quantity("order", text=True),
    Quantity("chains", "number of chains"),
    Quantity("mean_error", "mean error", "the mean error"),
    Quantity("gibbs_risk", "Gibbs risk", "the Gibbs risk"),
    Quantity("bound_error", "the bound's training error"),
    Quantity("bound_complexity", "the bound's complexity"),
    Quantity("bound_confidence", "the bound's confidence term"),
    Quantity("bound_rhs", "bound on the Gibbs risk", "the bound on the Gibbs risk"),
    Quantity("error_bound", "bound on the mean error", "the bound on the mean error"),
    Quantity("bound_vacuous", "share of vacuous bounds"),
    Quantity("bound_exceeded", "share of exceeded bounds"),
    applies=lambda spec: spec.delta is not None,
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
        "mean_error": np.mean(task_excess_risks(cell) + cell.family.bayes_risks),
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
