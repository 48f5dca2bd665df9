"""What measuring a fit costs, beside making it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from benchmarks.timing import Options, Row, race
from mtlsim.config.compose import Request
from mtlsim.study.cell import Cell, run_cell
from mtlsim.study.plan import Plan

CASES = ((21, 500, 100, "per_task"), (1000, 20, 30, "per_task"), (100_000, 5, 5, "pooled"))


def _cell(tasks: int, dim: int, points: int, fit: str, seed: int) -> Cell:
    weights = {"rule": "centre", "count": tasks, "spread": 0.1}
    values: dict[str, Any] = {
        "family": {"kind": "linear", "link": "identity", "dim": dim, "weights": weights},
        "frequencies": "uniform",
        "sizes": "n",
        "learners": ["ridge"],
        "learner": {"ridge": {"estimator": "sklearn.linear_model.Ridge", "fit": fit}},
        "sweep.n": [points],
        "seed": seed,
    }
    point = Plan(Request(list(values.items()))).points[0]
    return Cell(point.key, points, 0, point.setting, point.learners, dict(point.code))


def _by_hand(W: np.ndarray, points: int, fit: str) -> float:
    """The same draws, fits and exact risks in a plain loop."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((len(W), points, W.shape[1]))
    y = np.einsum("tij,tj->ti", X, W) + rng.standard_normal(X.shape[:2])
    if fit == "pooled":
        models = [Ridge().fit(X.reshape(-1, W.shape[1]), y.ravel())]
    else:
        models = [Ridge().fit(*sample) for sample in zip(X, y, strict=True)]
    errors = np.array([model.coef_ for model in models]) - W
    return float(np.mean(np.square(errors).sum(axis=1) + [model.intercept_**2 for model in models]))


def linear_cells(options: Options) -> Iterator[Row]:
    """One cell of scikit-learn's Ridge on linear tasks, with every measure, against a plain NumPy loop."""
    for tasks, dim, points, fit in CASES:
        cell = _cell(tasks, dim, points, fit, options.draw)
        truth = cell.setting.build(points).linear
        assert truth is not None
        ours, loop = race(partial(run_cell, cell), partial(_by_hand, truth.weights, points, fit))
        yield {"tasks": tasks, "d": dim, "fit": fit, "seconds": ours, "loop": loop, "ratio": ours / loop}
