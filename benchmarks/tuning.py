"""Tuning along a path, against fitting each candidate from nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from benchmarks.peers import GAMMA
from benchmarks.problems import Data, landmine, wavy
from benchmarks.timing import Options, Row, race
from mtlsim import MultiTaskSVC, MultiTaskSVCCV
from mtlsim.arrays import Array
from mtlsim.config.compose import Request
from mtlsim.learners.heldout import task_splits
from mtlsim.learners.path import SEARCH_TOL
from mtlsim.learners.penalties import lambdas_for
from mtlsim.study.learners.fitting import Fitter
from mtlsim.study.plan import Plan
from mtlsim.study.sampling import draw_sample

FOLDS = 3
STUDIES = (  # each family with the γ that its file suggests
    ("logistic", 2.0, (256, 4096, 32_768)),
    ("circles", 2.0, (512, 2048, 8192, 32_768)),
    ("twonorm", 0.025, (1024, 8192)),
    ("threenorm", 0.05, (1024, 8192)),
)


def tuning(options: Options) -> Iterator[Row]:
    """`MultiTaskSVCCV` on its default grid, against a loop over `MultiTaskSVC` at its own and the search's `tol`."""
    for n, d, tasks in ((500, 2, 4), (8000, 1, 4), (3000, 2, 4), (16_000, 2, 4), (2000, 10, 10), (8000, 20, 4)):
        yield _against_a_loop(Data("wavy", *wavy(n, d, tasks, options.draw)), GAMMA[d])
    if options.landmine:
        X, y, task = landmine(options)
        yield _against_a_loop(Data("landmine", X[:3000], y[:3000], task[:3000]), 1 / 9)


def _against_a_loop(data: Data, gamma: float) -> Row:
    X, y, task = data.X, data.y, data.task
    folds = list(KFold(FOLDS).split(X))
    search = MultiTaskSVCCV(gamma=gamma, cv=folds)
    scores: list[float] = []

    def loop(tol: float) -> None:
        scores.clear()
        for C, share in zip(search.cv_results_["param_C"], search.cv_results_["param_share"], strict=True):
            model = MultiTaskSVC(*lambdas_for(C, share, task.max() + 1), gamma=gamma, tol=tol, constant=search.constant)
            fits = ((model.fit(X[train], y[train], task=task[train]), test) for train, test in folds)
            scores.append(sum(fit.score(X[test], y[test], task[test]) * len(test) for fit, test in fits) / len(y))
        MultiTaskSVC(search.lambda1_, search.lambda2_, gamma=gamma, constant=search.constant).fit(X, y, task=task)

    seconds, loose, exact = race(
        lambda: search.fit(X, y, task=task), lambda: loop(SEARCH_TOL), lambda: loop(search.tol)
    )
    return data.shape | {
        "seconds": seconds,
        "loop_seconds": exact,
        "speed": exact / seconds,
        "speed_at_equal_tol": loose / seconds,
        "largest_score_difference": np.abs(scores - search.cv_results_["mean_test_score"]).max(),
    }


def study_tuning(options: Options) -> Iterator[Row]:
    """One cell's tuning of the multi-task SVM on the default grid, against fitting each candidate from nothing."""
    for family, gamma, sizes in STUDIES:
        for n in sizes:
            yield _cell_against_a_loop(family, gamma, n, options.draw)


def _cell_against_a_loop(family: str, gamma: float, n: int, seed: int) -> Row:
    overrides = [("family", family), ("kernel.gamma", gamma), ("tuning.folds", FOLDS), ("seed", seed)]
    point = Plan(Request(overrides)).points[0]
    spec, sample = point.learners["multitask"], draw_sample(point.setting, n, replicate=0)
    X, y, task = sample.X, sample.y, sample.task
    splits = task_splits(task, FOLDS, seed)

    def errors(params: dict[str, Any], train: Array, held: Array) -> int:
        fit = MultiTaskSVC(**params).fit(X[train], y[train], task=task[train])
        return int((fit.predict(X[held], task=task[held]) != y[held]).sum())

    def loop() -> None:
        candidates = [spec.params | candidate for candidate in spec.candidates]
        best = min(candidates, key=lambda params: sum(errors(params, *split) for split in splits))
        MultiTaskSVC(**best).fit(X, y, task=task)

    seconds, loop_seconds = race(lambda: Fitter(sample, seed, point.variables(n)).learner(MultiTaskSVC, spec), loop)
    times = {"seconds": seconds, "loop_seconds": loop_seconds, "speed": loop_seconds / seconds}
    return Data(family, X, y, task).shape | times
