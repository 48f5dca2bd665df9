"""A learner's population curve: its excess risk at size N, with the distribution in place of the sample.

The fit is to nodes, and its boundary depends on where they fall. So it is made several times, on different
nodes, and the disagreement between those fits is the main part of the stated error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.families.integration import Rule, has_lines, training_rule
from mtlsim.learners import CurriculumSVC
from mtlsim.learners.base import TaskClassifier
from mtlsim.learners.curriculum import CRITERIA
from mtlsim.solvers import Expansion
from mtlsim.theory.population import MARGINS, fit_to_nodes, functions_by_task
from mtlsim.theory.risks import NEGLIGIBLE, Integral, kernel_predictors, task_risks

# The boundary is far more sensitive than the objective, so the solver is asked for more than it must certify.
TOLERANCE, LARGEST_GAP = 1e-8, 1e-4
LINE_RESOLUTION, PIECES, MOST_FITS, AGREEMENT = 0.5, 4, 7, 0.03  # one dimension
PLANE_RESOLUTIONS = (0.28, 0.38, 0.5)
SEGMENTS_PER_WIDTH = 1 / 48  # the resolution that gives a line four segments in each width of the kernel
MOST_WORK = 1e10  # for one fit, in nodes times squared features: a few seconds


@dataclass(frozen=True)
class Estimate:
    """A number with its integration error, or else the reason that there is none.

    Parameters
    ----------
    value, error : float
        NaN if there is no number.
    reason : str
        Why not, or empty.
    """

    value: float = np.nan
    error: float = np.nan
    reason: str = ""


class _Unresolved(Exception):  # noqa: N818
    """Its text is the reason."""


def population_risk(family: Family, p: Array, n: int, learner: TaskClassifier) -> Estimate:
    """The excess risk of the learner's own problem at size N, with the sample replaced by the distribution.

    Parameters
    ----------
    family : Family
        The tasks.
    p : ndarray
        Their frequencies.
    n : int
        The total size N.
    learner : TaskClassifier
        An estimator that takes a sample weight for that many rows. It is not changed.

    Returns
    -------
    Estimate
        Empty, with a reason, where the risk cannot be resolved.
    """
    learner = clone(learner).set_params(solver="lowrank", tol=TOLERANCE)
    try:
        risk, error = _estimate(family, p, n, learner)
    except _Unresolved as reason:
        return Estimate(reason=str(reason))
    if error >= risk and error > 10 * NEGLIGIBLE:
        return Estimate(reason="its integration error is as large as its value; raise integration.resolution")
    return Estimate(risk, error)


def _estimate(family: Family, p: Array, n: int, learner: TaskClassifier) -> tuple[float, float]:
    if isinstance(learner, CurriculumSVC) and np.size(learner.C) > 1:
        raise _Unresolved("C is chosen by cross-validation, which needs a sample")
    continuous = [task for task in family.tasks if task.atoms() is None]
    if continuous and family.dim > 2:
        raise _Unresolved("above two dimensions, no affordable set of nodes can stand for the distribution")
    if not all(has_lines(task) for task in continuous):
        raise _Unresolved("the tasks can only be sampled")

    if not continuous:
        risks = [_fit(family, _nodes(family, 1, learner), p, n, learner)[1]]
    elif family.dim == 1:
        risks = list(_refined_fits(family, p, n, learner))[-3:]
    else:
        node_sets = [_nodes(family, resolution, learner) for resolution in PLANE_RESOLUTIONS]
        risks = [_fit(family, rules, p, n, learner)[1] for rules in node_sets]
    # Along one line each fit improves much on the last. In the plane, they improve slowly and unevenly.
    safety = 1 if family.dim == 1 else 2
    return float(risks[-1].value), safety * _spread(risks) + float(risks[-1].error)


def _refined_fits(family: Family, p: Array, n: int, learner: TaskClassifier) -> Iterator[Integral]:
    """The risks of fits on ever finer nodes where the last one met the margin, until three agree."""
    widths = _kernel_widths(family, learner).max()
    rules, risks = _nodes(family, max(LINE_RESOLUTION, SEGMENTS_PER_WIDTH * widths), learner), []
    for _ in range(MOST_FITS):
        functions, risk = _fit(family, rules, p, n, learner)
        yield risk
        risks.append(risk)
        if len(risks) >= 3 and _spread(risks[-3:]) <= AGREEMENT * risk.value + NEGLIGIBLE:
            return
        rules = [rule.refined(functions(rule.points, t), MARGINS, PIECES) for t, rule in enumerate(rules)]


def _spread(risks: list[Integral]) -> float:
    return float(max(abs(risk.value - risks[-1].value) for risk in risks))


def _fit(family: Family, rules: list[Rule], p: Array, n: int, learner: TaskClassifier) -> tuple[Expansion, Integral]:
    model = fit_to_nodes(learner, rules, p, n)
    if model.gap_ > LARGEST_GAP:
        raise _Unresolved("N magnifies rounding errors beyond what the solver can certify")
    functions = functions_by_task(model, len(family))
    return functions, task_risks(family, kernel_predictors(functions))[0].weighted(p)


def _nodes(family: Family, resolution: float, learner: TaskClassifier) -> list[Rule]:
    """Nodes for every task, unless fitting to them would take too long. No clock is read, so runs agree."""
    features = np.prod(8 + 3 * _kernel_widths(family, learner)) if learner.kernel == "rbf" else family.dim
    searches = isinstance(learner, CurriculumSVC) and str(learner.order) in CRITERIA
    passes = (len(family) + 1) / 2 if searches else 1
    rules: list[Rule] = []
    nodes = 0
    for t, task in enumerate(family.tasks):
        rules.append(training_rule(task, resolution * family.resolution, 0, t))
        nodes += len(rules[-1].eta)
        # The constant stands for the work on a node that does not grow with the features.
        if passes * nodes * (min(features, nodes) ** 2 + 2e4) > MOST_WORK * family.resolution**4:
            raise _Unresolved("it is too costly for so many tasks or so narrow a kernel; raise integration.resolution")
    return rules


def _kernel_widths(family: Family, learner: TaskClassifier) -> Array:
    """The extent of the tasks along each axis, in widths 1/√γ of the kernel."""
    windows = np.array([task.window() for task in family.tasks])
    extent = windows[:, 1].max(axis=0) - windows[:, 0].min(axis=0)
    if learner.kernel != "rbf":
        return np.zeros(family.dim)
    # `scale` makes the kernel about as wide as a standard deviation.
    return np.full(family.dim, 6.0) if learner.gamma == "scale" else extent * np.sqrt(float(learner.gamma))
