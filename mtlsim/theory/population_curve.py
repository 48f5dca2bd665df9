"""A learner's population curve: its excess risk at size N, with the distribution in place of the sample.

For ridge regression, linear algebra gives it. Any other learner is fitted to nodes, and its boundary depends on where
they fall. So it is fitted several times, on different nodes, and the disagreement is most of the stated error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import clone

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.families.integration import QuadratureRule
from mtlsim.families.spec import probed_tasks
from mtlsim.learners.base import KernelEstimator
from mtlsim.learners.joint import MultiTaskModel
from mtlsim.losses import get_loss
from mtlsim.solvers import Expansion
from mtlsim.theory.population import (
    SMOOTH_TOLERANCE,
    Population,
    fit_to_nodes,
    is_linear,
    kernels_of,
    minimise_population,
)
from mtlsim.theory.ridge_curves import RidgeCurves, require_nodes
from mtlsim.theory.risks import NEGLIGIBLE, Computed, Integral, Unresolved, expansion_risks

# The boundary is far more sensitive than the objective, so the solver is asked for more than it must certify.
TOLERANCE, PLANE_TOLERANCE, LARGEST_GAP = 1e-8, 1e-6, 1e-4
LINE_RESOLUTION, PIECES, MAX_FITS, AGREEMENT = 0.5, 4, 7, 0.03  # one dimension
SMOOTH_RESOLUTIONS = (0.25, 0.5)  # one dimension, where a smooth loss needs no refinement
PLANE_RESOLUTIONS = (0.28, 0.38, 0.5)
PLANE_SAFETY = 2  # along one line each fit improves much on the last; in the plane, slowly and unevenly
MAX_WIDTHS = 24  # of the kernel along the line, so that each has four segments
MAX_REFINED = 2e6  # a task's nodes times squared widths, past which the solver slows sharply
MAX_WORK = 1e10  # for one fit, in nodes times squared features: a few seconds
LIMIT_SIZES, MAX_LIMIT_START = (10**8, 10**10), 10**5
SETTLED = 0.05  # the most that a limit may change between those sizes


@dataclass(frozen=True)
class _Fit:
    model: KernelEstimator
    functions: Expansion
    risks: Integral  # by task


class PopulationProblem:
    """A learner's own problem at size N, with the sample replaced by the distribution. It is solved on demand."""

    def __init__(self, family: Family, p: Array, n: int, learner: KernelEstimator) -> None:
        self.family, self.p, self.n, self.learner = family, p, n, learner
        self.ridge = RidgeCurves(family, p, learner) if RidgeCurves.apply_to(family, learner) else None

    def at(self, n: int) -> "PopulationProblem":
        """The same problem at another size, sharing the work that does not depend on N."""
        other = PopulationProblem(self.family, self.p, n, self.learner)
        other.ridge = self.ridge
        return other

    def risk(self, weights: Array | None = None) -> Computed:
        """The solution's excess risk, with the tasks weighted by p or by `weights`; or why it is unknown."""
        weights = self.p if weights is None else weights
        if self.ridge is not None:
            return self.ridge.population_risk(self.n, weights)
        fits, reason = self._solved
        if reason:
            return Computed(reason=reason)
        risk, error = _risk(fits, weights)
        safety = PLANE_SAFETY if self.family.dim == 2 and len(fits) > 1 else 1
        error *= safety
        # Where the true risk is zero, the nodes' own bias is a positive value, which can exceed their spread.
        if safety * error >= risk and error > 10 * NEGLIGIBLE:
            return Computed(reason="its integration error is about as large as its value")
        # Rounding noise would stretch a logarithmic axis.
        return Computed(risk, error) if risk > NEGLIGIBLE else Computed(0.0, error + risk)

    def limit(self, weights: Array | None = None) -> Computed:
        """The excess risk as N grows, for a learner that cannot reach every function, if the curve has settled."""
        # A Gaussian kernel's curve can stay flat for decades of N and then fall, so it is never taken for a limit.
        if not (is_linear(self.learner) or self.learner._has_fixed_cost()):
            return Computed(reason="the learner's functions keep changing as N grows")
        earlier, last = (self.at(n * self._delay()).risk(weights) for n in LIMIT_SIZES)
        if reason := earlier.reason or last.reason:
            return Computed(reason=reason)
        change, zero = abs(last.value - earlier.value), NEGLIGIBLE * self.family.scale
        if change > SETTLED * last.value + zero:
            return Computed(reason="the population curve has not settled")
        if last.value <= zero:
            return Computed(0.0, last.value + last.error + change)
        return Computed(last.value, last.error + change)

    def _delay(self) -> int:
        """A factor on N that lets the data outweigh the penalty in every direction, however small its variance."""
        learner = self.learner
        if learner._has_fixed_cost():
            return 1
        penalty = max(learner.lambda1, learner.lambda2) if hasattr(learner, "lambda1") else 1 / np.min(learner.C)
        variances = [_least_variance(self.family), *filter(None, (each.constant for each in kernels_of(learner)))]
        needed = penalty / (min(variances) * self.p[self.p > 0].min())  # the N at which the two are equal
        return max(round(needed / MAX_LIMIT_START), 1)

    @cached_property
    def minimiser(self) -> Population:
        """f^H of Lemma 2, for the multi-task learner. Its value is needed more than its boundary, in any dimension."""
        assert isinstance(self.learner, MultiTaskModel)
        return minimise_population(self.family, self.p, self.n, self.learner)

    @property
    def model(self) -> KernelEstimator | None:
        """The estimator fitted to nodes, if they can stand for the distribution."""
        fits, _ = self._solved
        return fits[-1].model if fits else None

    @cached_property
    def _solved(self) -> tuple[list[_Fit], str]:
        try:
            return self._fits(), ""
        except Unresolved as reason:
            return [], str(reason)

    def _fits(self) -> list[_Fit]:
        """Fits to different nodes, with the best last."""
        if reason := self.learner._population_obstacle():
            raise Unresolved(reason)
        if not require_nodes(self.family):
            return [self._fit(self._nodes(1), TOLERANCE)]
        if self.family.dim == 2:
            node_sets = [self._nodes(resolution) for resolution in PLANE_RESOLUTIONS]
            return [self._fit(rules, PLANE_TOLERANCE) for rules in node_sets]
        widths = self._kernel_widths().max()
        if widths > MAX_WIDTHS * self.family.resolution:
            raise Unresolved("the kernel is too narrow for the nodes; raise integration.resolution")
        if get_loss(self.learner.loss).smooth:
            return [self._fit(self._nodes(resolution), TOLERANCE) for resolution in SMOOTH_RESOLUTIONS]
        return self._refined_fits(widths)

    def _refined_fits(self, widths: float) -> list[_Fit]:
        """Fits on ever finer nodes where the one before met a kink of the loss, until the last three agree."""
        rules, fits, kinks = self._nodes(LINE_RESOLUTION), [], get_loss(self.learner.loss).kinks
        for _ in range(MAX_FITS):
            fits.append(last := self._fit(rules, TOLERANCE))
            risk, error = _risk(fits[-3:], self.p)
            if len(fits) >= 3 and error <= AGREEMENT * risk + 10 * NEGLIGIBLE:
                break
            rules = [rule.refined(last.functions(rule.points, t), kinks, PIECES) for t, rule in enumerate(rules)]
            nodes = max(len(rule.eta) for rule in rules)
            if len(fits) >= 3 and nodes * widths**2 > MAX_REFINED * self.family.resolution**3:
                break
        return fits[-3:]

    def _fit(self, rules: list[QuadratureRule], tol: float) -> _Fit:
        loss = get_loss(self.learner.loss)
        learner = clone(self.learner).set_params(solver="lowrank", tol=SMOOTH_TOLERANCE if loss.smooth else tol)
        model = fit_to_nodes(self.family, learner, rules, self.p, self.n)
        if model.gap_ > LARGEST_GAP:
            raise Unresolved("the solver cannot certify a solution at so large an N")
        functions = model.functions_for(len(self.family))
        return _Fit(model, functions, expansion_risks(self.family, functions, loss).risk)

    def _nodes(self, resolution: float) -> list[QuadratureRule]:
        """Nodes for every task, unless fitting to them would take too long. No clock is read, so runs agree."""
        family, passes = self.family, self.learner._fits_per_task(len(self.family))
        features = np.inf  # a kernel of unknown width may need one for every node
        if is_linear(self.learner):
            features = family.dim
        elif (widths := self._kernel_widths()).any():
            features = np.prod(8 + 3 * widths)
        rules: list[QuadratureRule] = []
        nodes = 0
        for t in range(len(family)):
            rules.append(family.training_rule(t, resolution * family.resolution))
            nodes += len(rules[-1].eta)
            # The constant stands for the work on a node that does not grow with the features.
            if passes * nodes * (min(features, nodes) ** 2 + 2e4) > MAX_WORK * family.resolution**4:
                raise Unresolved(
                    "it is too costly for so many tasks or so narrow a kernel; raise integration.resolution"
                )
        return rules

    def _kernel_widths(self) -> Array:
        """The extent of the tasks along each axis, in widths 1/√γ of the narrowest kernel; 0 if none has a γ."""
        gammas = [kernel.gamma for kernel in kernels_of(self.learner) if hasattr(kernel, "gamma")]
        if np.isnan(gammas).any():  # `scale` makes the kernel about as wide as a standard deviation
            return np.full(self.family.dim, 6.0)
        windows = np.array([task.window() for task in self.family.tasks])
        return (windows[:, 1].max(axis=0) - windows[:, 0].min(axis=0)) * np.sqrt(max(gammas, default=0))


def _least_variance(family: Family) -> float:
    """About the least variance of x in any direction in which it varies at all."""
    if family.linear is not None:
        return min(float(np.min(root if root.ndim == 1 else root.diagonal())) ** 2 for root in family.linear.roots)
    least = np.inf
    for t in probed_tasks(len(family), 20):
        X = family.tasks[t].sample(256, np.random.default_rng(0))[0]
        deviations = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) / np.sqrt(len(X))
        least = min(least, deviations[deviations > 1e-13 * np.abs(X).max()].min(initial=np.inf) ** 2)
    return least


def _risk(fits: list[_Fit], weights: Array) -> tuple[float, float]:
    """The last fit's risk, and its own error plus its largest distance to another's."""
    risks = [fit.risks.weighted(weights) for fit in fits]
    spread = max(abs(risk.value - risks[-1].value) for risk in risks)
    return float(risks[-1].value), float(spread + risks[-1].error)
