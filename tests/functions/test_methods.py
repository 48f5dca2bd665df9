"""Learners that are plain functions, and what they and classes may ask for."""

import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from functions.helpers import W, least_squares, linear, study_of

from mtlsim import ConfigError, PerTask, PooledRidge

REGRESSION = {"kind": "linear", "link": "identity", "dim": 4, "weights": W.tolist()}


def test_a_method_has_the_exact_risk_on_a_linear_family_however_it_predicts():
    def by_predict(X, y):
        w = least_squares(X, y)["coef"]
        return {"predict": lambda X, task: X @ w}

    methods = {"coef": least_squares, "predict": by_predict, "estimates": lambda y: {"mean": y.mean()}}
    study = study_of(REGRESSION, methods, replicates=1, frequencies="uniform")
    rows, w = study.runs.set_index("learner"), study.replay("coef", 20, 0).model["coef"]
    assert rows.loc[["coef", "predict"], "excess_risk"].tolist() == pytest.approx([((w - W) ** 2).sum() / 3] * 2)
    assert rows.loc["estimates", ["status", "message"]].tolist() == ["ok", ""]
    assert np.isnan(rows.loc["estimates", "excess_risk"])


def test_a_method_on_a_family_of_labels_has_the_risk_of_its_boundary():
    family = {"kind": "posterior", "marginal": {"kind": "uniform", "low": -1, "high": 1}, "eta": "(1 + x1) / 2"}
    family["tasks"] = [{}]
    methods = {
        "scores": lambda: {"coef": [2], "intercept": -1},
        "labels": lambda: {"predict": lambda X: np.sign(X[:, 0] - 0.5)},
    }
    assert study_of(family, methods, replicates=1).runs["excess_risk"].tolist() == pytest.approx([1 / 16] * 2, rel=1e-4)
    with pytest.raises(ConfigError, match="returns 0 and 1, but the labels are −1 and 1"):
        study_of(family, {"mine": lambda: {"predict": lambda X: X[:, 0] > 0}})


def test_each_way_to_fit_gives_a_method_its_rows():
    def seen(y, rows, **hidden):
        assert not hidden
        return {"size": len(y), "first": rows[0]}

    methods = {mode: {"estimator": seen, "fit": mode} for mode in ("pooled", "per_task", "target_only")}
    study = study_of(methods=methods | {"default": seen}, target=[1], replicates=1)
    found = study.runs.set_index("learner")[["size", "first"]].T.to_dict("list")
    assert found == {"default": [60, 0], "pooled": [60, 0], "per_task": [20, 20], "target_only": [20, 20]}
    assert study.tasks.query("learner == 'per_task'")["first"].tolist() == [0, 20, 40]


class Informed:
    def fit(self, X, y, task, target, truth, unlabelled, rng):
        assert (target, len(unlabelled), type(rng)) == ([1], 7, np.random.Generator)
        self.coef_ = truth["w"]

    def predict(self, X, task):
        return (X * self.coef_[task]).sum(axis=1)


def test_code_that_names_the_truth_is_an_oracle():
    methods = {"class": {"estimator": Informed}, "function": lambda truth: {"coef": truth["w"]}, "plain": least_squares}
    study = study_of(methods=methods, target=[1], replicates=1)
    assert [spec.oracle for spec in study.header.learners.values()] == [True, True, False]
    assert study.runs.set_index("learner")["excess_risk"].eq(0).to_dict() == {
        "class": True,
        "function": True,
        "plain": False,
    }


def test_a_method_cannot_spoil_what_the_others_get():
    def vandal(X, y, task, truth, unlabelled, rng):
        X[:], y[:], task[:], truth["w"][:], unlabelled[:] = 0, 0, 0, 0, 0
        return {"draw": rng.random()}

    def honest(X, y, unlabelled, rng):
        return least_squares(X, y) | {"total": unlabelled.sum(), "draw": rng.random()}

    both = study_of(methods={"a": vandal, "b": honest}).runs.query("learner == 'b'")
    alone = study_of(methods={"b": honest}).runs
    columns = ["excess_risk", "parameter_error", "total", "draw"]
    assert both[columns].to_numpy().tolist() == alone[columns].to_numpy().tolist()


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, "wrong must return a dict"),
        ({"coefs": W}, "wrong returned the key 'coefs'; did you mean 'coef'"),
        ({"coef": W.T}, r"wrong returned a coef of shape \(4, 3\)"),
        ({"coef": np.ones(5)}, "wrong returned a coef of 5 weights"),
        ({"predict": 3}, "wrong returned a `predict` that is not a function"),
        ({"predict": lambda X: X}, r"wrong's predict must return an array of shape \(60,\)"),
        ({"kept": [1, 2]}, "in what wrong returned, kept must be a number"),
        ({"excess_risk": 1}, "in what wrong returned, the column excess_risk exists already"),
        ({"parameter_error": 1}, "the column parameter_error exists already"),
    ],
)
def test_a_wrong_result_is_refused_before_anything_is_written(result, words):
    def wrong():
        return result

    with pytest.raises(ConfigError, match=f"learner.mine: .*{words}"):
        study_of(methods={"mine": wrong}, out="study")
    assert not Path("study").exists()


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        (lambda X, y, unlabeled: {}, "takes `unlabeled`.*did you mean 'unlabelled'"),
        (lambda X, y, target: {}, "takes `target`"),
        ({"estimator": Informed}, r"Informed.fit takes `target`"),
        ({"estimator": least_squares, "params": {"alpha": 1}}, "params.alpha: least_squares has no such parameter"),
        ({"estimator": least_squares, "fit": "target_only"}, "needs the study's `target`"),
        ({"estimator": lambda alpha: {}, "tune": {"alpha": [1, 2]}}, "neither `predict` nor `coef`, so it cannot be"),
    ],
)
def test_a_wrong_argument_is_refused(definition, words):
    with pytest.raises(ConfigError, match=words):
        study_of(methods={"mine": definition})


def test_a_method_that_raises_costs_only_its_rows():
    runs = study_of(methods={"bad": lambda: 1 / 0, "good": least_squares}).runs
    assert runs["status"].tolist() == ["failed", "failed", "ok", "ok"]


def test_a_vector_is_one_for_each_task_only_where_nothing_else_has_that_length():
    def square(rng, n):
        return linear(rng, n) | {"X": np.ones((3 * n, 3)), "test": {"X": np.ones((1, 3)), "y": [1], "task": [0]}}

    measures = {"bare": lambda cell: [1, 2, np.inf], "said": lambda cell: PerTask([1, 2, 6])}
    row = study_of(square, {"mine": lambda: {}}, measures=measures).runs.iloc[0]
    assert row["said"] == pytest.approx(3)
    assert "for each task or for each feature; return a PerTask" in row["message"]
    assert study_of(measures=measures).runs["bare"].tolist() == [np.inf] * 2


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def test_fit_seconds_is_the_cpu_time_of_the_fit_alone_and_equal_for_equal_learners():
    def busy():
        spin(0.05)
        time.sleep(0.2)
        return {"predict": lambda X: spin(0.1) or X[:, 0]}

    study = study_of(methods={"a": busy, "b": busy}, replicates=1)
    assert study.timings["seconds"].nunique() == study.timings["fit_seconds"].nunique() == 1
    assert 0.05 <= study.timings["fit_seconds"][0] < 0.15
    assert "fit_seconds" not in study.runs


def test_a_signal_handler_that_exits_during_a_fit_ends_the_study(monkeypatch):
    monkeypatch.setattr(PooledRidge, "fit", lambda self, X, y, task: signal.raise_signal(signal.SIGUSR2))
    earlier = signal.signal(signal.SIGUSR2, lambda *_: sys.exit(3))
    try:
        with pytest.raises(SystemExit, match="3"):
            study_of(REGRESSION, {"pooled": {}})
    finally:
        signal.signal(signal.SIGUSR2, earlier)
