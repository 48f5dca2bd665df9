"""Families in which x is normal and each task's η depends on u = w·x alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from mtlsim.arrays import Array
from mtlsim.families.links import LINKS, Link, LinkIntegrals
from mtlsim.families.marginals import Marginal, checked_dimension, covariance_root, normal
from mtlsim.families.scope import Names, OrFormula, names_in, read_points, settle
from mtlsim.families.spec import Context, FamilySection, label_noise_at, probed_tasks
from mtlsim.families.task import Chart, LabelNoise, Task, probabilities
from mtlsim.families.weights import Drawn, WeightRule, Weights
from mtlsim.formula import Formula, formula, number_or_formula
from mtlsim.validation import ConfigError, Dimension, at_key, suggest

PROBED_TASKS = 50


@dataclass(frozen=True)
class LinearTask(Task):
    """x = root · z for a standard normal z, and η = link(w·x)."""

    w: Array
    root: Array  # as `covariance_root` gives it
    marginal: Marginal
    integrals: LinkIntegrals
    params: Mapping[str, Any]
    label_noise: float
    dim: int

    def clean_posterior(self, X: Array) -> Array:
        return self.integrals.link(self.projection(X))

    def checked_posterior(self, X: Array) -> Array:
        u = self.projection(X)
        return probabilities(self.integrals.link(u), u, "u", "link")

    def projection(self, X: Array) -> Array:
        """u = w·x. Each row is summed alone, so prefixes of a sample agree to the last bit."""
        return np.einsum("ij,j->i", X, self.w)

    def draw(self, u: Array) -> tuple[Array, Array]:
        X = self.marginal.quantile(u[:, :-1])
        return X, u[:, -1] < self.checked_posterior(X)

    def charts(self) -> list[Chart]:
        assert self.marginal.chart is not None
        return [self.marginal.chart]

    def window(self) -> Array:
        return self.marginal.window

    def log_density(self, X: Array) -> Array:
        assert self.marginal.log_density is not None
        return self.marginal.log_density(X)

    def exact_bayes_risk(self) -> float:
        return self.integrals.bayes_risk

    def linear_risks(self, weights: Array, intercept: float) -> tuple[float, float]:
        fitted, scale = whitened(np.asarray(weights, float), self.root), self.integrals.scale
        direction = whitened(self.w, self.root) / (scale or 1)
        slope = float(fitted @ direction)
        # From the remainder, not by Pythagoras, which would lose half the digits of a small angle.
        scatter = float(np.linalg.norm(fitted - slope * direction))
        return self.integrals.excess_risks(slope, scatter, float(intercept))


def whitened(weights: Array, root: Array) -> Array:
    """The weights that give the same function of z as these give of x = root · z."""
    return weights * root if root.ndim == 1 else weights @ root


def linear_tasks(tasks: list[Task]) -> list[LinearTask]:
    """The linear ones among these tasks: all of a family's, or none."""
    return [task for task in tasks if isinstance(task, LinearTask)]


def angles(tasks: list[LinearTask]) -> Array:
    """Degrees between the weight vectors of each pair of tasks, once x is whitened; NaN for a vector of zeros."""
    directions = np.array([whitened(task.w, task.root) / (task.integrals.scale or np.nan) for task in tasks])
    return np.degrees(np.arccos(np.clip(directions @ directions.T, -1, 1)))


@dataclass(frozen=True)
class _FormulaLink:
    parsed: Formula
    names: Names

    def __call__(self, u: Array) -> Array:
        return np.broadcast_to(self.parsed({**self.names, "u": u}), u.shape)


def _named_or_formula(link: Any) -> float | str:
    link = number_or_formula(link)
    if isinstance(link, str) and link not in LINKS and link.isidentifier():
        raise ValueError(f"must be a formula in u or the name of a link, not '{link}'; {suggest(link, LINKS)}")
    return link


class LinearFamily(FamilySection):
    """`kind: linear`. Its keys are in docs/families.md."""

    kind: Literal["linear"]
    dim: OrFormula[Dimension] | None = None
    cov: Any = 1.0
    link: Annotated[Any, PlainValidator(_named_or_formula)] = "sign"
    label_noise: OrFormula[LabelNoise] = 0.0
    weights: Weights

    @property
    def random_tasks(self) -> bool:
        return isinstance(self.weights, WeightRule)

    def _names(self) -> set[str]:
        in_weights = self.weights.names() if isinstance(self.weights, WeightRule) else names_in(self.weights) - {"i"}
        in_link = set() if self.link in LINKS else names_in(self.link) - {"u"}
        after_dim = in_weights | names_in(self.cov) | (in_link | names_in(self.label_noise)) - {"t"}
        return names_in(self.dim) | after_dim - {"d"}

    def _build(self, context: Context) -> list[Task]:
        return [*self._tasks(context)]

    def _check(self, context: Context) -> None:
        tasks = self._tasks(context)
        self._note_idle_params()
        for t in probed_tasks(len(tasks), PROBED_TASKS):
            tasks[t].exact_bayes_risk()  # scans the link over the whole range of u

    def _tasks(self, context: Context) -> list[LinearTask]:
        dim = self._dimension(context.names)
        context = context.with_dimension(dim)
        root = covariance_root(self.cov, dim, context.names)
        marginal = normal(np.zeros(dim), root)
        tasks = []
        for t, drawn in enumerate(self._weights(dim, context)):
            for array in drawn.values():
                if isinstance(array, np.ndarray):  # a measure must not be able to change the tasks of later cells
                    array.flags.writeable = False
            names = {**context.names, "t": float(t)}
            with at_key("label_noise"):
                noise = label_noise_at(self.label_noise, names)
            scale = float(np.linalg.norm(whitened(drawn["w"], root)))
            integrals = LinkIntegrals(self._link(names), scale, noise)
            tasks.append(LinearTask(drawn["w"], root, marginal, integrals, {**context.params, **drawn}, noise, dim))
        return tasks

    def _dimension(self, names: Names) -> int:
        if dim := settle(self, names, "dim").dim:
            return dim
        vectors = self.weights.vectors() if isinstance(self.weights, WeightRule) else self.weights
        lengths = [len(vector) for vector in vectors if isinstance(vector, list)]
        if lengths:
            with at_key("weights"):
                return checked_dimension(lengths[0])
        if isinstance(self.weights, list):
            raise ConfigError(
                f"write each task's vector as its own list, as in [{self.weights}], or give `dim`", "weights"
            )
        raise ConfigError("this key is required, since no vector is listed", "dim")

    def _weights(self, dim: int, context: Context) -> list[Drawn]:
        with at_key("weights"):
            if isinstance(self.weights, WeightRule):
                return self.weights.draw(dim, context)
            return [{"w": w, "outlier": False} for w in read_points(self.weights, dim, True, context.names, "vector")]

    def _link(self, names: Names) -> Link:
        if self.link in LINKS:
            return LINKS[self.link]
        with at_key("link"):
            parsed = formula(str(self.link))
            parsed.require([*names, "u"])
        return _FormulaLink(parsed, names)
