"""Excess risks, integrated against the known posterior."""

from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families.integration import error, value
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.decomposition import theorem3_holds
from mtlsim.theory.risks import excess_risks


def values_at_nodes(cell: FittedCell) -> list[Array]:
    """Each task's fitted function at the nodes of its integration rule."""
    return [cell.fit.values(rule.points, t) for t, rule in enumerate(cell.family.rules)]


def excess_parts(cell: FittedCell) -> Array:
    """Excess risk and excess hinge risk, by task and by part."""
    values, rules = cell.once(values_at_nodes), enumerate(cell.family.rules)
    return np.stack([excess_risks(rule, values[t], cell.fit.smooth(t)) for t, rule in rules], axis=1)


def task_excess_risks(cell: FittedCell) -> Array:
    """Each task's excess risk."""
    return value(cell.once(excess_parts)[0])


@measure(
    Quantity("excess_risk", "excess risk $U - U^*$", "the excess risk", by_task=True, position=1, compared=0),
    Quantity("excess_hinge", "excess hinge risk", "the excess hinge risk", position=2),
    Quantity("worst_task_excess_risk", "worst task's excess risk", "the worst task's excess risk"),
    scoring="integration",
    essential=True,
)
def risks(cell: FittedCell) -> dict[str, Any]:
    """The excess misclassification and hinge risks, with Theorem 3's inequality between them checked."""
    p, (risk, hinge) = cell.p, cell.once(excess_parts)
    if not theorem3_holds(value(risk), value(hinge)):
        cell.violates(["theorem3"])
    return {
        "excess_risk": PerTask(value(risk), float(value(p @ risk))),
        "excess_risk_integration_error": PerTask(error(risk), float(error(p @ risk))),
        "excess_hinge": PerTask(value(hinge), float(value(p @ hinge))),
        "excess_hinge_integration_error": error(p @ hinge),
        "worst_task_excess_risk": value(risk)[p > 0].max(),
    }
