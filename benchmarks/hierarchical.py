"""The hierarchical models against what an analyst would use instead, on grouped tables."""

import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.timing import Options, Row, cpu_ratio, race, run_python
from mtlsim.arrays import Array
from mtlsim.learners.hierarchical import HierarchicalClassifier, HierarchicalRegressor
from mtlsim.tables.models import BoostingClassifier, BoostingRegressor

SPLITS, SPLITS_OF_SMALL_TABLES, SMALL_ROWS = 5, 20, 1000
MAX_CLASSES = 5
MAX_RANDOM_SLOPES = 3
MIN_HELD_OUT = 30  # rows, for a task's coverage to count
TIMED_FIT = """
import time, numpy as np
from mtlsim import HierarchicalClassifier, HierarchicalRegressor
X, y, task = np.load({path!r}).values()
start = time.process_time()
HierarchicalRegressor().fit(X, y, task).predict(X[::3], task[::3])
HierarchicalClassifier().fit(X, y > 0, task).predict(X[::3], task[::3])
print(time.process_time() - start)
"""
Rows = tuple[Array, Array, Array]  # features, outcomes and task numbers
Model = Callable[[Rows, Rows, int], Array | None]  # from training rows, held-out rows and the number of classes


def hierarchical(options: Options) -> Iterator[Row]:
    """Held-out RMSE or log loss, with a quarter of each task held out. `lead` is the best peer's over the model's.

    `covered` is the share of the tasks with enough held-out rows in which 90% intervals cover 80% of them or more.
    """
    models: dict[str, Model] = {
        "hierarchical": _hierarchical,
        "pooled": partial(_linear, dummies=False),
        "dummies": partial(_linear, dummies=True),
        "intercepts": partial(_mixed, slopes=False),
        "slopes": partial(_mixed, slopes=True),
        "boosting": _boosting,
    }
    tables = {text.partition(",")[0]: _read(text) for text in options.tables} or {"simulated": _simulated(3000, 60)}
    for name, (X, y, task) in tables.items():
        labels, codes = np.unique(y, return_inverse=True)
        classes = len(labels) if len(labels) <= MAX_CLASSES else 0
        rng, results, covered = np.random.default_rng(options.draw), [], []
        for _ in range(SPLITS if len(y) > SMALL_ROWS else SPLITS_OF_SMALL_TABLES):
            held = pd.Series(rng.random(len(y))).groupby(task).rank(pct=True).to_numpy() > 0.75
            train, test = ((X[rows], (codes if classes else y)[rows], task[rows]) for rows in (~held, held))
            results += [(label, *_score(model, train, test, classes)) for label, model in models.items()]
            covered += [] if classes or np.bincount(test[2]).max() < MIN_HELD_OUT else _covered(train, test)
        means = pd.DataFrame(results, columns=["model", "loss", "seconds"]).groupby("model", sort=False).mean()
        losses, seconds = means["loss"], means["seconds"][["hierarchical", "intercepts", "boosting"]]
        lead = losses.drop("hierarchical").min() / losses["hierarchical"]
        row = {"table": Path(name).name.partition(".")[0], **losses, "lead": lead}
        yield row | {"covered": np.mean(covered) if covered else np.nan, **seconds.add_suffix(" s")}


def hierarchical_speed(options: Options) -> Iterator[Row]:
    """Random intercepts against GPBoost's, and the defaults against an earlier release."""
    for rows, tasks in ((300, 30), (3000, 60), (15_000, 150)):
        X, y, task = _simulated(rows, tasks, options.draw)
        for classes, data in ((0, (X, y, task)), (2, (X, (y > 0).astype(int), task))):
            ours = partial(_hierarchical, data, data, classes, shared=["linear"], own=["constant"])
            times = race(ours, partial(_mixed, data, data, classes, slopes=False))
            yield cpu_ratio(
                f"random intercepts, {rows:,} {'labels' if classes else 'numbers'}", [(times[0], times[1])], 2
            )
    if options.earlier:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := f"{folder}/rows.npz", *_simulated(5000, 100, options.draw))
            timed = partial(run_python, "-c", TIMED_FIT.format(path=path))
            pairs = [(float(timed()[1]), float(timed(python=str(options.earlier))[1])) for _ in range(2)]
        yield cpu_ratio("the defaults, over the earlier release", pairs, 0.5)


def hierarchical_growth(_: Options) -> Iterator[Row]:
    """Time and peak memory, with 100 rows in each task and 10 columns."""
    for rows in (10**4, 10**5, 10**6):
        X, y, task = _simulated(rows, rows // 100)
        for model, outcome in ((HierarchicalRegressor(), y), (HierarchicalClassifier(), y > 0)):
            tracemalloc.start()
            start = time.process_time()
            model.fit(X, outcome, task)
            seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield {"model": type(model).__name__, "rows": rows, "seconds": seconds, "GB": peak / 1e9}


def _simulated(rows: int, tasks: int, seed: int = 0) -> Rows:
    rng = np.random.default_rng(seed)
    X, task = rng.normal(size=(rows, 10)), np.arange(rows) % tasks
    level, slope = rng.normal(size=(2, tasks))
    return X, np.sin(X[:, 0]) + X[:, 1] * (1 + slope[task] / 2) + level[task] + rng.normal(size=rows), task


def _read(text: str) -> Rows:
    """A table from "FILE,TASK,OUTCOME[,COLUMN TO LEAVE OUT…]", with text as indicators and medians for gaps."""
    path, task, outcome, *unused = text.split(",")
    frame = pd.read_csv(path).drop(columns=unused).dropna(subset=[task, outcome])
    X = pd.get_dummies(frame.drop(columns=[task, outcome]), drop_first=True, dummy_na=True).astype(float)
    X = X.fillna(X.median()).loc[:, X.nunique() > 1]
    return ((X - X.mean()) / X.std()).to_numpy(), frame[outcome].to_numpy(), pd.factorize(frame[task])[0]


def _score(model: Model, train: Rows, test: Rows, classes: int) -> tuple[float, float]:
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        predicted = model(train, test, classes)
    seconds = time.process_time() - start
    if predicted is None:
        return np.nan, np.nan
    if classes:
        return log_loss(test[1], predicted, labels=range(classes)), seconds
    return root_mean_squared_error(test[1], predicted), seconds


def _covered(train: Rows, test: Rows) -> list[bool]:
    with warnings.catch_warnings(action="ignore"):
        low, high = HierarchicalRegressor().fit(*train).predict_interval(test[0], test[2]).T
    inside = pd.Series((low <= test[1]) & (test[1] <= high)).groupby(test[2])
    return (inside.mean()[inside.size() >= MIN_HELD_OUT] >= 0.8).tolist()


def _hierarchical(train: Rows, test: Rows, classes: int, **parts: Any) -> Array:
    if classes:
        return HierarchicalClassifier(**parts).fit(*train).predict_proba(test[0], test[2])
    return np.asarray(HierarchicalRegressor(**parts).fit(*train).predict(test[0], test[2]))


def _linear(train: Rows, test: Rows, classes: int, dummies: bool) -> Array:
    tasks = np.unique(train[2]) if dummies else np.empty(0)
    X, Z = (np.hstack([features, task[:, None] == tasks]) for features, _, task in (train, test))
    if classes:
        return LogisticRegression(max_iter=1000).fit(X, train[1]).predict_proba(Z)
    return Ridge().fit(X, train[1]).predict(Z)


def _boosting(train: Rows, test: Rows, classes: int) -> Array:
    if classes:
        return BoostingClassifier().fit(*train).predict_proba(test[0], test[2])
    return BoostingRegressor().fit(*train).predict(test[0], test[2])


def _mixed(train: Rows, test: Rows, classes: int, slopes: bool) -> Array | None:
    """GPBoost's linear mixed model, which takes a continuous or a binary outcome."""
    from gpboost import GPModel

    width = train[0].shape[1]
    if classes > 2 or (slopes and width > MAX_RANDOM_SLOPES):
        return None
    X, Z = (np.column_stack([np.ones(len(features)), features]) for features, _, _ in (train, test))
    independent = np.abs(np.diag(np.linalg.qr(X, mode="r"))) > 1e-6
    model = GPModel(
        group_data=train[2],
        group_rand_coef_data=train[0] if slopes else None,
        ind_effect_group_rand_coef=[1] * width if slopes else None,
        likelihood="bernoulli_logit" if classes else "gaussian",
        num_parallel_threads=1,
    )
    model.fit(y=train[1].astype(float), X=X[:, independent])
    new = {"group_data_pred": test[2], "group_rand_coef_data_pred": test[0] if slopes else None}
    return model.predict(X_pred=Z[:, independent], predict_response=True, **new)["mu"]
