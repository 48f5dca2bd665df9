"""What a measure is given: one learner's fit in one cell, and the truth behind it."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.losses import Loss, get_loss
from mtlsim.store.design import Learner, Setting
from mtlsim.store.rows import Row
from mtlsim.study.learners.estimators import build_estimator, resolve
from mtlsim.study.learners.fit import Fit
from mtlsim.study.learners.fitting import Fitter
from mtlsim.study.learners.types import learner_type
from mtlsim.study.sampling import Sample
from mtlsim.theory.population_curve import PopulationProblem

T = TypeVar("T")
MAX_REMEMBERED = 96  # results for one family


@dataclass
class FittedCell:
    """The argument of a measure: one learner's fit in one cell, and the truth behind it. A study makes these."""

    setting: Setting
    n: int  #: The value from `sweep.n`.
    replicate: int  #: The replicate's number, from 0.
    fitter: Fitter  #: Holds the cell's data, and fits further learners to them.
    spec: Learner
    estimator: Any
    row: Row
    _remembered: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @property
    def learner(self) -> str:
        """The learner's name in the study."""
        return self.row.learner

    @property
    def loss(self) -> Loss:
        """The loss that the learner minimises or, for an outside learner, the study's."""
        return get_loss(self.spec.loss)

    @property
    def N(self) -> int:
        """The total number of points."""
        return int(self.sample.counts.sum())

    @property
    def family(self) -> Family:
        """The true tasks with their integration rules. A table or a generator has none."""
        if not isinstance(self.sample.origin, Family):
            raise ValueError("a table or a generator has no known distribution")
        return self.sample.origin

    @property
    def tasks(self) -> Sequence[Any]:
        """The true tasks, each with its `params`, `regression_function(X)` and `sample(size, rng)`."""
        return self.sample.origin.tasks

    @property
    def p(self) -> Array:
        """Each task's weight in the risk."""
        return self.sample.p

    @property
    def counts(self) -> Array:
        """Each task's number of points."""
        return self.sample.counts

    @property
    def vars(self) -> Mapping[str, float]:
        """The study's variables, with n, N, T and d."""
        return self.fitter.names

    @property
    def target(self) -> list[int] | None:
        """The tasks that the study names as its target, if it does."""
        return self.fitter.target and list(self.fitter.target)

    @property
    def truth(self) -> Mapping[str, Any]:
        """What a generator returned as `truth`; or a family's `tasks`, and their weights `w` if they have any."""
        return self.sample.truth

    @property
    def trained(self) -> bool:
        """False under `sweep=population` and beyond the last sampled N, where there is no sample and no fit."""
        return self.sample.undrawn is None

    @property
    def sample(self) -> Sample:
        """The training data `X`, `y` (±1 for labels) and `task` (from 0)."""
        return self.fitter.sample

    @property
    def held_out(self) -> Sample:
        """The rows that the fit is scored on: a generator's test set, or part of a table."""
        if self.sample.held_out is None:
            raise ValueError("these data have no held-out rows")
        return self.sample.held_out

    @cached_property
    def fit(self) -> Fit:
        """The fitted learner with its parameters and status."""
        return self.fitter.learner(self.estimator, self.spec)

    @property
    def model(self) -> Any:
        """The fitted estimator, or the dict that a method returned; under `fit: per_task`, a list of those."""
        if self.trained:
            return self.fit.model
        return self.population().minimiser.model if self.spec.decomposition else self.population().model

    @property
    def functions(self) -> list[Callable[[Array], Array]]:
        """For each task, the fitted function of an array of points, whose sign is the label that it predicts."""
        return [partial(self.function, t) for t in range(len(self.p))]

    def function(self, t: int, X: Array) -> Array:
        """Task t's fitted function at these points.

        Parameters
        ----------
        t : int
            The task's number, from 0.
        X : array-like of shape (n_points, d)
            The points.
        """
        return self.fit.values(np.asarray(X, float), t)

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that the learner was fitted with."""
        if self.trained:
            return self.fit.params
        return resolve(self.spec.params, self.fitter.names)

    def population(self, **changes: Any) -> PopulationProblem:
        """The learner's own problem, or that with some parameters changed, with the distribution for its sample.

        Parameters
        ----------
        **changes
            Parameters of the estimator.
        """
        if not learner_type(self.spec).has_population:
            raise ValueError(f"{self.spec.estimator} declares no population problem")
        family, params = self.family, self.params | changes

        def problem() -> PopulationProblem:
            return PopulationProblem(
                family, self.p.copy(), self.N, build_estimator(self.estimator, self.spec, params, self.fitter.code)
            )

        first = remembered(family, (self.spec.estimator, self.loss, json.dumps(params), self.p.tobytes()), problem)
        return remembered(family, (first, self.N), lambda: first.at(self.N))

    def once(self, compute: Callable[["FittedCell"], T]) -> T:
        """`compute(cell)`, remembered, so that measures can share costly work.

        Parameters
        ----------
        compute : callable
            A function of this cell.
        """
        if compute not in self._remembered:
            self._remembered[compute] = compute(self)
        return self._remembered[compute]

    def require(self, converged: bool, message: str) -> None:
        """Mark the row as unconverged, with this message, unless `converged`.

        Parameters
        ----------
        converged : bool
            Whether the measure's own computation reached its tolerance.
        message : str
            What the row says if it did not.
        """
        if not converged:
            self.row.run["status"] = "unconverged"
            self.row.say(message)

    def violates(self, checks: Iterable[str]) -> None:
        """Record the names of statements that must hold of every fit, and fail for this one.

        Parameters
        ----------
        checks : iterable of str
            Names for the column `violations`.
        """
        self.row.run["violations"] = " ".join([*self.row.run.get("violations", "").split(), *checks])


def remembered(family: Family, key: Hashable, compute: Callable[[], T]) -> T:
    """What does not depend on the sample, computed once in each process for all the cells with these tasks."""
    known = _known_about(family)
    known[key] = result = known.pop(key) if key in known else compute()
    if len(known) > MAX_REMEMBERED:
        del known[next(iter(known))]  # the one that has gone unused for longest
    return result


@lru_cache(maxsize=2)
def _known_about(family: Family) -> dict[Hashable, Any]:
    return {}
