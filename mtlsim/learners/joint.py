"""The learners that solve one problem over all the tasks' data."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mtlsim.arrays import Array
from mtlsim.learners.base import SOLVER_PARAMETERS, SharingClassifier, TaskClassifier, Training, task_columns
from mtlsim.learners.parameters import LIST, NONE, POSITIVE, one_of
from mtlsim.learners.path import Objective, fit_objective, values_along
from mtlsim.learners.penalties import multitask_coupling, shared_weights, single_task_coupling
from mtlsim.solvers import Coupling

Rows = tuple[Array, Array, Array]  # X, y and task


class JointSVC(TaskClassifier):
    """The hinge loss of every point, plus a penalty in λ1 and λ2."""

    _allowed: ClassVar = TaskClassifier._allowed | SOLVER_PARAMETERS | {"lambda1": POSITIVE, "lambda2": POSITIVE}

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: str = "rbf",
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

    def _objective(self, data: Training) -> Objective:
        raise NotImplementedError

    def _fit(self, data: Training) -> None:
        fit_objective(self, self._objective(data), data)

    def _values_along(self, penalties: list[dict[str, Any]], training: Rows, X: Array, task: Array) -> Array:
        """The decision function after a fit with each of these λ, reading the rows once. The model stays unfitted."""
        data, objectives = self._training(*training, None), []
        for penalty in penalties:
            self.lambda1, self.lambda2 = penalty.get("lambda1", self.lambda1), penalty.get("lambda2", self.lambda2)
            objectives.append(self._objective(data))
        return values_along(data, objectives, X, task_columns(self.tasks_, task), self.solver, self.tol)


class MultiTaskSVC(JointSVC, SharingClassifier):
    """Chen and Gao's regularized multi-task SVM.

    Their Eq. (5), with f_t = f_0 + g_t and task frequencies q::

        minimise  Σ_i max(0, 1 − y_i f_{t_i}(x_i)) + λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖²

    Parameters
    ----------
    lambda1 : float, default=1.0
        λ1. Larger values pull the tasks together.
    lambda2 : float, default=1.0
        λ2, the penalty on what they share.
    kernel : {"rbf", "linear"}, default="rbf"
        exp(−γ‖x − x'‖²), or x·x'.
    gamma : float or "scale", default=2.0
        γ. "scale" is 1 / (d · X.var()).
    solver : str, default="auto"
        "auto", "lowrank", "dual" or "cvxopt".
    tol : float, default=1e-6
        The duality gap to reach, over the primal value.
    constant : float, default=0.0
        Added to the kernel. It stands in for an intercept, penalised by intercept² / constant.
    class_weight : dict or "balanced", optional
        A weight for each class, which multiplies `sample_weight`.
    coupling : {"eq5", "eq7"}, default="eq5"
        "eq7" is their Eq. (7) as printed, which is a different problem.
    graph : array-like or DataFrame, optional
        Symmetric edge weights between tasks, which replace `coupling` by ρ1 diag(q) + ρ2 L. A DataFrame is read by
        its task labels. An array has a row for each task in sorted order or, if the labels are row numbers, for each
        of those.
    task_column : str or int, optional
        The name or position of the column of X that holds each row's task, in place of the argument `task`.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_rows,)
        The dual variable of each training row.
    solver_, n_iter_
        The path taken, and its number of steps.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `TaskClassifier`.

    Examples
    --------
    >>> from mtlsim import MultiTaskSVC
    >>> X, y, task = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1, 1, 1, 0, 0], ["a"] * 4 + ["b"] * 4
    >>> model = MultiTaskSVC().fit(X, y, task=task)
    >>> model.predict([[1.5], [1.5]], task=["a", "b"])
    array([1, 0])
    """

    _allowed: ClassVar = JointSVC._allowed | {"coupling": one_of(["eq5", "eq7"]), "graph": NONE | LIST}

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = 2.0,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        coupling: str = "eq5",
        graph: ArrayLike | None = None,
        task_column: str | int | None = None,
    ) -> None:
        super().__init__(
            lambda1,
            lambda2,
            kernel,
            gamma,
            solver,
            tol,
            constant=constant,
            class_weight=class_weight,
            task_column=task_column,
        )
        self.coupling = coupling
        self.graph = graph

    @property
    def form(self) -> str:
        """The penalty in use: `eq5`, `eq7` or `graph`."""
        return self.coupling if self.graph is None else "graph"

    def _objective(self, data: Training) -> Objective:
        arguments = (self.form, self.frequencies_, self.lambda1, self.lambda2)
        graph = None if self.graph is None else edges_between(self.graph, self.tasks_)
        mix = np.column_stack([np.eye(len(self.tasks_)), shared_weights(*arguments)])
        return Objective(data.task, multitask_coupling(*arguments, graph), mix)


class SingleTaskSVC(MultiTaskSVC):
    """One SVM for each task: `MultiTaskSVC` with the transfer removed, and nothing else changed.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        Task t is penalised by ‖f_t‖² / (1/λ2 + 1/(λ1 q_t)). The shared function is zero.
    kernel : {"rbf", "linear"}, default="rbf"
        exp(−γ‖x − x'‖²), or x·x'.
    gamma : float or "scale", default=2.0
        γ. "scale" is 1 / (d · X.var()).
    solver : str, default="auto"
        "auto", "lowrank", "dual" or "cvxopt".
    tol : float, default=1e-6
        The duality gap to reach, over the primal value.
    constant : float, default=0.0
        Added to the kernel. It stands in for an intercept, penalised by intercept² / constant.
    class_weight : dict or "balanced", optional
        A weight for each class, which multiplies `sample_weight`.
    coupling, graph
        They describe transfer, so they have no effect.
    task_column : str or int, optional
        The name or position of the column of X that holds each row's task, in place of the argument `task`.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_rows,)
        The dual variable of each training row.
    solver_, n_iter_
        The path taken, and its number of steps.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `TaskClassifier`.

    Examples
    --------
    >>> from mtlsim import SingleTaskSVC
    >>> X, y, task = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1, 1, 1, 0, 0], ["a"] * 4 + ["b"] * 4
    >>> model = SingleTaskSVC().fit(X, y, task=task)
    >>> model.predict([[1.5], [1.5]], task=["a", "b"])
    array([1, 0])
    """

    _unseen = TaskClassifier._unseen

    def _objective(self, data: Training) -> Objective:
        coupling = single_task_coupling(self.frequencies_, self.lambda1, self.lambda2)
        return Objective(data.task, coupling, np.eye(len(self.tasks_), len(self.tasks_) + 1))


class PooledSVC(JointSVC):
    """One function for all tasks: `MultiTaskSVC` in the limit λ1 → ∞.

    Parameters
    ----------
    lambda1 : float, default=1.0
        It has no effect.
    lambda2 : float, default=1.0
        The penalty is λ2‖f‖².
    kernel : {"rbf", "linear"}, default="rbf"
        exp(−γ‖x − x'‖²), or x·x'.
    gamma : float or "scale", default=2.0
        γ. "scale" is 1 / (d · X.var()).
    solver : str, default="auto"
        "auto", "lowrank", "dual" or "cvxopt".
    tol : float, default=1e-6
        The duality gap to reach, over the primal value.
    constant : float, default=0.0
        Added to the kernel. It stands in for an intercept, penalised by intercept² / constant.
    class_weight : dict or "balanced", optional
        A weight for each class, which multiplies `sample_weight`.
    task_column : str or int, optional
        The name or position of the column of X that holds each row's task, in place of the argument `task`.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_rows,)
        The dual variable of each training row.
    solver_, n_iter_
        The path taken, and its number of steps.
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `TaskClassifier`.

    Examples
    --------
    >>> from mtlsim import PooledSVC
    >>> model = PooledSVC(kernel="linear").fit([[-2], [-1], [1], [2]], [0, 0, 1, 1], task=["a", "b", "a", "b"])
    >>> model.predict([[-1.5], [1.5]])
    array([0, 1])
    """

    _unseen = None

    def _objective(self, data: Training) -> Objective:
        coupling = Coupling.independent(np.array([float(self.lambda2)]))
        return Objective(np.zeros_like(data.task), coupling, np.ones((1, len(self.tasks_) + 1)))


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
