"""Risks as integrals against the known posterior. Each result is by parts; see `families.integration`."""

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.families.integration import Rule, value
from mtlsim.learners.adaptive import gibbs_loss
from mtlsim.solvers import Kernel

KINKS = (-1.0, 0.0, 1.0)


def excess_risks(rule: Rule, f: Array, smooth: bool = True) -> Array:
    """The excess misclassification risk and the excess hinge risk of f, given at the rule's nodes."""

    def integrand(eta: Array, values: Array) -> tuple[Array, Array]:
        f, lean = values[0], 2 * eta - 1
        hinge = eta * np.maximum(1 - f, 0) + (1 - eta) * np.maximum(1 + f, 0)
        return np.maximum(np.where(f >= 0, -lean, lean), 0), hinge - (1 - np.abs(lean))

    return rule.integrate(integrand, f[None], KINKS if smooth else ())


def differences(rule: Rule, f: Array, g: Array) -> Array:
    """P(sgn f ≠ sgn g), E(f − g)², and E(f − g)² with both clipped to [−1, 1]."""

    def integrand(_: Array, values: Array) -> tuple[Array, Array, Array]:
        (f, g), clipped = values, np.clip(values, -1, 1)
        return (f >= 0) != (g >= 0), (f - g) ** 2, (clipped[0] - clipped[1]) ** 2

    return rule.integrate(integrand, np.array([f, g]), KINKS)


def gibbs_risk(rule: Rule, f: Array, kernel: Kernel) -> Array:
    """E Φ̄(y f(x) / √K(x, x)): the error of a unit Gaussian around f."""
    wrong = gibbs_loss(f, kernel.diagonal(rule.points))
    return rule.integrate(lambda eta, _: [eta * wrong + (1 - eta) * (1 - wrong)], f[None])[0]


def bayes_disagreement(family: Family, others: int) -> Array:
    """Entry (t, s): how often task s's Bayes rule differs from task t's on t's points, for s < others."""
    table = np.empty((len(family), others))
    for t, rule in enumerate(family.rules):
        for s, other in enumerate(family.tasks[:others]):
            lean = np.nan_to_num(other.posterior(rule.points, checked=False)) - 0.5
            table[t, s] = value(differences(rule, rule.eta - 0.5, lean)[0])
    return table
