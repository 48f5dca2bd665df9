"""Chen and Gao's Lemma 2 as an identity, which holds under any loss; and what they prove of every multi-task SVM.

E(f^z) − E* = S + D + F − G − Ω_q(f^z)/N
"""

import numpy as np

from mtlsim.arrays import Array, chunks
from mtlsim.learners.joint import MultiTaskModel
from mtlsim.learners.penalties import rhos
from mtlsim.losses import HINGE, get_loss
from mtlsim.theory.population import FitPenalty, Population
from mtlsim.theory.risks import Integral

CHEN_GAO_LOSSES = (HINGE.name,)  # under which their Lemmas 1 and 6 and their Theorem 3 are checked
ROUNDING = 1e-8
LEMMA1_PROBES = 16


class FitTerms:
    """A multi-task model on its training sample, whose tasks are numbered from 0. A row counts `weight` times."""

    def __init__(
        self, model: MultiTaskModel, X: Array, y: Array, task: Array, counts: Array, weight: Array | None = None
    ) -> None:
        self.model, self.X, self.y, self.task = model, X, y, task
        self.n, self.q = int(counts.sum()), counts / counts.sum()
        self.functions = model.functions_for(len(counts))
        self.penalty = FitPenalty(model, self.functions)
        losses = get_loss(model.loss).value(y, self.functions.at(X, task))
        self.losses = np.bincount(task, losses if weight is None else weight * losses, len(counts))  # by task

    def decompose(
        self, population: Population, population_loss: float, excess_loss: Integral, bayes_loss: float
    ) -> dict[str, float]:
        """Every term of the identity, from E_z(f^H), E(f^z) − E* and E*."""
        n, terms = self.n, population.terms(self.q)
        fit_loss = float(self.losses.sum()) / n
        fit_half = float(excess_loss.value) + bayes_loss - fit_loss
        population_half = population_loss - float(population.excess_loss.value) - bayes_loss
        penalty = self.penalty(self.q) / n
        S = fit_half + population_half
        G = population_loss + population.penalty(self.q) / n - fit_loss - penalty
        total = S + terms["regularization_error"] + terms["frequency_error"] - G - penalty
        return terms | {
            "sample_error": S,
            "sample_error_fit": fit_half,
            "sample_error_population": population_half,
            "sample_error_integration_error": float((excess_loss - population.excess_loss).error),
            "optimization_gain": G,
            "fit_penalty": penalty,
            "identity_residual": float(excess_loss.value) - total,
        }

    @property
    def slack(self) -> float:
        """How far the objective may be above its minimum."""
        return (self.model.gap_ + ROUNDING) * self.model.objective_

    def gain_holds(self, gain: float, scale: float = 1.0) -> bool:
        """G ≥ 0: on its own sample, the fit is at least as good as f^H."""
        return gain >= -self.slack / self.n - ROUNDING * scale

    def failed_lemmas(self) -> list[str]:
        """Which of Lemmas 1 and 6 fail by more than the solver's gap allows. They are for the hinge and one kernel."""
        if self.functions.own is not None:
            return []
        rho1 = rhos(self.model.lambda1, self.model.lambda2)[0]
        largest = max(self.losses.max(), (rho1 * self.q * self.penalty.gram.diagonal()).max())
        holds = {"lemma1": self.model.form != "eq5" or self._lemma1_holds(), "lemma6": largest <= self.n + self.slack}
        return [name for name, held in holds.items() if not held]

    def _lemma1_holds(self) -> bool:
        """f_0 from the dual variables and the exact kernel, against Lemma 1's mean of the f_t."""
        model, kernel, probes = self.model, self.functions.kernel, self.X[:LEMMA1_PROBES]
        from_dual = np.zeros(len(probes))
        for rows in chunks(len(self.y), 2**14):  # the whole matrix would be several times the size of the sample
            from_dual += kernel(probes, self.X[rows]) @ (model.alpha_[rows] * self.y[rows]) / (2 * model.lambda2)
        allowed = np.sqrt(kernel.diagonal(probes) * self.slack / model.lambda2)
        return bool((np.abs(from_dual - model.shared_function(probes)) <= allowed).all())
