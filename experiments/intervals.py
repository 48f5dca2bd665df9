"""Intervals for each task's slope, with and without sharing, for honest_intervals.yaml."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri, softmax, stdtrit

from mtlsim import Estimate

Fit = dict[str, Estimate]


def generate(rng: Generator, n: int, tasks: int, spread: float) -> dict[str, Any]:
    """y = slope · x + noise. The slopes are fixed at the quantiles of a normal distribution around 1."""
    slopes = 1 + spread * ndtri((np.arange(tasks) + 0.5) / tasks)
    x, noise = rng.standard_normal((2, n * tasks))
    task = np.tile(np.arange(tasks), n)
    truth = {"slopes": slopes, "farthest": slopes[-1]}
    return {"X": x[:, None], "y": slopes[task] * x + noise, "task": task, "truth": truth}


def least_squares(X: NDArray, y: NDArray, task: NDArray) -> tuple[NDArray, NDArray, int]:
    """Each task's slope and its variance, with the degrees of freedom of the noise that all tasks have in common."""
    x = X[:, 0]
    squares = np.bincount(task, x * x)
    slopes, freedom = np.bincount(task, x * y) / squares, len(y) - len(squares)
    return slopes, np.sum((y - slopes[task] * x) ** 2) / freedom / squares, freedom


def reported(slopes: NDArray, variances: NDArray, freedom: int) -> Fit:
    """95% intervals for all the slopes, and for the one that lies farthest above the others."""
    errors = np.sqrt(variances)
    low, high = (slopes + stdtrit(freedom, share) * errors for share in (0.025, 0.975))
    return {
        "slopes": Estimate(slopes, se=errors, low=low, high=high),
        "farthest": Estimate(slopes[-1], se=errors[-1], low=low[-1], high=high[-1]),
    }


def single(X: NDArray, y: NDArray, task: NDArray) -> Fit:
    return reported(*least_squares(X, y, task))


def pooled(X: NDArray, y: NDArray, task: NDArray) -> Fit:
    slope, variance, freedom = least_squares(X, y, np.zeros_like(task))
    return reported(slope.repeat(task.max() + 1), variance.repeat(task.max() + 1), freedom)


def hierarchical(X: NDArray, y: NDArray, task: NDArray, plug_in: bool) -> Fit:
    """Normal slopes with an unknown spread, which is set by REML or else integrated out under a flat prior."""
    own, variances, freedom = least_squares(X, y, task)
    spreads = np.linspace(0, 3 * np.sqrt(own.var() + variances.mean()), 200)[:, None]
    precisions = 1 / (variances + spreads**2)
    total = precisions.sum(axis=1, keepdims=True)
    centres = (precisions * own).sum(axis=1, keepdims=True) / total
    log_likelihood = (np.sum(np.log(precisions) - precisions * (own - centres) ** 2, axis=1) - np.log(total[:, 0])) / 2
    weights = np.eye(len(spreads))[log_likelihood.argmax()] if plug_in else softmax(log_likelihood)
    shrinkage = variances * precisions
    means = own + shrinkage * (centres - own)
    slopes = weights @ means
    return reported(
        slopes, weights @ ((1 - shrinkage) * variances + shrinkage**2 / total + (means - slopes) ** 2), freedom
    )
