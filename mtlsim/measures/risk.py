"""Risks, integrated against the true regression function; and what an estimator certifies of its own fit."""

from functools import partial
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.learners.base import KernelEstimator
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import PerTask, integrates, measure
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity
from mtlsim.theory.decomposition import CHEN_GAO_LOSSES, ROUNDING
from mtlsim.theory.linear import Coefficients, checked_coefficients
from mtlsim.theory.risks import Integral, Predictor, TaskRisks, exact_risks, integrated_risks, kernel_predictors

# These predict with `coef_` and `intercept_` alone. Checking that would cost half as much as a small fit.
KNOWN_LINEAR = frozenset(
    f"sklearn.linear_model.{name}{tuned}"
    for name in ("Ridge", "RidgeClassifier", "Lasso", "ElasticNet", "LogisticRegression")
    for tuned in ("", "CV")
) | {"sklearn.linear_model.LinearRegression"}


def linear_fit(cell: FittedCell) -> Coefficients | None:
    """Each task's fitted weights and intercept, if the tasks and the fitted functions are all linear."""
    family, fit = cell.family, cell.fit
    if family.linear is None:
        return None
    declared = None if fit.linear is None else Coefficients(*fit.linear)
    models = fit.model if isinstance(fit.model, list) else [fit.model]
    only_coefficients = cell.spec.function and not any(isinstance(each, dict) and "predict" in each for each in models)
    if fit.has_functions or (declared is not None and (only_coefficients or cell.spec.estimator in KNOWN_LINEAR)):
        return declared
    functions = [partial(cell.function, 0)] * len(family) if fit.mode == "pooled" else cell.functions
    try:
        return checked_coefficients(family, functions, declared)
    except ValueError:  # a function that is not linear may overflow, or refuse points, far from the data
        return None


def predictors(cell: FittedCell) -> list[Predictor]:
    """Each task's fitted function, with what may be assumed of it."""
    fit, sample = cell.fit, cell.sample
    if fit.has_functions:
        return kernel_predictors(fit.functions, len(cell.p))
    found = []
    for t, f in enumerate(cell.functions):
        if isinstance(fit.model[t] if fit.mode == "per_task" else fit.model, float):
            found.append(Predictor(f, "smooth"))
        else:
            seen = sample.task == t if fit.mode == "per_task" else slice(None)
            found.append(Predictor(f, "scores" if fit.smooth(t) else "labels", (sample.X[seen], sample.y[seen])))
    return found


def values_at_nodes(cell: FittedCell) -> list[Array]:
    """Each task's fitted function at the nodes of its integration rule."""
    return [each.at_nodes(rule) for each, rule in zip(cell.once(predictors), cell.family.rules, strict=True)]


def task_risks(cell: FittedCell) -> TaskRisks:
    """Each task's excess risk and excess loss."""
    if (fit := cell.once(linear_fit)) is not None:
        return exact_risks(cell.family, fit, cell.loss)
    return integrated_risks(cell.family, cell.once(predictors), cell.loss)


def _bayes_risks(cell: FittedCell) -> Integral:
    return Integral(cell.family.bayes_risks[:, None], cell.family.bayes_errors)


def target_weights(cell: FittedCell) -> Array:
    """Target tasks count equally, since one may have few points or none."""
    named = np.bincount(cell.target or [], minlength=len(cell.p))
    return named / named.sum()


@measure(
    Quantity(
        "bayes_risk",
        "Bayes risk $U^*$",
        "the Bayes risk",
        meaning="the error rate, or the mean squared error, of the best possible predictor",
        random=False,
        by_task=True,
        leads_tasks=True,
        position=3,
    ),
    applies=integrates,
    scoring="integration",
    needs_sample=False,
    needs_fit=False,
    essential=True,
)
def bayes_risk(cell: FittedCell) -> dict[str, Any]:
    """Each task's least possible risk, and their mean weighted by p."""
    risks = _bayes_risks(cell)
    mean = risks.weighted(cell.p)
    return {"bayes_risk": PerTask(risks.value, float(mean.value)), "bayes_risk_integration_error": mean.unseen}


@measure(
    Quantity(
        "gap",
        "relative duality gap",
        "the duality gap",
        meaning="the most that the fit's objective can be above its minimum, as a share of the objective",
        position=0,
    ),
    Quantity(
        "objective",
        "training objective",
        "the training objective",
        meaning="the total training loss plus the penalty, which the learner minimises",
    ),
    essential=True,
)
def certificate(cell: FittedCell) -> dict[str, Any]:
    """The objective and its relative duality gap, where one of mtlsim's estimators gives them."""
    if not isinstance(cell.model, KernelEstimator):
        return {}
    return {name: getattr(cell.model, f"{name}_") for name in ("gap", "objective") if hasattr(cell.model, f"{name}_")}


@measure(
    Quantity(
        "excess_risk",
        "excess risk $U - U^*$",
        "the excess risk",
        meaning="how far a learner's error rate, or its mean squared error, is above the best possible",
        by_task=True,
        leads_tasks=True,
        position=1,
        compared=0,
        population="population_excess_risk",
        predicted="predicted_excess_risk",
        floor="excess_risk_floor",
        best="low",
    ),
    Quantity(
        "excess_loss",
        "excess loss $E - E^*$",
        "the excess loss",
        meaning="how far the expected value of the training loss, on new points, is above the best possible",
        by_task=True,
        replaceable=True,
        best="low",
    ),
    Quantity(
        "worst_task_excess_risk",
        "worst task's excess risk",
        "the worst task's excess risk",
        meaning="the largest of the tasks' excess risks",
        floor="excess_risk_floor",  # it is at least the mean
        best="low",
    ),
    Quantity(
        "target_excess_risk",
        "target's excess risk",
        "the target's excess risk",
        meaning="how far a learner's error is above the best possible, on the target tasks",
        compared=1,
        slopes=True,
        population="population_target_excess_risk",
        floor="target_excess_risk_floor",
        needs="target",
        best="low",
    ),
    Quantity(
        "risk",
        "risk $U$",
        "the risk",
        meaning="a learner's error rate, or its mean squared error: the Bayes risk plus the excess risk",
        by_task=True,
        replaceable=True,
        best="low",
    ),
    Quantity(
        "target_risk",
        "target's risk",
        "the target's risk",
        meaning="a learner's error rate, or its mean squared error, on the target tasks",
        needs="target",
        replaceable=True,
        best="low",
    ),
    applies=integrates,
    scoring="integration",
    essential=True,
)
def risks(cell: FittedCell) -> dict[str, Any]:
    """The risk, the excess risk and the excess loss."""
    risk, loss = cell.once(task_risks)
    mean_risk, mean_loss = risk.weighted(cell.p), loss.weighted(cell.p)
    worst, worst_error = risk.largest()
    found = {
        "excess_risk": PerTask(risk.value, float(mean_risk.value)),
        "excess_risk_integration_error": PerTask(risk.error, float(mean_risk.error)),
        "excess_loss": PerTask(loss.value, float(mean_loss.value)),
        "excess_loss_integration_error": mean_loss.error,
        "worst_task_excess_risk": worst,
        "worst_task_excess_risk_integration_error": worst_error,
    }
    whole = risk + _bayes_risks(cell)
    mean = whole.weighted(cell.p)
    found |= {"risk": PerTask(whole.value, float(mean.value)), "risk_integration_error": mean.error}
    if cell.target is not None:
        for name, integral in (("target_excess_risk", risk), ("target_risk", whole)):
            target = integral.weighted(target_weights(cell))
            found |= {name: target.value, name + INTEGRATION_ERROR: target.error}
    return found


@measure(
    Quantity(
        "excess_hinge",
        "excess hinge risk",
        "the excess hinge risk",
        meaning="how far the expected hinge loss, on new points, is above the best possible",
        by_task=True,
        position=2,
        best="low",
    ),
    applies=lambda spec: integrates(spec) and spec.loss in CHEN_GAO_LOSSES,
    scoring="integration",
    essential=True,
)
def hinge_risk(cell: FittedCell) -> dict[str, Any]:
    """The excess loss under Chen and Gao's name for it. Their Theorem 3, that it bounds the excess risk, is checked."""
    risk, loss = cell.once(task_risks)
    if (risk.value > cell.loss.risk_bound(loss.value) + ROUNDING).any():
        cell.violates(["theorem3"])
    mean = loss.weighted(cell.p)
    return {"excess_hinge": PerTask(loss.value, float(mean.value)), "excess_hinge_integration_error": mean.error}
