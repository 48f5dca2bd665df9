"""Simulation studies of multi-task learning, and the estimators that they use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtlsim.api import Study, load_study, merge_studies, run_study
    from mtlsim.estimates import Estimate
    from mtlsim.learners import (
        CurriculumSVC,
        HierarchicalClassifier,
        HierarchicalRegressor,
        MultiTaskLogistic,
        MultiTaskLogisticCV,
        MultiTaskRidge,
        MultiTaskRidgeCV,
        MultiTaskSVC,
        MultiTaskSVCCV,
        OnlineMultiTaskSVC,
        ParameterError,
        PooledLogistic,
        PooledRidge,
        PooledSVC,
        RobustMultiTaskSVC,
        SingleTaskLogistic,
        SingleTaskRidge,
        SingleTaskSVC,
        StructuredClassifier,
        StructuredRegressor,
        SubspaceSVC,
        UnseenTaskWarning,
        lambdas_for,
        task_scorer,
    )
    from mtlsim.search.api import run_search
    from mtlsim.simulated_table import sample_table
    from mtlsim.study.fitted import FittedCell
    from mtlsim.study.measuring import PerTask, measure
    from mtlsim.study.quantities import Quantity
    from mtlsim.tables.comparison import compare_table
    from mtlsim.tables.reading import read_table
    from mtlsim.validation import ConfigError

__all__ = [
    "ConfigError",
    "CurriculumSVC",
    "Estimate",
    "FittedCell",
    "HierarchicalClassifier",
    "HierarchicalRegressor",
    "MultiTaskLogistic",
    "MultiTaskLogisticCV",
    "MultiTaskRidge",
    "MultiTaskRidgeCV",
    "MultiTaskSVC",
    "MultiTaskSVCCV",
    "OnlineMultiTaskSVC",
    "ParameterError",
    "PerTask",
    "PooledLogistic",
    "PooledRidge",
    "PooledSVC",
    "Quantity",
    "RobustMultiTaskSVC",
    "SingleTaskLogistic",
    "SingleTaskRidge",
    "SingleTaskSVC",
    "StructuredClassifier",
    "StructuredRegressor",
    "Study",
    "SubspaceSVC",
    "UnseenTaskWarning",
    "compare_table",
    "lambdas_for",
    "load_study",
    "measure",
    "merge_studies",
    "read_table",
    "run_search",
    "run_study",
    "sample_table",
    "task_scorer",
]

# Where the public names are, from the quickest to import.
_MODULES = (
    *("validation", "estimates", "learners", "study.measuring", "api"),
    *("search.api", "simulated_table", "tables.reading", "tables.comparison"),
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that a worker or a user of the estimators never loads Hydra or matplotlib."""
    if name in __all__:
        for module in _MODULES:
            if hasattr(found := import_module(f"mtlsim.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'mtlsim' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
