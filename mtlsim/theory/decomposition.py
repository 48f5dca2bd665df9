"""Chen and Gao's Lemma 2 as an identity, and the statements that every multi-task fit must satisfy.

E(f^z) − E* = S + D + F − G − Ω_q(f^z)/N
"""

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families.integration import error, value
from mtlsim.learners import MultiTaskSVC
from mtlsim.learners.penalties import rhos
from mtlsim.theory.population import Population, functions_by_task, penalty_at

ROUNDING = 1e-8
LEMMA1_PROBES = 16


class FitTerms:
    """A multi-task model on its training sample, whose tasks are numbered from 0."""

    def __init__(self, model: MultiTaskSVC, X: Array, y: Array, task: Array, tasks: int) -> None:
        self.model, self.X, self.y, self.task = model, X, y, task
        self.n, self.m = len(y), np.bincount(task, minlength=tasks)
        self.functions = functions_by_task(model, tasks)
        self.gram = self.functions.gram()
        self.losses = np.maximum(1 - y * self.functions.at(X, task), 0)
        self.A = penalty_at(model, self.m / self.n)

    def decompose(self, population: Population, excess_hinge: Array, bayes_hinge: Array) -> dict[str, float]:
        """Every term of the identity. `excess_hinge` is E(f^z) − E* and `bayes_hinge` is E*, by parts."""
        n, terms = self.n, population.terms(self.m / self.n)
        fit_loss = float(self.losses.mean())
        population_loss = float(np.maximum(1 - self.y * population.functions.at(self.X, self.task), 0).mean())
        fit_half = float(value(excess_hinge + bayes_hinge)) - fit_loss
        population_half = population_loss - float(value(population.excess_hinge + bayes_hinge))
        penalty = float(np.vdot(self.A, self.gram)) / n
        S = fit_half + population_half
        G = population_loss + float(np.vdot(self.A, population.gram)) / n - fit_loss - penalty
        total = S + terms["regularization_error"] + terms["frequency_error"] - G - penalty
        return terms | {
            "sample_error": S,
            "sample_error_fit": fit_half,
            "sample_error_population": population_half,
            "sample_error_integration_error": float(error(excess_hinge - population.excess_hinge)),
            "optimization_gain": G,
            "fit_penalty": penalty,
            "identity_residual": float(value(excess_hinge)) - total,
        }

    def violations(self, gain: float | None) -> list[str]:
        """Which of Lemma 1, Lemma 6 and G ≥ 0 fail by more than the solver's gap allows."""
        model = self.model
        slack = (model.gap_ + ROUNDING) * model.objective_
        rho1 = rhos(model.lambda1, model.lambda2)[0]
        loss_by_task = np.bincount(self.task, self.losses, len(self.m))
        largest = max(loss_by_task.max(), (rho1 * self.m / self.n * self.gram.diagonal()).max())
        holds = {
            "lemma1": model.form != "eq5" or self._lemma1_holds(slack),
            "lemma6": largest <= self.n + slack,
            "gain": gain is None or gain >= -slack / self.n - ROUNDING,
        }
        return [name for name, held in holds.items() if not held]

    def _lemma1_holds(self, slack: float) -> bool:
        """f_0 from the dual variables and the exact kernel, against Lemma 1's mean of the f_t."""
        model, kernel, probes = self.model, self.functions.kernel, self.X[:LEMMA1_PROBES]
        from_dual = kernel(probes, self.X) @ (model.alpha_ * self.y) / (2 * model.lambda2)
        allowed = np.sqrt(kernel.diagonal(probes) * slack / model.lambda2)
        return bool((np.abs(from_dual - model.shared_function(probes)) <= allowed).all())


def theorem3_holds(excess_risk: Array, excess_hinge: Array) -> bool:
    """U − U* ≤ E − E*, here for each task."""
    return bool((excess_risk <= excess_hinge + ROUNDING).all())
