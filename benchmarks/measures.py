"""What measuring a fit costs, beside making it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from benchmarks.timing import Options, Row, race, timed, verdict
from mtlsim.config.compose import request_from_python
from mtlsim.study.cell import Cell, run_cell
from mtlsim.study.plan import Plan

CASES = ((21, 500, 100, "per_task"), (1000, 20, 30, "per_task"), (100_000, 5, 5, "pooled"))


class SparseTask:
    noise = 1.0

    def __init__(self, w: np.ndarray) -> None:
        self.w = w

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((size, len(self.w)))

    def mean(self, X: np.ndarray) -> np.ndarray:
        return X @ self.w


class SparseTasks:
    """Eleven regressions on 500 features, as a user would write them."""

    def tasks(self, rng: np.random.Generator) -> list[SparseTask]:
        return [SparseTask(0.3 * (np.arange(500) < 10) + 0.01 * rng.standard_normal(500)) for _ in range(11)]


def _cells(family: dict[str, Any], points: int, fit: str, seed: int, **keys: Any) -> Iterator[Cell]:
    values = {
        "family": family,
        "sizes": "n",
        "learners": ["ridge"],
        "learner": {"ridge": {"estimator": "sklearn.linear_model.Ridge", "fit": fit}},
        "sweep.n": [points],
        "sweep.replicates": 100,
        "seed": seed,
    }
    return Plan(request_from_python([values | keys], [], None)).pending({})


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
        weights = {"rule": "centre", "count": tasks, "spread": 0.1, "seed": 0}
        cell = next(
            _cells({"kind": "linear", "link": "identity", "dim": dim, "weights": weights}, points, fit, options.draw)
        )
        truth = cell.setting.build(points).linear
        assert truth is not None
        ours, loop = race(partial(run_cell, cell), partial(_by_hand, truth.weights, points, fit))
        yield {"tasks": tasks, "d": dim, "fit": fit, "seconds": ours, "loop": loop, "ratio": ours / loop}


def python_family(options: Options) -> Iterator[Row]:
    """Cells of a family written in Python, with p = 500 and tasks that are redrawn in each."""
    family, rng = {"kind": "python", "class": "benchmarks.measures.SparseTasks"}, np.random.default_rng(options.draw)

    def by_hand() -> None:
        for task in SparseTasks().tasks(rng):
            X = task.sample(150, rng)
            np.linalg.norm(Ridge().fit(X, task.mean(X) + rng.standard_normal(150)).coef_ - task.w)

    cells = _cells(family, 150, "per_task", options.draw, risks=False)
    ours, loop = race(lambda: run_cell(next(cells)), by_hand)
    yield verdict("without risks, against a loop by hand", f"{ours / loop:.2f}×", "1.2×", ours <= 1.2 * loop)
    cells = _cells(family, 150, "per_task", options.draw)
    seconds = timed(lambda: run_cell(next(cells)))
    yield verdict("a cell with risks", f"{seconds:.2f} s", "1 s", seconds <= 1)
