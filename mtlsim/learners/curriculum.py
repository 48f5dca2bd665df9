"""Pentina, Sharmanska and Lampert's "Curriculum Learning of Multiple Tasks": SeqMT and MultiSeqMT."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from mtlsim.learners.adaptive import AdaptiveSVM, Step
from mtlsim.learners.base import POSITIVE, TaskClassifier, Training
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
    """The right-hand side of their Theorem 1, in parts. It bounds half the mean error over tasks."""

    error: float
    complexity: float
    confidence: float

    @property
    def rhs(self) -> float:
        return self.error + self.complexity + self.confidence

    @property
    def vacuous(self) -> bool:
        return self.rhs >= 0.5


class CurriculumSVC(TaskClassifier):
    """Learns tasks one after another, each by an SVM that is biased towards an earlier solution.

    Parameters
    ----------
    C : the cost of errors, or a list of costs to cross-validate within each task, in `folds` folds.
    c_power : a point costs C · m^(c_power − 1). 0 is their scaling, and 1 is Chen and Gao's.
    order : "greedy" takes the lowest score next and "highest" the highest; "error" and "complexity" use
        one term of it. "random" draws an order from `random_state`, "given" follows the sorted labels,
        and a list of task labels gives the order itself.
    chains : False is SeqMT. True is MultiSeqMT: a task may continue any chain, or start a new one.

    Further attributes: `order_`, the task labels in the order learned; `chains_`, the same for each chain;
    `steps_`, each step's score and C; `harmonic_size_`, m̄. `objective_` is the sum over the steps, and
    `gap_` the largest of their gaps. `TaskClassifier` has the other parameters and attributes.
    """

    _parameter_constraints: ClassVar = TaskClassifier._parameter_constraints | {
        "C": [POSITIVE, "array-like"],
        "c_power": [Interval(Real, -2, 2, closed="both")],
        "order": [StrOptions({*CRITERIA, "random", "given"}), "array-like"],
        "chains": ["boolean"],
        "folds": [Interval(Integral, 2, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        C: float | Sequence[float] = 10.0,
        c_power: float = 0.0,
        kernel: str = "linear",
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

    def bound(self, delta: float = 0.05, grid_size: int = 1, steps: Sequence[Step] | None = None) -> Bound:
        """Theorem 1 at confidence 1 − delta, for the fitted order or for `steps` from `every_order`.

        `grid_size` pays for having chosen one C for all tasks among that many. A C chosen within
        each task is part of that task's algorithm, and is free.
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
        """2 · RHS: with probability 1 − delta, the mean error over the tasks is at most this."""
        return 2 * self.bound(delta, grid_size).rhs

    def every_order(
        self, X: ArrayLike, y: ArrayLike, task: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[tuple[Step, ...]]:
        """The steps of all T! single chains. `Step.task` is a position among the sorted task labels."""
        scratch = clone(self)
        svm = scratch._adaptive(scratch._training(X, y, task, sample_weight))
        if len(svm.rows) > MAX_TASKS_FOR_EVERY_ORDER:
            raise ValueError(f"every order is for at most {MAX_TASKS_FOR_EVERY_ORDER} tasks, not {len(svm.rows)}.")
        return svm.every_order()

    def _adaptive(self, data: Training) -> AdaptiveSVM:
        Cs = np.ravel(self.C).astype(float)
        if not (len(Cs) and np.isfinite(Cs).all() and (Cs > 0).all()):
            raise ValueError(f"C must be a positive number or a list of them, not {self.C!r}.")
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
