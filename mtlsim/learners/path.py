"""Fits to the same rows under a series of penalties, as cross-validation needs them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtlsim.arrays import Array, Points
from mtlsim.learners.base import Training
from mtlsim.solvers import Coupling, Problem, Solution, solve, warm_starts

SEARCH_TOL = 1e-4  # enough to rank candidates; the one that is chosen is fitted again


@dataclass(frozen=True)
class Objective:
    """Row i is fitted by function `task[i]` under `coupling`. `mix` turns those into a model's own, with f_0 last."""

    task: Array
    coupling: Coupling
    mix: Array

    def solve(self, data: Training, solver: str, tol: float) -> Solution:
        problem = Problem(data.X, data.y, self.task, data.weight, np.ones(len(data.y)), data.kernel, self.coupling)
        return solve(problem, solver, tol)


def values_along(
    data: Training, objectives: Sequence[Objective], X: Points, columns: Array, solver: str, tol: float
) -> Array:
    """Function `columns[i]` at X[i], with a row for each objective. Each fit starts from the one before."""
    values = np.empty((len(objectives), len(columns)))
    waiting = {}  # the signed α of the fits whose centres are the training rows
    with warm_starts():
        for index, objective in enumerate(objectives):
            solution = objective.solve(data, solver, tol)
            if solution.solver == "dual" and data.kernel.name == "rbf":
                waiting[index] = solution.alpha * data.y / 2
            else:  # few centres, so all functions come from one pass over the kernel
                every = data.kernel.apply(X, solution.functions.centres, solution.functions.coef @ objective.mix)
                values[index] = every[np.arange(len(columns)), columns]
    mixed = {index: objectives[index].coupling.M @ objectives[index].mix for index in waiting}
    for column in np.unique(columns) if waiting else ():  # one pass over the kernel serves all that waited
        rows = np.flatnonzero(columns == column)
        coef = np.array([signed * mixed[index][objectives[index].task, column] for index, signed in waiting.items()])
        values[np.ix_(np.array(list(waiting)), rows)] = data.kernel.apply(X[rows], data.X, coef.T).T
    return values
