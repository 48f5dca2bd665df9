"""What the built-in estimators certify of their own fit."""

from typing import Any

from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity


@measure(
    Quantity("gap", "relative duality gap", "the duality gap", position=0),
    Quantity("objective", "training objective", "the training objective"),
    essential=True,
)
def certificate(cell: FittedCell) -> dict[str, Any]:
    """The objective and its relative duality gap, where the estimator gives them."""
    if not cell.fit.built_in:
        return {}
    return {name: getattr(cell.model, f"{name}_") for name in ("gap", "objective") if hasattr(cell.model, f"{name}_")}
