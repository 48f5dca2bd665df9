"""Where the excess risk is heading: the population curve, the predicted curve, and the floors that can be computed."""

import json
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.config.allotment import names_in
from mtlsim.families import Family
from mtlsim.families.frequencies import Dirichlet
from mtlsim.families.integration import has_lines
from mtlsim.formula import formula
from mtlsim.measures.risk import target_weights
from mtlsim.study.fitted import FittedCell, remembered
from mtlsim.study.learners.types import learner_type
from mtlsim.study.measuring import integrates, measure
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity
from mtlsim.theory.floors import own_space_floor, pooling_floor
from mtlsim.theory.population import is_linear, kernels_of
from mtlsim.theory.risks import Computed
from mtlsim.validation import listed

FIRST_REPLICATES = 10  # that get a population problem, where each has its own
PLANE_RESOLUTION = 1.5  # from which the costly curves are computed in two dimensions
SLOW_IN_PLANE = f"in two dimensions it is slow, and waits for integration.resolution={PLANE_RESOLUTION} or more"


@measure(
    Quantity(
        "population_excess_risk",
        "population excess risk",
        "the population curve",
        meaning="the excess risk that the learner would have if its sample were replaced by the distribution itself",
        best="low",
        random=False,
    ),
    Quantity("population_reason", meaning="why there is no population curve", text=True),
    Quantity(
        "predicted_excess_risk",
        "predicted excess risk",
        "the predicted curve",
        meaning="a ridge learner's mean excess risk over samples, approximated by a formula that needs no sample",
        best="low",
        random=False,
        replaceable=True,
    ),
    Quantity(
        "pooling_floor",
        "floor of pooling",
        "the floor of pooling",
        meaning="the least excess risk of any one function for all the tasks",
        best="low",
        random=False,
    ),
    Quantity(
        "excess_risk_floor",
        "floor of the excess risk",
        "the floor of the excess risk",
        meaning="the excess risk that the learner cannot get rid of, however many points it has",
        best="low",
        random=False,
    ),
    Quantity(
        "population_target_excess_risk",
        "target's population curve",
        meaning="the population curve, on the target tasks",
        best="low",
        random=False,
    ),
    Quantity(
        "target_excess_risk_floor",
        "floor of the target's excess risk",
        meaning="the excess risk on the target tasks that the learner cannot get rid of",
        best="low",
        random=False,
    ),
    applies=lambda spec: integrates(spec) and spec.population,
    scoring="integration",
    needs_sample=False,
    outlook=True,
)
def population(cell: FittedCell) -> dict[str, Any]:
    """The learner's curves and its floor, beside the floor of any one function for all the tasks."""
    curve = _curve(cell, cell.p)
    estimates = {"population_excess_risk": curve, "excess_risk_floor": _floor(cell, cell.p)}
    if _is_pooled(cell) or not _is_late_redraw(cell):
        estimates["pooling_floor"] = _pooling_floor(cell, cell.p)
    if not curve.reason and (ridge := cell.population().ridge) is not None:
        key = ("predicted", ridge, cell.N)
        estimates["predicted_excess_risk"] = remembered(cell.family, key, lambda: ridge.predicted_risk(cell.N))
    if cell.target is not None:
        estimates["population_target_excess_risk"] = _curve(cell, target_weights(cell))
        estimates["target_excess_risk_floor"] = _floor(cell, target_weights(cell))
    found: dict[str, Any] = {"population_reason": curve.reason}
    for name, estimate in estimates.items():
        if not np.isnan(estimate.value):
            found |= {name: estimate.value, name + INTEGRATION_ERROR: estimate.error}
    return found


def _is_pooled(cell: FittedCell) -> bool:
    return cell.spec.fit == "pooled" or learner_type(cell.spec).pooled


def _is_late_redraw(cell: FittedCell) -> bool:
    return cell.replicate >= FIRST_REPLICATES and cell.setting.family.redraw


def _obstacle(cell: FittedCell) -> str:
    """Why this row's population problem is not to be solved, if anything."""
    setting = cell.setting
    if not learner_type(cell.spec).has_population:
        return "this learner declares no population problem"
    if cell.spec.candidates:
        return "the learner is tuned by cross-validation, which needs a sample"
    if cell.replicate >= FIRST_REPLICATES and (setting.family.redraw or isinstance(setting.frequencies, Dirichlet)):
        return f"each replicate has its own population, and only the first {FIRST_REPLICATES} are solved"
    if setting.family.redraw and _is_coarse_plane(cell.family) and cell.population().ridge is None:
        return SLOW_IN_PLANE
    return ""


def _curve(cell: FittedCell, weights: Array) -> Computed:
    if reason := _obstacle(cell):
        return Computed(reason=reason)
    problem = cell.population()
    if problem.ridge is None and not is_linear(problem.learner) and _is_coarse_plane(cell.family):
        return Computed(reason=SLOW_IN_PLANE)
    return remembered(cell.family, (problem, weights.tobytes()), lambda: problem.risk(weights))


def _is_coarse_plane(family: Family) -> bool:
    return family.dim == 2 and family.resolution < PLANE_RESOLUTION and any(map(has_lines, family.tasks))


def _floor(cell: FittedCell, weights: Array) -> Computed:
    """The surest of the floors that apply to this learner, with the tasks so weighted in the risk."""
    floors = []
    if _is_pooled(cell):
        floors.append(_pooling_floor(cell, weights))
    if not _obstacle(cell) and not _changes_with_size(cell):
        key = ("limit", cell.spec.estimator, cell.loss, json.dumps(cell.params), cell.p.tobytes(), weights.tobytes())
        floors.append(remembered(cell.family, key, lambda: _limit(cell, weights)))
    known = [floor for floor in floors if not floor.reason]
    return max(known, key=lambda floor: floor.value - floor.error, default=Computed())


def _limit(cell: FittedCell, weights: Array) -> Computed:
    """The excess risk that the learner tends to, if its functions are too few to reach every task's best one."""
    problem = cell.population()
    shared, *own = kernels_of(problem.learner)
    if own and own[0].is_linear and not shared.is_linear and learner_type(cell.spec).has_decomposition:
        return own_space_floor(cell.family, cell.p, own[0], cell.loss, weights)
    return problem.limit(weights)


def _pooling_floor(cell: FittedCell, weights: Array) -> Computed:
    return remembered(cell.family, ("pooling", weights.tobytes()), lambda: pooling_floor(cell.family, weights))


def _changes_with_size(cell: FittedCell) -> bool:
    """Whether the tasks, their shares or the learner's parameters move with n, so that no one problem has a limit."""
    setting, params = cell.setting, cell.params
    formulas = [text for key, text in cell.spec.params.items() if isinstance(text, str) and text != params[key]]
    return setting.moving or _shares_move(cell) or any(formula(text).names & {"n", "N"} for text in formulas)


def _shares_move(cell: FittedCell) -> bool:
    """Under `sizes`, the shares stay only if every task has the same formula, which does not use the task's number."""
    sizes = cell.setting.sizes
    return sizes is not None and (len(set(map(str, listed(sizes)))) > 1 or "t" in names_in(sizes))
