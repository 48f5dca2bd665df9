"""Single fits against `SVC` (LIBSVM) and `LinearSVC` (LIBLINEAR), with the gap that each side reached."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from benchmarks.problems import Data, gaussian_suite, linear_suite, wavy
from benchmarks.timing import Options, Row, race
from mtlsim import MultiTaskSVC
from mtlsim.kernels import Gaussian
from mtlsim.solvers import Expansion

GAMMA = {1: 2.0, 2: 2.0, 3: 2.0, 5: 0.5, 10: 0.1, 20: 0.05}  # for `wavy`, by dimension


def gaussian(options: Options) -> Iterator[Row]:
    """Real and generated data, with γ = 1/d."""
    for data in gaussian_suite(options):
        for C in data.costs:
            yield _against_svc(data, C, 1 / data.X.shape[1])


def smooth(options: Options) -> Iterator[Row]:
    """Large samples of a smooth problem, as a study draws them."""
    for n, d, tasks in ((50_000, 1, 1), (50_000, 2, 1), (20_000, 5, 1), (20_000, 20, 1), (16_000, 2, 4)):
        yield _against_svc(Data("wavy", *wavy(n, d, tasks, options.draw)), 1, GAMMA[d])


def stiff(options: Options) -> Iterator[Row]:
    """A rank in the thousands, with a small λ."""
    for n, d, C in ((8000, 5, 100), (8000, 3, 100), (4000, 5, 1000)):
        yield _against_svc(Data("wavy", *wavy(n, d, 1, options.draw)), C, GAMMA[d])


def linear(options: Options) -> Iterator[Row]:
    """Tall, wide and sparse data. Without its intercept, `LinearSVC` solves the same problem."""
    for data in linear_suite(options):
        for C in data.costs:
            yield _against_linear_svc(data, C)


def _against_svc(data: Data, C: float, gamma: float) -> Row:
    """With one task, λ1 = λ2 = 1/C is `SVC`'s penalty. With more, `SVC` builds and takes the multi-task kernel."""
    X, y, task = data.X, data.y, data.task
    half_M = (1 + np.diag(len(y) / np.bincount(task))) / 2
    ours = MultiTaskSVC(lambda1=1 / C, lambda2=1 / C, gamma=gamma)
    peer = SVC(C=C, kernel="precomputed" if task.any() else "rbf", gamma=gamma, cache_size=1000)

    def fit_peer() -> None:
        if not task.any():
            peer.fit(X, y)
            return
        K, by_task = rbf_kernel(X, gamma=gamma), half_M[:, task]
        for row, t in zip(K, task, strict=True):
            row *= by_task[t]
        peer.fit(K, y)

    seconds = race(lambda: ours.fit(X, y, task=task if task.any() else None), fit_peer)
    support, signed = peer.support_, peer.dual_coef_[0]
    values = Expansion(Gaussian(gamma), X[support], signed[:, None] * half_M[task[support]]).at(X, task)
    penalty, margins = signed @ values[support] / 2, y * (values + peer.intercept_[0])
    peer_gap = 1 - (np.abs(signed).sum() - penalty) / (C * np.maximum(1 - margins, 0).sum() + penalty)
    return _row(data, C, ours, *seconds) | {"gamma": gamma, "peer_gap": peer_gap}


def _against_linear_svc(data: Data, C: float) -> Row:
    X, y = data.X, data.y
    ours = MultiTaskSVC(lambda1=1 / C, lambda2=1 / C, kernel="linear")
    peer = LinearSVC(C=C, loss="hinge", fit_intercept=False, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        seconds = race(lambda: ours.fit(X, y), lambda: peer.fit(X, y))
    # It keeps its dual variables to itself, so its objective is set against our lower bound.
    w = peer.coef_[0]
    objective = np.maximum(1 - y * (X @ w), 0).sum() + w @ w / (2 * C)
    return _row(data, C, ours, *seconds) | {"peer_gap": 1 - ours.objective_ * (1 - ours.gap_) / objective}


def _row(data: Data, C: float, ours: MultiTaskSVC, seconds: float, peer_seconds: float) -> Row:
    times = {"seconds": seconds, "peer_seconds": peer_seconds, "speed": peer_seconds / seconds}
    return data.shape | {"C": C, "path": ours.solver_} | times | {"gap": ours.gap_}
