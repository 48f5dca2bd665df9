"""Scoring a model whose predictions need `task`, which scikit-learn's own scorers do not pass on."""

import inspect
import traceback
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from mtlsim.arrays import Array
from mtlsim.learners.inputs import split_off_column

TASK_COLUMN_ADVICE = "put the task in a column of X, and name that in task_column=..."
ROUTING_ADVICE = (
    "call sklearn.set_config(enable_metadata_routing=True), and wrap any `scoring` in mtlsim.task_scorer(...)"
)


class _WithTask(ClassifierMixin, BaseEstimator):
    """A fitted estimator, with the task labels of the rows to be scored filled in."""

    def __init__(self, estimator: Any, task: ArrayLike | None) -> None:
        self.estimator, self.task, self.classes_ = estimator, task, estimator.classes_

    def predict(self, X: ArrayLike, **metadata: Any) -> Array:
        return self.estimator.predict(X, **_given(task=self.task) | metadata)

    def decision_function(self, X: ArrayLike, **metadata: Any) -> Array:
        return self.estimator.decision_function(X, **_given(task=self.task) | metadata)


class _TaskScorer:
    def __init__(self, scoring: Any) -> None:
        self.scorer = get_scorer(scoring)

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> float:
        metadata |= _given(sample_weight=sample_weight)
        if self._requests().get("task", False) is False:
            return float(self.scorer(_WithTask(estimator, task), X, y, **metadata))
        metadata["task"] = _task_in(estimator, X) if task is None else task
        with config_context(enable_metadata_routing=True):  # or the scorer refuses to hand `task` to its metric
            return float(self.scorer(_WithTask(estimator, task), X, y, **metadata))

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask for metadata such as `sample_weight`, as on any scikit-learn scorer."""
        self.scorer.set_score_request(**requests)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name, alias in ({"task": True} | {key: alias for key, alias in self._requests().items() if alias}).items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _requests(self) -> dict[str, bool | str | None]:
        """The metadata that the wrapped scorer takes. None marks one that it has neither asked for nor declined."""
        if hasattr(self.scorer, "get_metadata_routing"):
            return self.scorer.get_metadata_routing().score.requests
        return dict.fromkeys(inspect.signature(self.scorer).parameters)


def task_scorer(scoring: Any) -> _TaskScorer:
    """Make a scorer that receives `task` as routed metadata, and hands it to the estimator's predictions.

    Parameters
    ----------
    scoring : str or callable
        A scikit-learn scorer or its name, such as "roc_auc". What it requests, such as `sample_weight`, reaches it.
        If its metric has an argument `task`, that gets the labels too, whether routed or in a `task_column`.

    Returns
    -------
    callable
        A scorer for `GridSearchCV`, `cross_val_score` and the like.
    """
    return _TaskScorer(scoring)


def _given(**metadata: Any) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if value is not None}


def _task_in(estimator: Any, X: Any) -> Array | None:
    """The labels in the estimator's task column, which a pipeline may have moved or renamed."""
    if isinstance(estimator, Pipeline):
        return _task_in(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    column = getattr(estimator, "task_column", None)
    return None if column is None else split_off_column(X, column)[1]


def refuse_scoring_without_task() -> None:
    """Fail a fit inside a search or cross-validation that gives `task` to `fit` and will not give it to the scorer.

    scikit-learn turns any error in scoring into a NaN score and then picks the first candidate, whereas it raises if
    every fit fails. It has no hook for this, so its frame is read; if that changes, the scores are NaN with a warning.
    """
    calls = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "_fit_and_score")
    arguments = next((frame.f_locals for frame in calls), {})

    def has_task(params: str) -> bool:
        return any(name.rpartition("__")[2] == "task" for name in arguments.get(params) or ())

    if not has_task("fit_params") or has_task("score_params"):
        return
    scorers = getattr(arguments.get("scorer"), "_scorers", {"only": arguments.get("scorer")}).values()
    # A user's own function may know the tasks some other way.
    if any(type(scorer).__module__.startswith(("sklearn.", "mtlsim.")) for scorer in scorers):
        raise ValueError(
            "This search or cross-validation passes `task` to fit but not to the scorer, so every score would be NaN. "
            f"Either {TASK_COLUMN_ADVICE}; or {ROUTING_ADVICE}."
        )
