"""The lasso for Poisson regression, which scikit-learn lacks, with a cross-validated penalty."""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

FOLDS, PENALTIES, SMALLEST_PENALTY = 5, 20, 0.05  # the last is a share of the penalty that keeps no feature


def log_loss(y: NDArray, log_mean: NDArray) -> NDArray:
    """The negative log-likelihood of each count."""
    return np.exp(log_mean) - y * log_mean + gammaln(y + 1)


def cross_validated(X: NDArray, y: NDArray, cautious: bool, offset: NDArray | float = 0) -> tuple[float, NDArray]:
    """The intercept and weights at the best penalty or, if `cautious`, at the largest within a standard error of it."""
    centre, scale, offset = X.mean(axis=0), X.std(axis=0), np.zeros(len(y)) + offset
    columns, y = np.vstack([np.ones(len(y)), ((X - centre) / scale).T]), y.astype(float)
    null_mean = np.exp(offset) * y.sum() / np.exp(offset).sum()
    penalties = np.abs(columns @ (y - null_mean)).max() / len(y) * np.geomspace(1, SMALLEST_PENALTY, PENALTIES)
    losses = np.empty((FOLDS, PENALTIES))
    for fold in range(FOLDS):
        held = np.arange(len(y)) % FOLDS == fold
        weights = path(columns[:, ~held], y[~held], offset[~held], penalties)
        losses[fold] = log_loss(y[held], offset[held] + weights @ columns[:, held]).mean(axis=1)
    mean, error = losses.mean(axis=0), losses.std(axis=0, ddof=1) / np.sqrt(FOLDS)
    chosen = np.argmax(mean <= mean.min() + cautious * error[mean.argmin()])
    fit = path(columns, y, offset, penalties[: chosen + 1])[-1]
    return fit[0] - fit[1:] @ (centre / scale), fit[1:] / scale


def path(columns: NDArray, y: NDArray, offset: NDArray, penalties: NDArray) -> NDArray:
    """The weights at each penalty, by Newton steps. Column 0 is the intercept's, which has no penalty."""
    fits, w = [], np.zeros(len(columns))
    w[0] = np.log(y.sum() / np.exp(offset).sum())
    for penalty in penalties:
        limits = np.where(np.arange(len(w)) > 0, penalty * len(y), 0)
        for _ in range(100):
            mean = np.exp(offset + w @ columns)
            active = np.flatnonzero((w != 0) | (np.abs(columns @ (y - mean)) >= limits))
            before, used = w[active], columns[active]
            w[active] = descend(before.copy(), used @ (y - mean), used * mean @ used.T, limits[active])
            if np.abs(w[active] - before).max() < 1e-3:
                break
        fits.append(w.copy())
    return np.array(fits)


@numba.njit(fastmath=True)
def descend(w: NDArray, gain: NDArray, hessian: NDArray, limits: NDArray) -> NDArray:
    """Coordinate descent on one Newton step's quadratic, whose negative gradient at w is `gain`."""
    largest = np.inf
    while largest > 1e-4:
        largest = 0.0
        for j in range(len(w)):
            pull = w[j] * hessian[j, j] + gain[j]
            step = (pull - min(max(pull, -limits[j]), limits[j])) / hessian[j, j] - w[j]
            if step == 0:
                continue
            w[j] += step
            for k in range(len(w)):
                gain[k] -= step * hessian[j, k]
            largest = max(largest, abs(step))
    return w
