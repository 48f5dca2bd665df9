"""A study of ridge fits to linear tasks without mtlsim: python plain_loop.py LINK TASKS DIM REPLICATES N,N,…"""

import sys

import numpy as np
from scipy.special import expit, ndtr
from sklearn.linear_model import Ridge, RidgeClassifier

Z = np.linspace(-6, 6, 400)
MASS = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()


def logistic(X: np.ndarray, w: np.ndarray, rng: np.random.Generator) -> float:
    """The excess risk of a fit to labels."""
    model = RidgeClassifier().fit(X, np.where(rng.random(len(X)) < expit(X @ w), 1, -1))
    # Given the true score, the fitted one is normal.
    v, length = np.ravel(model.coef_), np.linalg.norm(w)
    slope = v @ w / length
    wrong = ndtr(-np.sign(Z) * (slope * Z + model.intercept_) / np.sqrt(v @ v - slope**2))
    return MASS @ (np.abs(2 * expit(length * Z) - 1) * wrong)


def identity(X: np.ndarray, w: np.ndarray, rng: np.random.Generator) -> float:
    """The excess risk of a fit to a continuous outcome."""
    model = Ridge().fit(X, X @ w + rng.standard_normal(len(X)))
    return np.sum((model.coef_ - w) ** 2) + model.intercept_**2


def main(link: str, tasks: int, dim: int, replicates: int, sizes: list[int]) -> None:
    rng, excess_risk = np.random.default_rng(0), {"logistic": logistic, "identity": identity}[link]
    weights = (1 + 0.3 * rng.standard_normal((tasks, dim))) / np.sqrt(dim)
    rows = []
    for n in sizes:
        for replicate in range(replicates):
            for w, count in zip(weights, rng.multinomial(n, np.full(tasks, 1 / tasks)), strict=True):
                rows.append((n, replicate, excess_risk(rng.standard_normal((count, dim)), w, rng)))
    np.savetxt("excess_risk.csv", rows, delimiter=",")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), [int(n) for n in sys.argv[5].split(",")])
