"""The excess risk of the tasks that a study names as its target."""

from typing import Any

from mtlsim.families.integration import error, value
from mtlsim.measures.risk import excess_parts
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity


@measure(
    Quantity(
        "target_excess_risk",
        "target's excess risk",
        "the target's excess risk",
        compared=1,
        slopes=True,
        needs="target",
    ),
    scoring="integration",
    essential=True,
)
def target_risk(cell: FittedCell) -> dict[str, Any]:
    """Target tasks count equally, since one may have few points or none."""
    if cell.target is None:
        return {}
    parts = cell.once(excess_parts)[0][cell.target].mean(axis=0)
    return {"target_excess_risk": value(parts), "target_excess_risk_integration_error": error(parts)}
