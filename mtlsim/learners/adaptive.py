"""The step of Pentina, Sharmanska and Lampert's learner: an SVM biased towards an earlier solution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from mtlsim.arrays import Array
from mtlsim.learners.heldout import cross_predict, task_splits
from mtlsim.learners.training import Training
from mtlsim.solvers import Coupling, Expansion, Problem, Solution, solve
from mtlsim.solvers.features import FeatureCache
from mtlsim.solvers.kernel import rows_by_task

UNIT_PENALTY = Coupling.independent(np.ones(1))


@dataclass(frozen=True, eq=False)
class Step:
    """One task, fitted from the solution of `source`, or from zero."""

    task: int
    source: "Step | None"
    change: Expansion  # f − f_prev
    C: float
    error: float  # mean Φ̄(y f(x) / √K(x, x))
    complexity: float  # ‖f − f_prev‖² / (2 √m̄)
    objective: float
    gap: float

    @property
    def score(self) -> float:
        return self.error + self.complexity

    @cached_property
    def function(self) -> Expansion:
        return self.change if self.source is None else Expansion.total([self.source.function, self.change])


def gibbs_loss(margins: Array, diagonal: Array) -> Array:
    """Φ̄(margin / √K(x, x)), the error of a unit Gaussian around f; it is ½ where K(x, x) = 0."""
    return ndtr(-np.divide(margins, np.sqrt(diagonal), out=np.zeros(len(margins)), where=diagonal > 0))


class AdaptiveSVM:
    """Minimises ‖f − f_prev‖² + C · m^(c_power − 1) Σ hinge on one task of `data` at a time."""

    def __init__(
        self, data: Training, Cs: Sequence[float], c_power: float, folds: int, solver: str, tol: float
    ) -> None:
        self.data, self.Cs, self.c_power, self.folds = data, sorted(Cs), c_power, folds
        self.solver, self.tol = solver, tol
        self.rows = [rows[data.weight[rows] > 0] for rows in rows_by_task(data.task, data.task.max() + 1)]
        self.harmonic_size = 1 / float(np.mean([1 / data.weight[rows].sum() for rows in self.rows]))
        self._features = [FeatureCache() for _ in self.rows]

    def step(self, task: int, source: Step | None) -> Step:
        rows = self.rows[task]
        X, y, weight = self.data.X[rows], self.data.y[rows], self.data.weight[rows]
        start = np.zeros(len(rows)) if source is None else source.function(X, 0)
        C = self._choose_C(rows, start)
        solution = self._solve(rows, start, C, self._features[task])
        change = solution.functions
        margins = y * (start + change(X, 0))
        error = float(np.average(gibbs_loss(margins, self.data.kernel.diagonal(X)), weights=weight))
        complexity = max(float(change.gram()[0, 0]), 0.0) / (2 * np.sqrt(self.harmonic_size))
        return Step(task, source, change, C, error, complexity, solution.objective, solution.gap)

    def every_order(self, done: tuple[Step, ...] = ()) -> Iterator[tuple[Step, ...]]:
        """Every single chain through the tasks. Orders that begin alike share those steps."""
        remaining = [task for task in range(len(self.rows)) if all(step.task != task for step in done)]
        if not remaining:
            yield done
        for task in remaining:
            yield from self.every_order((*done, self.step(task, done[-1] if done else None)))

    def _solve(self, rows: Array, start: Array, C: float, features: FeatureCache | None = None) -> Solution:
        X, y, weight = self.data.X[rows], self.data.y[rows], self.data.weight[rows]
        c = C * weight.sum() ** (self.c_power - 1) * weight
        problem = Problem(X, y, np.zeros(len(rows), int), c, 1 - y * start, self.data.kernel, UNIT_PENALTY)
        return solve(problem, self.solver, self.tol, features)

    def _choose_C(self, rows: Array, start: Array) -> float:
        """The C with the least cross-validated error within the task; ties go to the smallest."""
        if len(self.Cs) == 1 or len(rows) == 1:
            return self.Cs[0]
        X, y, weight = self.data.X[rows], self.data.y[rows], self.data.weight[rows]

        def predict(train: Array, test: Array) -> Array:
            changes = (self._solve(rows[train], start[train], C).functions for C in self.Cs)
            return np.array([start[test] + change(X[test], 0) for change in changes])

        splits = task_splits(np.zeros(len(rows), int), self.folds, 0)
        held, values = cross_predict(predict, splits)
        errors = ((values >= 0) != (y[held] > 0)) @ weight[held]
        return self.Cs[int(errors.argmin())]
