import os
import sys
import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from helpers import MINE, SMALL, assert_same_tables, contents, run_command, small_study, write
from hydra.core.global_hydra import GlobalHydra
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from mtlsim import PooledSVC, load_study
from mtlsim.config.compose import Request
from mtlsim.study.plan import Plan
from mtlsim.study.preflight import resources

OWN_LEARNER = """
import numpy as np

class Threshold:
    def __init__(self, offset=0.0):
        self.offset = offset

    def fit(self, X, y, task):
        return self

    def decision_function(self, X, task):
        return X[:, 0] - 0.1 * task - self.offset

    def predict(self, X, task):
        return np.sign(self.decision_function(X, task))
"""


@pytest.mark.slow
def test_the_command_writes_the_tables_and_says_where(capsys):
    assert run_command(*SMALL, "out=study") == 0
    columns = {
        "runs": "learner n replicate status gap excess_risk excess_hinge bayes_risk sample_error "
        "regularization_error frequency_error",
        "tasks": "learner n replicate task p m excess_risk bayes_risk",
        "summary": "learner n quantity mean se replicates",
        "rates": "learner quantity slope low high claim verdict",
    }
    tables = {name: pd.read_csv(f"study/{name}.csv") for name in columns}
    for name, first in columns.items():
        assert list(tables[name])[: len(first.split())] == first.split()
    runs, tasks = tables["runs"], tables["tasks"]
    assert len(runs) == 4 * 2 * 2
    assert runs["gap"].between(0, 1e-6).all()
    assert runs["sample_error"].notna().tolist() == (runs["learner"] == "multitask").tolist()
    weighted = (tasks.p * tasks.excess_risk).to_numpy().reshape(-1, 4).sum(axis=1)
    np.testing.assert_allclose(weighted, runs["excess_risk"])
    assert set(tables["summary"]["quantity"]) | set(tables["rates"]["quantity"]) <= set(runs)
    assert "Results are in study" in capsys.readouterr().out


@pytest.mark.parametrize(
    "overrides",
    [
        ["sweep.n=[1,2,3]", "sweep.replicates=6"],
        ["frequencies=fixed", "frequencies.p=[0.5,0.5,0,0]"],
        ["family.eta=1", "family.tasks=[{}]"],
        ["family=massart", "family.marginal.low=0.15", "family.marginal.high=0.150000000000001"],
        ["family.tasks.count=1", "kernel.name=linear"],
        ["sweep.n=[1,2,5]", "tuning.folds=3", "tuning.scales=[1,10]"],
    ],
)
@pytest.mark.filterwarnings("ignore:.*no formula uses")
@pytest.mark.slow
def test_tiny_and_degenerate_samples_are_ordinary(overrides):
    study = small_study(overrides, out=False)
    assert study.succeeded
    assert study.runs["excess_risk"].between(0, 1).all()
    assert (study.tasks.groupby(["learner", "n", "replicate"])["m"].transform("sum") == study.tasks["n"]).all()


def test_a_task_without_data_predicts_plus_one_alone_and_keeps_its_weight():
    tasks = small_study("family=massart", "sweep.n=[1]", "learners=[single]").tasks
    empty = tasks[tasks["m"] == 0]
    assert len(empty) == 6
    np.testing.assert_allclose(empty["excess_risk"], 0.8 * (1 + 0.1 * empty["task"]) / 2)


@pytest.mark.slow
def test_tables_do_not_depend_on_the_number_of_workers():
    overrides = ["sweep.n=[16,3000]", "frequencies=dirichlet"]
    assert_same_tables(small_study(overrides, out="one"), small_study(overrides, n_jobs=2, out="two"))


@pytest.mark.slow
def test_axes_are_columns_and_match_separate_studies():
    axes = {"family.tasks.count": [3, 1], "kernel": {"gamma": [0.5]}, "family": ["massart"]}
    study = small_study("learners=[multitask,single]", sweep={"axes": axes})
    for table in (study.runs, study.tasks, study.summary, study.rates, study.differences, study.crossovers):
        assert list(table)[:3] == ["family.tasks.count", "kernel.gamma", "family"]
    alone = small_study("learners=[multitask,single]", "family=massart", "family.tasks.count=3", "kernel.gamma=0.5")
    assert (
        study.runs[study.runs["family.tasks.count"] == 3]["excess_risk"].tolist() == alone.runs["excess_risk"].tolist()
    )


@pytest.mark.slow
def test_scikit_learn_classifiers_join_by_task_or_pooled():
    learner = {
        "apart": {"estimator": "sklearn.linear_model.LogisticRegression", "params": {"C": "N / 8"}},
        "forest": {
            "estimator": "sklearn.ensemble.RandomForestClassifier",
            "fit": "pooled",
            "params": {"n_estimators": 3},
        },
    }
    study = small_study("sweep.n=[2,64]", learners=["apart", "forest", "knn"], learner=learner)
    assert study.succeeded
    replay = study.replay("apart", 64, 1)
    rows = replay.sample.task == 0
    direct = LogisticRegression(C=8).fit(replay.sample.X[rows], replay.sample.y[rows])
    threshold = -direct.intercept_[0] / direct.coef_[0, 0]
    measured = study.tasks.query("learner == 'apart' and n == 64 and replicate == 1 and task == 0")["excess_risk"]
    assert measured.item() == pytest.approx(np.log(np.cosh(2 * threshold)) / 4, rel=1e-6)
    assert study.replay("knn", 64, 0).model.n_neighbors == 8
    assert (
        study.replay("forest", 64, 0).row["excess_risk"] == study.runs.query("learner == 'forest'").excess_risk.iloc[2]
    )


@pytest.mark.slow
def test_a_users_own_estimator_reaches_the_workers():
    write("mine/own_threshold.py", OWN_LEARNER)
    write("mine/learner/own.yaml", "estimator: own_threshold.Threshold\nparams: {offset: 1 / N}\n")
    runs = small_study("family=massart", "learners=[own]", n_jobs=2, config_dir="mine").runs
    np.testing.assert_allclose(runs["excess_risk"], 0.8 / runs["n"] / 2)


@pytest.mark.slow
def test_a_hyperparameter_can_be_a_formula_in_n():
    assert small_study("learners=[pooled]", "kernel.gamma=N^(1/3)").replay(
        "pooled", 64, 0
    ).model.gamma == pytest.approx(4)


@pytest.mark.slow
def test_tuning_picks_the_least_cross_validated_error():
    scales = [1e3, 1e-2]
    study = small_study(
        "family=checkerboard", "sweep.n=[300]", "learners=[pooled,curriculum]", tuning={"folds": 3, "scales": scales}
    )
    replay = study.replay("pooled", 300, 0)
    assert replay.model.lambda2 == 1e-2
    assert replay.model.objective_ == PooledSVC(lambda2=1e-2).fit(replay.sample.X, replay.sample.y).objective_
    row = study.runs.query("learner == 'curriculum'").iloc[0]
    assert row["tuned"] == '{"C": 100.0}'
    untuned = study.replay("curriculum", 300, 0).model.bound()
    assert row["bound_rhs"] > untuned.rhs


@pytest.mark.slow
def test_every_order_is_measured_and_the_bound_holds():
    write("conf/family/mine.yaml", MINE)
    study = small_study(
        "family=mine", "learners=[curriculum]", "sweep.n=[2,2000]", "learner.curriculum.all_orders=true"
    )
    runs, orders = study.runs.query("n == 2000"), study.orders
    assert study.runs.query("n == 2")["error_bound"].isna().all()
    assert len(orders) == 2 * 6
    for column in ("order", "mean_error", "error_bound"):
        assert orders[orders["chosen"]][column].tolist() == pytest.approx(runs[column].tolist())
    assert (runs["mean_error"] / 2 <= runs["gibbs_risk"]).all()
    assert (runs["gibbs_risk"] <= runs["bound_rhs"]).all()


@pytest.mark.slow
def test_an_unconverged_fit_is_kept_and_reported(capsys):
    assert run_command(*SMALL, "learners=[pooled]", "tol=1e-30", "solver=lowrank", "out=study") == 1
    runs = load_study("study").runs
    assert (runs["status"] == "unconverged").all()
    assert runs["excess_risk"].notna().all()
    assert "unconverged" in capsys.readouterr().out


@pytest.mark.slow
def test_a_large_integration_error_is_reported(capsys):
    coarse = ["family=twonorm", "kernel.gamma=0.025", "integration.resolution=0.25", "sweep.n=[2000]"]
    run_command(*SMALL, *coarse, "learners=[multitask]", "sweep.replicates=1", "interaction=false")
    assert "integration error of regularization_error is not small" in capsys.readouterr().out


@pytest.mark.slow
def test_a_dry_run_counts_what_is_left_and_writes_nothing(capsys):
    small_study(out="study")
    before = contents("study")
    assert run_command(*SMALL, "out=study", "sweep.replicates=5", "--dry-run") == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("10 cells", "6 cells are left", "Estimated time", "GB"))
    assert contents("study") == before


@pytest.mark.slow
def test_workers_are_limited_by_memory(monkeypatch):
    monkeypatch.setattr(resources, "available_memory", lambda: 0.9e9)
    with pytest.warns(UserWarning, match="using 1 of 2 workers"):
        assert small_study("learners=[pooled]", n_jobs=2).succeeded


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "folds", "workers"), [("logistic", 3, 4), ("threenorm", None, 3), ("threenorm", 3, 2)]
)
def test_the_kernel_rows_of_a_fit_and_of_a_search_count_as_memory(monkeypatch, family, folds, workers):
    monkeypatch.setattr(resources, "available_memory", lambda: 3e9)
    overrides = {"family": family, "tuning.folds": folds, "sweep.n": [12_000], "learners": ["multitask"], "n_jobs": 4}
    assert resources.budget(Plan(Request(list(overrides.items())))).workers == workers


@pytest.mark.slow
def test_the_python_interface_leaves_no_trace():
    def state():
        legacy = np.random.get_state()[1].tolist()
        return os.getcwd(), sys.path[:], dict(os.environ), dict(mpl.rcParams.copy()), warnings.filters[:], legacy

    small_study("learners=[pooled]").figure("excess_risk")  # imports done on first use may set things
    before = state()
    study = small_study("learners=[pooled]", out="study")
    assert all(isinstance(figure, Figure) for figure in study.figures().values())
    assert state() == before
    assert not GlobalHydra.instance().is_initialized()
    assert_same_tables(study, load_study("study"))
    stored = pd.read_csv("study/runs.csv", converters={"excess_risk": float})  # Python's parser loses no digit
    assert stored["excess_risk"].tolist() == study.runs["excess_risk"].tolist()
