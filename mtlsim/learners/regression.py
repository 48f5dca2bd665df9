"""Ridge and logistic regression under the multi-task, single-task and pooled penalties."""

from typing import Any

from numpy.typing import ArrayLike

from mtlsim.learners.base import TaskClassifier, TaskRegressor
from mtlsim.learners.joint import MultiTaskModel, PooledModel, SingleTaskModel
from mtlsim.learners.parameters import documented


@documented()
class MultiTaskRidge(MultiTaskModel, TaskRegressor):
    """Kernel ridge regression for related tasks.

    Task t's function is f_t = f_0 + g_t: a shared part plus its own. With task frequencies q::

        minimise  Σ_i (y_i − f_{t_i}(x_i))² + λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖²

    Parameters
    ----------
    {common}

    Attributes
    ----------
    tasks_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskRegressor`.

    Examples
    --------
    Two sites have one slope, and an intercept each:

    >>> from mtlsim import MultiTaskRidge
    >>> X, y, task = [[-1], [1], [-1], [1]], [-2, 2, 3, 7], ["a", "a", "b", "b"]
    >>> model = MultiTaskRidge(1e-4, 1e-4, kernel="linear", constant=1, task_kernel="constant").fit(X, y, task=task)
    >>> model.predict([[2], [2]], task=["a", "b"]).round(2)
    array([4., 9.])
    """

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        task_kernel: Any = None,
        task_column: str | int | None = None,
        *,
        coupling: str = "eq5",
        graph: ArrayLike | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.task_kernel = task_kernel
        self.task_column = task_column
        self.coupling = coupling
        self.graph = graph
        self.solver = solver
        self.tol = tol


@documented()
class SingleTaskRidge(SingleTaskModel, MultiTaskRidge):
    """One ridge regression for each task: `MultiTaskRidge` with the transfer removed, and nothing else changed.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        Task t is penalised by ‖f_t‖² / (1/λ2 + 1/(λ1 q_t)). The shared function is zero.
    coupling, graph : optional
        They describe transfer, so they have no effect.
    {common}

    Examples
    --------
    >>> from mtlsim import SingleTaskRidge
    >>> SingleTaskRidge(kernel="linear").fit([[1], [1]], [4, -8], task=["a", "b"]).coef_.round(2).tolist()
    [[3.0], [-6.0]]
    """


@documented()
class PooledRidge(PooledModel, TaskRegressor):
    """One ridge regression for all tasks: `MultiTaskRidge` in the limit λ1 → ∞.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        The penalty is λ2‖f‖², and λ1 has no effect.
    task_kernel, coupling, graph : optional
        They describe how tasks differ, so they have no effect.
    {common}

    Examples
    --------
    >>> from mtlsim import PooledRidge
    >>> PooledRidge(kernel="linear").fit([[1], [1]], [2, 4], task=["a", "b"]).predict([[1]]).round(2)
    array([2.])
    """

    __init__ = MultiTaskRidge.__init__


@documented()
class MultiTaskLogistic(MultiTaskModel, TaskClassifier):
    """Kernel logistic regression for related tasks.

    Task t's log-odds are f_t = f_0 + g_t: a shared part plus its own. With labels ±1 and task frequencies q::

        minimise  Σ_i log(1 + exp(−y_i f_{t_i}(x_i))) + λ1 Σ_t q_t ‖g_t‖² + λ2 ‖f_0‖²

    With several classes, each is fitted against the rest, and the probabilities are scaled to sum to 1.

    Parameters
    ----------
    {common}

    Attributes
    ----------
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_, estimators_
        As for every `~mtlsim.learners.base.TaskClassifier`.
        With several classes, `coef_` has shape (n_tasks, n_classes, n_features).

    Examples
    --------
    >>> from mtlsim import MultiTaskLogistic
    >>> X, y, task = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1, 1, 1, 0, 0], ["a"] * 4 + ["b"] * 4
    >>> model = MultiTaskLogistic(kernel="linear").fit(X, y, task=task)
    >>> model.predict_proba([[1.5], [1.5]], task=["a", "b"]).round(1).tolist()
    [[0.2, 0.8], [0.8, 0.2]]
    """

    _several_classes = True

    loss = "logistic"

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        task_kernel: Any = None,
        task_column: str | int | None = None,
        *,
        class_weight: dict[Any, float] | str | None = None,
        coupling: str = "eq5",
        graph: ArrayLike | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.task_kernel = task_kernel
        self.task_column = task_column
        self.class_weight = class_weight
        self.coupling = coupling
        self.graph = graph
        self.solver = solver
        self.tol = tol


@documented()
class SingleTaskLogistic(SingleTaskModel, MultiTaskLogistic):
    """One logistic regression for each task: `MultiTaskLogistic` with the transfer removed, and nothing else changed.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        Task t is penalised by ‖f_t‖² / (1/λ2 + 1/(λ1 q_t)). The shared function is zero.
    coupling, graph : optional
        They describe transfer, so they have no effect.
    {common}

    Examples
    --------
    >>> from mtlsim import SingleTaskLogistic
    >>> model = SingleTaskLogistic(kernel="linear").fit([[-1], [1]] * 2, [0, 1, 1, 0], task=["a", "a", "b", "b"])
    >>> model.predict([[2], [2]], task=["a", "b"])
    array([1, 0])
    """


@documented()
class PooledLogistic(PooledModel, TaskClassifier):
    """One logistic regression for all tasks: `MultiTaskLogistic` in the limit λ1 → ∞.

    Parameters
    ----------
    lambda1, lambda2 : float, default=1.0
        The penalty is λ2‖f‖², and λ1 has no effect.
    task_kernel, coupling, graph : optional
        They describe how tasks differ, so they have no effect.
    {common}

    Examples
    --------
    >>> from mtlsim import PooledLogistic
    >>> PooledLogistic().fit([[-2], [0], [2]], ["low", "middle", "high"]).predict([[0.1]]).tolist()
    ['middle']
    """

    _several_classes = True

    loss = "logistic"

    __init__ = MultiTaskLogistic.__init__
