"""The benchmark's data. Another seed gives another problem of the same kind; real tables only change their order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn import datasets
from sklearn.preprocessing import normalize, scale

from benchmarks.timing import Options
from mtlsim.arrays import Array, Points

COSTS = (0.1, 1, 100, 1000)


@dataclass(frozen=True)
class Data:
    """A named sample with labels ±1, and the costs C at which it is timed."""

    name: str
    X: Points
    y: Array
    task: Array
    costs: tuple[float, ...] = COSTS

    @property
    def shape(self) -> dict[str, object]:
        return {"data": self.name, "rows": len(self.y), "features": self.X.shape[1], "tasks": self.task.max() + 1}


def wavy(n: int, d: int, tasks: int = 1, seed: int = 0) -> tuple[Array, Array, Array]:
    """Uniform on the cube up to d = 3 and standard normal above, with a wavy boundary and 15% Bayes error."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d)) if d <= 3 else rng.standard_normal((n, d))
    task = rng.integers(tasks, size=n)
    score = X.sum(axis=1) / math.sqrt(d / 3 if d <= 3 else d) + 0.3 * np.sin(3 * X[:, 0]) - 0.3 * task / tasks
    steepness = brentq(lambda k: expit(-k * np.abs(score[:20_000])).mean() - 0.15, 0.1, 20)
    return X, np.where(rng.random(n) < expit(steepness * score), 1, -1), task


def landmine(options: Options) -> tuple[Array, Array, Array]:
    """Xue, Liao, Carin and Krishnapuram's 29 tasks in random order, from a CSV file with `label` and `task` columns."""
    table = pd.read_csv(options.landmine).sample(frac=1, random_state=options.draw)
    task, labels = pd.factorize(table.pop("task"))[0], table.pop("label").to_numpy()
    return scale(table.to_numpy()), np.where(labels > 0, 1, -1), task


def gaussian_suite(options: Options) -> Iterator[Data]:
    """Standardised data. The larger ones leave out the costs at which `SVC` takes minutes."""
    seed, rng = options.draw, np.random.default_rng(options.draw)

    def data(name: str, X: Array, y: Array, task: Array | None = None, *, costs: tuple[float, ...] = COSTS) -> Data:
        order = rng.permutation(len(y))
        task = np.zeros(len(y), int) if task is None else task
        return Data(name, scale(X)[order], np.where(y > 0, 1, -1)[order], task[order], costs)

    def clusters(n: int, d: int, **settings: object) -> tuple[Array, Array]:
        return datasets.make_classification(n, d, random_state=seed, **settings)

    def sphere(n: int, d: int) -> tuple[Array, Array]:
        X = rng.standard_normal((n, d))
        radius = np.linalg.norm(X, axis=1)
        return X, (radius > np.median(radius)) ^ (rng.random(n) < 0.1)

    def blobs(n: int, d: int, distance: float) -> tuple[Array, Array]:
        y = rng.integers(2, size=n)
        return rng.standard_normal((n, d)) + y[:, None] * distance / math.sqrt(d), y

    yield data("breast cancer", *datasets.load_breast_cancer(return_X_y=True))
    images, digit = datasets.load_digits(return_X_y=True)
    yield data("digits, odd against even", images, digit % 2)
    if options.landmine:
        X, y, task = landmine(options)
        yield data("landmine, pooled", X, y, costs=COSTS[:3])
        yield data("landmine, by task", X[:4000], y[:4000], task[:4000])
    for n in (500, 8000):
        yield data("clusters, 5% flipped", *clusters(n, 20, n_informative=10, flip_y=0.05))
    for n in (500, 5000):
        yield data("clusters", *clusters(n, 100, n_informative=20))
    yield data("clusters, 5% positive", *clusters(20_000, 10, n_informative=5, weights=[0.95]), costs=COSTS[:3])
    for n in (500, 8000):
        yield data("sphere, 10% flipped", *sphere(n, 3))
    yield data("moons", *datasets.make_moons(1000, noise=0.2, random_state=seed))
    yield data("moons", *datasets.make_moons(50_000, noise=0.2, random_state=seed), costs=COSTS[1:3])
    # LIBSVM's best cases: it needs few kernel rows and few steps.
    for n, d in ((500, 2), (50_000, 2), (50_000, 20)):
        yield data("separate blobs", *blobs(n, d, distance=10))
    yield data("wavy", *wavy(600, 2, 4, seed))
    yield data("wavy", *wavy(4000, 10, 20, seed))


def linear_suite(options: Options) -> Iterator[Data]:
    """Rows of unit length, labelled by a noisy half-space. Sparse rows draw their columns as words are, by 1/rank."""
    rng = np.random.default_rng(options.draw)

    def data(name: str, X: Points) -> Data:
        X = normalize(X)
        score = X @ rng.standard_normal(X.shape[1])
        noisy = (score - np.median(score)) / score.std() + 0.4 * rng.standard_normal(len(score))
        return Data(name, X, np.where(noisy > 0, 1, -1), np.zeros(len(score), int), COSTS[:3])

    for n, d in ((500, 20), (100_000, 20), (5000, 1000), (1000, 5000)):
        yield data("dense", rng.standard_normal((n, d)))
    for n, d, words in ((2000, 10_000, 30), (20_000, 500, 10), (20_000, 50_000, 50), (100_000, 1_000_000, 40)):
        rows, columns = np.repeat(np.arange(n), words), (d ** rng.random(n * words)).astype(int) - 1
        positions = (rows.astype(np.int32), columns.astype(np.int32))
        yield data(f"sparse, {words} words", sparse.csr_array((np.log(columns + 2), positions), shape=(n, d)))
