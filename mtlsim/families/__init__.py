"""Families of related tasks whose best predictors are known, so that risks are integrals and need no test set."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from mtlsim.arrays import Array
from mtlsim.families.linear import LinearFamily
from mtlsim.families.linear_tasks import LinearModel, LinearTask
from mtlsim.families.mixture import MixtureFamily
from mtlsim.families.posterior import PosteriorFamily, RegressionFamily
from mtlsim.families.python import PythonFamily
from mtlsim.families.scope import Names
from mtlsim.families.spec import Finder, probed_tasks
from mtlsim.families.task import Task
from mtlsim.validation import ConfigError

if TYPE_CHECKING:
    from mtlsim.families.integration import QuadratureRule

__all__ = ["Family", "FamilySpec", "LinearModel", "Task"]

FamilySpec = Annotated[
    PosteriorFamily | RegressionFamily | MixtureFamily | LinearFamily | PythonFamily, Field(discriminator="kind")
]
PROBED_TASKS = 3


class Family:
    """The tasks that a spec describes, with their integration rules.

    `resolution` scales the number of integration nodes. The other arguments are those of the spec's `build`. The
    integrator is imported on first use, so that reading a config does not wait for Numba.
    """

    def __init__(
        self,
        spec: FamilySpec,
        resolution: float = 1.0,
        variables: Names | None = None,
        draw: int | None = None,
        find: Finder | None = None,
    ) -> None:
        self.tasks, self.resolution = spec.build(variables, draw, find), resolution
        self.dim, self.outcome = self.tasks[0].dim, self.tasks[0].outcome
        self._training_rules: dict[tuple[int, float, float], QuadratureRule] = {}

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def linear(self) -> LinearModel | None:
        """The true weights, intercepts and covariances, if the tasks are linear."""
        first = self.tasks[0]
        return first.model if isinstance(first, LinearTask) else None

    @cached_property
    def true_weights(self) -> Array | None:
        """A row of weights for each task, if the tasks are linear or each has a vector `w` among its `params`."""
        if self.linear is not None:
            return self.linear.weights
        given = [task.params.get("w", ()) for task in self.tasks]
        return np.array(given, float) if all(np.shape(w) == (self.dim,) for w in given) else None

    @cached_property
    def scale(self) -> float:
        """The size of a risk, against which rounding is judged: 1 for labels, and otherwise about the mean of μ²."""
        if self.outcome.has_classes:
            return 1.0
        if (model := self.linear) is not None:
            return float(model.squared_errors(np.zeros(model.weights.shape), np.zeros(len(self))).mean())
        tasks = [self.tasks[t] for t in probed_tasks(len(self), PROBED_TASKS)]
        return float(np.mean([task.mean(task.sample(64, np.random.default_rng(0))[0]) ** 2 for task in tasks]))

    @cached_property
    def rules(self) -> list["QuadratureRule"]:
        """An integration rule for each task."""
        return [self._rule(t) for t in range(len(self))]

    def training_rule(self, t: int, resolution: float, points: float = 0) -> "QuadratureRule":
        """Nodes of task t to fit a function to. Every size and learner asks for the same few, so they are kept."""
        from mtlsim.families.integration import training_rule

        if self.dim > 1:  # they are large, and depend on N
            return training_rule(self.tasks[t], resolution, points, t)
        if (key := (t, resolution, points)) not in self._training_rules:
            self._training_rules[key] = training_rule(self.tasks[t], resolution, points, t)
        return self._training_rules[key]

    def check_integrable(self) -> None:
        """Refuse a mean or a noise for which no integration error can be stated.

        It tries a few tasks. Any other such task gives risks whose error is infinite.
        """
        if self.outcome.has_classes or (self.linear is not None and self.exact_bayes_risks is not None):
            return
        for t in probed_tasks(len(self), PROBED_TASKS):
            if self.tasks[t].atoms() is None and (key := _hidden_from(self._rule(t), self.tasks[t])):
                raise ConfigError(
                    f"in task {t}, the square of the {key} cannot be integrated: its average comes from a far tail, a "
                    "pole or a very small region, and may be infinite. Bound it, as with `clip` or a `support`, or "
                    "raise integration.resolution"
                )

    def _rule(self, t: int) -> "QuadratureRule":
        from mtlsim.families.integration import integration_rule

        return integration_rule(self.tasks[t], self.resolution, t, len(self))

    @cached_property
    def exact_bayes_risks(self) -> Array | None:
        """Each task's Bayes risk, if all are known without a rule."""
        risks = [task.exact_bayes_risk() for task in self.tasks]
        return None if None in risks else np.array(risks)

    @cached_property
    def bayes_risks(self) -> Array:
        """Each task's least possible risk: E[min(η, 1 − η)] for labels, and the mean noise variance otherwise."""
        return self._integrated_bayes_risks[0] if self.exact_bayes_risks is None else self.exact_bayes_risks

    @cached_property
    def bayes_errors(self) -> Array:
        """The integration error of each task's Bayes risk."""
        return self._integrated_bayes_risks[1] if self.exact_bayes_risks is None else np.zeros(len(self))

    @cached_property
    def _integrated_bayes_risks(self) -> Array:
        from mtlsim.families.integration import error, value

        found = []
        for task, rule in zip(self.tasks, self.rules, strict=True):
            risks = _bayes_risks_at(task, rule)
            parts = np.bincount(rule.part, rule.weights * risks)
            bounded = self.outcome.has_classes or task.atoms() is not None
            found.append((value(parts), error(parts) + (0 if bounded else rule.tail_error(risks))))
        return np.array(found).T


def _hidden_from(rule: "QuadratureRule", task: Task) -> str | None:
    """The key, `mean` or `noise`, of a function whose square the rule cannot integrate to within its stated error."""
    from mtlsim.families.integration import error, far_points

    centre = np.median(rule.eta)
    far, weights = far_points(task) if task.charts() and not rule.segmented else (rule.points[:0], np.empty(0))
    squares = {
        "mean": (np.square(rule.eta - centre), np.square(task.mean(far) - centre)),
        "noise": (_bayes_risks_at(task, rule), task.noise_variance(far)),
    }
    for key, (at_nodes, further) in squares.items():
        stated = error(np.bincount(rule.part, rule.weights * at_nodes)) + rule.tail_error(at_nodes)
        if stated == np.inf or weights @ np.where(further > 2 * at_nodes.max(), further, 0) > stated:
            return key
    return None


def _bayes_risks_at(task: Task, rule: "QuadratureRule") -> Array:
    risks, used = np.zeros(len(rule.weights)), rule.weights > 0
    risks[used] = task.pointwise_bayes_risk(rule.points if used.all() else rule.points[used])
    return risks
