"""Each task's own noise variance, shrunk toward the others' by as much as the tasks turn out to be alike."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from mtlsim.arrays import Array
from mtlsim.learners.hierarchical.arrow import Design
from mtlsim.learners.hierarchical.evidence import SMALLEST, Posterior

PRIOR_DOFS = 2.0 ** np.arange(11)[:, None]  # the prior counts as this many residuals
ROUNDS = 8


@dataclass(frozen=True)
class TaskNoise:
    """Each task's noise variance over the common one, and the degrees of freedom of that estimate."""

    ratio: Array
    dof: Array


def task_noise(posterior: Posterior, design: Design, residuals: Array, weight: Array) -> TaskNoise:
    """The tasks' variances have a scaled inverse χ² prior, whose scale and strength maximise the likelihood."""
    squares = np.maximum(design.sums(weight * residuals**2) / posterior.noise, SMALLEST)
    dof = _residual_dof(posterior, design.sums(weight))
    scale = np.ones_like(PRIOR_DOFS)
    for _ in range(ROUNDS):  # EM, for all strengths at once
        scale = 1 / ((PRIOR_DOFS + dof) / (PRIOR_DOFS * scale + squares)).mean(axis=1, keepdims=True)
    prior, both = PRIOR_DOFS * scale, PRIOR_DOFS + dof
    likelihood = PRIOR_DOFS * np.log(prior) - both * np.log(prior + squares) - 2 * betaln(PRIOR_DOFS / 2, dof / 2)
    best = likelihood.sum(axis=1).argmax()
    return TaskNoise((prior[best] + squares) / both[best], both[best])


def _residual_dof(posterior: Posterior, rows: Array) -> Array:
    """What the fit leaves of each task's rows. The shared weights use them up in proportion."""
    (covariance,), prior = posterior.covariances, posterior.prior
    left = rows - (1 - np.einsum("tii->ti", covariance.conditional) / prior.own).sum(axis=1)
    in_all = rows.sum() - posterior.dof
    return np.maximum(left * in_all / left.sum(), 1e-3)
