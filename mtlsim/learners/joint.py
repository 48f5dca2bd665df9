"""The learners that solve one problem over all the tasks' data."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import StrOptions

from mtlsim.arrays import Array
from mtlsim.learners.base import POSITIVE, TaskClassifier, Training
from mtlsim.learners.penalties import multitask_coupling, shared_weights, single_task_coupling
from mtlsim.solvers import Coupling, Expansion, Problem, solve


class JointSVC(TaskClassifier):
    """The hinge loss of every point, plus a penalty in λ1 and λ2.

    Further attributes: `alpha_`, the dual variable of each training row; `solver_`, the path taken;
    and `n_iter_`.
    """

    _parameter_constraints: ClassVar = TaskClassifier._parameter_constraints | {
        "lambda1": [POSITIVE],
        "lambda2": [POSITIVE],
    }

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
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.solver = solver
        self.tol = tol
        self.constant = constant
        self.class_weight = class_weight

    def _solve(self, data: Training, task: Array, coupling: Coupling) -> Expansion:
        problem = Problem(data.X, data.y, task, data.weight, np.ones(len(task)), data.kernel, coupling)
        solution = solve(problem, self.solver, self.tol)
        self.objective_, self.gap_, self.alpha_ = solution.objective, solution.gap, solution.alpha
        self.solver_, self.n_iter_ = solution.solver, solution.iterations
        return solution.functions


class MultiTaskSVC(JointSVC):
    """Chen and Gao's regularized multi-task SVM, Eq. (5), with f_t = f_0 + g_t:

        minimise  Σ_i max(0, 1 − y_i f_{t_i}(x_i)) + λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖²

    Parameters
    ----------
    lambda1 : λ1. Larger values pull the tasks together.
    lambda2 : λ2, the penalty on what they share.
    coupling : "eq5", or "eq7" for their Eq. (7) as printed, which is a different problem.
    graph : symmetric edge weights between tasks, which replace `coupling` by ρ1 diag(q) + ρ2 L.
        A DataFrame is read by its task labels. An array has a row for each task in sorted order or, if
        the labels are row numbers, for each of those.

    `TaskClassifier` has the other parameters and the attributes.
    """

    _parameter_constraints: ClassVar = JointSVC._parameter_constraints | {
        "coupling": [StrOptions({"eq5", "eq7"})],
        "graph": [None, "array-like"],
    }
    _unseen: ClassVar[str | None] = "the shared function f_0"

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
    ) -> None:
        super().__init__(lambda1, lambda2, kernel, gamma, solver, tol, constant=constant, class_weight=class_weight)
        self.coupling = coupling
        self.graph = graph

    @property
    def form(self) -> str:
        """The penalty in use: `eq5`, `eq7` or `graph`."""
        return self.coupling if self.graph is None else "graph"

    def shared_function(self, X: ArrayLike) -> Array:
        """f_0(x). Under printed Eq. (7) or a graph, it is the frequency-weighted mean of the f_t."""
        points = self._points(X)
        return self.functions_(points, len(self.tasks_))

    def _fit(self, data: Training) -> None:
        arguments = (self.form, self.frequencies_, self.lambda1, self.lambda2)
        graph = None if self.graph is None else edges_between(self.graph, self.tasks_)
        functions = self._solve(data, data.task, multitask_coupling(*arguments, graph))
        self.functions_ = functions.mix(np.column_stack([np.eye(len(self.tasks_)), shared_weights(*arguments)]))


class SingleTaskSVC(MultiTaskSVC):
    """One SVM for each task: `MultiTaskSVC` with the transfer removed, and nothing else changed.

    It takes the same arguments. Task t is penalised by ‖f_t‖² / (1/λ2 + 1/(λ1 q_t)); `coupling` and
    `graph` describe transfer, so they have no effect, and the shared function is zero.
    """

    _unseen = TaskClassifier._unseen

    def _fit(self, data: Training) -> None:
        coupling = single_task_coupling(self.frequencies_, self.lambda1, self.lambda2)
        tasks = len(self.tasks_)
        self.functions_ = self._solve(data, data.task, coupling).mix(np.eye(tasks, tasks + 1))


class PooledSVC(JointSVC):
    """One function for all tasks, with penalty λ2‖f‖²: the limit λ1 → ∞, so `lambda1` has no effect."""

    _unseen = None

    def _fit(self, data: Training) -> None:
        coupling = Coupling.independent(np.array([float(self.lambda2)]))
        function = self._solve(data, np.zeros_like(data.task), coupling)
        self.functions_ = function.mix(np.ones((1, len(self.tasks_) + 1)))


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
