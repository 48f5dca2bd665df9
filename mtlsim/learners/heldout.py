"""Cross-validation: the folds, the one loop over them, and scores of the held-out values within tasks."""

import warnings
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from mtlsim.arrays import Array
from mtlsim.learners.scoring import auc, task_scorer
from mtlsim.learners.training import Training

Split = tuple[Array, Array]  # the numbers of the training rows, and of the test rows


def units_of(groups: ArrayLike | None, rows: int) -> tuple[Array, Array]:
    """The first row of each group, and each row's group as a number from 0. Without groups, each row is one."""
    if groups is None:
        return np.arange(rows), np.arange(rows)
    if len(labels := np.asarray(groups)) != rows:
        raise ValueError(f"groups has {len(labels)} labels for {rows} rows.")
    _, first, unit = np.unique(labels, return_index=True, return_inverse=True)
    return first, unit


def task_splits(task: Array, folds: int, random_state: Any, groups: ArrayLike | None = None) -> list[Split]:
    """Folds that spread each task's rows evenly, in a random order, since rows may be sorted by their labels.

    They ignore the labels. Otherwise a task's training rows would reveal the balance of its test rows, which flatters
    a model for each task. The rows of a group stay together, and are dealt out as its first row is.
    """
    first, unit = units_of(groups, len(task))
    if len(first) < 2:
        return []
    order = check_random_state(random_state).permutation(len(first))
    by_task = order[np.argsort(task[first][order], kind="stable")]
    fold = (np.argsort(by_task) % folds)[unit]  # the groups are dealt out in turn, one task after another
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def cross_predict(
    predict: Callable[[Array, Array], Array], splits: list[Split], n_jobs: int | None = 1
) -> tuple[Array, Array]:
    """The test rows of all splits, one split after another, and the values there with a row for each candidate.

    `predict(train, test)` fits every candidate to the training rows, and returns its values on the test rows.
    """
    values = Parallel(n_jobs)(delayed(predict)(train, test) for train, test in splits)
    return np.concatenate([test for _, test in splits]), np.concatenate(values, axis=1)


def _with_known_values(model: Any, values: Array) -> Any:
    """A copy of the model that answers a scorer from these held-out values, with no fit."""
    known = copy(model)
    known._values = lambda X, task: values + model.offset_
    return known


def scores_within_tasks(model: Any, scoring: Any, held: Training, fold: Array, values: Array) -> Array:
    """Each candidate's score on the held-out rows, averaged over the tasks where it is defined."""
    tasks = [np.flatnonzero(held.task == t) for t in np.unique(held.task)]
    by_task = np.array([_scores(model, scoring, held.take(rows), fold[rows], values[:, rows]) for rows in tasks])
    defined = np.isfinite(by_task).all(axis=1)
    if defined.any():
        return by_task[defined].mean(axis=0)
    warnings.warn(f"scoring={scoring!r} is undefined in every task, so it is taken over all rows.", stacklevel=5)
    return _scores(model, scoring, held, fold, values)


def _scores(model: Any, scoring: Any, held: Training, fold: Array, values: Array) -> Array:
    if scoring == "roc_auc" and len(getattr(model, "classes_", ())) in (1, 2):
        return _auc_within_folds(held, fold, values)
    scorer, y, task = task_scorer(get_scorer(scoring)), model._decide(held.y), model.tasks_[held.task]
    weight = None if (held.sample_weight == 1).all() else held.sample_weight
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a task with one class, many times
            return np.array([scorer(_with_known_values(model, own), held.X, y, task, weight) for own in values])
    except ValueError:
        if len(np.unique(y)) >= len(getattr(model, "classes_", ())):
            raise
        return np.full(len(values), np.nan)  # scikit-learn's log loss, for one, refuses rows that lack a class


def _auc_within_folds(held: Training, fold: Array, values: Array) -> Array:
    """The AUC over the pairs of a positive and a negative row that lie in one fold.

    Pairs across folds would compare two fits. Holding out a rare positive lowers its fit's intercept, which would
    count against the candidates that share least.
    """
    aucs, pairs = [], []
    for k in np.unique(fold):
        positive, weight = held.y[fold == k] > 0, held.sample_weight[fold == k]
        if positive.any() and not positive.all():
            aucs.append([auc(own, positive, weight) for own in values[:, fold == k]])
            pairs.append(weight[positive].sum() * weight[~positive].sum())
    return np.average(aucs, axis=0, weights=pairs) if pairs else np.full(len(values), np.nan)
