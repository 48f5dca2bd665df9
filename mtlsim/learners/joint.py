"""The multi-task, single-task and pooled penalties, and the SVMs that minimise the hinge loss under them."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mtlsim.arrays import Array
from mtlsim.kernels import Kernel
from mtlsim.learners.base import KernelEstimator, SharedFunctionMixin, TaskClassifier
from mtlsim.learners.parameters import LIST, NONE, POSITIVE, ParameterError, documented, one_of
from mtlsim.learners.path import Objective, fit_objective, values_along
from mtlsim.learners.penalties import multitask_coupling, penalty_matrix
from mtlsim.learners.tasks import task_columns
from mtlsim.learners.training import Training
from mtlsim.solvers import Coupling

Rows = tuple[Array, Array, Array, Array | None]  # X, y, task and sample_weight


class JointModel(KernelEstimator):
    """One problem over all the tasks' data, with a quadratic penalty in λ1 and λ2."""

    _allowed: ClassVar = {
        "lambda1": POSITIVE,
        "lambda2": POSITIVE,
        "coupling": one_of(["eq5", "eq7"]),
        "graph": NONE | LIST,
    }

    lambda1: float
    lambda2: float

    def kernel_parts(self, q: Array) -> list[tuple[Kernel, Array, Array]]:
        """Write the penalty as one kernel on pairs of a point and a task. It needs no fit, but a numeric `gamma`.

        Parameters
        ----------
        q : ndarray of shape (n_tasks,)
            The tasks' frequencies.

        Returns
        -------
        list of (kernel, loadings, own)
            Between (x, s) and (x', t), each part adds (loadings @ loadings.T + diag(own))[s, t] · kernel(x, x').
        """
        kernel, task_kernel = self._kernels(float(self.gamma))
        loadings, unshared, own = self._parts(np.asarray(q, float))
        parts = [(kernel, loadings, unshared)]
        if own.any():
            parts.append((task_kernel or kernel, np.zeros((len(own), 0)), own))
        return parts

    def _parts(self, q: Array) -> tuple[Array, Array, Array]:
        """The loadings and the diagonal that multiply `kernel`, and the diagonal that multiplies `task_kernel`."""
        raise NotImplementedError

    def _objective(self, data: Training) -> Objective:
        raise NotImplementedError

    def _fit(self, data: Training) -> None:
        fit_objective(self, self._objective(data), data)

    def _values_along(self, penalties: list[dict[str, Any]], training: Rows, X: Array, task: Array) -> Array:
        """f_t(X) after a fit with each of these λ, reading the rows once. The model stays unfitted."""
        data, objectives = self._training(*training), []
        for penalty in penalties:
            self.lambda1, self.lambda2 = penalty.get("lambda1", self.lambda1), penalty.get("lambda2", self.lambda2)
            objectives.append(self._objective(data))
        return values_along(data, objectives, X, task_columns(self.tasks_, task), self.solver, self.tol)


class MultiTaskModel(JointModel, SharedFunctionMixin):
    """The penalty λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖², with f_t = f_0 + g_t, under any loss."""

    learner: ClassVar[str | None] = "multitask"

    def check_parameters(self) -> None:
        """Check every parameter, without data, and raise a `ParameterError` for the first bad one."""
        super().check_parameters()
        if self.task_kernel is not None and self.form != "eq5":
            raise ParameterError(
                f"The 'task_kernel' parameter of {type(self).__name__} needs a shared part and an own part, which "
                "neither coupling='eq7' nor a graph has.",
                "task_kernel",
            )

    @property
    def form(self) -> str:
        """The penalty in use: `eq5`, `eq7` or `graph`."""
        return self.coupling if self.graph is None else "graph"

    def _objective(self, data: Training) -> Objective:
        graph = None if self.graph is None else edges_between(self.graph, self.tasks_)
        return Objective(data.task, multitask_coupling(self.form, self.frequencies_, self.lambda1, self.lambda2, graph))

    def _parts(self, q: Array) -> tuple[Array, Array, Array]:
        if self.form == "eq5":
            return np.full((len(q), 1), self.lambda2**-0.5), np.zeros(len(q)), _own_variances(q, self.lambda1)
        present = np.flatnonzero(q)
        graph = None if self.graph is None else edges_between(self.graph, np.arange(len(q)))[np.ix_(present, present)]
        A = penalty_matrix(self.form, q[present], self.lambda1, self.lambda2, graph)
        loadings = np.zeros((len(q), len(present)))
        loadings[present] = np.linalg.cholesky(np.linalg.inv(A))
        loadings[q == 0] = q @ loadings
        return loadings, np.zeros(len(q)), np.zeros(len(q))


class SingleTaskModel(MultiTaskModel):
    """The multi-task penalty with the transfer removed, under any loss."""

    _unseen = KernelEstimator._unseen

    learner = "single"

    def _objective(self, data: Training) -> Objective:
        coupling = Coupling.shared(self.lambda1 * self.frequencies_, self.lambda2)
        return Objective(data.task, coupling.without_transfer())

    def _parts(self, q: Array) -> tuple[Array, Array, Array]:
        return np.zeros((len(q), 0)), np.full(len(q), 1 / self.lambda2), _own_variances(q, self.lambda1)


class PooledModel(JointModel):
    """One function for all tasks, with the penalty λ2 ‖f‖², under any loss."""

    _unseen = None

    learner = "pooled"

    def _objective(self, data: Training) -> Objective:
        coupling = Coupling.independent(np.array([float(self.lambda2)]))
        return Objective(np.zeros_like(data.task), coupling, copies=len(self.tasks_))

    def _kernels(self, gamma: float) -> tuple[Kernel, None]:
        return super()._kernels(gamma)[0], None

    def _parts(self, q: Array) -> tuple[Array, Array, Array]:
        return np.full((len(q), 1), self.lambda2**-0.5), np.zeros(len(q)), np.zeros(len(q))


def _own_variances(q: Array, lambda1: float) -> Array:
    return np.divide(1, lambda1 * q, out=np.zeros(len(q)), where=q > 0)


@documented()
class MultiTaskSVC(MultiTaskModel, TaskClassifier):
    """Chen and Gao's regularized multi-task SVM.

    Task t's function is f_t = f_0 + g_t: a shared part plus its own. With task frequencies q, their Eq. (5) is::

        minimise  Σ_i max(0, 1 − y_i f_{t_i}(x_i)) + λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖²

    Parameters
    ----------
    {common}

    Attributes
    ----------
    alpha_ : ndarray of shape (n_rows,)
        The dual variable of each training row.
    solver_, n_iter_
        The solver that was used, and its number of steps.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    >>> from mtlsim import MultiTaskSVC
    >>> X, y, task = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1, 1, 1, 0, 0], ["a"] * 4 + ["b"] * 4
    >>> model = MultiTaskSVC().fit(X, y, task=task)
    >>> model.predict([[1.5], [1.5]], task=["a", "b"])
    array([1, 0])
    """

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        constant: float = 0.0,
        task_kernel: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        coupling: str = "eq5",
        graph: ArrayLike | None = None,
        task_column: str | int | None = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.task_kernel = task_kernel
        self.solver = solver
        self.tol = tol
        self.class_weight = class_weight
        self.coupling = coupling
        self.graph = graph
        self.task_column = task_column


@documented()
class SingleTaskSVC(SingleTaskModel, MultiTaskSVC):
    """One SVM for each task: `MultiTaskSVC` with the transfer removed, and nothing else changed.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        Task t is penalised by ‖f_t‖² / (1/λ2 + 1/(λ1 q_t)). The shared function is zero.
    coupling, graph : optional
        They describe transfer, so they have no effect.
    {common}

    Examples
    --------
    >>> from mtlsim import SingleTaskSVC
    >>> X, y, task = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1, 1, 1, 0, 0], ["a"] * 4 + ["b"] * 4
    >>> model = SingleTaskSVC().fit(X, y, task=task)
    >>> model.predict([[1.5], [1.5]], task=["a", "b"])
    array([1, 0])
    """


@documented()
class PooledSVC(PooledModel, TaskClassifier):
    """One SVM for all tasks: `MultiTaskSVC` in the limit λ1 → ∞.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        The penalty is λ2‖f‖², and λ1 has no effect.
    {common}

    Examples
    --------
    >>> from mtlsim import PooledSVC
    >>> model = PooledSVC(kernel="linear").fit([[-2], [-1], [1], [2]], [0, 0, 1, 1], task=["a", "b", "a", "b"])
    >>> model.predict([[-1.5], [1.5]])
    array([0, 1])
    """

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        task_column: str | int | None = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.solver = solver
        self.tol = tol
        self.constant = constant
        self.class_weight = class_weight
        self.task_column = task_column


def edges_between(graph: ArrayLike, tasks: Array) -> Array:
    """The checked edge weights among these tasks. A task without data leaves, with its edges."""
    weights = np.asarray(graph, dtype=float)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise ValueError(f"graph must be a square matrix, not of shape {weights.shape}.")
    if isinstance(graph, pd.DataFrame):
        if missing := [task for task in tasks.tolist() if task not in graph.index or task not in graph.columns]:
            raise ValueError(f"graph has no row or no column for task {missing[:5]}.")
        weights = graph.loc[tasks, tasks].to_numpy(dtype=float)
    elif len(weights) != len(tasks):
        if tasks.dtype.kind not in "iu" or tasks.min() < 0 or tasks.max() >= len(weights):
            raise ValueError(
                f"graph has {len(weights)} rows, but {len(tasks)} tasks have data. "
                "Pass a DataFrame with the task labels as its index and columns."
            )
        weights = weights[np.ix_(tasks, tasks)]
    if not (np.isfinite(weights).all() and (weights >= 0).all() and np.allclose(weights, weights.T)):
        raise ValueError("graph must be symmetric, with finite weights that are not negative.")
    return (weights + weights.T) / 2
