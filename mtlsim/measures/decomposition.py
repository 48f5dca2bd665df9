"""Chen and Gao's Lemma 2, and the statements that every multi-task fit must satisfy."""

from typing import Any

from mtlsim.measures.risk import excess_integrals
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import measure
from mtlsim.study.quantities import Quantity
from mtlsim.theory.decomposition import FitTerms
from mtlsim.theory.population import Population


def _minimiser(cell: FittedCell) -> Population:
    """f^H, in the very kernel of the fit, whose width may have come from the sample."""
    found = cell.population(**({"gamma": cell.fit.functions.kernel.gamma} if cell.trained else {})).minimiser
    cell.require(found.converged, "the population minimiser stopped short of its tolerance")
    return found


@measure(
    Quantity("sample_error", "sample error $S$", "the sample error |S|", signed=True, position=4),
    Quantity(
        "regularization_error",
        "regularization error $D$",
        "the regularization error D",
        negligible=0,
        random=False,
        position=5,
    ),
    Quantity(
        "frequency_error", "frequency error $F$", "the frequency error |F|", signed=True, negligible=0, position=6
    ),
    Quantity("sample_error_fit", "the fit's half of $S$"),
    Quantity("sample_error_population", "$f^H$'s half of $S$"),
    Quantity("frequency_error_printed", "$F$ as printed"),
    Quantity("optimization_gain", "optimization gain $G$"),
    Quantity("fit_penalty", r"penalty $\Omega_q(f^z)/N$"),
    Quantity("population_penalty", r"penalty $\Omega_p(f^H)$", random=False),
    Quantity("population_gap", "duality gap of $f^H$", random=False),
    Quantity("identity_residual", "residual of the identity"),
    applies=lambda spec: spec.estimator == "multitask",
    scoring="integration",
    needs_sample=False,
)
def decomposition(cell: FittedCell) -> dict[str, Any]:
    """Every term of the identity or, where nothing is trained, the two that need no fit."""
    if not cell.trained:
        population = _minimiser(cell)
        return {"gap": population.model.gap_, **population.terms(cell.counts / cell.N)}
    sample, terms = cell.sample, {}
    fit = FitTerms(cell.model, sample.X, sample.y, sample.task, len(cell.p))
    if cell.spec.decomposition:
        excess_hinge = cell.once(excess_integrals)[1].weighted(cell.p).parts
        bayes_hinge = 2 * cell.p @ cell.family.bayes_parts
        terms = fit.decompose(_minimiser(cell), excess_hinge, bayes_hinge)
    cell.violates(fit.violations(terms.get("optimization_gain")))
    return terms
