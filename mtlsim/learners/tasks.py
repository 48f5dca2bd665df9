"""The base of every estimator: it checks the parameters, reads X and y, and numbers the tasks."""

import warnings
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from mtlsim.arrays import Array, Points
from mtlsim.learners import inputs
from mtlsim.learners.parameters import INTEGER, NONE, TEXT, Allowed, ParameterError

TASK_COLUMN_ADVICE = "put the task in a column of X, and name that in task_column=..."
ROUTING_ADVICE = (
    "call sklearn.set_config(enable_metadata_routing=True), and wrap any `scoring` in mtlsim.task_scorer(...)"
)


class UnseenTaskWarning(UserWarning):
    """A prediction was asked for a task that had no training data."""


def task_columns(tasks: Array, labels: Array) -> Array:
    """Each label's position among `tasks`. An unseen one gets the position after them."""
    columns = pd.Index(tasks).get_indexer(labels)
    return np.where(columns < 0, len(tasks), columns)


class TaskEstimator(BaseEstimator):
    """An estimator whose rows belong to tasks, given by the argument `task` or by a `task_column` of X.

    Each subclass lists the values that its own parameters may take in `_allowed`.
    """

    __metadata_request__fit: ClassVar = {"task": True}
    __metadata_request__predict: ClassVar = {"task": True}
    __metadata_request__score: ClassVar = {"task": True}

    _allowed: ClassVar[dict[str, Allowed]] = {"task_column": NONE | TEXT | INTEGER}
    # What a task without data predicts with, in words; None where tasks make no difference.
    _unseen: str | None = "the zero function"

    task_column: str | int | None = None  # for pickles and subclasses that lack the parameter

    def check_parameters(self) -> None:
        """Check every parameter, without data.

        Raises
        ------
        ParameterError
            A `ValueError` and a `TypeError`, whose attribute `parameter` names the first bad one.
        """
        rules: dict[str, Allowed] = {}
        for base in reversed(type(self).__mro__):
            rules |= vars(base).get("_allowed", {})
        for name, allowed in rules.items():
            if name in vars(self) and not allowed.accepts(value := getattr(self, name)):
                message = f"The '{name}' parameter of {type(self).__name__} must be {allowed.words}. Got {value!r}."
                raise ParameterError(message, name)

    def _read(self, X: Any, y: Any, task: ArrayLike | None, *, reset: bool) -> tuple[Any, Any]:
        """The features, not yet converted, and the task labels from either source. `reset` means a new fit."""
        inputs.refuse_other_layouts(X, y)
        names_column = isinstance(task, str) and task in list(getattr(X, "columns", ()))
        if names_column and (reset or task not in self.tasks_.tolist()):
            raise ValueError(
                f"task={task!r} names a column of X, but `task` takes the labels themselves. "
                f"Use {type(self).__name__}(task_column={task!r}) and leave `task` out."
            )
        if hasattr(X, "columns"):  # a wrong name says more than the values under it, but an array's shape comes later
            validate_data(self, X, reset=reset, skip_check_array=True)
        if self.task_column is None:
            return X, task
        if task is not None:
            raise ValueError(f"The task is in X, since task_column={self.task_column!r}; do not pass `task` as well.")
        return inputs.split_off_column(X, self.task_column)

    def _labelled(self, X: Any, y: Any, task: ArrayLike | None, *, reset: bool) -> tuple[Points, Array, Any]:
        """Checked points and outcomes, and the task labels if there are any."""
        features, task = self._read(X, y, task, reset=reset)
        points = features
        if not inputs.are_ready(points, y):  # scikit-learn's checks take as long as a small fit
            points, y = check_X_y(points, y, accept_sparse="csr", dtype=np.float64, order="C", estimator=self)
            points = inputs.canonical(points)
            if max(points.max(), -points.min()) > 1e100:
                raise ValueError("X holds values above 1e100, whose squares overflow; rescale the features.")
        if not hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return points, y, task

    def _points_and_task(self, X: Any, task: ArrayLike | None = None) -> tuple[Points, Any]:
        """Checked points to predict at, and the task labels if there are any."""
        check_is_fitted(self)
        features, task = self._read(X, None, task, reset=False)
        points = check_array(features, accept_sparse="csr", dtype=np.float64, estimator=self, input_name="X")
        if not hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return inputs.canonical(points), task

    def _code_tasks(self, task: ArrayLike | None, y: Array, weight: Array) -> Array:
        """Set `tasks_`, `frequencies_` and `n_tasks_in_`, and return each row's position in `tasks_`."""
        inputs.refuse_zero_weights(weight)
        if task is None:
            self.tasks_, self.frequencies_, self.n_tasks_in_ = np.zeros(1, int), np.ones(1), 0
            return np.zeros(len(y), int)
        labels = inputs.task_labels(task, len(y))
        if isinstance(self.task_column, Integral):
            inputs.refuse_feature_as_task(labels, self.task_column)
        inputs.warn_if_not_tasks(labels, y)
        codes, names = pd.factorize(labels, sort=True)
        totals = np.bincount(codes, weight)
        self.tasks_, self.frequencies_ = names[totals > 0], totals[totals > 0] / totals.sum()
        self.n_tasks_in_ = len(names)
        # Rows of a task without weight cost nothing, so any task may hold them.
        return np.maximum(np.cumsum(totals > 0) - 1, 0)[codes]

    def _columns(self, task: ArrayLike | None, rows: int) -> Array:
        """Each row's position in `tasks_`. An unseen task gets the position after them."""
        if task is None:
            if self.n_tasks_in_ > 1 and self._unseen:
                raise ValueError(self._missing_task())
            return np.zeros(rows, int)
        labels = inputs.task_labels(task, rows)
        columns = task_columns(self.tasks_, labels)
        if self._unseen and (unseen := pd.unique(labels[columns == len(self.tasks_)]).tolist()):
            message = f"No training data for task {unseen[:5]}; predicting with {self._unseen}."
            warnings.warn(message, UnseenTaskWarning, stacklevel=4)
        return columns

    def _missing_task(self) -> str:
        message = (
            f"`task` is missing, but this {type(self).__name__} was fitted on {self.n_tasks_in_} tasks. Pass task=...; "
            "after a search, to search.best_estimator_.predict(X, task=...), since the search's own predict takes X "
            f"alone. For every scikit-learn wrapper to work, {TASK_COLUMN_ADVICE}"
        )
        if get_config()["enable_metadata_routing"]:
            return f"{message}. A scorer passes `task` on only inside mtlsim.task_scorer(...)."
        return f"{message}. To score with a separate `task`, {ROUTING_ADVICE}."


class TaskClassifierMixin(ClassifierMixin):
    """scikit-learn's mixin, with a score that takes each row's task."""

    def score(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Measure the accuracy over all rows.

        Parameters
        ----------
        X, y, task, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        return float(accuracy_score(y, self.predict(X, task), sample_weight=sample_weight))


class TaskRegressorMixin(RegressorMixin):
    """scikit-learn's mixin, with a score that takes each row's task."""

    def score(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Measure R² over all rows.

        Parameters
        ----------
        X, y, task, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        return float(r2_score(y, self.predict(X, task), sample_weight=sample_weight))
