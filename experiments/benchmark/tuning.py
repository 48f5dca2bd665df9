"""Tuning along a path, against fitting each candidate from nothing."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import KFold

from experiments.benchmark.peers import GAMMA
from experiments.benchmark.problems import Data, landmine, wavy
from experiments.benchmark.timing import Options, Row, timed
from mtlsim import MultiTaskSVC, MultiTaskSVCCV
from mtlsim.learners.penalties import lambdas_for
from mtlsim.learners.tuned import SEARCH_TOL

FOLDS = 3


def tuning(options: Options) -> Iterator[Row]:
    """`MultiTaskSVCCV` on its default grid, against a loop over `MultiTaskSVC` at its own and the search's `tol`."""
    for n, d, tasks in ((500, 2, 4), (8000, 1, 4), (3000, 2, 4), (2000, 10, 10)):
        yield _against_a_loop(Data("wavy", *wavy(n, d, tasks, options.draw)), GAMMA[d])
    if options.landmine:
        X, y, task = landmine(options)
        yield _against_a_loop(Data("landmine", X[:3000], y[:3000], task[:3000]), 1 / 9)


def _against_a_loop(data: Data, gamma: float) -> Row:
    X, y, task = data.X, data.y, data.task
    folds = list(KFold(FOLDS).split(X))
    search = MultiTaskSVCCV(gamma=gamma, cv=folds)
    seconds = timed(lambda: search.fit(X, y, task=task))
    scores: list[float] = []

    def loop(tol: float) -> None:
        scores.clear()
        for C, share in zip(search.cv_results_["param_C"], search.cv_results_["param_share"], strict=True):
            model = MultiTaskSVC(*lambdas_for(C, share, task.max() + 1), gamma=gamma, tol=tol, constant=search.constant)
            fits = ((model.fit(X[train], y[train], task=task[train]), test) for train, test in folds)
            scores.append(sum(fit.score(X[test], y[test], task[test]) * len(test) for fit, test in fits) / len(y))
        MultiTaskSVC(search.lambda1_, search.lambda2_, gamma=gamma, constant=search.constant).fit(X, y, task=task)

    loose, exact = timed(lambda: loop(SEARCH_TOL)), timed(lambda: loop(search.tol))
    return data.shape | {
        "seconds": seconds,
        "loop_seconds": exact,
        "speed": exact / seconds,
        "speed_at_equal_tol": loose / seconds,
        "largest_score_difference": np.abs(scores - search.cv_results_["mean_test_score"]).max(),
    }
