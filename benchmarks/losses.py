"""The squared and logistic losses against scikit-learn, and the penalties that choose what to share."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.peers import GAMMA
from benchmarks.problems import Data, wavy
from benchmarks.timing import Options, Row, race, timed, verdict
from mtlsim import (
    MultiTaskLogistic,
    MultiTaskRidge,
    MultiTaskSVC,
    PooledLogistic,
    PooledRidge,
    RobustMultiTaskSVC,
    SubspaceSVC,
)
from mtlsim.arrays import Array, Points
from mtlsim.kernels import Linear
from mtlsim.losses import SQUARED
from mtlsim.solvers import Problem, SharedSparsity, solve

TASKS = 4
ACCURACY = 1e-6  # of the objective, which each peer gets its loosest tolerance to reach


def kernel_ridge(options: Options) -> Iterator[Row]:
    """`MultiTaskRidge` against `KernelRidge`, which builds and takes the multi-task kernel. Target: 1×."""
    for n, d in ((1000, 1), (1000, 2), (1000, 3), (1000, 20), (4000, 2), (4000, 3), (4000, 5), (4000, 20)):
        yield _against_kernel_ridge(Data("wavy", *wavy(n, d, TASKS, options.draw)))


def kernel_ridge_large(options: Options) -> Iterator[Row]:
    """The same at 20,000 rows, where the peer needs 10 GB and a minute or two. Target: 10×."""
    yield _against_kernel_ridge(Data("wavy", *wavy(20_000, 2, TASKS, options.draw)))


def _against_kernel_ridge(data: Data) -> Row:
    X, y, task, gamma = data.X, data.y.astype(float), data.task, GAMMA[data.X.shape[1]]
    ours, peer = MultiTaskRidge(gamma=gamma), KernelRidge(alpha=1, kernel="precomputed")
    seconds = race(lambda: ours.fit(X, y, task=task), lambda: peer.fit(_multitask_kernel(X, task, gamma), y))
    difference = np.abs(ours.predict(X, task=task) - (y - peer.dual_coef_)).max()
    return _row(data, *seconds) | {"path": ours.solver_, "largest_difference": difference}


def _multitask_kernel(X: Array, task: Array, gamma: float) -> Array:
    G, by_task = rbf_kernel(X, gamma=gamma), (1 + np.diag(len(task) / np.bincount(task)))[:, task]
    for row, t in zip(G, task, strict=True):
        row *= by_task[t]
    return G


def logistic(options: Options) -> Iterator[Row]:
    """`MultiTaskLogistic` against `LogisticRegression`'s quickest solver at equal accuracy. Target: 1×.

    The peer gets features with the same Gram matrix. Its time includes making them.
    """
    for n, d, tasks in ((1000, 10, 1), (1000, 10, 4), (1000, 500, 4), (20_000, 20, 1), (20_000, 100, 10)):
        yield _against_logistic(Data("linear", *wavy(n, d, tasks, options.draw)), None)
    for n, d in ((1000, 1), (1000, 2), (1000, 20), (3000, 2), (3000, 5)):
        yield _against_logistic(Data("Gaussian", *wavy(n, d, TASKS, options.draw)), GAMMA[d])


def _against_logistic(data: Data, gamma: float | None) -> Row:
    X, y, task = data.X, data.y, data.task
    ours = MultiTaskLogistic(kernel="linear") if gamma is None else MultiTaskLogistic(gamma=gamma)
    ours.fit(X, y, task=task)

    def features() -> Points:
        if gamma is not None:
            return np.linalg.cholesky(_multitask_kernel(X, task, gamma) + 1e-10 * np.eye(len(y)))
        if not task.any():
            return np.sqrt(2) * X
        own = [sparse.csr_array(X * (task == t)[:, None] / np.sqrt(np.mean(task == t))) for t in np.unique(task)]
        return sparse.hstack([sparse.csr_array(X), *own], format="csr")

    F = features()
    peers = [partial(peer.fit, F, y) for peer in _logistic_peers(F, y, ours.objective_)]
    seconds, making, *others = race(lambda: ours.fit(X, y, task=task), features, *peers)
    return _row(data, seconds, making + min(others)) | {"speed_given_features": min(others) / seconds}


def _logistic_peers(F: Points, y: Array, objective: float) -> Iterator[LogisticRegression]:
    """Each of scikit-learn's solvers, at the loosest tolerance at which it reaches this objective."""
    # With many features, a Cholesky factor in every step would be far slower.
    for solver in ("lbfgs", "newton-cg", "newton-cholesky")[: 2 if F.shape[1] > 1000 else 3]:
        for tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8):
            peer = LogisticRegression(C=0.5, fit_intercept=False, solver=solver, tol=tol, max_iter=1000)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                w = peer.fit(F, y).coef_[0]
            if np.logaddexp(0, -y * (F @ w)).sum() + w @ w <= objective * (1 + ACCURACY):
                yield peer
                break


def linear_fits(options: Options) -> Iterator[Row]:
    """Pooled linear fits against `Ridge` and `LogisticRegression`'s quickest solver at equal accuracy. Target: 1×."""
    for n, d in ((1000, 20), (1000, 200), (2000, 500), (1000, 2000), (10_000, 100), (50_000, 20)):
        for correlation in (0.0, 0.9):
            X, y, task = wavy(n, d, 1, options.draw)
            for j in range(1, d):
                X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
            ours, peer = PooledRidge(kernel="linear"), Ridge(fit_intercept=False)
            seconds = race(partial(ours.fit, X, y), partial(peer.fit, X, y))
            yield _row(Data("ridge", X, y, task), *seconds) | {"correlation": correlation}
            ours = PooledLogistic(kernel="linear").fit(X, y)
            seconds = race(*(partial(model.fit, X, y) for model in (ours, *_logistic_peers(X, y, ours.objective_))))
            yield _row(Data("logistic", X, y, task), seconds[0], min(seconds[1:])) | {"correlation": correlation}


def shared_sparsity(options: Options) -> Iterator[Row]:
    """The squared loss with shared sparsity against skglm, both to a relative error of 10⁻⁶. Target: 1×.

    `GroupLasso` takes the block-diagonal design. `MultiTaskLasso` needs all tasks to have the same rows.
    """
    from skglm import GroupLasso, MultiTaskLasso

    rng = np.random.default_rng(options.draw)
    shapes = (
        (100, 500, 20, 0.0, False),
        (200, 50, 30, 0.0, False),
        (100, 2000, 5, 0.7, False),
        (100, 500, 20, 0.5, True),
    )
    for m, d, tasks, correlation, same_rows in shapes:
        X = rng.standard_normal((m if same_rows else m * tasks, d))
        for j in range(1, d):
            X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
        X, task, W = np.tile(X, (tasks, 1)) if same_rows else X, np.repeat(np.arange(tasks), m), np.zeros((tasks, d))
        W[:, rng.choice(d, 15, replace=False)] = rng.standard_normal((tasks, 15))
        y = np.sum(X * W[task], axis=1) + rng.standard_normal(len(X))
        largest = 2 * np.linalg.norm((X * y[:, None]).reshape(tasks, m, d).sum(axis=1), axis=0).max()
        for fraction in (0.2, 0.03):
            mu = fraction * largest
            if same_rows:
                peer, inputs = MultiTaskLasso(mu / (2 * m), fit_intercept=False), (X[:m], y.reshape(tasks, m).T)
            else:
                by_feature = sparse.block_diag(np.split(X, tasks), "csc")[
                    :, np.arange(tasks * d).reshape(tasks, d).T.ravel()
                ]
                peer, inputs = GroupLasso(tasks, mu / (2 * len(y)), fit_intercept=False), (by_feature, y)
            row = _against_skglm(Data(type(peer).__name__, X, y, task), mu, peer, inputs)
            yield row | {"mu_over_largest": fraction}


def _against_skglm(data: Data, mu: float, peer: LogisticRegression, inputs: tuple[Points, Array]) -> Row:
    X, y, task, ones = data.X, data.y, data.task, np.ones(len(data.y))
    problem = Problem(X, y, task, ones, ones, Linear(), SharedSparsity(1e-9, mu), SQUARED)
    ours = solve(problem)
    for tol in 10.0 ** np.arange(-1, -9, -1):
        coef = peer.set_params(tol=tol).fit(*inputs).coef_
        W = coef.reshape(X.shape[1], -1).T if coef.ndim == 1 else coef
        objective = np.sum((y - np.sum(X * W[task], axis=1)) ** 2) + mu * np.linalg.norm(W, axis=0).sum()
        if objective <= ours.objective * (1 + ACCURACY):
            break
    return _row(data, *race(lambda: solve(problem), lambda: peer.fit(*inputs))) | {
        "kept": ours.functions.weights.any(axis=0).sum()
    }


def selective(options: Options) -> Iterator[Row]:
    """The subspace and robust SVMs against `MultiTaskSVC`, with 10 tasks and 10 features. Target: a speed of 0.1."""
    for n, gamma in ((2000, 0.1), (7000, 0.1), (7000, 2.0), (20_000, 0.1)):
        X, y, task = wavy(n, 10, 10, options.draw)
        peer_seconds = timed(lambda: MultiTaskSVC(gamma=gamma).fit(X, y, task=task))  # noqa: B023
        for model in (
            SubspaceSVC(gamma=gamma),
            RobustMultiTaskSVC(gamma=gamma),
            RobustMultiTaskSVC(mu=n**0.5, gamma=gamma),
        ):
            seconds = timed(lambda: model.fit(X, y, task=task))  # noqa: B023
            row = _row(Data(type(model).__name__, X, y, task), seconds, peer_seconds)
            yield row | {"gamma": gamma, "mu": model.mu, "gap": model.gap_}


def loss_scaling(options: Options) -> Iterator[Row]:
    """Ten times the rows, or ten times the tasks with their rows, should take at most about ten times as long."""
    models = {
        "ridge, Gaussian, d = 1": (MultiTaskRidge(), 1),
        "ridge with only an intercept for each task": (MultiTaskRidge(task_kernel="constant"), 1),
        "logistic, linear, d = 10": (MultiTaskLogistic(kernel="linear"), 10),
    }
    for name, (model, d) in models.items():
        for what, shapes in (("rows", ((10**5, 10), (10**6, 10))), ("tasks", ((50_000, 10**4), (500_000, 10**5)))):
            small, large = (_seconds_at_equal_cost(model, *wavy(n, d, tasks, options.draw)) for n, tasks in shapes)
            measured = f"{large / small:.1f}× ({small:.2f} s to {large:.1f} s)"
            yield verdict(f"{name}: ten times the {what}", measured, "15×", large <= 15 * small)


def _seconds_at_equal_cost(model: MultiTaskRidge | MultiTaskLogistic, X: Array, y: Array, task: Array) -> float:
    """λ1 grows with the tasks, so that each task's own part keeps its penalty."""
    return timed(lambda: model.set_params(lambda1=task.max() + 1.0).fit(X, y, task=task))


def _row(data: Data, seconds: float, peer_seconds: float) -> Row:
    return data.shape | {"seconds": seconds, "peer_seconds": peer_seconds, "speed": peer_seconds / seconds}
