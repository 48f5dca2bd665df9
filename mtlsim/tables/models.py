"""The estimators that only `compare` uses: gradient boosting, a wrapper for large tables, and a calibrated SVM."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if

from mtlsim.arrays import Array, dense
from mtlsim.learners import MultiTaskSVC, MultiTaskSVCCV, inputs
from mtlsim.learners.heldout import task_splits, units_of
from mtlsim.learners.tasks import TaskEstimator

MAX_TASK_CATEGORIES = 255  # scikit-learn's limit
LARGE_TASK = 50  # rows, with which the categorical feature alone tells a task apart
MAX_TREES = 300
VALIDATION_SHARE = 0.2
CALIBRATION_FOLDS = 5


class TaskBoosting(TaskEstimator):
    """scikit-learn's histogram gradient boosting, with the task as a categorical feature.

    That feature tells apart only the 255 largest tasks, and only those of ten rows or more. So each task's mean outcome
    may join it. A random fifth of the rows, or of their `groups`, decides that and the number of trees. All rows are
    then fitted.
    """

    _booster: Any
    _unseen = "the task as a missing value"
    levels_: Array | None = None  # each task's mean outcome, and last a new task's

    def __init__(self, task_column: str | int | None = None, random_state: Any = 0) -> None:
        self.task_column = task_column
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        points, y, task = self._labelled(X, y, task, reset=True)
        weight = inputs.row_weights(sample_weight, len(y))
        codes = self._code_tasks(task, y, weight)
        largest = np.argsort(-self.frequencies_, kind="stable")[:MAX_TASK_CATEGORIES]
        self.categories_ = np.full(len(self.tasks_) + 1, np.nan)
        self.categories_[largest] = np.arange(len(largest))

        model = self._booster(
            categorical_features=[points.shape[1]],
            min_samples_leaf=int(np.clip(len(y) // 25, 1, 20)),  # the default of 20 would leave a small table unsplit
            random_state=self.random_state,
        )
        if is_classifier(model) and len(np.unique(y)) == 1:
            self.levels_ = None
            self.model_ = DummyClassifier().fit(self._features(points, codes), y)
            return self
        # Boosting bins weighted rows far more slowly, even if the weights are equal.
        given = None if sample_weight is None else weight
        first, unit = units_of(groups, len(y))
        held = check_random_state(self.random_state).random(len(first))[unit] < VALIDATION_SHARE
        if is_classifier(model):  # scikit-learn's own split would look at the labels, and refuses a class of one row
            held &= np.isin(y, y[~held])
        trials = []
        for with_levels in (False, True):
            self.levels_ = self._levels(y, codes, weight * ~held) if with_levels else None
            trials.append((*_best_trees(model, self._features(points, codes), y, given, held), with_levels))
            if np.bincount(codes).min() >= LARGE_TASK and len(self.tasks_) <= MAX_TASK_CATEGORIES:
                break
        _, trees, with_levels = min(trials)
        self.levels_ = self._levels(y, codes, weight) if with_levels else None
        model.set_params(max_iter=trees, early_stopping=False)
        self.model_ = model.fit(self._features(points, codes), y, sample_weight=given)
        return self

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        return self.model_.predict(self._features_at(X, task))

    def _levels(self, y: Array, codes: Array, weight: Array) -> Array:
        """Each task's mean outcome, or its share of each class, as if it had one more row at the overall mean."""
        outcomes = (y[:, None] == np.unique(y) if is_classifier(self) else y[:, None]).astype(float)
        sums = np.zeros((len(self.tasks_) + 1, outcomes.shape[1]))
        np.add.at(sums, codes, weight[:, None] * outcomes)
        overall = sums.sum(axis=0) / max(weight.sum(), 1e-300)
        return (sums + overall) / (np.bincount(codes, weight, len(sums))[:, None] + 1)

    def _features(self, points: Any, codes: Array) -> Array:
        levels = [] if self.levels_ is None else [self.levels_[codes]]
        return np.column_stack([dense(points), self.categories_[codes], *levels])

    def _features_at(self, X: ArrayLike, task: ArrayLike | None) -> Array:
        points, task = self._points_and_task(X, task)
        return self._features(points, self._columns(task, points.shape[0]))


def _best_trees(model: Any, X: Array, y: Array, weight: Array | None, held: Array) -> tuple[float, int]:
    """The least loss on the `held` rows, and the number of trees that gives it."""
    if not held.any() or len(np.unique(y[~held])) < 2:
        return np.inf, 1
    weights = {} if weight is None else {"sample_weight": weight[~held], "sample_weight_val": weight[held]}
    trial = clone(model).set_params(max_iter=MAX_TREES, early_stopping=True)
    trial.fit(X[~held], y[~held], X_val=X[held], y_val=y[held], **weights)
    return -trial.validation_score_.max(), max(int(np.argmax(trial.validation_score_)), 1)


class BoostingRegressor(RegressorMixin, TaskBoosting):
    """`TaskBoosting` for a continuous outcome."""

    _booster = HistGradientBoostingRegressor


class BoostingClassifier(ClassifierMixin, TaskBoosting):
    """`TaskBoosting` for two classes or more."""

    _booster = HistGradientBoostingClassifier

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    def predict_proba(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        return self.model_.predict_proba(self._features_at(X, task))


class OnNystroemFeatures(MetaEstimatorMixin, BaseEstimator):
    """Fits a linear multi-task `estimator` to Nyström features of a Gaussian kernel, in time linear in the rows."""

    def __init__(self, estimator: Any, components: int, gamma: float, random_state: Any = None) -> None:
        self.estimator = estimator
        self.components = components
        self.gamma = gamma
        self.random_state = random_state

    def fit(
        self, X: Array, y: Array, task: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        components = min(self.components, len(X))
        self.features_ = Nystroem(gamma=self.gamma, n_components=components, random_state=self.random_state)
        features = self.features_.fit_transform(X)
        self.estimator_ = clone(self.estimator).fit(features, y, task=task, sample_weight=sample_weight, groups=groups)
        return self

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    def predict(self, X: Array, task: Array) -> Array:
        return self.estimator_.predict(self.features_.transform(X), task=task)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Array, task: Array) -> Array:
        return self.estimator_.decision_function(self.features_.transform(X), task=task)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Array, task: Array) -> Array:
        return self.estimator_.predict_proba(self.features_.transform(X), task=task)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


class CalibratedSVCCV(MultiTaskSVCCV):
    """A `MultiTaskSVCCV` with probabilities, from a logistic regression on its cross-validated decision values.

    That is Platt's scaling. The probabilities ignore `class_weight`, so `predict` may give the less probable class.
    """

    def fit(
        self, X: Any, y: Any, task: Any = None, sample_weight: Any = None, groups: Any = None, target: Any = None
    ) -> Self:
        super().fit(X, y, task, sample_weight, groups, target)
        points, task = self._points_and_task(X, task)
        codes, y = self._columns(task, points.shape[0]), np.asarray(y)
        weight = inputs.row_weights(sample_weight, len(y))

        common = {key: getattr(self, key) for key in ("kernel", "gamma", "constant", "class_weight", "solver", "tol")}
        chosen, values = MultiTaskSVC(self.lambda1_, self.lambda2_, **common), np.zeros(len(y))
        for train, test in task_splits(codes, CALIBRATION_FOLDS, self.random_state, groups):
            if len(np.unique(y[train])) == 2:
                chosen.fit(points[train], y[train], codes[train], weight[train])
                values[test] = chosen.decision_function(points[test], codes[test])
        self.calibration_ = make_pipeline(StandardScaler(), LogisticRegression())
        self.calibration_.fit(values[:, None], y, logisticregression__sample_weight=weight)
        return self

    def predict_proba(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """The probability of each of `classes_`."""
        return self.calibration_.predict_proba(self.decision_function(X, task)[:, None])
