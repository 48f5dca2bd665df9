"""What many tests need: small studies, families, data and an independent solver."""

import sys
from pathlib import Path

import cvxopt
import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import rbf_kernel

from mtlsim import run_study
from mtlsim.cli import guarded
from mtlsim.cli.run import main
from mtlsim.config.compose import Request
from mtlsim.study.plan import Plan

ROOT = Path(__file__).parent.parent
RUN = [sys.executable, "-m", "mtlsim.run"]
SMALL = ["sweep.n=[16,64]", "sweep.replicates=2", "n_jobs=1", "report=false"]
REFERENCE_P = np.array([0.4, 0.3, 0.2, 0.1])
LINEAR = {"kind": "linear", "link": "identity", "weights": [[1.0, 0.0], [0.5, 0.5]]}
MINE = """\
kind: posterior
marginal: {kind: uniform, low: [-1], high: [1]}
eta: "1 / (1 + exp(-4 * (x1 - shift)))"
tasks:
  - {shift: 0.0}
  - {shift: 0.1}
  - {shift: 0.2}
"""


def small_study(*overrides, **values):
    return run_study(SMALL, *overrides, progress=False, **values)


def generate(rng, n, scale=1.0):
    return {"X": np.ones((n, 1)), "y": scale * rng.normal(size=n), "task": np.zeros(n, int)}


def mean(y, shrink=1.0):
    return {"value": shrink * y.mean()}


def run_command(*arguments):
    return guarded(main, [*arguments])


def setting(**values):
    return Plan(Request(list(values.items()))).points[0].setting


def family(spec):
    return setting(family=spec, frequencies="uniform").build()


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_same_tables(first, second):
    for name in ("runs", "tasks", "summary", "rates"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def task_data(n=90, d=2, tasks=3, seed=0):
    rng = np.random.default_rng(seed)
    X, task = rng.uniform(-1, 1, (n, d)), rng.permutation(np.arange(n) ** 2 % 7 % tasks)
    return X, np.where(X[:, 0] - 0.3 * task + 0.4 * rng.normal(size=n) > -0.3, 1, -1), task


def dense_optimum(K, y, c, b):
    """The optimal value, and the values of f at the points, straight from the dual with kernel matrix K."""
    n = len(y)
    result = cvxopt.solvers.qp(
        cvxopt.matrix(0.5 * K * np.outer(y, y)),
        cvxopt.matrix(-np.ones(n) * b),
        cvxopt.matrix(np.vstack([-np.eye(n), np.eye(n)])),
        cvxopt.matrix(np.append(np.zeros(n), np.ones(n) * c)),
        options={"show_progress": False, "abstol": 1e-11, "reltol": 1e-11},
    )
    return -result["primal objective"], 0.5 * K @ (np.ravel(result["x"]) * y)


def coupled_optimum(M, X, y, task, gamma=2.0):
    return dense_optimum(M[np.ix_(task, task)] * rbf_kernel(X, gamma=gamma), y, 1.0, 1.0)
