"""Folds that respect tasks and classes, and scores taken within tasks."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from mtlsim.arrays import Array
from mtlsim.learners.adaptive import folds_within
from mtlsim.learners.base import Training
from mtlsim.learners.scoring import task_scorer


def splits(cv: Any, data: Training) -> list[tuple[Array, Array]]:
    """The training and test rows of each fold, without rows of no weight or folds that these leave empty."""
    if isinstance(cv, Integral):
        rows = np.flatnonzero(data.weight)
        fold = folds_within((2 * data.task + (data.y > 0))[rows], int(cv))
        pairs = [(rows[fold != k], rows[fold == k]) for k in np.unique(fold)]
    else:
        rows = np.arange(len(data.y))
        pairs = [(rows[train], rows[test]) for train, test in check_cv(cv).split(data.X, data.y)]
        if not pairs:
            raise ValueError("cv gave no splits. A generator is used up by one fit; pass a list.")
    pairs = [(train[data.weight[train] > 0], test[data.weight[test] > 0]) for train, test in pairs]
    return [(train, test) for train, test in pairs if len(train) and len(test)]


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands before a scorer as a classifier whose values on the rows in question are known."""

    def __init__(self, values: Array, classes: Array) -> None:
        self.values, self.classes, self.classes_ = values, classes, classes

    def decision_function(self, X: Any, task: Any = None) -> Array:
        return self.values

    def predict(self, X: Any, task: Any = None) -> Array:
        return self.classes_[np.where(self.values >= 0, -1, 0)]


class HeldOut:
    """The test rows of all folds, one fold after another."""

    def __init__(self, data: Training, tests: list[Array], classes: Array, tasks: Array) -> None:
        self.data, self.classes, self.tasks = data, classes, tasks
        self.rows = np.concatenate(tests)
        self.fold = np.repeat(np.arange(len(tests)), [len(test) for test in tests])

    def scores(self, scoring: Any, values: Array) -> Array:
        """A score for each candidate, from its row of held-out `values`."""
        if scoring is None:
            right = (values >= 0) == (self.data.y[self.rows] > 0)
            return np.average(right, axis=1, weights=self.data.weight[self.rows])
        task = self.data.task[self.rows]
        by_task = np.array([self._score(scoring, values, np.flatnonzero(task == t)) for t in np.unique(task)])
        defined = np.isfinite(by_task).all(axis=1)
        if defined.any():
            return by_task[defined].mean(axis=0)
        warnings.warn(f"scoring={scoring!r} is undefined in every task, so it is taken over all rows.", stacklevel=5)
        return self._score(scoring, values, np.arange(len(task)))

    def _score(self, scoring: Any, values: Array, positions: Array) -> Array:
        rows = self.rows[positions]
        y, weight = self.data.y[rows], self.data.sample_weight[rows]
        if scoring == "roc_auc":
            return _auc_within_folds(values[:, positions], y, weight, self.fold[positions])
        scorer, labels = task_scorer(get_scorer(scoring)), self.classes[np.where(y > 0, -1, 0)]
        X, task = self.data.X[rows], self.tasks[self.data.task[rows]]
        given = None if (weight == 1).all() else weight
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of tasks with one class, once for each candidate
            return np.array(
                [scorer(_Answers(own, self.classes), X, labels, task, given) for own in values[:, positions]]
            )


def _auc_within_folds(values: Array, y: Array, weight: Array, fold: Array) -> Array:
    """The share of pairs in the right order, among pairs of a positive and a negative row of one fold.

    Pairs across folds would compare two fits. Holding out a rare positive lowers its fit's intercept, which would
    count against the candidates that share least.
    """
    right, pairs = np.zeros(len(values)), 0.0
    for k in np.unique(fold):
        positive, negative = (fold == k) & (y > 0), (fold == k) & (y < 0)
        pairs += weight[positive].sum() * weight[negative].sum()
        for candidate, own in enumerate(values):
            order = np.argsort(own[negative])
            below = np.append(0, np.cumsum(weight[negative][order]))
            for side in ("left", "right"):  # a tie counts half
                right[candidate] += (
                    weight[positive] @ below[np.searchsorted(own[negative][order], own[positive], side)] / 2
                )
    return right / pairs if pairs else np.full(len(values), np.nan)
