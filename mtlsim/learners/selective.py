"""The learners that choose what to share: a subspace, a few features, or one function for the tasks that agree."""

from typing import Any, ClassVar

import numpy as np

from mtlsim.arrays import Array
from mtlsim.learners.base import KernelEstimator, SharedFunctionMixin, TaskClassifier, TaskRegressor
from mtlsim.learners.parameters import NOT_NEGATIVE, POSITIVE, ParameterError, documented, one_of
from mtlsim.learners.path import Objective, fit_objective
from mtlsim.learners.training import Training
from mtlsim.losses import LOSSES
from mtlsim.solvers import SharedSparsity, SparseDeviations, TraceNorm

STRUCTURES = ("subspace", "robust", "sparse")
# What one penalty or another reports, and a refit under a different one must not leave behind.
REPORTS = ("singular_values_", "rank_", "deviations_", "outliers_", "feature_norms_", "support_")


class StructuredModel(KernelEstimator):
    """Any loss, plus a penalty whose threshold μ sets parts of the solution to exactly zero."""

    _allowed: ClassVar = {
        "penalty": one_of(STRUCTURES),
        "mu": NOT_NEGATIVE,
        "ridge": POSITIVE,
        "lambda1": POSITIVE,
        "lambda2": POSITIVE,
    }

    penalty: str
    solver = "auto"

    def check_parameters(self) -> None:
        """Check every parameter, without data, and raise a `ParameterError` for the first bad one."""
        super().check_parameters()
        if self.penalty == "sparse" and self.kernel != "linear":
            message = f"The 'kernel' parameter of {type(self).__name__} must be 'linear' to select features."
            raise ParameterError(f"{message} Got {self.kernel!r}.", "kernel")

    @property
    def components_(self) -> Array:
        """Under the subspace penalty with a linear kernel, an orthonormal basis, the most used direction first."""
        rank = self.rank_
        return np.linalg.svd(self._linear_functions().weights[:-1], full_matrices=False).Vh[:rank]

    def _fit_outcome(self, data: Training) -> None:
        for name in REPORTS:
            self.__dict__.pop(name, None)
        self._unseen = SharedFunctionMixin._unseen if self.penalty == "robust" else KernelEstimator._unseen
        super()._fit_outcome(data)

    def _fit(self, data: Training) -> None:
        if self.penalty == "subspace":
            sizes = self._solve(data, TraceNorm(float(self.ridge), float(self.mu)))
            self.singular_values_ = sizes[sizes > 0]
            self.rank_ = len(self.singular_values_)
        elif self.penalty == "robust":
            penalty = SparseDeviations(self.frequencies_, float(self.lambda1), float(self.lambda2), float(self.mu))
            self.deviations_ = self._solve(data, penalty)
            self.outliers_ = self.tasks_[self.deviations_ > 0]
        else:
            sizes = self._solve(data, SharedSparsity(float(self.ridge), float(self.mu)))
            self.feature_norms_ = sizes[: data.X.shape[1]]  # without the intercept's
            self.support_ = self.feature_norms_ > 0

    def _solve(self, data: Training, penalty: Any) -> Array:
        """Fit, and return the sizes of the parts that the penalty sums."""
        return np.asarray(fit_objective(self, Objective(data.task, penalty), data).sizes)


@documented()
class StructuredRegressor(StructuredModel, SharedFunctionMixin, TaskRegressor):
    """Least squares for related tasks, with a penalty that learns what they have in common.

    It minimises Σ_i (y_i − f_{t_i}(x_i))² plus one of these, where q holds the task frequencies::

        subspace   ridge Σ_t ‖f_t‖² + μ Σ_k σ_k, with σ_k the singular values of (f_1 … f_T)
        sparse     ridge Σ_t ‖w_t‖² + μ Σ_j ‖W_j‖, with W_j feature j's weights in all the tasks
        robust     λ2 ‖f_0‖² + λ1 Σ_t q_t ‖g_t‖² + μ Σ_t √q_t ‖g_t‖, with f_t = f_0 + g_t

    Parameters
    ----------
    penalty : {"subspace", "sparse", "robust"}, default="subspace"
        The tasks share a subspace of few dimensions; or a few features, which needs the linear kernel; or one
        function, apart from some outlying tasks.
    mu : float, default=1.0
        μ. Larger values leave a lower rank, fewer features or fewer outliers.
    ridge : float, default=0.5
        The quadratic part of the subspace and sparse penalties.
    lambda1, lambda2 : float, default=1.0
        The quadratic part of the robust penalty, as in `MultiTaskRidge`.
    {common}

    Attributes
    ----------
    rank_, singular_values_, components_
        Under the subspace penalty, as for `~mtlsim.SubspaceSVC`.
    support_, feature_norms_ : ndarray of shape (n_features,)
        Under the sparse penalty, whether each feature is used, and its ‖W_j‖.
    outliers_, deviations_
        Under the robust penalty, as for `~mtlsim.RobustMultiTaskSVC`.
    tasks_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskRegressor`.

    Examples
    --------
    Six tasks that all depend on the first of four features, each with its own slope:

    >>> import numpy as np
    >>> from mtlsim import StructuredRegressor
    >>> X, task = np.random.default_rng(0).normal(size=(120, 4)), np.arange(120) % 6
    >>> StructuredRegressor("sparse", mu=30).fit(X, X[:, 0] * (task - 2), task=task).support_.tolist()
    [True, False, False, False]
    """

    def __init__(
        self,
        penalty: str = "subspace",
        mu: float = 1.0,
        *,
        ridge: float = 0.5,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: Any = "linear",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        tol: float = 1e-6,
        task_column: str | int | None = None,
    ) -> None:
        self.penalty = penalty
        self.mu = mu
        self.ridge = ridge
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.tol = tol
        self.task_column = task_column


@documented()
class StructuredClassifier(StructuredModel, SharedFunctionMixin, TaskClassifier):
    """A classifier for related tasks, with a penalty that learns what they have in common.

    It has the penalties of `StructuredRegressor`, under a choice of loss. With several classes, each is fitted
    against the rest, and `estimators_` holds those fits with their ranks, supports or outliers.

    Parameters
    ----------
    penalty, mu, ridge, lambda1, lambda2
        As for `~mtlsim.StructuredRegressor`.
    loss : {"logistic", "hinge", "squared"}, default="logistic"
        The loss on labels ±1. Only the logistic loss gives `predict_proba`.
    {common}

    Attributes
    ----------
    rank_, singular_values_, components_, support_, feature_norms_, outliers_, deviations_
        As for `~mtlsim.StructuredRegressor`.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlsim import StructuredClassifier
    >>> X, task = np.random.default_rng(0).normal(size=(240, 5)), np.arange(240) % 6
    >>> StructuredClassifier("subspace", mu=15).fit(X, X[:, 0] * (-1) ** task > 0, task=task).rank_
    1
    """

    _allowed: ClassVar = {"loss": one_of(LOSSES)}
    _several_classes = True

    def __init__(
        self,
        penalty: str = "subspace",
        mu: float = 1.0,
        *,
        loss: str = "logistic",
        ridge: float = 0.5,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: Any = "linear",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        task_column: str | int | None = None,
    ) -> None:
        self.penalty = penalty
        self.mu = mu
        self.loss = loss
        self.ridge = ridge
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.class_weight = class_weight
        self.tol = tol
        self.task_column = task_column


@documented()
class SubspaceSVC(StructuredModel, TaskClassifier):
    """An SVM for each task, all drawn towards one subspace of few dimensions that is learned with them.

    After Argyriou, Evgeniou and Pontil's "Convex Multi-Task Feature Learning", with σ_k the singular values of
    (f_1 … f_T)::

        minimise  Σ_i max(0, 1 − y_i f_{t_i}(x_i)) + ridge Σ_t ‖f_t‖² + μ Σ_k σ_k

    Parameters
    ----------
    ridge : float, default=0.5
        With `mu=0`, each task is an SVM of its own with cost C = 1 / (2 ridge).
    mu : float, default=1.0
        μ. Larger values leave a lower rank, and at last the zero function.
    {common}

    Attributes
    ----------
    rank_ : int
        The dimension of the subspace.
    singular_values_ : ndarray of shape (rank,)
        The σ_k that are not zero, largest first.
    components_ : ndarray
        With a linear kernel, orthonormal rows that span the rows of `coef_`.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    Six tasks that all depend on the first of five features, with either sign:

    >>> import numpy as np
    >>> from mtlsim import SubspaceSVC
    >>> X, task = np.random.default_rng(0).normal(size=(240, 5)), np.arange(240) % 6
    >>> y = X[:, 0] * (-1) ** task > 0
    >>> model = SubspaceSVC(mu=20, kernel="linear").fit(X, y, task=task)
    >>> model.rank_, int(abs(model.components_[0]).argmax())
    (1, 0)
    """

    learner = penalty = "subspace"

    def __init__(
        self,
        ridge: float = 0.5,
        mu: float = 1.0,
        *,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        task_column: str | int | None = None,
    ) -> None:
        self.ridge = ridge
        self.mu = mu
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.class_weight = class_weight
        self.tol = tol
        self.task_column = task_column


@documented()
class RobustMultiTaskSVC(StructuredModel, SharedFunctionMixin, TaskClassifier):
    """A multi-task SVM in which the tasks that agree get one function, and the others go their own way.

    `MultiTaskSVC` with a further penalty, after Duan and Wang's "Adaptive and Robust Multi-Task Learning". With
    f_t = f_0 + g_t and task frequencies q::

        minimise  Σ_i max(0, 1 − y_i f_{t_i}(x_i)) + λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖² + μ Σ_t √q_t ‖g_t‖

    Parameters
    ----------
    mu : float, default=1.0
        μ. At 0 this is `MultiTaskSVC`. Larger values give more tasks g_t = 0, and at last `PooledSVC`. To tell
        outliers from noise, start near √(Σ_i K(x_i, x_i)).
    {common}

    Attributes
    ----------
    outliers_ : ndarray
        The labels of the tasks that went their own way. The others predict with f_0 exactly.
    deviations_ : ndarray of shape (n_tasks,)
        ‖g_t‖ for each of `tasks_`.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlsim import RobustMultiTaskSVC
    >>> X, task = np.random.default_rng(0).normal(size=(200, 2)), np.repeat(["a", "b", "c", "odd"], 50)
    >>> y = np.where(task == "odd", X[:, 1], X[:, 0]) > 0
    >>> RobustMultiTaskSVC(mu=30, kernel="linear").fit(X, y, task=task).outliers_.tolist()
    ['odd']
    """

    learner = penalty = "robust"

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        mu: float = 1.0,
        *,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        task_column: str | int | None = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.mu = mu
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.class_weight = class_weight
        self.tol = tol
        self.task_column = task_column
