"""The multi-task estimators that choose their cost, and how much to share, by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import check_cv

from mtlsim.arrays import Array
from mtlsim.learners.base import SharedFunctionMixin, TaskClassifier, TaskRegressor
from mtlsim.learners.heldout import Split, cross_predict, scores_within_tasks, task_splits, units_of
from mtlsim.learners.parameters import (
    COMMON_PARAMETERS,
    INTEGER,
    NONE,
    POSITIVE,
    SEED,
    Allowed,
    between,
    documented,
    list_of,
    one_of,
    whole_from,
)
from mtlsim.learners.path import SEARCH_TOL, Objective, fit_objective, values_along
from mtlsim.learners.penalties import lambdas_for, multitask_coupling
from mtlsim.learners.tasks import task_columns
from mtlsim.learners.training import Training, class_probabilities

SCORER = Allowed(
    "a scorer, or the name of one", lambda value: callable(value) or one_of(get_scorer_names()).accepts(value)
)
SPLITS = Allowed(
    "a splitter, or a list of splits",
    lambda value: not isinstance(value, str) and (hasattr(value, "split") or np.iterable(value)),
)
SEARCH_PARAMETERS = COMMON_PARAMETERS | {
    "Cs": ("float or list of float", "The costs to try. A larger cost fits the training rows more closely."),
    "shares": ("float or list of float", "From 0, a model for each task, to 1, one for all. See `lambdas_for`."),
    "cv": (
        "int, splitter or list of (train, test)",
        "A number of folds spreads each task's rows evenly over them, without regard to y.",
    ),
    "scoring": (
        "str or callable",
        "A scikit-learn scorer or its name. It is taken within each task, and averaged over the tasks where it is "
        "defined.",
    ),
    "n_jobs": ("int", "The number of folds to fit at once."),
    "random_state": ("int, RandomState or None", "Draws the folds."),
}


class TunedModel(SharedFunctionMixin):
    """The multi-task penalty at the cost and share with the best cross-validated score, under any loss."""

    _allowed: ClassVar = {
        "Cs": POSITIVE | list_of(POSITIVE),
        "shares": between(0, 1) | list_of(between(0, 1)),
        "cv": whole_from(2) | SPLITS,
        "scoring": NONE | SCORER,
        "n_jobs": NONE | INTEGER,
        "random_state": SEED,
    }

    learner = "multitask_cv"
    random_state: Any = 0  # for pickles that lack the parameter

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        target: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate every pair of a cost and a share, and fit the best to all rows.

        Parameters
        ----------
        X, y, task, sample_weight
            As for `MultiTaskSVC.fit`.
        groups : array-like of shape (n_rows,), optional
            Labels of rows that must stay in one fold, such as one patient's. A splitter given as `cv` gets them.
        target : label or list of labels, optional
            The tasks whose held-out rows are scored, if they have any. By default, all are.

        Returns
        -------
        self
        """
        data = self._training(X, y, task, sample_weight)
        splits = self._splits(data, groups)
        if target is not None:
            scored = np.isin(data.task, task_columns(self.tasks_, np.atleast_1d(target)))
            splits = [(train, test[scored[test]]) for train, test in splits if scored[test].any()] or splits
        self._choose(data, splits)
        self._fit_outcome(data)
        self._warn_if_short()
        return self

    def _fit(self, data: Training) -> None:
        fit_objective(self, _objective(data, self.C_, self.share_), data)

    def _row_scores(self, y: Array, values: Array) -> Array:
        """One candidate's score on each row, when there is no `scoring`. Higher is better."""
        raise NotImplementedError

    def _splits(self, data: Training, groups: ArrayLike | None) -> list[Split]:
        """The training and test rows of each fold, without rows of no weight or folds that these leave empty."""
        if isinstance(self.cv, Integral):
            rows, unit = np.flatnonzero(data.weight), units_of(groups, len(data.y))[1]
            splits = task_splits(data.task[rows], int(self.cv), self.random_state, unit[rows])
        else:
            rows, splitter = np.arange(len(data.y)), check_cv(self.cv)
            y = data.y if data.y.ndim == 1 else data.y.argmax(axis=1)
            splits = list(splitter.split(data.X, y) if groups is None else splitter.split(data.X, y, groups))
            if not splits:
                raise ValueError("cv gave no splits. A generator is used up by one fit; pass a list.")
        splits = [(rows[train], rows[test]) for train, test in splits]
        splits = [(train[data.weight[train] > 0], test[data.weight[test] > 0]) for train, test in splits]
        return [(train, test) for train, test in splits if len(train) and len(test)]

    def _choose(self, data: Training, splits: list[Split]) -> None:
        Cs, shares = (np.unique(np.asarray(values, float)).tolist() for values in (self.Cs, self.shares))
        # Each solve starts from the one before, and a step in the share moves it less than a step in C.
        candidates = [(C, share) for C in Cs for share in shares]
        scores = self._scores(data, splits, candidates)
        ranks = [
            (score, -C, share) for score, (C, share) in zip(np.nan_to_num(scores, nan=-np.inf), candidates, strict=True)
        ]
        best = ranks.index(max(ranks))

        self.C_, self.share_ = candidates[best]
        self.best_params_, self.best_score_ = {"C": self.C_, "share": self.share_}, float(scores[best])
        param_C, param_share = np.transpose(candidates)
        self.cv_results_ = {"param_C": param_C, "param_share": param_share, "mean_test_score": scores}
        grid = scores.reshape(len(Cs), len(shares))
        self.scores_ = pd.DataFrame(grid, pd.Index(Cs, name="C"), pd.Index(shares, name="share"))
        self.lambda1_, self.lambda2_ = lambdas_for(self.C_, self.share_, len(self.tasks_))

    def _scores(self, data: Training, splits: list[Split], candidates: list[tuple[float, float]]) -> Array:
        if not splits:  # a single row
            return np.full(len(candidates), np.nan)
        predict = partial(_held_out_values, data, candidates, self.solver, max(self.tol, SEARCH_TOL))
        rows, values = cross_predict(predict, splits, self.n_jobs)
        held = data.take(rows)
        if self.scoring is None:
            return np.array([np.average(self._row_scores(held.y, own), weights=held.weight) for own in values])
        fold = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        return scores_within_tasks(self, self.scoring, held, fold, values)


def _objective(data: Training, C: float, share: float) -> Objective:
    """Eq. (5) at this cost and share."""
    q = data.frequencies
    return Objective(data.task, multitask_coupling("eq5", q, *lambdas_for(C, share, len(q))))


def _held_out_values(
    data: Training, candidates: list[tuple[float, float]], solver: str, tol: float, train: Array, test: Array
) -> Array:
    """f_t(x) on the test rows, with a row for each candidate. A task without training rows gets f_0."""
    present, task = np.unique(data.task[train], return_inverse=True)
    part = replace(data.take(train), task=task)
    objectives = [_objective(part, C, share) for C, share in candidates]
    return values_along(part, objectives, data.X[test], task_columns(present, data.task[test]), solver, tol)


@documented(SEARCH_PARAMETERS)
class MultiTaskSVCCV(TunedModel, TaskClassifier):
    """A `MultiTaskSVC` that chooses its cost and how much the tasks share, with defaults for real data.

    Every pair of a cost and a share is cross-validated, by default for accuracy, and the best is fitted to all rows.
    Ties go to the smaller cost, and then to the larger share. The cost is that of scikit-learn's `SVC`.

    Parameters
    ----------
    {common}

    Attributes
    ----------
    C_, share_, lambda1_, lambda2_ : float
        The choice, and the same as parameters of `MultiTaskSVC`.
    best_params_ : dict
        The chosen "C" and "share".
    best_score_ : float
        Their score. As the best of many, it is optimistic.
    scores_ : DataFrame
        The whole grid, with a row for each cost and a column for each share.
    cv_results_ : dict
        The same as columns "param_C", "param_share" and "mean_test_score".
    tasks_, classes_, frequencies_, coef_, intercept_, objective_, gap_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    Two sites that disagree should not share everything.

    >>> import numpy as np, pandas as pd
    >>> from mtlsim import MultiTaskSVCCV
    >>> table = pd.DataFrame({"dose": np.linspace(-1, 1, 40), "site": ["north", "south"] * 20})
    >>> y = (table["dose"] > 0) == (table["site"] == "north")
    >>> model = MultiTaskSVCCV(Cs=10, shares=[0, 1], task_column="site").fit(table, y)
    >>> model.best_params_
    {'C': 10.0, 'share': 0.0}
    """

    def __init__(
        self,
        Cs: float | Sequence[float] = (0.1, 0.3, 1, 3, 10, 100),
        shares: float | Sequence[float] = (0, 0.25, 0.5, 0.75, 0.9, 1),
        *,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        constant: float = 1.0,
        task_kernel: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        task_column: str | int | None = None,
    ) -> None:
        self.Cs = Cs
        self.shares = shares
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.task_kernel = task_kernel
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.task_column = task_column

    def _row_scores(self, y: Array, values: Array) -> Array:
        return (values >= 0) == (y > 0)


@documented(SEARCH_PARAMETERS)
class MultiTaskLogisticCV(TunedModel, TaskClassifier):
    """A `MultiTaskLogistic` that chooses its cost and how much the tasks share, with defaults for real data.

    The default score is minus the log loss. Several classes get one cost and one share between them.

    Parameters
    ----------
    {common}

    Attributes
    ----------
    C_, share_, lambda1_, lambda2_, best_params_, best_score_, scores_, cv_results_
        As for `~mtlsim.MultiTaskSVCCV`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlsim import MultiTaskLogisticCV
    >>> X, task = np.linspace(-1, 1, 40)[:, None], np.arange(40) % 2
    >>> MultiTaskLogisticCV(Cs=10, shares=[0, 1]).fit(X, (X[:, 0] > 0) == task, task=task).share_
    0.0
    """

    _several_classes = True

    loss = "logistic"

    def __init__(
        self,
        Cs: float | Sequence[float] = (0.01, 0.1, 0.3, 1, 3, 10, 100),
        shares: float | Sequence[float] = (0, 0.5, 0.75, 0.9, 0.97, 1),
        *,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        constant: float = 1.0,
        task_kernel: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        task_column: str | int | None = None,
    ) -> None:
        self.Cs = Cs
        self.shares = shares
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.task_kernel = task_kernel
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.task_column = task_column

    def _row_scores(self, y: Array, values: Array) -> Array:
        true_class = (y > 0).astype(int) if y.ndim == 1 else y.argmax(axis=1)
        return np.log(np.maximum(class_probabilities(values)[np.arange(len(y)), true_class], 1e-300))


@documented(SEARCH_PARAMETERS)
class MultiTaskRidgeCV(TunedModel, TaskRegressor):
    """A `MultiTaskRidge` that chooses its cost and how much the tasks share, with defaults for real data.

    The default score is minus the mean squared error. A cost C is scikit-learn's `alpha` = 1 / (2C). Unless
    `constant` is 0, the mean of y is taken out before fitting, so that the penalty does not pull predictions to zero.

    Parameters
    ----------
    {common}

    Attributes
    ----------
    offset_ : float
        The mean that was taken out. Predictions and `intercept_` include it.
    C_, share_, lambda1_, lambda2_, best_params_, best_score_, scores_, cv_results_
        As for `~mtlsim.MultiTaskSVCCV`.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlsim import MultiTaskRidgeCV
    >>> X, task = np.linspace(-1, 1, 40)[:, None], np.arange(40) % 2
    >>> model = MultiTaskRidgeCV(kernel="linear").fit(X, 300 + X[:, 0] * (1 + task), task=task)
    >>> model.predict([[1], [1]], task=[0, 1]).round(1)
    array([301., 302.])
    """

    def __init__(
        self,
        Cs: float | Sequence[float] = (0.001, 0.01, 0.1, 0.3, 1, 3, 10, 100),
        shares: float | Sequence[float] = (0, 0.5, 0.75, 0.9, 0.97, 1),
        *,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        constant: float = 1.0,
        task_kernel: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        task_column: str | int | None = None,
    ) -> None:
        self.Cs = Cs
        self.shares = shares
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.task_kernel = task_kernel
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.task_column = task_column

    def _code_outcome(self, y: Array, weight: Array) -> tuple[Array, Array]:
        y, weight = super()._code_outcome(y, weight)
        self.offset_ = float(np.average(y, weights=weight)) if self.constant and weight.any() else 0.0
        return y - self.offset_, weight

    def _row_scores(self, y: Array, values: Array) -> Array:
        return -np.square(values - y)
