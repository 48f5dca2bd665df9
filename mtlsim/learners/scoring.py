"""Scorers that hand `task` to the estimator's predictions, which scikit-learn's own do not."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from mtlsim.arrays import Array


class _WithTask(ClassifierMixin, BaseEstimator):
    """A fitted estimator, with the task labels of the rows to be scored filled in."""

    def __init__(self, estimator: Any, task: ArrayLike | None) -> None:
        self.estimator, self.task, self.classes_ = estimator, task, estimator.classes_

    def predict(self, X: ArrayLike) -> Array:
        return self.estimator.predict(X, task=self.task)

    def decision_function(self, X: ArrayLike) -> Array:
        return self.estimator.decision_function(X, task=self.task)


class _TaskScorer:
    def __init__(self, scoring: Any) -> None:
        self.scorer = get_scorer(scoring)

    def __call__(self, estimator: Any, X: ArrayLike, y: ArrayLike, task: ArrayLike | None = None) -> float:
        return float(self.scorer(_WithTask(estimator, task), X, y))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="task", alias=True)
        return request


def task_scorer(scoring: Any) -> _TaskScorer:
    """A scikit-learn scorer or its name, such as "roc_auc", made to receive `task` as routed metadata."""
    return _TaskScorer(scoring)
