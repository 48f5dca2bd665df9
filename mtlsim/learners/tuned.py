"""The multi-task SVM that chooses its cost, and how much to share, by cross-validation."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer_names
from sklearn.utils.parallel import Parallel, delayed

from mtlsim.arrays import Array
from mtlsim.learners.base import SOLVER_PARAMETERS, SharingClassifier, Training, task_columns
from mtlsim.learners.heldout import HeldOut, splits
from mtlsim.learners.parameters import INTEGER, NONE, POSITIVE, Allowed, between, list_of, one_of, whole_from
from mtlsim.learners.path import SEARCH_TOL, Objective, fit_objective, values_along
from mtlsim.learners.penalties import lambdas_for, multitask_coupling, shared_weights

SCORER = Allowed(
    "a scorer, or the name of one", lambda value: callable(value) or one_of(get_scorer_names()).accepts(value)
)
SPLITS = Allowed(
    "a splitter, or a list of splits",
    lambda value: not isinstance(value, str) and (hasattr(value, "split") or np.iterable(value)),
)


class MultiTaskSVCCV(SharingClassifier):
    """A `MultiTaskSVC` that chooses its cost and how much the tasks share, with defaults for real data.

    Every pair of a cost and a share is cross-validated, and the best is fitted on all rows. Ties go to the smaller
    cost, and then to the larger share.

    Parameters
    ----------
    Cs : float or list of float, default=(0.1, 0.3, 1, 3, 10, 100)
        Costs of errors, as in scikit-learn's `SVC`.
    shares : float or list of float, default=(0, 0.25, 0.5, 0.75, 0.9, 1)
        From 0, a model for each task, to 1, one for all. See `lambdas_for`.
    cv : int, splitter or list of (train, test), default=5
        A number of folds deals out each class of each task in turn, so that even tiny ones are spread evenly.
    scoring : str or callable, optional
        A scikit-learn scorer or its name. It is taken within each task, and averaged over the tasks where it is
        defined. The default is the accuracy over all rows, weighted as they are in the fit.
    kernel : {"rbf", "linear"}, default="rbf"
        exp(−γ‖x − x'‖²), or x·x'.
    gamma : float or "scale", default="scale"
        γ. "scale" is 1 / (d · X.var()).
    constant : float, default=1.0
        Added to the kernel. It stands in for an intercept, penalised by intercept² / constant.
    class_weight : dict or "balanced", optional
        A weight for each class, which multiplies `sample_weight`.
    solver : str, default="auto"
        "auto", "lowrank", "dual" or "cvxopt".
    tol : float, default=1e-6
        The duality gap to reach, over the primal value.
    n_jobs : int, optional
        The number of folds to fit at once.
    task_column : str or int, optional
        The name or position of the column of X that holds each row's task, in place of the argument `task`.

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
        As for every `TaskClassifier`.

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

    _allowed: ClassVar = {
        **SharingClassifier._allowed,
        **SOLVER_PARAMETERS,
        "Cs": POSITIVE | list_of(POSITIVE),
        "shares": between(0, 1) | list_of(between(0, 1)),
        "cv": whole_from(2) | SPLITS,
        "scoring": NONE | SCORER,
        "n_jobs": NONE | INTEGER,
    }

    def __init__(
        self,
        Cs: float | Sequence[float] = (0.1, 0.3, 1, 3, 10, 100),
        shares: float | Sequence[float] = (0, 0.25, 0.5, 0.75, 0.9, 1),
        *,
        cv: Any = 5,
        scoring: Any = None,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        constant: float = 1.0,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        task_column: str | int | None = None,
    ) -> None:
        self.Cs = Cs
        self.shares = shares
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.gamma = gamma
        self.constant = constant
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.task_column = task_column

    def _fit(self, data: Training) -> None:
        Cs, shares = (np.unique(np.asarray(values, float)).tolist() for values in (self.Cs, self.shares))
        # Each solve starts from the one before, and a step in the share moves it less than a step in C.
        candidates = [(C, share) for C in Cs for share in shares]
        scores = self._scores(data, candidates)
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

        fit_objective(self, _objective(data, self.C_, self.share_), data)

    def _scores(self, data: Training, candidates: list[tuple[float, float]]) -> Array:
        folds = splits(self.cv, data)
        if not folds:  # a single row
            return np.full(len(candidates), np.nan)
        tol = max(self.tol, SEARCH_TOL)
        values = Parallel(self.n_jobs)(
            delayed(_held_out_values)(data, train, test, candidates, self.solver, tol) for train, test in folds
        )
        held_out = HeldOut(data, [test for _, test in folds], self.classes_, self.tasks_)
        return held_out.scores(self.scoring, np.hstack(values))


def _objective(data: Training, C: float, share: float) -> Objective:
    """Eq. (5) at this cost and share."""
    q = np.bincount(data.task, data.weight) / data.weight.sum()
    arguments = ("eq5", q, *lambdas_for(C, share, len(q)))
    mix = np.column_stack([np.eye(len(q)), shared_weights(*arguments)])
    return Objective(data.task, multitask_coupling(*arguments), mix)


def _held_out_values(
    data: Training, train: Array, test: Array, candidates: list[tuple[float, float]], solver: str, tol: float
) -> Array:
    """f_t(x) on the test rows, with a row for each candidate. A task without training rows gets f_0."""
    present, task = np.unique(data.task[train], return_inverse=True)
    part = Training(data.X[train], data.y[train], task, data.weight[train], data.kernel, data.sample_weight[train])
    objectives = [_objective(part, C, share) for C, share in candidates]
    return values_along(part, objectives, data.X[test], task_columns(present, data.task[test]), solver, tol)
