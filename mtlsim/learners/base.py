"""What the estimators share: checking input, coding labels and tasks, and predicting."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from mtlsim.arrays import Array
from mtlsim.solvers import SOLVERS, Expansion, Kernel

POSITIVE = Interval(Real, 0, None, closed="neither")


class UnseenTaskWarning(UserWarning):
    """A prediction was asked for a task that had no training data."""


@dataclass(frozen=True)
class Training:
    """Checked training data: y is ±1, and `task` numbers the tasks that have weight."""

    X: Array
    y: Array
    task: Array
    weight: Array
    kernel: Kernel


class TaskClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier with one function for each task, and no intercept.

    Parameters shared by all the estimators
    ---------------------------------------
    kernel : "rbf", which is exp(−γ‖x − x'‖²), or "linear".
    gamma : γ, or "scale" for 1 / (d · X.var()).
    constant : added to the kernel. It stands in for an intercept, penalised by intercept² / constant.
    class_weight : None, "balanced", or a weight for each class. It multiplies `sample_weight`.
    solver : "auto", "lowrank", "dual" or "cvxopt".
    tol : the duality gap to reach, over the primal value.

    Attributes
    ----------
    classes_ : the labels; the last is the positive class, and f = 0 predicts it.
    tasks_ : the sorted labels of the tasks with data.
    frequencies_ : q, each task's share of the total weight.
    functions_ : f_t for each of `tasks_`, and last the function that an unseen task gets.
    objective_, gap_ : the primal value, and a certificate of its relative error for the exact kernel.
    """

    __metadata_request__fit: ClassVar = {"task": True}
    __metadata_request__predict: ClassVar = {"task": True}
    __metadata_request__decision_function: ClassVar = {"task": True}
    __metadata_request__score: ClassVar = {"task": True}

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({"rbf", "linear"})],
        "gamma": [POSITIVE, StrOptions({"scale"})],
        "constant": [Interval(Real, 0, None, closed="left")],
        "class_weight": [None, dict, StrOptions({"balanced"})],
        "solver": [StrOptions(set(SOLVERS))],
        "tol": [POSITIVE],
    }
    # What a task without data predicts with, in words; None where tasks make no difference.
    _unseen: ClassVar[str | None] = "the zero function, which gives the positive class"

    functions_: Expansion
    gap_: float

    def _fit(self, data: Training) -> None:
        """Set `functions_`, `objective_` and `gap_`."""
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit every task. `task` labels each row; None means one task. A weight counts as that many rows."""
        self._fit(self._training(X, y, task, sample_weight))
        if self.gap_ > self.tol:
            warnings.warn(
                f"{type(self).__name__} stopped at a duality gap of {self.gap_:.2e}, above tol={self.tol:g}. "
                "Standardise the features, regularise more, raise tol, or try another solver.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """f_t(x) for each row. `task` is a label for each row, or one label for all of them."""
        points = self._points(X)
        return self.functions_.at(points, self._columns(task, len(points)))

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """The class of each row, in its own task."""
        positive = self.decision_function(X, task) >= 0
        return self.classes_[np.where(positive, -1, 0)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """The accuracy over all rows."""
        return float(accuracy_score(y, self.predict(X, task), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "functions_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        # scikit-learn's score thresholds assume an intercept, which only the constant term provides.
        tags.classifier_tags.poor_score = not self.constant
        return tags

    def _points(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _training(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Training:
        self._validate_params()
        self.__dict__.pop("functions_", None)  # a refit that fails must not pair old functions with new labels
        points, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        if np.abs(points).max() > 1e100:
            raise ValueError("X holds values above 1e100, whose squares overflow; rescale the features.")
        self.classes_ = _classes(labels)
        positive = labels == self.classes_[-1]
        weight = _check_sample_weight(sample_weight, points, dtype=np.float64, ensure_non_negative=True)
        if self.class_weight is not None:
            weight = weight * self._class_weights(labels, positive, weight)
        if not weight.any():
            raise ValueError("Every sample weight is zero, so there is nothing to fit.")

        codes, names = pd.factorize(_task_labels(0 if task is None else task, len(points)), sort=True)
        totals = np.bincount(codes, weight)
        self.tasks_, self.frequencies_ = names[totals > 0], totals[totals > 0] / totals.sum()
        self.n_tasks_in_ = 0 if task is None else len(names)
        # Rows of a task without weight cost nothing, so any task may hold them.
        codes = np.maximum(np.cumsum(totals > 0) - 1, 0)[codes]
        kernel = Kernel(self.kernel, self._gamma(points, weight), float(self.constant))
        return Training(points, np.where(positive, 1.0, -1.0), codes, weight, kernel)

    def _class_weights(self, labels: Array, positive: Array, weight: Array) -> Array:
        if isinstance(self.class_weight, dict):
            if unknown := set(self.class_weight) - set(self.classes_.tolist()):
                raise ValueError(f"class_weight names {unknown}, but the classes are {self.classes_.tolist()}.")
            if not all(0 <= value < np.inf for value in self.class_weight.values()):
                raise ValueError("class_weight must be finite and not negative.")
            by_class = np.array([self.class_weight.get(label, 1.0) for label in self.classes_])
        elif len(np.unique(positive[weight > 0])) < 2:
            return np.ones(len(labels))
        else:
            by_class = compute_class_weight("balanced", classes=self.classes_, y=labels, sample_weight=weight)
        return np.where(positive, by_class[-1], by_class[0])

    def _gamma(self, X: Array, weight: Array) -> float:
        if self.gamma != "scale":
            return float(self.gamma)
        mean = np.average(X.mean(axis=1), weights=weight)
        variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weight)
        return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0

    def _columns(self, task: ArrayLike | None, rows: int) -> Array:
        """Each row's column of `functions_`."""
        if task is None:
            if self.n_tasks_in_ > 1 and self._unseen:
                raise ValueError(
                    f"`task` is missing, but this {type(self).__name__} was fitted on {self.n_tasks_in_} tasks. "
                    "Pass task=...; in a Pipeline, a search or cross-validation, call "
                    "sklearn.set_config(enable_metadata_routing=True) first, and score with mtlsim.task_scorer."
                )
            return np.zeros(rows, int)
        labels = _task_labels(task, rows)
        columns = pd.Index(self.tasks_).get_indexer(labels)
        if self._unseen and (columns < 0).any():
            unseen = pd.unique(labels[columns < 0]).tolist()
            message = f"No training data for task {unseen[:5]}; predicting with {self._unseen}."
            warnings.warn(message, UnseenTaskWarning, stacklevel=3)
        return np.where(columns < 0, len(self.tasks_), columns)


def _classes(labels: Array) -> Array:
    """The two classes. Labels that are all +1 or all −1 imply the other."""
    distinct = pd.unique(labels)
    if len(distinct) > 2:
        check_classification_targets(labels)
        raise ValueError(
            f"Only binary classification is supported. y has {len(distinct)} classes: {distinct[:5].tolist()}."
        )
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ValueError(f"y mixes text with other labels: {distinct.tolist()}.")
    if len(distinct) == 1 and labels.dtype.kind in "if" and abs(distinct[0]) == 1:
        return np.array([-1, 1], labels.dtype)
    return np.sort(distinct)


def _task_labels(task: ArrayLike, rows: int) -> Array:
    # A list goes through pandas, since NumPy would turn a NaN among strings into the text "nan".
    labels = np.asarray(pd.Series(task) if isinstance(task, list) and np.ndim(task) == 1 else task)
    if labels.ndim == 0:
        labels = np.full(rows, labels)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"task needs one label for each of the {rows} rows of X, but has shape {labels.shape}.")
    if pd.isna(labels).any():
        raise ValueError("task contains NaN or a missing value; every row needs a task label.")
    return labels.ravel()
