"""One study of plain functions, run by hand or by mtlsim: python function_study.py WAY FIT REPLICATES"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LassoCV

GAPS, SIZES = (0.0, 1.0), (50, 100, 200)
SOURCES, FEATURES = 4, 200


def generate(rng: np.random.Generator, n: int, gap: float) -> dict:
    W = np.zeros((1 + SOURCES, FEATURES))
    W[:, :5] = 0.5
    W[1:, :10] += gap * rng.choice([-0.3, 0.3], (SOURCES, 10))
    task = np.repeat(np.arange(len(W)), n)
    X, X_test = rng.standard_normal((len(task), FEATURES)), rng.standard_normal((500, FEATURES))
    y = np.sum(X * W[task], axis=1) + rng.standard_normal(len(task))
    test = {"X": X_test, "mean": X_test @ W[0], "task": np.zeros(500, int)}
    return {"X": X, "y": y, "task": task, "truth": {"w": W}, "test": test}


def lasso(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return Lasso(np.sqrt(np.log(FEATURES) / len(y)), fit_intercept=False).fit(X, y).coef_


def tuned_lasso(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return LassoCV(eps=0.05, alphas=20, fit_intercept=False).fit(X, y).coef_


def alone(fit: Callable, X: np.ndarray, y: np.ndarray, task: np.ndarray) -> dict:
    return {"coef": fit(X[task == 0], y[task == 0])}


def pooled(fit: Callable, X: np.ndarray, y: np.ndarray, task: np.ndarray) -> dict:
    return {"coef": fit(X, y)}


def two_step(fit: Callable, X: np.ndarray, y: np.ndarray, task: np.ndarray) -> dict:
    shared = fit(X, y)
    return {"coef": shared + fit(X[task == 0], y[task == 0] - X[task == 0] @ shared)}


def by_hand(methods: dict, replicates: int) -> None:
    rows = []
    for gap in GAPS:
        for n in SIZES:
            for replicate in range(replicates):
                data = generate(np.random.default_rng(replicate), n, gap)
                w, test = data["truth"]["w"][0], data["test"]
                for name, method in methods.items():
                    coef = method(data["X"], data["y"], data["task"])["coef"]
                    row = {"gap": gap, "n": n, "replicate": replicate, "learner": name}
                    row["error"] = np.linalg.norm(coef - w)
                    row["risk"] = np.mean((test["X"] @ coef - test["mean"]) ** 2)
                    rows.append(row)
    runs = pd.DataFrame(rows)
    runs.to_csv("runs.csv")
    runs.groupby(["gap", "n", "learner"])[["error", "risk"]].agg(["mean", "sem"]).to_csv("summary.csv")


def with_mtlsim(methods: dict, replicates: int) -> None:
    from mtlsim import run_study

    sweep = {"n": SIZES, "replicates": replicates, "axes": {"vars.gap": GAPS}}
    family = {"kind": "function", "generate": generate}
    run_study(family=family, learner=methods, vars={"gap": 0}, target=[0], sweep=sweep, n_jobs=1, report=False)


if __name__ == "__main__":
    way, fit = (globals()[name] for name in sys.argv[1:3])
    way({method.__name__: partial(method, fit) for method in (alone, pooled, two_step)}, int(sys.argv[3]))
