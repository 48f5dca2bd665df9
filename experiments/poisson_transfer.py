"""Tian and Feng's transfer for Poisson regression, for poisson_transfer.yaml. Task 0 is the target."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from poisson_lasso import cross_validated, log_loss
from scipy.signal import lfilter

Fit = dict[str, Any]


def generate(rng: Generator, p: int, s: int, h: float, sources: int, useful: int) -> dict[str, Any]:
    """A target of 200 points and sources of 100. The first `useful` sources lie at ℓ1 distance h from the target."""
    w, intercept = np.zeros((1 + sources, p)), np.zeros(1 + sources)
    w[: 1 + useful, :s] = 0.5
    for k in range(1, 1 + sources):
        signs, elsewhere = rng.choice([-1, 1], p), rng.choice(np.arange(2 * s, p), s, replace=False)
        if k > useful:
            w[k, s : 2 * s] = w[k, elsewhere] = intercept[k] = 0.5
        w[k] += signs * h / p * (1 if k <= useful else 2)
    # The target's features are an autoregression, with correlations 0.9^|i − j|.
    shocks = rng.standard_normal((200, p)) * np.r_[1, np.full(p - 1, np.sqrt(1 - 0.9**2))]
    X = np.vstack([lfilter([1], [1, -0.9], shocks), rng.standard_t(4, (100 * sources, p))]).clip(-0.5, 0.5)
    task = np.repeat(np.arange(1 + sources), [200] + [100] * sources)
    y = rng.poisson(np.exp(intercept[task] + np.sum(X * w[task], axis=1)))
    return {"X": X, "y": y, "task": task, "truth": {"w": w, "useful": useful}}


def lasso(X: NDArray, y: NDArray, task: NDArray) -> Fit:
    """The target alone."""
    return {"coef": cross_validated(X[task == 0], y[task == 0], cautious=False)[1]}


def transfer(X: NDArray, y: NDArray, task: NDArray, sources: Any = None) -> Fit:
    """A lasso on the target and the sources together, whose bias a second one on the target corrects."""
    sources = np.unique(task[task > 0]) if sources is None else sources
    target = task == 0
    pooled = target | np.isin(task, sources)
    intercept, w = cross_validated(X[pooled], y[pooled], cautious=True)
    _, correction = cross_validated(X[target], y[target], cautious=False, offset=intercept + X[target] @ w)
    return {"coef": w + correction, "sources_kept": len(sources)}


def oracle(X: NDArray, y: NDArray, task: NDArray, truth: dict[str, Any]) -> Fit:
    """Transfer from the sources that are truly close."""
    return transfer(X, y, task, np.arange(1, 1 + truth["useful"]))


def detected(X: NDArray, y: NDArray, task: NDArray) -> Fit:
    """Transfer from each source that raises the target's held-out loss by at most two standard deviations."""
    losses = np.empty((3, task.max() + 1))  # by fold and source; the "source" 0 adds nothing to the target
    for fold, source in np.ndindex(losses.shape):
        held = (task == 0) & (np.arange(len(y)) % 3 == fold)
        rows = np.isin(task, [0, source]) & ~held
        intercept, w = cross_validated(X[rows], y[rows], cautious=True)
        losses[fold, source] = log_loss(y[held], intercept + X[held] @ w).mean()
    threshold = losses[:, 0].mean() + 2 * max(losses[:, 0].std(ddof=1), 0.01)
    return transfer(X, y, task, 1 + np.flatnonzero(losses[:, 1:].mean(axis=0) <= threshold))
