"""The built-in learners as a study sees them. Each has a `LearnerType` here and a file in conf/learner/."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mtlsim import learners
from mtlsim.config.schema import LearnerSection, StudyConfig, Tuning
from mtlsim.learners.curriculum import MAX_TASKS_FOR_EVERY_ORDER
from mtlsim.learners.joint import edges_between
from mtlsim.store.design import Learner
from mtlsim.study.learners import grids
from mtlsim.study.learners.grids import PENALTIES, Params
from mtlsim.validation import ConfigError, at_key

KERNEL = ("kernel", "gamma", "constant")
SOLVER = ("solver", "tol")


@dataclass(frozen=True)
class LearnerType:
    """What a study needs to know of an estimator, beyond scikit-learn's interface."""

    name: str  # the value of `estimator` in a learner's definition
    estimators: Mapping[str, Any] = field(default_factory=dict)  # its class under each loss that it takes
    inherits: tuple[str, ...] = ()  # the parameters that it takes from the top level of a config
    # Its candidates under `tuning`, from its parameters (defaults included) and the number of tasks.
    grid: Callable[[Params, Tuning, int], list[Params]] | None = None
    # The fields of its stored `Learner` that switch measures on.
    options: Callable[[StudyConfig, LearnerSection], Params] | None = None
    # Refuses, given the number of tasks, parameters that the estimator would take but a study cannot.
    check: Callable[[Params, LearnerSection, int], None] | None = None
    has_population: bool = False  # whether weighted integration nodes can stand for its sample
    has_decomposition: bool = False  # whether Chen and Gao's Lemma 2 splits its error
    pooled: bool = False  # whether all tasks get one function
    built_in: bool = True  # False for a class that is named by its dotted path


def _multitask_options(config: StudyConfig, section: LearnerSection) -> Params:
    return {
        "decomposition": config.decomposition or not config.sweep.train,
        "interaction": config.interaction and config.sweep.train,
    }


def _check_graph(params: Params, section: LearnerSection, tasks: int) -> None:
    if (graph := params.get("graph")) is not None:
        with at_key("graph"):
            if len(graph) != tasks or any(not isinstance(row, list) or len(row) != tasks for row in graph):
                raise ConfigError(f"must be a {tasks} × {tasks} matrix, with a row for each task")
            edges_between(graph, np.arange(tasks))


def _curriculum_options(config: StudyConfig, section: LearnerSection) -> Params:
    if section.all_orders and section.params.get("chains"):
        raise ConfigError("is for the curriculum learner with a single chain", "all_orders")
    return {"delta": config.delta, "all_orders": section.all_orders}


def _check_order(params: Params, section: LearnerSection, tasks: int) -> None:
    if section.all_orders and tasks > MAX_TASKS_FOR_EVERY_ORDER:
        raise ConfigError(f"is for at most {MAX_TASKS_FOR_EVERY_ORDER} tasks, not {tasks}", "all_orders")
    order = params.get("order", "greedy")
    if not isinstance(order, str) and sorted(order, key=str) != sorted(range(tasks), key=str):
        raise ConfigError(f"must list each of the tasks 0 to {tasks - 1} once", "order")


def _by_loss(*estimators: Any) -> dict[str, Any]:
    return {estimator.loss: estimator for estimator in estimators}


_STRUCTURED = {
    "hinge": learners.StructuredClassifier,
    "logistic": learners.StructuredClassifier,
    "squared": learners.StructuredRegressor,
}
# In the order that tables and legends give them.
_TYPES = [
    LearnerType(
        "multitask",
        _by_loss(learners.MultiTaskSVC, learners.MultiTaskLogistic, learners.MultiTaskRidge),
        inherits=(*KERNEL, *SOLVER, *PENALTIES, "coupling", "graph", "task_kernel"),
        grid=grids.costs_and_shares,
        options=_multitask_options,
        check=_check_graph,
        has_population=True,
        has_decomposition=True,
    ),
    LearnerType(
        "single",
        _by_loss(learners.SingleTaskSVC, learners.SingleTaskLogistic, learners.SingleTaskRidge),
        inherits=(*KERNEL, *SOLVER, *PENALTIES, "task_kernel"),
        grid=grids.scaled_penalties,
        has_population=True,
    ),
    LearnerType(
        "pooled",
        _by_loss(learners.PooledSVC, learners.PooledLogistic, learners.PooledRidge),
        inherits=(*KERNEL, *SOLVER, *PENALTIES),
        grid=grids.scaled_penalties,
        has_population=True,
        pooled=True,
    ),
    LearnerType(
        "curriculum",
        _by_loss(learners.CurriculumSVC),
        inherits=(*KERNEL, *SOLVER),
        grid=grids.scaled_cost,
        options=_curriculum_options,
        check=_check_order,
        has_population=True,
    ),
    LearnerType(
        "multitask_cv",
        _by_loss(learners.MultiTaskSVCCV, learners.MultiTaskLogisticCV, learners.MultiTaskRidgeCV),
        inherits=(*KERNEL, *SOLVER, "task_kernel"),
        grid=grids.own_search,
    ),
    LearnerType(
        "subspace",
        _STRUCTURED | {"hinge": learners.SubspaceSVC},
        inherits=(*KERNEL, "tol"),
        grid=partial(grids.costs_and_thresholds, penalties=["ridge"]),
    ),
    LearnerType(
        "robust",
        _STRUCTURED | {"hinge": learners.RobustMultiTaskSVC},
        inherits=(*KERNEL, *PENALTIES, "tol"),
        grid=partial(grids.costs_and_thresholds, penalties=PENALTIES),
    ),
    LearnerType(
        "online", _by_loss(learners.OnlineMultiTaskSVC), inherits=(*KERNEL, *PENALTIES), grid=grids.costs_and_shares
    ),
    LearnerType(
        "sparse",
        _STRUCTURED,
        inherits=("constant", "tol"),
        grid=partial(grids.costs_and_thresholds, penalties=["ridge"]),
    ),
    LearnerType(
        "hierarchical",
        {"logistic": learners.HierarchicalClassifier, "squared": learners.HierarchicalRegressor},
        grid=grids.no_search,
    ),
]
LEARNER_TYPES = {each.name: each for each in _TYPES}


@cache
def type_named(estimator: str, base: str | None = None) -> LearnerType:
    """The built-in of this name. A class named by its path has the abilities of `base`, and inherits nothing."""
    if estimator in LEARNER_TYPES:
        return LEARNER_TYPES[estimator]
    return replace(LEARNER_TYPES[base] if base else LearnerType(estimator), inherits=(), built_in=False)


def learner_type(spec: Learner) -> LearnerType:
    """What a stored learner can do. None of the user's code is needed to tell."""
    return type_named(spec.estimator, spec.base)
