"""Pentina, Sharmanska and Lampert's "Curriculum Learning of Multiple Tasks": SeqMT and MultiSeqMT."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mtlsim.learners.adaptive import AdaptiveSVM, Step
from mtlsim.learners.base import TaskClassifier
from mtlsim.learners.parameters import BOOLEAN, LIST, POSITIVE, SEED, between, documented, list_of, one_of, whole_from
from mtlsim.learners.training import Training
from mtlsim.solvers import Expansion

MAX_TASKS_FOR_EVERY_ORDER = 7
# The next step is the candidate with the lowest value.
CRITERIA: dict[str, Callable[[Step], float]] = {
    "greedy": lambda step: step.score,
    "highest": lambda step: -step.score,
    "error": lambda step: step.error,
    "complexity": lambda step: step.complexity,
}


@dataclass(frozen=True)
class Bound:
    """The right-hand side of their Theorem 1, in parts. It bounds half the mean error over tasks.

    Attributes
    ----------
    error, complexity : float
        The means, over the steps, of the two terms of a step's score.
    confidence : float
        What the number of orders and δ add.
    """

    error: float
    complexity: float
    confidence: float

    @property
    def rhs(self) -> float:
        """The sum of the parts."""
        return self.error + self.complexity + self.confidence

    @property
    def vacuous(self) -> bool:
        """Whether it allows a mean error of 1, and so says nothing."""
        return self.rhs >= 0.5


@documented()
class CurriculumSVC(TaskClassifier):
    """Learns tasks one after another, each by an SVM that is biased towards an earlier solution.

    Parameters
    ----------
    C : float or list of float, default=10.0
        The cost of errors, or costs to cross-validate within each task.
    c_power : float, default=0.0
        A point costs C · m^(c_power − 1). 0 is Pentina, Sharmanska and Lampert's scaling, and 1 is Chen and Gao's.
    order : str or list, default="greedy"
        "greedy" takes the lowest score next and "highest" the highest; "error" and "complexity" use one term of it.
        "random" draws an order, "given" follows the sorted labels, and a list of task labels gives the order itself.
    chains : bool, default=False
        False is SeqMT. True is MultiSeqMT: a task may continue any chain, or start a new one.
    folds : int, default=5
        The folds that choose among several costs.
    random_state : int or RandomState, optional
        Draws the random order.
    {common}

    Attributes
    ----------
    order_, chains_ : list
        The task labels in the order learned, and the same for each chain.
    steps_ : list of Step
        Each step's score and C.
    harmonic_size_ : float
        m̄, the harmonic mean of the tasks' sizes.
    objective_, gap_ : float
        The sum over the steps, and the largest of their gaps.
    tasks_, classes_, frequencies_, coef_, intercept_
        As for every `~mtlsim.learners.base.TaskClassifier`.

    Examples
    --------
    >>> from mtlsim import CurriculumSVC
    >>> X, y, task = [[-3], [3], [-0.2], [0.2]], [0, 1, 0, 1], ["easy", "easy", "close", "close"]
    >>> CurriculumSVC().fit(X, y, task=task).order_
    ['easy', 'close']
    """

    _allowed: ClassVar = {
        "C": POSITIVE | list_of(POSITIVE),
        "c_power": between(-2, 2),
        "order": one_of([*CRITERIA, "random", "given"]) | LIST,
        "chains": BOOLEAN,
        "folds": whole_from(2),
        "random_state": SEED,
    }

    learner = "curriculum"

    def __init__(
        self,
        C: float | Sequence[float] = 10.0,
        c_power: float = 0.0,
        kernel: Any = "linear",
        order: str | Sequence[Any] = "greedy",
        chains: bool = False,
        *,
        gamma: float | str = 2.0,
        constant: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        folds: int = 5,
        random_state: int | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        task_column: str | int | None = None,
    ) -> None:
        self.C = C
        self.c_power = c_power
        self.kernel = kernel
        self.order = order
        self.chains = chains
        self.gamma = gamma
        self.constant = constant
        self.class_weight = class_weight
        self.folds = folds
        self.random_state = random_state
        self.solver = solver
        self.tol = tol
        self.task_column = task_column

    def bound(self, delta: float = 0.05, grid_size: int = 1, steps: Sequence[Step] | None = None) -> Bound:
        """Evaluate the right-hand side of their Theorem 1.

        Parameters
        ----------
        delta : float, default=0.05
            The bound holds with probability 1 − delta.
        grid_size : int, default=1
            Pays for having chosen one C for all tasks among that many. A C chosen within each task is part of that
            task's algorithm, and is free.
        steps : sequence of Step, optional
            An order from `every_order`, in place of the fitted one.

        Returns
        -------
        Bound
        """
        check_is_fitted(self)
        if not 0 < delta < 1:
            raise ValueError(f"delta must lie strictly between 0 and 1, not {delta}.")
        steps = self.steps_ if steps is None else steps
        T = len(steps)
        choices = math.log(2 * T if self.chains else T) + math.log(grid_size / delta) / T
        error, complexity = np.mean([(step.error, step.complexity) for step in steps], axis=0)
        return Bound(float(error), float(complexity), (1 / 8 + choices) / math.sqrt(self.harmonic_size_))

    def error_bound(self, delta: float = 0.05, grid_size: int = 1) -> float:
        """Bound the mean error over the tasks, with probability 1 − delta, by twice the right-hand side.

        Parameters
        ----------
        delta, grid_size
            As for `bound`.

        Returns
        -------
        float
        """
        return 2 * self.bound(delta, grid_size).rhs

    def every_order(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Iterator[tuple[Step, ...]]:
        """Fit all T! single chains, and leave this estimator as it is.

        Parameters
        ----------
        X, y, task, sample_weight
            As for `fit`.

        Returns
        -------
        iterator of tuple of Step
            The steps of each chain. `Step.task` is a position among the sorted task labels.
        """
        scratch = clone(self)
        svm = scratch._adaptive(scratch._training(X, y, task, sample_weight))
        if len(svm.rows) > MAX_TASKS_FOR_EVERY_ORDER:
            raise ValueError(f"every order is for at most {MAX_TASKS_FOR_EVERY_ORDER} tasks, not {len(svm.rows)}.")
        return svm.every_order()

    def _population_obstacle(self) -> str:
        if np.size(self.C) > 1:
            return "C is chosen by cross-validation, which needs a sample"
        if str(self.order) == "random" and self.random_state is None:
            return "the order is random, so there is no one population problem"
        return ""

    def _fits_per_task(self, tasks: int) -> float:
        return (tasks + 1) / 2 if str(self.order) in CRITERIA else 1

    def _has_fixed_cost(self) -> bool:
        return self.c_power == 0

    def _adaptive(self, data: Training) -> AdaptiveSVM:
        Cs = np.ravel(self.C).astype(float)
        return AdaptiveSVM(data, Cs.tolist(), self.c_power, self.folds, self.solver, self.tol)

    def _fixed_order(self) -> list[int]:
        if isinstance(self.order, str):
            tasks = len(self.tasks_)
            rng = check_random_state(self.random_state)
            return rng.permutation(tasks).tolist() if self.order == "random" else list(range(tasks))
        positions = [int(t) for t in pd.Index(self.tasks_).get_indexer(list(self.order)) if t >= 0]
        if sorted(positions) != list(range(len(self.tasks_))):
            raise ValueError(f"order must name each of the tasks {self.tasks_.tolist()} once, not {self.order!r}.")
        return positions

    def _fit(self, data: Training) -> None:
        svm = self._adaptive(data)
        criterion = CRITERIA.get(self.order) if isinstance(self.order, str) else None
        remaining, step_from = self._fixed_order(), cache(svm.step)
        self.steps_: list[Step] = []
        chains: list[list[Step]] = []
        while remaining:
            tails = [chain[-1] for chain in chains]
            sources = [*tails, None] if self.chains or not chains else tails
            candidates = (step_from(t, s) for t in (remaining if criterion else remaining[:1]) for s in sources)
            step = min(candidates, key=criterion or CRITERIA["greedy"])
            if step.source is None:
                chains.append([step])
            else:
                chains[tails.index(step.source)].append(step)
            self.steps_.append(step)
            remaining.remove(step.task)
            if not self.chains:  # no earlier source is used again
                step_from.cache_clear()

        labels = self.tasks_.tolist()
        self.order_ = [labels[step.task] for step in self.steps_]
        self.chains_ = [[labels[step.task] for step in chain] for chain in chains]
        self.harmonic_size_ = svm.harmonic_size
        self.objective_ = sum(step.objective for step in self.steps_)
        self.gap_ = max(step.gap for step in self.steps_)
        # A step's change belongs to its own task's function, and to every later one in its chain.
        columns = np.eye(len(labels) + 1)
        self.functions_ = Expansion.total(
            [
                step.change.mix(columns[[later.task for later in chain[k:]]].sum(axis=0, keepdims=True))
                for chain in chains
                for k, step in enumerate(chain)
            ]
        )
