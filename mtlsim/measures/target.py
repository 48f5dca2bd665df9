"""The excess risk of the tasks that a study names as its target."""

from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.measures.risk import excess_integrals
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity


def target_weights(cell: FittedCell) -> Array:
    """Target tasks count equally, since one may have few points or none."""
    named = np.bincount(cell.target or [], minlength=len(cell.p))
    return named / named.sum()


@measure(
    Quantity(
        "target_excess_risk",
        "target's excess risk",
        "the target's excess risk",
        meaning="how much more often a learner errs than the best possible rule, on the target tasks",
        compared=1,
        slopes=True,
        population="population_target_excess_risk",
        floor="target_excess_risk_floor",
        needs="target",
    ),
    scoring="integration",
    essential=True,
)
def target_risk(cell: FittedCell) -> dict[str, Any]:
    """The mean over the target's tasks."""
    if cell.target is None:
        return {}
    risk = cell.once(excess_integrals)[0].weighted(target_weights(cell))
    return {"target_excess_risk": risk.value, "target_excess_risk_integration_error": risk.error}
