"""The Bayes risk, which belongs to the tasks and not to any fit."""

from typing import Any

from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, measure
from mtlsim.study.quantities import Quantity


@measure(
    Quantity(
        "bayes_risk", "Bayes risk $U^*$", "the Bayes risk", random=False, by_task=True, leads_tasks=True, position=3
    ),
    scoring="integration",
    needs_sample=False,
    needs_fit=False,
    essential=True,
)
def bayes_risk(cell: FittedCell) -> Any:
    """Each task's least possible risk, and their mean weighted by p."""
    risks = cell.family.bayes_risks
    return PerTask(risks, float(cell.p @ risks))
