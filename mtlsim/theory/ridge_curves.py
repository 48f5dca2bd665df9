"""The population curve and the predicted curve of a ridge learner on a family, with their errors and their limits."""

from functools import cached_property

import numpy as np
from sklearn.base import clone

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.families.integration import has_lines
from mtlsim.kernels import Kernel
from mtlsim.learners.base import KernelEstimator
from mtlsim.learners.inputs import scaled_gamma
from mtlsim.losses import get_loss
from mtlsim.solvers import Coupling, Problem
from mtlsim.solvers.features import factorise
from mtlsim.theory.linear import Coefficients, best_linear_predictors
from mtlsim.theory.population import is_linear
from mtlsim.theory.ridge import LinearRidge, RidgeOperator, has_common_axes, operator_on_nodes
from mtlsim.theory.risks import ROUNDING, Computed, Unresolved, exact_risks

RESOLUTIONS = {1: (0.3, 0.5), 2: (0.2, 0.3)}  # of two sets of nodes, whose results differ by the stated error
MAX_FEATURES = 600
MAX_WORK = 1e10  # in multiplications: a few seconds
NOISE_PROBES, NOISE_TASKS = 64, 20


def require_nodes(family: Family) -> bool:
    """Whether any task is continuous. Raises `Unresolved` unless a moderate number of nodes can stand for those."""
    continuous = [task for task in family.tasks if task.atoms() is None]
    if continuous and family.dim > 2:
        raise Unresolved("above two dimensions, no affordable set of nodes can stand for the distribution")
    if not all(has_lines(task) for task in continuous):
        raise Unresolved("the tasks can only be sampled")
    return bool(continuous)


class RidgeCurves:
    """Both curves of one learner at frequencies p. The work that does not depend on N is done once."""

    def __init__(self, family: Family, p: Array, learner: KernelEstimator) -> None:
        self.family, self.p, self.learner = family, p, learner
        self.exact = family.linear is not None and is_linear(learner)
        self._beyond_reach = 0.0  # the most of μ² that a task's nodes leave out

    @staticmethod
    def apply_to(family: Family, learner: KernelEstimator) -> bool:
        """Whether the learner is a ridge regression whose risk follows from its coordinates."""
        if not (get_loss(learner.loss).quadratic and hasattr(learner, "kernel_parts")):
            return False
        return not family.outcome.has_classes or (family.linear is not None and is_linear(learner))

    def population_risk(self, n: int, weights: Array) -> Computed:
        """The population curve at N = n, with the tasks so weighted."""
        if isinstance(self._operators, str):
            return Computed(reason=self._operators)
        if self.family.outcome.has_classes:
            fit = Coefficients(*self._linear.minimiser(n))
            risk = exact_risks(self.family, fit, get_loss(self.learner.loss)).risk.weighted(weights)
            return Computed(float(risk.value) if risk.value > risk.error else 0.0, float(risk.error))
        return self._agreed([float(weights @ operator.risks(1 / n)) for operator in self._operators])

    def predicted_risk(self, n: int) -> Computed:
        """The predicted curve at N = n: an approximation to the mean excess risk over samples."""
        if self.family.outcome.has_classes or not self._constant_noise:
            return Computed(reason="it needs a continuous outcome, with noise that does not depend on x")
        if isinstance(self._operators, str):
            return Computed(reason=self._operators)
        risks = [operator.predicted_risk(n, self.family.bayes_risks) for operator in self._operators]
        if np.isnan(risks).any():
            return Computed(reason="some task has about as many degrees of freedom as points, or more")
        return self._agreed(risks)

    @cached_property
    def _constant_noise(self) -> bool:
        tasks = self.family.tasks
        for t in np.unique(np.linspace(0, len(tasks) - 1, NOISE_TASKS).astype(int)):
            variances = tasks[t].noise_variance(tasks[t].sample(NOISE_PROBES, np.random.default_rng(0))[0])
            # Noise in a small region may escape the probes, but it moves the mean.
            if not np.allclose(variances, self.family.bayes_risks[t], rtol=1e-6, atol=0):
                return False
        return True

    @cached_property
    def _operators(self) -> list[RidgeOperator] | str:
        """G on each set of nodes with the finest last, or the reason that there is none."""
        try:
            if self.exact:
                return [self._linear.operator]
            resolutions = RESOLUTIONS[self.family.dim] if require_nodes(self.family) else (1,)
            return [self._on_nodes(resolution * self.family.resolution) for resolution in resolutions]
        except Unresolved as reason:
            return str(reason)

    @cached_property
    def _linear(self) -> LinearRidge:
        family, model = self.family, self.family.linear
        assert model is not None
        parts = clone(self.learner).set_params(gamma=1.0).kernel_parts(self.p)  # a linear kernel has no γ
        rank = sum(loadings.shape[1] for _, loadings, _ in parts) * (1 if has_common_axes(model) else family.dim)
        rotations = sum(root.ndim == 2 for root in model.roots) * family.dim**3
        self._afford(rotations + 30 * len(family) * family.dim * (rank + 3) ** 2)
        return LinearRidge(model, *best_linear_predictors(family), self.p, parts)

    def _on_nodes(self, resolution: float) -> RidgeOperator:
        self._afford(2e7 * len(self.family))
        rules = [self.family.training_rule(t, resolution) for t in range(len(self.family))]
        self._beyond_reach = max(rule.beyond_reach(rule.eta**2) for rule in rules)
        X, learner = np.concatenate([rule.points for rule in rules]), self.learner
        if isinstance(learner.gamma, str):
            mass = np.concatenate([share * rule.weights for share, rule in zip(self.p, rules, strict=True)])
            learner = clone(learner).set_params(gamma=scaled_gamma(X, mass))
        parts = [(self._features(kernel, X), loadings, own) for kernel, loadings, own in learner.kernel_parts(self.p)]
        width = sum(features.shape[1] for features, _, _ in parts)
        rank = sum(features.shape[1] * loadings.shape[1] for features, loadings, _ in parts)
        self._afford(len(X) * width**2 + 10 * len(rules) * width * rank**2)
        return operator_on_nodes(rules, self.p, parts)

    def _features(self, kernel: Kernel, X: Array) -> Array:
        """A row for each point, whose inner products are the kernel to rounding."""
        most = int(min(MAX_FEATURES * self.family.resolution, np.sqrt(MAX_WORK * self.family.resolution**4 / len(X))))
        ones = np.ones(len(X))
        problem = Problem(X, ones, np.zeros(len(X), int), ones, ones, kernel, Coupling.independent(np.ones(1)))
        features = factorise(problem, 0, most)
        if not features.complete:
            raise Unresolved("the kernel is too narrow or too rough for the nodes; raise integration.resolution")
        return features.values.T

    def _afford(self, work: float) -> None:
        if work > MAX_WORK * self.family.resolution**4:
            raise Unresolved("it is too costly for so many tasks or features; raise integration.resolution")

    def _agreed(self, risks: list[float]) -> Computed:
        """The last of the values from several sets of nodes, unless they disagree."""
        zero = ROUNDING * self.family.scale
        risk = risks[-1] if risks[-1] > zero else 0.0
        error = np.ptp(risks) + 1e-9 * risk + zero + self._beyond_reach
        if error >= risk > 0:
            return Computed(reason="its integration error is about as large as its value")
        return Computed(risk, float(error))
