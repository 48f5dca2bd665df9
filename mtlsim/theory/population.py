"""Fits to the distribution itself: the population minimiser f^H = argmin E(f) + Ω_p(f)/N, and the terms D and F."""

import warnings
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.families.integration import QuadratureRule
from mtlsim.kernels import Kernel, make_kernel
from mtlsim.learners.base import KernelEstimator
from mtlsim.learners.joint import MultiTaskModel, edges_between
from mtlsim.learners.penalties import penalty_matrix, rhos
from mtlsim.losses import get_loss
from mtlsim.solvers import Expansion
from mtlsim.theory.risks import Integral, expansion_risks

SOBOL_NODES = 4096  # over all tasks, above two dimensions
REFINEMENTS = 12
ROUNDING_PER_POINT = 1e-14  # N multiplies the kernel's rounding error, which limits what can be certified
SMOOTH_TOLERANCE = 1e-10  # under a smooth loss, D is a tiny part of the objective
MAX_TASKS = 2000  # for Lemma 2, which takes the inner products of all pairs of tasks
MAX_NODE_ENTRIES = 2e7

Estimator = TypeVar("Estimator", bound=KernelEstimator)


def kernels_of(learner: KernelEstimator) -> list[Kernel]:
    """The kernel of an unfitted learner, and that of its tasks' own parts if there is one. γ may still be unknown."""
    gamma = np.nan if isinstance(learner.gamma, str) else learner.gamma
    given = (learner.kernel, getattr(learner, "task_kernel", None))
    return [make_kernel(kernel, gamma, learner.constant) for kernel in given if kernel is not None]


def is_linear(learner: KernelEstimator) -> bool:
    """Whether the learner's functions are linear."""
    return all(kernel.is_linear for kernel in kernels_of(learner))


class FitPenalty:
    """Ω_w(f): the multi-task penalty of some fitted functions, as a function of the frequencies w."""

    def __init__(self, model: MultiTaskModel, functions: Expansion) -> None:
        self.model, self.gram = model, functions.gram()
        self.own_norms = None if functions.own is None else functions.own.squared_norms()

    def __call__(self, w: Array) -> float:
        model = self.model
        if self.own_norms is not None:  # with two kernels, every entry of `gram` is ‖f_0‖²
            return float(model.lambda2 * self.gram[0, 0] + model.lambda1 * w @ self.own_norms)
        graph = None if model.graph is None else edges_between(model.graph, np.arange(len(w))) * np.outer(w > 0, w > 0)
        return float(np.vdot(penalty_matrix(model.form, w, model.lambda1, model.lambda2, graph), self.gram))

    def printed_change(self, p: Array, q: Array) -> float:
        """What Lemma 2 prints in place of Ω_q − Ω_p, which is not a bound on it. The lemma has only one kernel."""
        if self.own_norms is not None:
            return np.nan
        rho1, rho2 = rhos(self.model.lambda1, self.model.lambda2)
        miss, G = p - q, self.gram
        deviations = np.sqrt(np.maximum(G.diagonal() - 2 * G @ q + q @ G @ q, 0))
        drift = np.sqrt(max(miss @ G @ miss, 0))
        return float(rho2 * drift * deviations.sum() - rho1 * miss @ G.diagonal())


@dataclass(frozen=True)
class Population:
    """f^H for one N and p."""

    model: MultiTaskModel
    n: int
    p: Array
    functions: Expansion
    penalty: FitPenalty
    excess_loss: Integral  # E(f^H) − E*
    node_value: float  # D as the solver saw it, on its own nodes
    converged: bool

    @property
    def D(self) -> float:
        return float(self.excess_loss.value) + self.penalty(self.p) / self.n

    @property
    def D_error(self) -> float:
        """f^H is fitted to the nodes, so D is too small there, and too large when it is integrated afresh."""
        unsolved = self.model.gap_ * self.model.objective_ / self.n
        return float(self.excess_loss.error) + abs(self.D - self.node_value) + unsolved

    def terms(self, q: Array) -> dict[str, float]:
        """D and F, for the observed frequencies q."""
        return {
            "regularization_error": self.D,
            "regularization_error_integration_error": self.D_error,
            "frequency_error": (self.penalty(q) - self.penalty(self.p)) / self.n,
            "frequency_error_printed": self.penalty.printed_change(self.p, q) / self.n,
            "population_penalty": self.penalty(self.p),
            "population_gap": self.model.gap_,
        }


def can_minimise(family: Family, learner: MultiTaskModel) -> bool:
    """Whether f^H is affordable."""
    nodes = 2 * family.dim if _has_exact_nodes(family, learner) else 16
    return len(family) <= MAX_TASKS and len(family) * nodes * family.dim <= MAX_NODE_ENTRIES * family.resolution


def minimise_population(family: Family, p: Array, n: int, learner: MultiTaskModel) -> Population:
    """Fit the learner to integration nodes.

    Where the loss has kinks, the fit exploits the gaps between nodes. In one dimension, the nodes are therefore
    refined where it crosses a kink, until D no longer depends on them.
    """
    loss = get_loss(learner.loss)
    if _has_exact_nodes(family, learner):
        rules = [_moment_rule(family, t) for t in range(len(family))]
    else:
        # A larger N resolves finer detail, and needs more nodes.
        resolution = family.resolution * (1 if family.dim == 1 else min(0.3 * max(n / 1000, 1) ** 0.125, 0.9))
        points = SOBOL_NODES * family.resolution / len(family)
        rules = [family.training_rule(t, resolution, points) for t in range(len(family))]
    tol = max(learner.tol if family.dim == 1 else 1e-5, ROUNDING_PER_POINT * n)
    # The nodes are too many for cvxopt, and their costs too large for coordinate steps alone.
    learner = clone(learner).set_params(solver="auto", tol=SMOOTH_TOLERANCE if loss.smooth else tol)
    if "class_weight" in learner.get_params():
        learner.set_params(class_weight=None)
    best = found = _minimiser_on(family, rules, p, n, learner, tol)
    if not loss.kinks or family.dim > 1 or not any(rule.segmented for rule in rules):
        return best
    for _ in range(REFINEMENTS):
        if abs(found.D - found.node_value) <= 1e-5 * found.D:
            break
        rules = [rule.refined(found.functions(rule.points, t), loss.kinks, 1) for t, rule in enumerate(rules)]
        found = _minimiser_on(family, rules, p, n, learner, tol)
        best = min(best, found, key=lambda population: population.D)
    return best


def fit_to_nodes(family: Family, learner: Estimator, rules: list[QuadratureRule], p: Array, n: int) -> Estimator:
    """A fit with the distribution in place of a sample.

    Each node counts as N times its probability. It carries the true mean, or both labels in their true proportions.
    """
    X = np.concatenate([rule.points for rule in rules])
    task = np.repeat(np.arange(len(rules)), [len(rule.eta) for rule in rules])
    mass, y = _masses(rules, p)
    if family.outcome.has_classes:
        mass = np.concatenate([mass * y, mass * (1 - y)])
        X, y, task = np.vstack([X, X]), np.repeat([1, -1], len(X)), np.tile(task, 2)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(learner).fit(X, y, task, n * mass)


def _masses(rules: list[QuadratureRule], p: Array) -> tuple[Array, Array]:
    """Each node's probability over all the tasks, and the regression function there."""
    mass = np.concatenate([share * rule.weights / rule.weights.sum() for share, rule in zip(p, rules, strict=True)])
    return mass, np.concatenate([rule.eta for rule in rules])


def _has_exact_nodes(family: Family, learner: KernelEstimator) -> bool:
    """Whether the risk is quadratic in x, so that it depends only on the mean and the covariance."""
    return family.linear is not None and not family.outcome.has_classes and is_linear(learner)


def _moment_rule(family: Family, t: int) -> QuadratureRule:
    """2d points that have exactly the mean and the covariance of a linear task."""
    assert family.linear is not None
    root = family.linear.roots[family.linear.root_index[t]]
    half = np.sqrt(family.dim) * (np.diag(root) if root.ndim == 1 else root.T)
    X = np.vstack([half, -half])
    return QuadratureRule(X, np.full(len(X), 1 / len(X)), family.tasks[t].mean(X), np.zeros(len(X), int), False)


def _minimiser_on(
    family: Family, rules: list[QuadratureRule], p: Array, n: int, learner: MultiTaskModel, tol: float
) -> Population:
    model, loss = fit_to_nodes(family, learner, rules, p, n), get_loss(learner.loss)
    functions = model.functions_for(len(family))
    excess_loss = expansion_risks(family, functions, loss).loss.weighted(p)
    node_value = model.objective_ / n
    if family.outcome.has_classes:
        mass, eta = _masses(rules, p)
        node_value -= float(mass @ loss.bayes_value(eta))
    return Population(model, n, p, functions, FitPenalty(model, functions), excess_loss, node_value, model.gap_ <= tol)
