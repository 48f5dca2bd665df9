"""The multi-task SVM that learns from a stream."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from mtlsim.arrays import Array, dense
from mtlsim.learners import inputs
from mtlsim.learners.base import SharedFunctionMixin, TaskClassifier
from mtlsim.learners.parameters import NONE, POSITIVE, SEED, between, documented, whole_from
from mtlsim.learners.streaming import Schedule, Stream
from mtlsim.learners.training import Training

MERGE_ROWS, MERGE_ENTRIES = 2000, 200_000


def _distinct(data: Training) -> Training:
    """The rows that have weight, sorted by task. In a small problem, repeats merge and the order is canonical.

    Weights and repeated rows then give the same fit to rounding.
    """
    rows = np.flatnonzero(data.weight)
    if len(rows) > MERGE_ROWS or len(rows) * data.X.shape[1] > MERGE_ENTRIES:
        rows = rows[np.argsort(data.task[rows], kind="stable")]
        first = group = np.arange(len(rows))
    else:
        table = np.column_stack([data.task[rows], data.y[rows], dense(data.X[rows])])
        _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
    weight, given = (np.bincount(group.ravel(), column[rows]) for column in (data.weight, data.sample_weight))
    return replace(data.take(rows[first]), weight=weight, sample_weight=given)


@documented()
class OnlineMultiTaskSVC(SharedFunctionMixin, TaskClassifier):
    """`MultiTaskSVC` learned one row at a time, in bounded memory, with tasks that may arrive at any point.

    Each row takes one implicit stochastic gradient step on Eq. (5) divided by N, of size η_k = eta0 · k^(−power) on
    the k-th row. Predictions use the average of the iterates, the k-th weighted by k.

    Parameters
    ----------
    eta0 : float, optional
        The first step's size. By default it is 1, and after the first N rows the steps are N / (4k), with which
        repeated passes converge faster.
    power : float, default=0.5
        How fast the steps fall, from 0 to 1.
    passes : int, default=100
        How often `fit` goes through the rows, each time in a new order. `partial_fit` goes once, in the order given.
    horizon : float, optional
        N. By default it is the number of rows in `fit`, and of rows so far in `partial_fit`. If you give
        `partial_fit` the same rows again and again, set it to their number, or they count as new ones.
    budget : int, default=1000
        The most points that the Gaussian kernel keeps. The linear kernel keeps only weights.
    random_state : int, RandomState or None, default=0
        Draws the orders in `fit`.
    {common}

    Attributes
    ----------
    objective_ : float
        After `fit`, Eq. (5) on its rows, to set beside `MultiTaskSVC.objective_`. There is no duality gap.
    n_seen_ : float
        The weight of all rows so far, with every pass counted.
    tasks_, classes_, frequencies_, coef_, intercept_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    >>> from mtlsim import OnlineMultiTaskSVC
    >>> model = OnlineMultiTaskSVC(kernel="linear")
    >>> model = model.partial_fit([[-1], [1]], ["no", "yes"], task="first")
    >>> model = model.partial_fit([[-1], [1]], ["yes", "no"], task="second")
    >>> model.predict([[2], [2]], task=["first", "second"]).tolist()
    ['yes', 'no']
    """

    __metadata_request__partial_fit: ClassVar = {"task": True}

    _allowed: ClassVar = {
        "lambda1": POSITIVE,
        "lambda2": POSITIVE,
        "eta0": NONE | POSITIVE,
        "power": between(0, 1),
        "passes": whole_from(1),
        "horizon": NONE | POSITIVE,
        "budget": whole_from(1),
        "random_state": SEED,
    }

    learner = "online"

    def __init__(
        self,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        *,
        eta0: float | None = None,
        power: float = 0.5,
        passes: int = 100,
        horizon: float | None = None,
        budget: int = 1000,
        kernel: Any = "rbf",
        gamma: float | str = 2.0,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = 0,
        task_column: str | int | None = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.eta0 = eta0
        self.power = power
        self.passes = passes
        self.horizon = horizon
        self.budget = budget
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.class_weight = class_weight
        self.random_state = random_state
        self.task_column = task_column

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Learn from further rows, in the order given. A batch that is refused leaves the model as it was.

        Parameters
        ----------
        X, y, task, sample_weight
            As for `fit`. `task` may be one label for all rows, and may be new. The first batch fixes the kernel.
        classes : array-like of shape (2,), optional
            Both classes. The first call needs them if its `y` holds only one.

        Returns
        -------
        self
        """
        self.check_parameters()
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all rows at once; give partial_fit a dict of weights.")
        first = not self.__sklearn_is_fitted__()
        points, labels, task = self._labelled(X, y, task, reset=first)
        known_classes = self._stream_classes(labels, classes, first)
        weight = inputs.row_weights(sample_weight, len(labels))
        weight = weight * inputs.class_weights(self.class_weight, known_classes, labels, weight)
        inputs.refuse_zero_weights(weight)
        if not first and (task is None) != (self.n_tasks_in_ == 0):
            raise ValueError("Give `task` with every batch, or with none.")
        names = inputs.task_labels(0 if task is None else task, len(labels))
        inputs.warn_if_not_tasks(names, labels)

        rows = np.flatnonzero(weight)
        known = names[:0] if first else self.tasks_
        codes, tasks = pd.factorize(pd.Index(known).append(pd.Index(names[rows])).to_numpy(), sort=True)
        if first:
            self.classes_, self._stream = (
                known_classes,
                Stream(self._kernels(self._gamma(points, weight))[0], self.budget),
            )
        self.tasks_, self.n_tasks_in_ = tasks, 0 if task is None else len(tasks)
        self._stream.make_room(codes[: len(known)], len(tasks))
        signs = np.where(labels[rows] == known_classes[-1], 1.0, -1.0)
        self._stream.learn(points[rows], signs, codes[len(known) :], weight[rows], self._schedule(None))
        self._publish()
        self.__dict__.pop("objective_", None)
        return self

    def _stream_classes(self, labels: Array, classes: ArrayLike | None, first: bool) -> Array:
        given = None if classes is None else inputs.two_classes(np.asarray(classes))
        if not first:
            known = self.classes_
        elif given is None:
            known = inputs.two_classes(labels)
        else:
            known = given
        if len(known) < 2:
            raise ValueError(f"Only the class {known.tolist()} is known; start with partial_fit(..., classes=[both]).")
        if given is not None and given.tolist() != known.tolist():
            raise ValueError(f"classes={given.tolist()} is not the same as the earlier {known.tolist()}.")
        if others := set(labels.tolist()) - set(known.tolist()):
            raise ValueError(f"y holds {list(others)[:5]}, but the classes are {known.tolist()}.")
        return known

    def _fit(self, data: Training) -> None:
        data, rng = _distinct(data), check_random_state(self.random_state)
        self._stream = Stream(data.kernel, self.budget)
        self._stream.make_room(np.zeros(0, int), len(self.tasks_))
        orders = (rng.permutation(len(data.y)) for _ in range(self.passes))
        self._stream.learn_passes(data.X, data.y, data.task, data.weight, self._schedule(data.weight.sum()), orders)
        self._publish()
        loss = data.weight @ np.maximum(1 - data.y * self.functions_.at(data.X, data.task), 0)
        gram = self.functions_.gram()
        deviations = gram.diagonal()[:-1] - 2 * gram[-1, :-1] + gram[-1, -1]
        self.objective_ = float(loss + self.lambda1 * self.frequencies_ @ deviations + self.lambda2 * gram[-1, -1])

    def _warn_if_short(self) -> None:
        """There is no gap to fall short of."""

    def _schedule(self, default_horizon: float | None) -> Schedule:
        horizon = self.horizon or default_horizon
        return Schedule(float(self.lambda1), float(self.lambda2), self.eta0, float(self.power), horizon)

    def _publish(self) -> None:
        self.n_seen_ = float(self._stream.seen.sum())
        self.frequencies_ = self._stream.seen / self.n_seen_
        self.functions_ = self._stream.functions()
