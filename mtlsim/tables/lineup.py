"""The learners that `compare` tries on a table, and the pipeline that it saves for the best of them."""

import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mtlsim.learners.inputs import TaskLabelsWarning
from mtlsim.learners.tasks import UnseenTaskWarning
from mtlsim.outcomes import BINARY
from mtlsim.tables.table import MAX_CATEGORIES, Table

EXACT_ROWS = 2000  # beyond this, Nyström features keep the time proportional to the rows
MIN_COMPONENTS = 128
MAX_SLOPE_ENTRIES = 2_000_000  # tasks × features²; beyond this, the hierarchical model's tasks share their slopes
COSTS = [0.03, 0.3, 3.0, 30.0]
FULL_COST_ROWS = 15_000  # beyond this, an SVM's costs fall as 1 / rows, or its time would grow faster than the rows
SHARES = {"single": [0.0], "pooled": [1.0], "shared": [0.25, 0.6, 0.9]}
SEARCH = {"cv": 3, "tol": 1e-3}
SVM = "mtlsim.MultiTaskSVCCV"


@dataclass(frozen=True)
class Candidate:
    """One learner. If it has `components`, it is fitted to that many Nyström features."""

    label: str
    estimator: str
    params: dict[str, Any]
    components: int | None = None
    uses_task: bool = True

    def definition(self, table: Table) -> dict[str, Any]:
        """Its section of a study's config."""
        if not self.uses_task:
            return {"estimator": self.estimator, "label": self.label, "fit": "pooled"}
        if not self.components:
            return {"estimator": self.estimator, "label": self.label, "params": self.params}
        inner = {"_target_": self.estimator, **self.params}
        params = {"estimator": inner, "components": self.components, "gamma": table.gamma}
        return {"estimator": "mtlsim.tables.models.OnNystroemFeatures", "label": self.label, "params": params}

    def fitted_pipeline(self, table: Table, seed: int) -> Pipeline:
        """From rows with the table's columns to predictions in its own labels, fitted to all of its rows."""
        columns = table.columns
        parts = [("features", table.encoder(len(table.y), seed, self.components), list(columns.features))]
        if self.uses_task:
            parts.append(("task", "passthrough", [columns.task]))
        kind = pkgutil.resolve_name("mtlsim.tables.models.CalibratedSVCCV" if self.estimator == SVM else self.estimator)
        model = kind(**self.params, task_column=-1) if self.uses_task else kind()
        fitted = Pipeline([("encode", ColumnTransformer(parts).set_output(transform="pandas")), ("model", model)])
        groups = {"model__groups": table.groups_of(slice(None))} if has_fit_parameter(model, "groups") else {}
        with ignoring_tiny_tasks(), config_context(enable_metadata_routing=False):
            fitted.fit(table.rows, table.labels.as_given, model__sample_weight=table.weight, **groups)
        return Pipeline([("columns", columns), *fitted.steps])


@contextmanager
def ignoring_tiny_tasks() -> Iterator[None]:
    """An estimator's warnings about tasks of a row or two are meant for those who call it themselves."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenTaskWarning)
        warnings.simplefilter("ignore", TaskLabelsWarning)
        yield


def candidates(table: Table, score: str) -> dict[str, Candidate]:
    """Every learner that suits the table, by name. The last is the reference, which ignores the features."""
    kind = "Classifier" if table.outcome.has_classes else "Regressor"
    found = _kernel_methods(table, score)
    found["hierarchical"] = Candidate("Hierarchical", f"mtlsim.Hierarchical{kind}", _hierarchical_params(table))
    found["boosting"] = Candidate("Gradient boosting", f"mtlsim.tables.models.Boosting{kind}", {})
    name, label = ("majority", "Commoner label") if table.outcome.has_classes else ("mean", "Overall mean")
    found[name] = Candidate(label, f"sklearn.dummy.Dummy{kind}", {}, uses_task=False)
    return found


def _kernel_methods(table: Table, score: str) -> dict[str, Candidate]:
    """Three learners that differ only in how much they may share."""
    components = max(MIN_COMPONENTS, 2 * len(table.columns.features)) if len(table.y) > EXACT_ROWS else None
    params: dict[str, Any] = {"Cs": COSTS, "kernel": "linear" if components else "rbf", **SEARCH}
    if score == "auc":
        params |= {"class_weight": "balanced", "scoring": "roc_auc"}
    if table.outcome is BINARY and score != "log_loss":
        estimator = SVM
    else:
        estimator = "mtlsim.MultiTaskLogisticCV" if table.outcome.has_classes else "mtlsim.MultiTaskRidgeCV"
    if table.spec.components:  # the table's own encoding makes them
        components = None
    elif estimator == SVM and len(table.y) > FULL_COST_ROWS:
        params["Cs"] = [cost * FULL_COST_ROWS / len(table.y) for cost in COSTS]
    labels = {"single": "Single-task", "pooled": "Pooled", "shared": "Shared"}
    if table.spec.hold_out_tasks:  # a model for each task has none for a new one
        del labels["single"]
    return {
        name: Candidate(label, estimator, params | {"shares": SHARES[name]}, components)
        for name, label in labels.items()
    }


def _hierarchical_params(table: Table) -> dict[str, Any]:
    """The defaults, unless the tasks have too many slopes between them."""
    levels = [len(table.columns.levels_[name]) for name in table.columns.features if name in table.columns.levels_]
    features = len(table.columns.numeric_) + int(np.minimum(levels, MAX_CATEGORIES).sum())
    return {"own": ["constant", "rbf"]} if len(table) * features**2 > MAX_SLOPE_ENTRIES else {}
