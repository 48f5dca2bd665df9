"""What the hierarchical regressor and classifier have in common: reading the rows, fitting, and the results."""

import warnings
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mtlsim.arrays import Array, dense
from mtlsim.learners import inputs
from mtlsim.learners.hierarchical import effects, evidence
from mtlsim.learners.hierarchical.arrow import Design
from mtlsim.learners.hierarchical.basis import Basis, spans
from mtlsim.learners.hierarchical.heterogeneity import Departures, departures
from mtlsim.learners.hierarchical.noise import TaskNoise
from mtlsim.learners.parameters import LIST, POSITIVE, Allowed, whole_from
from mtlsim.learners.tasks import TaskEstimator

MAX_ENTRIES = 10**9  # of the Hessian's blocks, at eight bytes each
BATCH_ROWS = 20_000
DRAWS = 16  # of the shared part's error, for the test of heterogeneity


def _parts_among(*names: str) -> Allowed:
    return Allowed(
        f"a list of parts among {', '.join(map(repr, names))}",
        lambda parts: LIST.accepts(parts) and all(part in names for part in parts),
    )


class HierarchicalModel(TaskEstimator):
    """A subclass codes the outcome, and finds the posterior under its own likelihood."""

    _allowed: ClassVar = {
        "shared": _parts_among("constant", "linear", "rbf"),
        "own": _parts_among("constant", "linear", "rbf"),
        "shared_features": whole_from(1),
        "own_features": whole_from(1),
        "tol": POSITIVE,
        "max_iter": whole_from(1),
    }
    _unseen = "the shared part"
    _scale = 1.0  # of the outcome
    _noise: TaskNoise | None = None  # None for classes, and in a model that was saved without it

    def __init__(
        self,
        shared: Sequence[str] = ("linear", "rbf"),
        own: Sequence[str] = ("constant", "linear", "rbf"),
        task_column: str | int | None = None,
        *,
        shared_features: int = 128,
        own_features: int = 16,
        tol: float = 1e-3,
        max_iter: int = 300,
    ) -> None:
        self.shared = shared
        self.own = own
        self.task_column = task_column
        self.shared_features = shared_features
        self.own_features = own_features
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn each part's variance, and the posterior of its weights.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            The rows of all tasks, with the `task_column` if there is one. The columns need no scaling.
        y : array-like of shape (n_rows,)
            The outcomes.
        task : array-like of shape (n_rows,), optional
            Each row's task. Without it or a `task_column`, there is one task.
        sample_weight : array-like of shape (n_rows,), optional
            A weight counts as that many rows.

        Returns
        -------
        self
        """
        self.check_parameters()
        self.__dict__.pop("posterior_", None)  # a refit that fails must not pair old weights with new tasks
        points, y, task = self._labelled(X, y, task, reset=True)
        weight = inputs.row_weights(sample_weight, len(y))
        codes = self._code_tasks(task, y, weight)
        outcome = self._code_outcome(y, weight)
        rows = np.flatnonzero(weight)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        self._refuse_too_wide(points.shape[1])
        points, weight = dense(points[rows]), weight[rows]

        own = self.own if len(self.tasks_) > 1 else ()  # one task cannot differ from the shared part
        smooth = max(self.shared_features * ("rbf" in self.shared), self.own_features * ("rbf" in own))
        self.basis_ = basis = Basis(points, weight, smooth)
        prior = evidence.Prior(
            basis.widths(["constant", *self.shared], self.shared_features), basis.widths(own, self.own_features)
        )
        shared, own_features = basis.features(points, prior.shared_widths, prior.own_widths)
        design = Design(shared, own_features, np.bincount(codes[rows]))
        self.posterior_ = self._posterior(design, outcome[rows], weight, prior)
        self._departures = self._test_tasks(design, outcome[rows], weight)
        self.n_iter_ = self.posterior_.iterations
        if not self.posterior_.converged:
            message = f"The variances were still changing after {self.max_iter} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def variances_(self) -> dict[str, float]:
        """The variance that each part adds to the outcome, or to the log odds, by names such as ``own_constant``."""
        check_is_fitted(self)
        prior, variances = self.posterior_.prior, {}
        for side, parts, values, widths in (
            ("shared", [part for part in self.shared if part != "constant"], prior.shared, prior.shared_widths),
            ("own", self.own, prior.own, prior.own_widths),
        ):
            for part in parts:
                variances[f"{side}_{part}"] = values[spans(widths)[part].start] if part in widths else 0.0
        if self.posterior_.noise:
            variances["noise"] = self.posterior_.noise
        return {name: float(value * self._scale**2) for name, value in variances.items()}

    @property
    def effects_(self) -> pd.DataFrame:
        """Each task's departure from the shared level and from each shared slope, with its standard error `se`."""
        terms, posterior = self._terms(), self.posterior_
        prior = posterior.prior.own[: len(terms)]
        variance = np.stack([each.own_variances()[:, : len(terms)] for each in posterior.covariances])
        variance *= evidence.independent_share(len(variance))
        if self._noise:  # a task's noise counts as far as the estimate rests on the task's own rows
            variance *= 1 + (self._noise.ratio[:, None] - 1) * np.maximum(1 - variance / prior, 0)
        estimate = np.moveaxis(posterior.mean.own, -1, 0)
        return effects.effects_table(terms, self.tasks_, getattr(self, "classes_", ()), estimate, np.sqrt(variance))

    def heterogeneity(self, alpha: float = 0.05) -> pd.DataFrame:
        """Test whether the tasks differ in level and in each slope, whatever the distribution of the noise.

        Parameters
        ----------
        alpha : float, default=0.05
            The chance of any false finding, if the tasks are all alike.

        Returns
        -------
        DataFrame
            A row for each `term`, with its `kind`, its `spread` (the standard deviation of the tasks' true values), a
            `p_value` that is corrected for the number of terms, and whether the term `differs`. A slope has no row
            unless `own` holds "linear", and some task has two pairs of rows that differ in its column.
        """
        return effects.heterogeneity_table(self._terms(tested=True), self._departures, alpha)

    def departures(self) -> pd.DataFrame:
        """Like `effects_`, but with each term shrunk by its own `spread` in `heterogeneity`, and not by the prior.

        Returns
        -------
        DataFrame
        """
        terms = self._terms(tested=True)
        estimate, se = (np.stack([getattr(each, name) for each in self._departures]) for name in ("estimate", "se"))
        return effects.effects_table(terms, self.tasks_, getattr(self, "classes_", ()), estimate, se)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _code_outcome(self, y: Array, weight: Array) -> Array:
        raise NotImplementedError

    def _posterior(self, design: Design, outcome: Array, weight: Array, prior: evidence.Prior) -> evidence.Posterior:
        raise NotImplementedError

    def _beyond_shared(self, design: Design, outcome: Array, weight: Array) -> tuple[Array, Array, Array]:
        """Each row's outcome less the shared part, and its precision, for each latent function; each task's noise."""
        raise NotImplementedError

    def _test_tasks(self, design: Design, outcome: Array, weight: Array) -> list[Departures]:
        own, precision, noise = self._beyond_shared(design, outcome, weight)
        features = design.own[:, spans(self.posterior_.prior.own_widths).get("linear", slice(0))]
        found, rng = [], np.random.default_rng(0)
        for k, covariance in enumerate(self.posterior_.covariances):
            errors = design.shared @ covariance.draws(DRAWS, rng)
            found.append(departures(features, design.task, own[:, k], precision[:, k], errors, noise))
        return found

    def _refuse_too_wide(self, columns: int) -> None:
        shared = 1 + columns * ("linear" in self.shared) + self.shared_features * ("rbf" in self.shared)
        own = 1 + columns * ("linear" in self.own) + self.own_features * ("rbf" in self.own)
        entries = 3 * (max(shared, columns) ** 2 + len(self.tasks_) * own * (shared + own))
        if entries > MAX_ENTRIES:
            raise ValueError(
                f"{columns:,} columns in {len(self.tasks_):,} tasks would need {8 * entries / 1e9:,.0f} GB. "
                "Use fewer columns, or own=('constant', 'rbf'), which gives the tasks no slopes of their own."
            )

    def _terms(self, tested: bool = False) -> pd.DataFrame:
        """The levels and slopes that the tasks have of their own. A level is `tested` even if they have none."""
        check_is_fitted(self)
        if tested and not hasattr(self, "_departures"):
            raise ValueError("This model was saved without what the test of its tasks needs; fit it again.")
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        columns = pd.DataFrame(columns=names, index=[0])
        if self.task_column is not None:
            columns, _ = inputs.split_off_column(columns, self.task_column)
        terms = effects.terms(columns.columns[self.basis_.varying], self.basis_.scale, self._scale)
        own = self.posterior_.prior.own_widths
        return terms[np.where(terms["kind"] == "level", tested or "constant" in own, "linear" in own)]

    def _latent(self, X: ArrayLike, task: ArrayLike | None, with_variance: bool) -> tuple[Array, Array, Array]:
        """The posterior mean and variance of each latent function at each row, and the rows' places in `tasks_`."""
        points, task = self._points_and_task(X, task)
        codes, prior = self._columns(task, points.shape[0]), self.posterior_.prior
        mean, variance = np.zeros((2, len(codes), len(self.posterior_.covariances)))
        order = np.argsort(codes, kind="stable")
        for start in range(0, len(order), BATCH_ROWS):
            rows = order[start : start + BATCH_ROWS]
            shared, own = self.basis_.features(dense(points[rows]), prior.shared_widths, prior.own_widths)
            mean[rows], variance[rows] = self.posterior_.at(shared, own, codes[rows], with_variance)
        return mean, variance, codes
