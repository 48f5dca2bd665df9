"""What the estimators share: checking input, coding labels and tasks, and predicting."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from mtlsim.arrays import Array, Points, dense
from mtlsim.learners import inputs
from mtlsim.learners.parameters import (
    INTEGER,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    TEXT,
    WEIGHT_BY_CLASS,
    Allowed,
    ParameterError,
    one_of,
)
from mtlsim.learners.scoring import ROUTING_ADVICE, TASK_COLUMN_ADVICE, refuse_scoring_without_task
from mtlsim.solvers import SOLVERS, Expansion, Kernel

SOLVER_PARAMETERS = {"solver": one_of(SOLVERS), "tol": POSITIVE}
MERGE_ROWS, MERGE_ENTRIES = 2000, 200_000


class UnseenTaskWarning(UserWarning):
    """A prediction was asked for a task that had no training data."""


@dataclass(frozen=True)
class Training:
    """Checked training data: y is ±1, `task` numbers the tasks that have weight, and X is dense or CSR.

    `weight` is `sample_weight` times the weight of the row's class.
    """

    X: Points
    y: Array
    task: Array
    weight: Array
    kernel: Kernel
    sample_weight: Array

    def distinct(self) -> "Training":
        """The rows that have weight, sorted by task. In a small problem, repeats merge and the order is canonical.

        Weights and repeated rows then give the same fit to rounding, and not just to the tolerance.
        """
        rows = np.flatnonzero(self.weight)
        if len(rows) > MERGE_ROWS or len(rows) * self.X.shape[1] > MERGE_ENTRIES:
            rows = rows[np.argsort(self.task[rows], kind="stable")]
            first = group = np.arange(len(rows))
        else:
            table = np.column_stack([self.task[rows], self.y[rows], dense(self.X[rows])])
            _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
        weight, given = (np.bincount(group.ravel(), column[rows]) for column in (self.weight, self.sample_weight))
        rows = rows[first]
        return Training(self.X[rows], self.y[rows], self.task[rows], weight, self.kernel, given)


def task_columns(tasks: Array, labels: Array) -> Array:
    """Each label's position among `tasks`. An unseen one gets the position after them."""
    columns = pd.Index(tasks).get_indexer(labels)
    return np.where(columns < 0, len(tasks), columns)


class TaskClassifier(ClassifierMixin, BaseEstimator):
    """The base of the estimators: a binary classifier with one function for each task.

    A subclass takes at least `kernel`, `gamma`, `constant`, `class_weight` and `task_column`, lists what its own
    parameters may be in `_allowed`, and implements `_fit`.

    Attributes
    ----------
    classes_ : ndarray
        The labels. The last is the positive class, and f = 0 predicts it.
    tasks_ : ndarray
        The sorted labels of the tasks with data.
    frequencies_ : ndarray
        q, each task's share of the total weight.
    functions_ : Expansion
        f_t for each of `tasks_`, and last the function that an unseen task gets.
    objective_, gap_ : float
        The primal value, and a certificate of its relative error for the exact kernel.
    n_features_in_, feature_names_in_
        The columns of X, with the task column.
    """

    __metadata_request__fit: ClassVar = {"task": True}
    __metadata_request__predict: ClassVar = {"task": True}
    __metadata_request__decision_function: ClassVar = {"task": True}
    __metadata_request__score: ClassVar = {"task": True}

    _allowed: ClassVar[dict[str, Allowed]] = {
        "kernel": one_of(["rbf", "linear"]),
        "gamma": POSITIVE | one_of(["scale"]),
        "constant": NOT_NEGATIVE,
        "class_weight": NONE | one_of(["balanced"]) | WEIGHT_BY_CLASS,
        "task_column": NONE | TEXT | INTEGER,
    }
    # What a task without data predicts with, in words; None where tasks make no difference.
    _unseen: ClassVar[str | None] = "the zero function, which gives the positive class"

    task_column: str | int | None = None  # for pickles and subclasses that lack the parameter
    functions_: Expansion
    gap_: float

    def _fit(self, data: Training) -> None:
        """Set `functions_`, `objective_` and `gap_`."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        """Check every parameter, without data.

        Raises
        ------
        ParameterError
            A `ValueError` and a `TypeError`, whose attribute `parameter` names the first bad one.
        """
        for name, allowed in self._allowed.items():
            value = getattr(self, name)
            if not allowed.accepts(value):
                message = f"The '{name}' parameter of {type(self).__name__} must be {allowed.words}. Got {value!r}."
                raise ParameterError(message, name)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit every task.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The points of all tasks, with the `task_column` if there is one.
        y : array-like of shape (n_rows,)
            Labels of two classes.
        task : array-like of shape (n_rows,), optional
            Each row's task. Without it or a `task_column`, there is one task.
        sample_weight : array-like of shape (n_rows,), optional
            A weight counts as that many rows.

        Returns
        -------
        self
        """
        self._fit(self._training(X, y, task, sample_weight))
        self._warn_if_short()
        return self

    def _warn_if_short(self) -> None:
        if self.gap_ > self.tol:
            other_solver = ", or try another solver" if hasattr(self, "solver") else ""
            warnings.warn(
                f"{type(self).__name__} stopped at a duality gap of {self.gap_:.2e}, above tol={self.tol:g}. "
                f"Standardise the features, regularise more, raise tol{other_solver}.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def decision_function(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Evaluate each row's own function f_t.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            Points, with the columns that `fit` saw.
        task : array-like of shape (n_rows,) or one label, optional
            Each row's task, unless there is a `task_column` or only one task.

        Returns
        -------
        ndarray of shape (n_rows,)
            Values of 0 and above mean `classes_[-1]`.
        """
        points, task = self._points_and_task(X, task)
        return self.functions_.at(points, self._columns(task, points.shape[0]))

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Classify each row in its own task.

        Parameters
        ----------
        X, task
            As for `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        positive = self.decision_function(X, task) >= 0
        return self.classes_[np.where(positive, -1, 0)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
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

    @property
    def coef_(self) -> Array:
        """With a linear kernel, the weights: a row for each of `tasks_`, and no column for the `task_column`."""
        return self._linear_functions().weights[:-1]

    @property
    def intercept_(self) -> Array:
        """With a linear kernel, the intercept of each of `tasks_`. It is 0 unless `constant` is positive."""
        return self._linear_functions().intercepts[:-1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "functions_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        # scikit-learn's score thresholds assume an intercept, which only the constant term provides.
        tags.classifier_tags.poor_score = not self.constant
        return tags

    def _linear_functions(self) -> Expansion:
        check_is_fitted(self)
        if self.functions_.kernel.name != "linear":
            raise AttributeError("coef_ and intercept_ exist only with kernel='linear'.")
        return self.functions_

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
        """Checked points and their labels, and the task labels if there are any."""
        features, task = self._read(X, y, task, reset=reset)
        points, labels = check_X_y(features, y, accept_sparse="csr", dtype=np.float64, order="C", estimator=self)
        if not hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if max(points.max(), -points.min()) > 1e100:
            raise ValueError("X holds values above 1e100, whose squares overflow; rescale the features.")
        return points, labels, task

    def _points_and_task(self, X: Any, task: ArrayLike | None = None) -> tuple[Points, Any]:
        check_is_fitted(self)
        features, task = self._read(X, None, task, reset=False)
        points = check_array(features, accept_sparse="csr", dtype=np.float64, estimator=self, input_name="X")
        if not hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return points, task

    def _training(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Training:
        self.check_parameters()
        self.__dict__.pop("functions_", None)  # a refit that fails must not pair old functions with new labels
        points, labels, task = self._labelled(X, y, task, reset=True)
        self.classes_ = inputs.two_classes(labels)
        positive = labels == self.classes_[-1]
        given_weight, weight = self._weights(sample_weight, labels, self.classes_)

        task_labels = inputs.task_labels(0 if task is None else task, len(labels))
        inputs.warn_if_not_tasks(task_labels, positive)
        codes, names = pd.factorize(task_labels, sort=True)
        totals = np.bincount(codes, weight)
        self.tasks_, self.frequencies_ = names[totals > 0], totals[totals > 0] / totals.sum()
        self.n_tasks_in_ = 0 if task is None else len(names)
        if self.n_tasks_in_ > 1 and self._unseen:
            refuse_scoring_without_task()
        # Rows of a task without weight cost nothing, so any task may hold them.
        codes = np.maximum(np.cumsum(totals > 0) - 1, 0)[codes]
        signs = np.where(positive, 1.0, -1.0)
        return Training(points, signs, codes, weight, self._kernel(points, weight), given_weight)

    def _weights(self, sample_weight: ArrayLike | None, labels: Array, classes: Array) -> tuple[Array, Array]:
        """The rows' weights as given, and with their classes' weights."""
        given = inputs.row_weights(sample_weight, len(labels))
        weight = given * inputs.class_weights(self.class_weight, classes, labels, given)
        if not weight.any():
            raise ValueError("Every sample weight is zero, so there is nothing to fit.")
        return given, weight

    def _kernel(self, X: Points, weight: Array) -> Kernel:
        gamma = inputs.scaled_gamma(X, weight) if self.gamma == "scale" else float(self.gamma)
        return Kernel(self.kernel, gamma, float(self.constant))

    def _columns(self, task: ArrayLike | None, rows: int) -> Array:
        """Each row's column of `functions_`."""
        if task is None:
            if self.n_tasks_in_ > 1 and self._unseen:
                raise ValueError(self._missing_task())
            return np.zeros(rows, int)
        labels = inputs.task_labels(task, rows)
        columns = task_columns(self.tasks_, labels)
        if self._unseen and (unseen := pd.unique(labels[columns == len(self.tasks_)]).tolist()):
            message = f"No training data for task {unseen[:5]}; predicting with {self._unseen}."
            warnings.warn(message, UnseenTaskWarning, stacklevel=3)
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


class SharingClassifier(TaskClassifier):
    """For learners whose tasks have a function in common, which an unseen task gets."""

    _unseen: ClassVar[str | None] = "the shared function f_0"

    def shared_function(self, X: ArrayLike) -> Array:
        """Evaluate f_0. Under printed Eq. (7) or a graph, it is the frequency-weighted mean of the f_t.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            Points, with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        points, _ = self._points_and_task(X)
        return self.functions_(points, len(self.tasks_))
