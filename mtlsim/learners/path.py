"""From training data and a penalty to a fit: one fit, or a series of them as cross-validation needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlsim.arrays import Array, Points
from mtlsim.learners.base import KernelEstimator
from mtlsim.learners.training import Training
from mtlsim.losses import get_loss
from mtlsim.solvers import Expansion, Problem, Solution, solve, solve_along

SEARCH_TOL = 1e-4  # enough to rank candidates; the one that is chosen is fitted again
FEW_TASKS = 64  # up to here, one pass over the kernel for all functions beats a pass for each


@dataclass(frozen=True)
class Objective:
    """Row i is fitted by function `task[i]` under `penalty`. If there is one function for all tasks, `copies` is T."""

    task: Array
    penalty: Any
    copies: int = 0

    def problem(self, data: Training) -> Problem:
        margins, loss = np.ones(len(data.y)), get_loss(data.loss)
        return Problem(
            data.X, data.y, self.task, data.weight, margins, data.kernel, self.penalty, loss, data.task_kernel
        )

    def functions(self, solution: Solution) -> Expansion:
        """Each task's function, and last the one that an unseen task gets."""
        return solution.functions.mix(np.ones((1, self.copies + 1))) if self.copies else solution.with_shared()

    def row_factors(self, column: int) -> Array:
        """The factor on each row's dual variable in this column of `functions`, under a quadratic penalty."""
        weights = np.zeros(self.penalty.tasks)
        if self.copies or column < len(weights):
            weights[0 if self.copies else column] = 1
        elif self.penalty.shared_weights is not None:
            weights = self.penalty.shared_weights
        return self.penalty.spread(weights[:, None])[self.task, 0] / 2


def fit_objective(model: KernelEstimator, objective: Objective, data: Training) -> Solution:
    """Solve with the model's `solver` and `tol`, and set its fitted attributes."""
    solution = solve(objective.problem(data), model.solver, model.tol)
    model.objective_, model.gap_, model.alpha_ = solution.objective, solution.gap, solution.alpha
    model.solver_, model.n_iter_ = solution.solver, solution.iterations
    model.functions_ = objective.functions(solution)
    return solution


def values_along(
    data: Training, objectives: Sequence[Objective], X: Points, columns: Array, solver: str, tol: float
) -> Array:
    """Function `columns[i]` at X[i], with a row for each objective. The fits start from each other."""
    if data.y.ndim == 2:
        by_class = [values_along(part, objectives, X, columns, solver, tol) for part in data.one_against_rest()]
        return np.stack(by_class, axis=-1)
    values = np.empty((len(objectives), len(columns)))
    problem = objectives[0].problem(data)
    waiting = {}  # the dual points of the fits whose centres are the training rows
    for index, solution in enumerate(solve_along(problem, [each.penalty for each in objectives], solver, tol)):
        if solution.solver == "dual" and not data.kernel.is_linear and data.task_kernel is None:
            waiting[index] = solution.alpha * problem.loss.dual_signs(data.y)
        elif problem.tasks <= FEW_TASKS and not objectives[index].copies:
            values[index] = objectives[index].functions(solution).every(X)[np.arange(len(columns)), columns]
        else:
            values[index] = objectives[index].functions(solution).at(X, columns)
    if waiting:
        for column in np.unique(columns):  # one pass over the kernel serves all the fits that waited
            rows = np.flatnonzero(columns == column)
            coef = np.array([dual * objectives[index].row_factors(column) for index, dual in waiting.items()])
            values[np.ix_(np.array(list(waiting)), rows)] = data.kernel.apply(X[rows], data.X, coef.T).T
    return values
