"""Risks as integrals against the true regression function.

Each integral is a vector with one estimate for each part of the integration rule; see `families.integration`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families import Family, Task
from mtlsim.families.integration import BEYOND_REACH, GRIDS, QuadratureRule, error, value
from mtlsim.families.lines import ORDER
from mtlsim.kernels import Kernel
from mtlsim.learners.adaptive import gibbs_loss
from mtlsim.losses import HINGE, Loss
from mtlsim.solvers import Expansion
from mtlsim.theory.crossings import MAX_BISECTIONS, cut_at_crossings
from mtlsim.theory.linear import Coefficients, Function, label_tasks, linear_risks

NEGLIGIBLE = BEYOND_REACH  # as a probability, or as a share of a family's `scale`
ROUNDING = 1e-20  # a mean squared difference below this share of a family's `scale` is zero
UNSEEN_NODES = 3  # a region of this many nodes' mass is hit by one of them 95 times in 100
CLOSED_FORM_ERROR = 1e-7  # relative; some links need a quadrature in one variable
MAX_SUSPECTS = 2**15  # training points at which to look for islands
MAX_ISLANDS = 500  # with more islands than this, the nodes meet enough of them to estimate their mass


@dataclass
class Predictor:
    """One task's fitted function `f`, and what may be assumed of it.

    A `smooth` function is interpolated between nodes. `scores` may jump anywhere, and `labels` are ±1. `training`
    holds the X and y of the fit, which show where it may have islands of the wrong label too small for the nodes.
    """

    f: Function
    shape: Literal["smooth", "scores", "labels"]
    training: tuple[Array, Array] | None = None
    _known: tuple[QuadratureRule, Array] | None = field(default=None, init=False, repr=False)

    @property
    def smooth(self) -> bool:
        return self.shape == "smooth"

    def at_nodes(self, rule: QuadratureRule) -> Array:
        """Its values at a rule's nodes, remembered for the next measure that needs them."""
        if self._known is None or self._known[0] is not rule:
            self._known = (rule, self.f(rule.points))
        return self._known[1]


@dataclass(frozen=True)
class Integral:
    """An integral, or an array of them, with all that is known of its error."""

    parts: Array  # the estimate of each part of the rule, along the last axis
    unseen: Array  # what every part may have missed, so that their agreement says nothing about it

    @cached_property
    def value(self) -> Array:
        return value(self.parts)

    @cached_property
    def error(self) -> Array:
        return error(self.parts) + self.unseen

    def weighted(self, weights: Array) -> "Integral":
        """The weighted sum over the first axis."""
        used = weights > 0  # an error may be infinite
        return Integral(weights @ self.parts, weights[used] @ self.unseen[used])

    def __add__(self, other: "Integral") -> "Integral":
        return Integral(self.parts + other.parts, self.unseen + other.unseen)

    def __sub__(self, other: "Integral") -> "Integral":
        """The difference, whose error reflects what cancels in each part."""
        return Integral(self.parts - other.parts, self.unseen + other.unseen)

    def largest(self) -> tuple[float, float]:
        """The largest value and its error, which allows for another being the largest in truth."""
        top = self.value.max()
        return float(top), float((self.value + self.error).max() - top)


@dataclass(frozen=True)
class Computed:
    """A number with its integration error. If there is no number, both are NaN and `reason` says why."""

    value: float = np.nan
    error: float = np.nan
    reason: str = ""


class Unresolved(Exception):
    """A quantity cannot be computed accurately, or at a reasonable cost. The text is the reason."""


class TaskRisks(NamedTuple):
    """Each task's excess risk, and its excess under the loss. For a continuous outcome the two are equal."""

    risk: Integral
    loss: Integral


def kernel_predictors(functions: Expansion, tasks: int) -> list[Predictor]:
    """A predictor for each task's column of a kernel expansion."""
    return [Predictor(partial(functions, column=t), "smooth") for t in range(tasks)]


def expansion_risks(family: Family, functions: Expansion, loss: Loss) -> TaskRisks:
    """The risks of a kernel expansion that has a column for each task."""
    if family.linear is not None and functions.is_linear:
        return exact_risks(family, Coefficients(functions.weights, functions.intercepts), loss)
    return integrated_risks(family, kernel_predictors(functions, len(family)), loss)


def exact_risks(family: Family, fit: Coefficients, loss: Loss) -> TaskRisks:
    """The risks of linear predictors of a linear family, which need no nodes."""

    def as_integral(risks: Array) -> Integral:
        if family.outcome.has_classes:
            return Integral(risks[:, None], NEGLIGIBLE + CLOSED_FORM_ERROR * risks)
        return Integral(np.where(risks > ROUNDING * family.scale, risks, 0)[:, None], np.zeros(len(risks)))

    return TaskRisks(*map(as_integral, linear_risks(family, fit, loss)))


def integrated_risks(family: Family, predictors: Sequence[Predictor], loss: Loss) -> TaskRisks:
    """The risks of any predictors, one for each task."""
    found = [predictor_risks(family, t, predictor, loss) for t, predictor in enumerate(predictors)]
    parts, unseen = np.array([risks.parts for risks in found]), np.array([risks.unseen for risks in found])
    return TaskRisks(Integral(parts[:, 0], unseen[:, 0]), Integral(parts[:, 1], unseen[:, 1]))


def predictor_risks(family: Family, t: int, predictor: Predictor, loss: Loss = HINGE) -> Integral:
    """The excess risk and the excess loss of one predictor on task t."""
    task, rule = family.tasks[t], family.rules[t]
    if not family.outcome.has_classes:
        return _squared_error(family, t, predictor)
    rule, f = _cut_where_losses_bend(task, rule, predictor, loss)
    excesses = np.maximum(np.where(f >= 0, -1, 1) * (2 * rule.eta - 1), 0), loss.excess(rule.eta, f)
    missed = 0.0 if task.atoms() is not None else _unseen_risk(family, rule, excesses[0], predictor)
    parts = np.array([np.bincount(rule.part, rule.weights * excess) for excess in excesses])
    if predictor.smooth:
        return Integral(parts, NEGLIGIBLE + np.array([missed, 0]))
    # On a rough function the fine quadrature is little better than the coarse ones, so their distance counts twice.
    doubt = error(parts) if rule.segmented else 0
    right, wrong = loss.value(np.ones(2), np.array([1.0, -1.0]))  # what a jump to the wrong label costs
    return Integral(parts, NEGLIGIBLE + doubt + np.array([missed, (wrong - right) * missed]))


def _squared_error(family: Family, t: int, predictor: Predictor) -> Integral:
    """The mean of (f − μ)² on task t, as both the excess risk and the excess loss."""
    rule = family.rules[t]
    f = predictor.at_nodes(rule)
    errors = np.square(f - rule.eta)
    parts, unseen = np.bincount(rule.part, rule.weights * errors), 0.0
    if value(parts) <= ROUNDING * family.scale:
        parts, errors = 0 * parts, 0 * errors
    if family.tasks[t].atoms() is None:
        unseen = rule.tail_error(errors)
        if not predictor.smooth and len(np.unique(f)) < len(f) / 2:
            # A step function is bounded, so its peaks are no sign of a tail that μ itself lacks.
            unseen = min(unseen, 2 * error(parts) + rule.tail_error(np.square(rule.eta - np.median(rule.eta))))
            if not (rule.segmented and family.dim == 1):
                # It may miss a step of μ by less than the nodes show. A step is about two deviations high.
                unseen += UNSEEN_NODES / len(f) * 4 * np.cov(f, aweights=rule.weights, ddof=0)
    return Integral(np.array([parts, parts]), np.full(2, unseen))


def bayes_losses(family: Family, loss: Loss) -> Array:
    """The least expected loss of any function, for each task."""
    if not family.outcome.has_classes:
        return family.bayes_risks
    if family.linear is not None:
        nodes = (task.integrals.quadrature() for task in label_tasks(family))
        return np.array([mass @ loss.bayes_value(eta) for _, mass, eta in nodes])
    return value(np.array([np.bincount(rule.part, rule.weights * loss.bayes_value(rule.eta)) for rule in family.rules]))


def _cut_where_losses_bend(
    task: Task, rule: QuadratureRule, predictor: Predictor, loss: Loss
) -> tuple[QuadratureRule, Array]:
    """The rule with its segments cut where f changes sign or meets a kink of the loss, and f at its nodes."""
    if not rule.segmented:
        return rule, predictor.at_nodes(rule)
    levels = sorted([0.0, *loss.kinks])
    if predictor.smooth:
        rule, (f,) = rule.cut(predictor.at_nodes(rule)[None], levels)
        return rule, f
    levels = levels if predictor.shape == "scores" else [0.0]
    rule = cut_at_crossings(rule, predictor.f, levels, _islands(task, predictor))
    return rule, predictor.at_nodes(rule)


def _islands(task: Task, predictor: Predictor) -> Array:
    """In one dimension, the training points whose label is followed against the Bayes rule, and their neighbours."""
    if task.dim > 1 or predictor.training is None:
        return np.empty(0)
    X, y = predictor.training
    against = task.inside(X) & ((task.posterior(X, checked=False) - 0.5) * y < 0)
    suspects = np.flatnonzero(against)[:MAX_SUSPECTS]
    if not len(suspects):
        return np.empty(0)
    followed = suspects[(predictor.f(X[suspects]) >= 0) == (y[suspects] > 0)]
    if len(followed) > MAX_ISLANDS:
        return np.empty(0)
    x = np.sort(X[:, 0])
    return np.unique(x.take(np.searchsorted(x, X[followed]) + np.array([-1, 0, 1]), mode="clip"))


def _unseen_risk(family: Family, rule: QuadratureRule, losses: Array, predictor: Predictor) -> float:
    """The excess risk that may lie between the nodes, given the loss at each."""
    wrong = (losses > 0) & (rule.weights > 0)
    typical_loss = float(losses[wrong].mean()) if wrong.any() else 1.0
    if not rule.segmented:
        return UNSEEN_NODES / len(losses) * typical_loss
    lines, segments = GRIDS[family.dim]
    found = value(np.bincount(rule.part, rule.weights * losses)) > NEGLIGIBLE
    if predictor.smooth and (found or family.dim == 1):
        return 0.0  # cubics place each crossing to rounding, and miss none on the only line
    if found:
        return typical_loss / (segments * 2**MAX_BISECTIONS)
    return 1 / (ORDER * lines * segments * family.resolution**family.dim)  # the mass of one node


def differences(rule: QuadratureRule, f: Array, g: Array) -> Array:
    """P(sgn f ≠ sgn g), E(f − g)², and E(f − g)² with both clipped to [−1, 1]."""

    def integrand(_: Array, values: Array) -> tuple[Array, Array, Array]:
        (f, g), clipped = values, np.clip(values, -1, 1)
        return (f >= 0) != (g >= 0), (f - g) ** 2, (clipped[0] - clipped[1]) ** 2

    return rule.integrate(integrand, np.array([f, g]), (-1.0, 0.0, 1.0))


def gibbs_risk(rule: QuadratureRule, f: Array, kernel: Kernel) -> Array:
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
