"""A generator, a method and a quick study of them."""

import numpy as np

from mtlsim import Estimate, run_study

W = np.array([[1.0, 0.0, -1.0, 0.0], [1.5, 0.0, -1.0, 0.0], [1.0, 0.5, -1.0, 0.0]])


def linear(rng, n):
    task, test_task = np.repeat([0, 1, 2], n), np.repeat([0, 1, 2], [10, 20, 30])
    X, Z = rng.normal(size=(3 * n, 4)), rng.normal(size=(60, 4))
    mean = (Z * W[test_task]).sum(axis=1)
    test = {"X": Z, "task": test_task, "mean": mean, "y": mean + rng.normal(size=60)}
    y = (X * W[task]).sum(axis=1) + rng.normal(size=3 * n)
    return {"X": X, "y": y, "task": task, "test": test, "truth": {"w": W, "slope": 1.0}, "unlabelled": Z[:7]}


def least_squares(X, y):
    w = np.linalg.lstsq(X, y)[0]
    return {"coef": w, "slope": Estimate(w[0], se=np.sqrt(np.linalg.inv(X.T @ X)[0, 0]))}


def study_of(generate=linear, methods=None, n=20, replicates=2, **values):
    methods = methods or {"mine": least_squares}
    family = {"kind": "function", "generate": generate} if callable(generate) else generate
    sweep = {"replicates": replicates, "outlook": None} | ({"n": n} if n else {})
    values = {"out": False, "n_jobs": 1, "progress": False, "report": False} | values
    return run_study(family=family, learner=methods, learners=list(methods), sweep=sweep, **values)
