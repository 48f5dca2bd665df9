"""Reading what a user passes: the task column, task labels, classes and weights, with advice on the usual slips."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from mtlsim.arrays import Array, Points

ROWS_THAT_SHOULD_SHARE = 20  # among fewer rows, a task for each may be meant


class TaskLabelsWarning(UserWarning):
    """The task labels look like something else, such as sample weights."""


def refuse_other_layouts(X: Any, y: Any = None) -> None:
    """Say how to pass data that is laid out as other multi-task libraries want it."""
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise ValueError(
            "X is a dict, but must be one table with a row for each point. If it holds an array for each task, pass "
            "np.vstack(list(X.values())), np.concatenate([y[name] for name in X]) and "
            "task=np.repeat(list(X), [len(part) for part in X.values()])."
        )
    listed = type(X) in (list, tuple, np.ndarray) and np.iterable(X)  # not np.matrix, whose rows are tables too
    if listed and any(np.ndim(part) == 2 for part in X[:1]):
        raise ValueError(
            "X holds an array for each task, but must be one table with a row for each point. Pass np.vstack(X), "
            "np.concatenate(y) and task=np.repeat(np.arange(len(X)), [len(part) for part in X])."
        )
    shape = list(getattr(y, "shape", ()))
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has shape {y.shape}. If it has a column for each task, pass "
            f"np.tile(X, ({shape[1]}, 1)), np.ravel(y, order='F') and task=np.repeat(np.arange({shape[1]}), len(X))."
        )


def are_ready(X: Any, y: Any) -> bool:
    """Whether X and y are already arrays of the right shapes, with numbers that are finite and not huge."""
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and X.size and y.shape == X.shape[:1]):
        return False
    if not (X.dtype == float and X.flags.c_contiguous and y.dtype.kind in "bif"):
        return False
    return bool(np.vdot(X, X) < 1e200 and np.isfinite(y).all())


def as_table(X: Any) -> Any:
    """X as something with a shape and columns, in which text stays text."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)
    return check_array(X, dtype=None, accept_sparse="csr", ensure_all_finite=False)


def split_off_column(X: Any, column: str | int) -> tuple[Any, Array]:
    """X without this column, and the column. An integer is a position, even if the columns' names are numbers."""
    table = as_table(X)
    position = _position(column, list(getattr(X, "columns", ())), table.shape[1])
    others = np.delete(np.arange(table.shape[1]), position)
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, others], table.iloc[:, position].to_numpy()
    labels = table[:, [position]].toarray() if sparse.issparse(table) else table[:, [position]]
    return table[:, others], pd.Series(labels[:, 0]).infer_objects().to_numpy()


def _position(column: str | int, names: list[Any], width: int) -> int:
    if not isinstance(column, str):
        if not -width <= column < width:
            raise ValueError(f"task_column={column} is out of range: X has {width} columns.")
        return int(column)
    if not names:
        raise ValueError(
            f"task_column={column!r} is a name, but X has no column names. Pass a DataFrame, or give the column's "
            "position. In a pipeline, .set_output(transform='pandas') keeps the names."
        )
    if column in names:
        return names.index(column)
    texts = [str(name) for name in names]
    # A ColumnTransformer puts its step's name in front.
    near = [name for name in texts if name.endswith(f"__{column}")] or get_close_matches(column, texts, n=1)
    advice = f"Did you mean {near[0]!r}?" if near else f"Its columns begin {texts[:8]}."
    raise ValueError(f"task_column={column!r} is not a column of X. {advice}")


def task_labels(task: ArrayLike, rows: int) -> Array:
    """A label for each row, from one for each or one for all."""
    # A list goes through pandas, since NumPy would turn a NaN among strings into the text "nan".
    labels = np.asarray(pd.Series(task) if isinstance(task, list) and np.ndim(task) == 1 else task)
    if labels.ndim == 0:
        labels = np.full(rows, labels)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"task needs one label for each of the {rows} rows of X, but has shape {labels.shape}.")
    if pd.isna(labels).any():
        raise ValueError("task contains NaN or a missing value; every row needs a task label.")
    return labels.ravel()


def refuse_feature_as_task(labels: Array, column: object) -> None:
    """Refuse a column that is a measurement, as when a wrapper has handed over a subset of the columns."""
    if labels.dtype.kind == "f" and (labels % 1 != 0).any() and len(pd.unique(labels)) ** 2 > len(labels):
        raise ValueError(
            f"task_column={column} holds many different fractions, so it is a feature and not the task. A wrapper "
            "that drops or reorders columns, such as bagging with max_features, cannot be used with a task_column."
        )


def warn_if_not_tasks(labels: Array, y: Array) -> None:
    """Warn of task labels that look like sample weights or row identifiers."""
    rows, tasks = len(labels), len(pd.unique(labels))
    fractions = labels.dtype.kind == "f" and (labels % 1 != 0).any()
    if tasks == rows and (fractions or rows >= ROWS_THAT_SHOULD_SHARE):
        finding = f"Each of the {rows} rows became a task of its own."
    elif fractions and tasks > rows / 2:
        finding = f"Nearly each row became a task of its own: {rows} rows have {tasks} task labels."
    elif fractions and tasks == 2 and np.array_equal(labels == labels[0], y == y[0]):
        finding = "Each class became a task of its own."
    else:
        return
    advice = "The argument after y is `task`; weights go in sample_weight=..., by name."
    warnings.warn(f"{finding} {advice}", TaskLabelsWarning, stacklevel=5)


def canonical(X: Points) -> Points:
    """A sparse X with sorted, distinct indices. SciPy would otherwise sort them in place, and X may be read-only."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def sorted_classes(labels: Array) -> Array:
    """The sorted classes, of which there may be one. Labels that are all +1 or all −1 imply the other."""
    distinct = pd.unique(labels)
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ValueError(f"y mixes text with other labels: {distinct[:5].tolist()}.")
    if len(distinct) > 2:
        check_classification_targets(labels)
    if len(distinct) == 1 and labels.dtype.kind in "if" and abs(distinct[0]) == 1:
        return np.array([-1, 1], labels.dtype)
    return np.sort(distinct)


def two_classes(labels: Array) -> Array:
    """The sorted classes, of which there may be at most two."""
    classes = sorted_classes(labels)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes: {classes[:5].tolist()}. "
            "MultiTaskLogistic takes more, as does OneVsRestClassifier if the estimator has a task_column."
        )
    return classes


def numbers(y: Array) -> Array:
    """A regressor's outcomes."""
    try:
        outcomes = np.ascontiguousarray(y, dtype=float)
    except ValueError as error:
        raise ValueError(f"A regressor needs numbers in y ({error}). For classes, use MultiTaskLogistic.") from None
    if not (np.abs(outcomes) <= 1e100).all():
        raise ValueError("y holds NaN or values above 1e100, whose squares overflow.")
    return outcomes


def row_weights(sample_weight: Any, rows: int) -> Array:
    """A checked weight for each row, from None, one number or one for each."""
    if sample_weight is None:
        return np.ones(rows)
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weight = check_array(given, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight")
    if weight.shape != (rows,):
        raise ValueError(f"sample_weight needs one number for each of the {rows} rows, but has shape {weight.shape}.")
    return weight


def refuse_zero_weights(weight: Array) -> None:
    if not weight.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")


def class_weights(class_weight: dict[Any, float] | str | None, classes: Array, labels: Array, weight: Array) -> Array:
    """The factor that each row's class puts on its weight."""
    if class_weight is None:
        return np.ones(len(labels))
    codes = np.searchsorted(classes, labels)
    if isinstance(class_weight, dict):
        if unknown := set(class_weight) - set(classes.tolist()):
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes.tolist()}.")
        return np.array([class_weight.get(label, 1.0) for label in classes])[codes]
    totals = np.bincount(codes, weight)  # "balanced" gives each class that has weight the same total
    balanced = np.divide(totals.sum(), np.count_nonzero(totals) * totals, out=np.ones(len(totals)), where=totals > 0)
    return balanced[codes]


def scaled_gamma(X: Any, weight: Array) -> float:
    """1 / (d · X.var()), with each row counted by its weight."""
    share = weight / (weight.sum() * X.shape[1])
    mean = (share @ X).sum()
    variance = (share @ X.multiply(X)).sum() - mean**2 if sparse.issparse(X) else (share @ (X - mean) ** 2).sum()
    # The variance of constant data is rounding error.
    return float(1 / (X.shape[1] * variance)) if variance > 1e-28 * mean**2 else 1.0
