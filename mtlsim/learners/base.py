"""The bases of the kernel estimators, which learn one function for each task: classifiers and regressors."""

import warnings
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mtlsim.arrays import Array, Points
from mtlsim.kernels import KERNELS, Kernel, make_kernel
from mtlsim.learners import inputs
from mtlsim.learners.parameters import CALLABLE, NONE, NOT_NEGATIVE, POSITIVE, WEIGHT_BY_CLASS, ParameterError, one_of
from mtlsim.learners.tasks import TaskClassifierMixin, TaskEstimator, TaskRegressorMixin
from mtlsim.learners.training import ClassFunctions, Training, class_probabilities
from mtlsim.losses import get_loss
from mtlsim.solvers import SOLVERS, Expansion, check_solver


class KernelEstimator(TaskEstimator):
    """Minimises a loss plus a penalty over one function for each task, in a kernel's Hilbert space.

    A subclass implements `_fit`, and names in `learner` the study's learner whose abilities it has.
    """

    _allowed: ClassVar = {
        "kernel": one_of(["rbf", "linear"]) | CALLABLE,
        "task_kernel": NONE | one_of(KERNELS) | CALLABLE,
        "gamma": POSITIVE | one_of(["scale"]),
        "constant": NOT_NEGATIVE,
        "solver": one_of(SOLVERS),
        "tol": POSITIVE,
    }

    learner: ClassVar[str | None] = None
    loss: str
    task_kernel: Any = None  # for pickles and subclasses that lack the parameter
    offset_ = 0.0  # added to every function
    functions_: Any
    objective_: float
    gap_: float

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
            Each row's class or, for a regressor, its outcome.
        task : array-like of shape (n_rows,), optional
            Each row's task. Without it or a `task_column`, there is one task.
        sample_weight : array-like of shape (n_rows,), optional
            A weight counts as that many rows.

        Returns
        -------
        self
        """
        self._fit_outcome(self._training(X, y, task, sample_weight))
        self._warn_if_short()
        return self

    def functions_for(self, tasks: int) -> Expansion:
        """Give the fitted function of each task, where the tasks' labels are the numbers from 0.

        Parameters
        ----------
        tasks : int
            How many tasks there are. One that had no data gets the function of an unseen task.

        Returns
        -------
        Expansion
        """
        columns = np.full(tasks, len(self.tasks_))
        columns[self.tasks_] = np.arange(len(self.tasks_))
        return self.functions_.select(columns)

    def check_parameters(self) -> None:
        """Check every parameter, without data, and raise a `ParameterError` for the first bad one."""
        super().check_parameters()
        try:
            check_solver(getattr(self, "solver", "auto"), get_loss(self.loss))
        except ValueError as error:
            raise ParameterError(f"The 'solver' parameter of {type(self).__name__}: {error}", "solver") from None

    @property
    def coef_(self) -> Array:
        """With a linear kernel, the weights: a row for each of `tasks_`, and no column for the `task_column`."""
        weights = self._linear_functions().weights[:-1]
        if self.task_column not in (None, -1, self.n_features_in_ - 1) and not hasattr(self, "feature_names_in_"):
            raise ValueError(
                "coef_ has no entry for the task column, so a feature selector would match it with the wrong columns "
                "of this array. Put the task in the last column, use a DataFrame, or pass task=... to fit."
            )
        return weights

    @property
    def intercept_(self) -> Array:
        """With a linear kernel, the intercept of each of `tasks_`. It is 0 unless `constant` is positive."""
        return self._linear_functions().intercepts[:-1] + self.offset_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "functions_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _population_obstacle(self) -> str:
        """Why a fit to the distribution itself is not defined, or else nothing."""
        return ""

    def _fits_per_task(self, tasks: int) -> float:
        """How often one fit solves for each task, on average."""
        return 1

    def _has_fixed_cost(self) -> bool:
        """Whether the data's total weight against the penalty stays the same as N grows."""
        return False

    def _linear_functions(self) -> Expansion:
        check_is_fitted(self)
        if not self.functions_.is_linear:
            raise AttributeError("coef_ and intercept_ exist only with kernel='linear'.")
        return self.functions_

    def _fit(self, data: Training) -> None:
        """Set `functions_`, `objective_` and `gap_`, for a y of one column."""
        raise NotImplementedError

    def _fit_outcome(self, data: Training) -> None:
        self._fit(data)

    def _code_outcome(self, y: Array, weight: Array) -> tuple[Array, Array]:
        """y as the loss takes it, and the rows' weights in the loss."""
        raise NotImplementedError

    def _training(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Training:
        self.check_parameters()
        for name in ("functions_", "estimators_"):  # a refit that fails must not pair old functions with new labels
            self.__dict__.pop(name, None)
        points, outcome, task = self._labelled(X, y, task, reset=True)
        given_weight = inputs.row_weights(sample_weight, len(outcome))
        coded, weight = self._code_outcome(outcome, given_weight)
        codes = self._code_tasks(task, outcome, weight)
        kernel, task_kernel = self._kernels(self._gamma(points, weight))
        return Training(points, coded, codes, weight, kernel, given_weight, self.loss, task_kernel)

    def _gamma(self, X: Points, weight: Array) -> float:
        return inputs.scaled_gamma(X, weight) if self.gamma == "scale" else float(self.gamma)

    def _kernels(self, gamma: float) -> tuple[Kernel, Kernel | None]:
        """The kernel, and that of the tasks' own parts, if one is given. A `Kernel` there has its own constant."""
        kernel, own = make_kernel(self.kernel, gamma, self.constant), self.task_kernel
        if own is not None and not isinstance(own, Kernel):
            own = make_kernel(own, gamma, self.constant)
        return kernel, own

    def _values(self, X: ArrayLike, task: ArrayLike | None) -> Array:
        points, task = self._points_and_task(X, task)
        return self.functions_.at(points, self._columns(task, points.shape[0])) + self.offset_

    def _warn_if_short(self) -> None:
        if self.gap_ > self.tol:
            other_solver = ", or try another solver" if "solver" in vars(self) else ""
            warnings.warn(
                f"{type(self).__name__} stopped at a duality gap of {self.gap_:.2e}, above tol={self.tol:g}. "
                f"Standardise the features, regularise more, raise tol{other_solver}.",
                ConvergenceWarning,
                stacklevel=3,
            )


class TaskClassifier(TaskClassifierMixin, KernelEstimator):
    """The base of the kernel classifiers, which learn one function for each task.

    Attributes
    ----------
    classes_ : ndarray
        The labels. Of two, the last is the positive class, and f = 0 predicts it.
    tasks_ : ndarray
        The sorted labels of the tasks with data.
    frequencies_ : ndarray
        q, each task's fraction of the total weight.
    functions_ : Expansion
        f_t for each of `tasks_`, and last the function that an unseen task gets.
    objective_, gap_ : float
        The value of the objective, and the duality gap, which bounds that value's relative error.
    estimators_ : list
        With several classes, the binary fit of each against the rest. `objective_` is then their sum.
    n_features_in_, feature_names_in_
        The columns of X, with the task column.
    """

    __metadata_request__decision_function: ClassVar = {"task": True}
    __metadata_request__predict_proba: ClassVar = {"task": True}

    _allowed: ClassVar = {"class_weight": NONE | one_of(["balanced"]) | WEIGHT_BY_CLASS}
    _several_classes: ClassVar[bool] = False

    loss = "hinge"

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
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, values of 0 and above mean `classes_[-1]`. With more, the largest column wins.
        """
        return self._values(X, task)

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
        return self._decide(self.decision_function(X, task))

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Estimate each class's probability. Only the logistic loss gives probabilities.

        Parameters
        ----------
        X, task
            As for `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        values = self.decision_function(X, task)
        return class_probabilities(values) if len(self.classes_) > 1 else np.ones((len(values), 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._several_classes
        # scikit-learn's score thresholds assume an intercept, which only the constant term provides.
        tags.classifier_tags.poor_score = not self.constant
        return tags

    def _decide(self, values: Array) -> Array:
        positions = np.where(values >= 0, -1, 0) if values.ndim == 1 else values.argmax(axis=1)
        return self.classes_[positions]

    def _code_outcome(self, y: Array, weight: Array) -> tuple[Array, Array]:
        self.classes_ = inputs.sorted_classes(y) if self._several_classes else inputs.two_classes(y)
        members = y[:, None] == self.classes_ if len(self.classes_) > 2 else y == self.classes_[-1]
        return np.where(members, 1.0, -1.0), weight * inputs.class_weights(self.class_weight, self.classes_, y, weight)

    def _fit_outcome(self, data: Training) -> None:
        if data.y.ndim == 1:
            self._fit(data)
            return
        estimators = []
        for problem in data.one_against_rest():
            binary = copy(self)
            binary.classes_ = np.array([False, True])
            binary._fit(problem)
            estimators.append(binary)
        self.estimators_ = estimators
        self.functions_ = ClassFunctions([each.functions_ for each in estimators])
        self.objective_ = sum(each.objective_ for each in estimators)
        self.gap_ = max(each.gap_ for each in estimators)


class TaskRegressor(TaskRegressorMixin, KernelEstimator):
    """The base of the kernel regressors, which learn one function for each task under the squared loss.

    Attributes
    ----------
    tasks_, frequencies_, functions_, objective_, gap_, n_features_in_, feature_names_in_
        As for every `~mtlsim.learners.base.TaskClassifier`.
    """

    loss = "squared"

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Predict each row's outcome in its own task.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            Points, with the columns that `fit` saw.
        task : array-like of shape (n_rows,) or one label, optional
            Each row's task, unless there is a `task_column` or only one task.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._values(X, task)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = not self.constant
        return tags

    def _decide(self, values: Array) -> Array:
        return values + self.offset_

    def _code_outcome(self, y: Array, weight: Array) -> tuple[Array, Array]:
        return inputs.numbers(y), weight


class SharedFunctionMixin(KernelEstimator):
    """For learners whose tasks have a function in common, which an unseen task gets."""

    _unseen: str | None = "the shared function f_0"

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
        return self.functions_(points, len(self.tasks_)) + self.offset_
