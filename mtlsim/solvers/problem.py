"""The one optimisation problem behind every learner.

    primal   minimise  Σ_i c_i max(0, b_i − y_i f_{t_i}(x_i)) + Σ_st A_st ⟨f_s, f_t⟩
    dual     maximise  Σ_i b_i α_i − ¼ Σ_ij α_i α_j y_i y_j M[t_i, t_j] K(x_i, x_j),   0 ≤ α ≤ c

with M = A⁻¹ and f_t = ½ Σ_j M[t, t_j] α_j y_j K(x_j, ·). There is no intercept.
"""

from dataclasses import dataclass, replace

import numpy as np

from mtlsim.arrays import Array
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.kernel import Expansion, Kernel, rows_by_task


@dataclass(frozen=True)
class Problem:
    """Points X with labels y = ±1, task numbers, costs c ≥ 0 and target margins b."""

    X: Array
    y: Array
    task: Array
    c: Array
    b: Array
    kernel: Kernel
    coupling: Coupling

    @property
    def tasks(self) -> int:
        return len(self.coupling.own)

    def take(self, rows: Array) -> "Problem":
        X, y, task, c, b = (column[rows] for column in (self.X, self.y, self.task, self.c, self.b))
        return replace(self, X=X, y=y, task=task, c=c, b=b)

    def functions(self, alpha: Array) -> Expansion:
        """The functions that a dual point defines."""
        used = np.flatnonzero(alpha)
        coef = 0.5 * (alpha * self.y)[used, None] * self.coupling.M[self.task[used]]
        return Expansion(self.kernel, self.X[used], coef)

    def hessian(self, rows: Array) -> Array:
        """The block of ½ y_i y_j M[t_i, t_j] K(x_i, x_j), which maps α to the margins y f(x)."""
        X, y, task = self.X[rows], self.y[rows], self.task[rows]
        Q = self.kernel(X, X)
        for t, own in enumerate(rows_by_task(task, self.tasks)):
            if len(own):
                Q[own if len(own) < len(rows) else slice(None)] *= 0.5 * y * self.coupling.M[t, task]
        Q *= y[:, None]
        return Q


@dataclass(frozen=True)
class Solution:
    """Functions with their primal value, and a dual point with a lower bound for the exact kernel."""

    functions: Expansion
    alpha: Array
    objective: float
    lower_bound: float
    solver: str
    iterations: int

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)


def relative_gap(primal: float, dual: float) -> float:
    """The duality gap over the primal value. Zero is always a lower bound, so it is at most 1."""
    if not np.isfinite(primal + dual):
        return 1.0
    # A dual value above the primal one can only be rounding, whose size then limits the certificate.
    return min(abs(primal - dual) / primal, 1.0) if primal > 0 else 0.0


def primal_and_dual(c: Array, b: Array, alpha: Array, slack: Array) -> tuple[float, float]:
    """Both objective values at a dual point, given its slacks b − y f(x)."""
    penalty = 0.5 * float(alpha @ (b - slack))
    return float(c @ np.maximum(slack, 0)) + penalty, float(alpha @ b) - penalty
