"""Chen and Gao's Lemma 2 under any loss, and the statements that every multi-task fit must satisfy."""

from typing import Any

import numpy as np

from mtlsim.measures.risk import task_risks
from mtlsim.solvers import Expansion
from mtlsim.study.binning import BinnedSample
from mtlsim.study.fitted import FittedCell, remembered
from mtlsim.study.learners.types import learner_type
from mtlsim.study.measuring import integrates, measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.decomposition import CHEN_GAO_LOSSES, FitTerms
from mtlsim.theory.population import MAX_TASKS, Population, can_minimise
from mtlsim.theory.risks import bayes_losses


@measure(
    Quantity(
        "sample_error",
        "sample error $S$",
        "the sample error |S|",
        meaning="the part of the excess loss that comes from seeing only a sample",
        best=0,
        signed=True,
        position=4,
    ),
    Quantity(
        "regularization_error",
        "regularization error $D$",
        "the regularization error D",
        meaning="the excess loss plus the penalty that would remain if the distribution itself were known",
        best="low",
        negligible=0,
        random=False,
        position=5,
    ),
    Quantity(
        "frequency_error",
        "frequency error $F$",
        "the frequency error |F|",
        meaning="how much the penalty changes because the tasks' observed shares differ from their probabilities",
        best=0,
        signed=True,
        negligible=0,
        position=6,
    ),
    Quantity("sample_error_fit", "the fit's half of $S$", meaning="the fit's expected loss less its training loss"),
    Quantity(
        "sample_error_population",
        "$f^H$'s half of $S$",
        meaning="the population minimiser's loss on the sample, less its expected loss",
    ),
    Quantity("frequency_error_printed", "$F$ as printed", meaning="the frequency error by the formula in the paper"),
    Quantity(
        "optimization_gain",
        "optimization gain $G$",
        meaning="how much lower the fit's training objective is than the population minimiser's, per point",
    ),
    Quantity("fit_penalty", r"penalty $\Omega_q(f^z)/N$", meaning="the fit's penalty, per training point"),
    Quantity(
        "population_penalty",
        r"penalty $\Omega_p(f^H)$",
        meaning="the penalty of the population minimiser: the fit to the distribution itself",
        random=False,
    ),
    Quantity(
        "population_gap",
        "duality gap of $f^H$",
        meaning="the most that the population minimiser's objective can be above its minimum, as a share of it",
        random=False,
    ),
    Quantity(
        "identity_residual",
        "residual of the identity",
        meaning="what the terms of Lemma 2 leave of the excess loss, which must be zero up to rounding",
    ),
    applies=lambda spec: integrates(spec) and learner_type(spec).has_decomposition,
    scoring="integration",
    needs_sample=False,
)
def decomposition(cell: FittedCell) -> dict[str, Any]:
    """Every term of the identity or, where nothing is trained, the two that need no fit."""
    wanted = cell.spec.decomposition and can_minimise(cell.family, cell.population().learner)
    if cell.spec.decomposition and not wanted:
        cell.row.say("Lemma 2's terms are left out, since the tasks or their dimensions are too many")
    if not cell.trained:
        if not wanted:
            return {}
        population = _minimiser(cell)
        return {"gap": population.model.gap_, **population.terms(cell.counts / cell.N)}
    checks_lemmas = cell.spec.loss in CHEN_GAO_LOSSES and len(cell.p) <= MAX_TASKS
    if not (cell.fit.has_functions and (wanted or checks_lemmas)):
        return {}
    sample, terms = cell.fit.sample, {}
    fit = FitTerms(cell.model, sample.X, sample.y, sample.task, cell.counts, sample.weight)
    if checks_lemmas:
        cell.violates(fit.failed_lemmas())
    if wanted:
        excess_loss = cell.once(task_risks).loss.weighted(cell.p)
        bayes = remembered(cell.family, cell.loss, lambda: bayes_losses(cell.family, cell.loss))
        population = _minimiser(cell)
        terms = fit.decompose(population, _mean_loss(cell, population.functions), excess_loss, float(cell.p @ bayes))
        if not fit.gain_holds(terms["optimization_gain"], cell.family.scale):
            cell.violates(["gain"])
    return terms


def _mean_loss(cell: FittedCell, functions: Expansion) -> float:
    """The mean loss of these functions on the whole sample."""
    sample = cell.sample
    if isinstance(sample, BinnedSample):
        sample = sample.resolving(functions, cell.loss, cell.model.tol)
    return float(np.average(cell.loss.value(sample.y, functions.at(sample.X, sample.task)), weights=sample.weight))


def _minimiser(cell: FittedCell) -> Population:
    """f^H, in the very kernel of the fit, whose width may have come from the sample."""
    changes = {}
    if cell.trained and isinstance(cell.model.gamma, str):
        functions = cell.fit.functions
        for part in (functions, functions.own):
            if part is not None and hasattr(part.kernel, "gamma"):
                changes["gamma"] = part.kernel.gamma
    found = cell.population(**changes).minimiser
    cell.require(found.converged, "the population minimiser stopped short of its tolerance")
    return found
