"""Excess risks, integrated against the known posterior."""

from typing import Any

from mtlsim.arrays import Array
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.decomposition import theorem3_holds
from mtlsim.theory.risks import Integral, Predictor, kernel_predictors, task_risks


def predictors(cell: FittedCell) -> list[Predictor]:
    """Each task's fitted function, with what may be assumed of it."""
    fit, sample = cell.fit, cell.sample
    if fit.built_in and fit.mode == "with_task":
        return kernel_predictors(fit.functions)
    found = []
    for t, f in enumerate(cell.functions):
        if isinstance(fit.model[t] if fit.mode == "per_task" else fit.model, float):
            found.append(Predictor(f, "linear"))
        else:
            seen = sample.task == t if fit.mode == "per_task" else slice(None)
            found.append(Predictor(f, "scores" if fit.smooth(t) else "labels", (sample.X[seen], sample.y[seen])))
    return found


def values_at_nodes(cell: FittedCell) -> list[Array]:
    """Each task's fitted function at the nodes of its integration rule."""
    return [each.at_nodes(rule) for each, rule in zip(cell.once(predictors), cell.family.rules, strict=True)]


def excess_integrals(cell: FittedCell) -> tuple[Integral, Integral]:
    """Each task's excess risk, and its excess hinge risk."""
    return task_risks(cell.family, cell.once(predictors))


def task_excess_risks(cell: FittedCell) -> Array:
    """Each task's excess risk."""
    return cell.once(excess_integrals)[0].value


@measure(
    Quantity(
        "excess_risk",
        "excess risk $U - U^*$",
        "the excess risk",
        meaning="how much more often a learner errs than the best possible rule",
        by_task=True,
        leads_tasks=True,
        position=1,
        compared=0,
        population="population_excess_risk",
        floor="excess_risk_floor",
    ),
    Quantity("excess_hinge", "excess hinge risk", "the excess hinge risk", by_task=True, position=2),
    # The worst task's risk is at least the mean, so it has that floor too.
    Quantity(
        "worst_task_excess_risk", "worst task's excess risk", "the worst task's excess risk", floor="excess_risk_floor"
    ),
    scoring="integration",
    essential=True,
)
def risks(cell: FittedCell) -> dict[str, Any]:
    """The excess misclassification and hinge risks, with Theorem 3's inequality between them checked."""
    risk, hinge = cell.once(excess_integrals)
    if not theorem3_holds(risk.value, hinge.value):
        cell.violates(["theorem3"])
    mean_risk, mean_hinge = risk.weighted(cell.p), hinge.weighted(cell.p)
    worst, worst_error = risk.largest()
    return {
        "excess_risk": PerTask(risk.value, float(mean_risk.value)),
        "excess_risk_integration_error": PerTask(risk.error, float(mean_risk.error)),
        "excess_hinge": PerTask(hinge.value, float(mean_hinge.value)),
        "excess_hinge_integration_error": mean_hinge.error,
        "worst_task_excess_risk": worst,
        "worst_task_excess_risk_integration_error": worst_error,
    }
