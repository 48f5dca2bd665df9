"""joblib runs the cells and the figures, on whichever backend it is told to use."""

import io
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from helpers import assert_same_tables, small_study, write
from joblib import Parallel, delayed, parallel_config
from joblib.parallel import ThreadingBackend

from mtlsim.config.compose import Request
from mtlsim.execution.parallel import forked_workers, run_jobs
from mtlsim.study.cell import Cell, run_cell, run_cells
from mtlsim.study.plan import Plan
from mtlsim.study.runner import _batches

UNRULY = """
import ctypes
import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import RidgeClassifier

class Noisy(RidgeClassifier):
    def fit(self, X, y):
        from jitter import SIZE
        if len(y) > 20:
            ctypes.string_at(0)
        return super().fit(X + SIZE * np.random.normal(size=X.shape), y)

class OnLoky(RidgeClassifier):
    def fit(self, X, y):
        Parallel(2, backend="loky")(delayed(abs)(k) for k in range(2))
        return super().fit(X, y)

class Forgetful(RidgeClassifier):
    latest = []  # as in a wrapper that leaves its model in one file

    def fit(self, X, y):
        self.latest.append(RidgeClassifier().fit(X, y))
        return self

    def decision_function(self, X):
        return self.latest[-1].decision_function(X)

class Rare(RidgeClassifier):
    def fit(self, X, y):
        if X[0, 0] > 0.8:
            ctypes.string_at(0)
        return super().fit(X, y)
"""


def study(*overrides):
    write("unruly.py", UNRULY)
    write("jitter.py", "SIZE = 0.1")
    learner = {"noisy": {"estimator": "unruly.Noisy", "fit": "pooled"}}
    return small_study("n_jobs=2", *overrides, learners=["pooled", "noisy"], learner=learner, out=False)


@pytest.mark.slow
def test_every_backend_gives_the_same_tables_and_contains_a_crash():
    expected = study("n_jobs=1")
    assert expected.runs["status"].value_counts().to_dict() == {"ok": 6, "failed": 2}
    assert_same_tables(study(), expected)
    for backend in ("loky", "threading", "multiprocessing"):
        with parallel_config(backend=backend):
            assert_same_tables(study(), expected)
    assert_same_tables(study("backend=dask"), expected)
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **local), parallel_config(backend="dask"):
        assert_same_tables(study(), expected)


@pytest.mark.slow
def test_the_named_backend_runs_the_cells_and_the_figures(monkeypatch):
    monkeypatch.setattr("mtlsim.report.output.PANELS_PER_WORKER", 1)

    class Counting(ThreadingBackend):
        jobs = 0

        def submit(self, func, callback=None):
            Counting.jobs += 1
            return super().submit(func, callback)

    with parallel_config(backend=Counting(), n_jobs=2):
        small_study("n_jobs=-1", "learners=[pooled]", "sweep.n=[16]", "report=true", out="study")
    assert Counting.jobs == 2 + len(list(Path("study/figures").glob("*.png"))) > 3


@pytest.mark.slow
def test_a_learner_may_use_joblib_after_the_script_has():
    Parallel(2)(delayed(abs)(k) for k in range(2))
    write("unruly.py", UNRULY)
    learner = {
        "bagging": {"estimator": "sklearn.ensemble.BaggingClassifier", "fit": "pooled", "params": {"n_jobs": 2}},
        "loky": {"estimator": "unruly.OnLoky", "fit": "pooled"},
    }
    assert small_study("sweep.n=[16]", "time_limit=60", learners=list(learner), learner=learner).succeeded


@pytest.mark.slow
def test_a_new_interpreter_contains_a_crash_too():
    runs = study("n_jobs=1", "backend.fork=false", "sweep.n=[64]", "sweep.replicates=1").runs
    assert dict(zip(runs["learner"], runs["status"], strict=True)) == {"pooled": "ok", "noisy": "failed"}


def test_workers_start_although_stderr_is_redirected():
    with redirect_stderr(io.StringIO()), forked_workers():
        assert sorted(run_jobs(abs, [-1, -2], 2)) == [1, 2]


def test_quick_cells_are_batched_and_slow_ones_are_not():
    cells = [Cell("{}", n, replicate, None, {}, {}) for n in (10, 10_000) for replicate in range(1000)]
    seconds, found = {}, []
    for batch in _batches(cells, seconds, workers=2):
        seconds[batch[0].n] = {10: 0.001, 10_000: 5}[batch[0].n]
        found.append(batch)
    assert [cell for batch in found for cell in batch] == cells
    assert sum(batch[0].n == 10 for batch in found) < 10
    assert sum(batch[0].n == 10_000 for batch in found) == 1000


def test_a_row_does_not_depend_on_the_cells_that_it_is_computed_with():
    tree = {"estimator": "sklearn.ensemble.ExtraTreesRegressor", "fit": "pooled", "params": {"n_estimators": 2}}
    family = {"kind": "linear", "link": "identity", "weights": [[1.0], [2.0]]}
    config = {"family": family, "learners": ["multitask", "single", "tree"], "learner.tree": tree}
    cells = list(Plan(Request([*config.items(), ("sweep.n", [12]), ("sweep.replicates", 4)])).pending({}))
    together, alone = run_cells(cells), [run_cell(cell) for cell in cells]
    found = [[(row.run, row.tasks) for result in results for row in result.rows] for results in (together, alone)]
    np.testing.assert_equal(*found)
    assert len({run["excess_risk"] for run, _ in found[0]}) == 12


@pytest.mark.slow
def test_quick_cells_of_a_user_s_learner_are_scored_before_the_next_fit_and_lose_only_a_crashed_row():
    write("unruly.py", UNRULY)
    paths = {"ridge": "sklearn.linear_model.RidgeClassifier", "forgetful": "unruly.Forgetful", "rare": "unruly.Rare"}
    learner = {name: {"estimator": path, "fit": "pooled"} for name, path in paths.items()}
    study = small_study("sweep.n=[16]", "sweep.replicates=30", learners=list(learner), learner=learner)
    risks = study.runs.pivot(index="replicate", columns="learner", values="excess_risk")
    crashes = [study.replay("ridge", 16, replicate).sample.X[0, 0] > 0.8 for replicate in range(30)]
    assert any(crashes)
    pd.testing.assert_series_equal(risks["forgetful"], risks["ridge"], check_names=False)
    pd.testing.assert_series_equal(risks["rare"], risks["ridge"].mask(crashes), check_names=False)
