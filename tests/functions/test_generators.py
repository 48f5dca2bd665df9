"""`kind: function`: what a generator gets, what it may return, and the risks on its test set."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from functions.helpers import W, least_squares, linear, study_of
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from mtlsim import ConfigError


def test_every_column_is_what_a_loop_by_hand_gives():
    study = study_of(target=[0, 2], replicates=1)
    data, row = study.replay("mine", 20, 0).sample.given, study.runs.iloc[0]
    test, w = data["test"], np.linalg.lstsq(data["X"], data["y"])[0]
    for name, key in (("risk", "y"), ("excess_risk", "mean")):
        losses = (test["X"] @ w - test[key]) ** 2
        first, last = losses[:10], losses[30:]
        assert row[name] == pytest.approx(losses.mean())
        assert row[f"{name}_se"] == pytest.approx(losses.std(ddof=1) / np.sqrt(60))
        assert row[f"target_{name}"] == pytest.approx((first.mean() + last.mean()) / 2)
        assert row[f"target_{name}_se"] == pytest.approx(np.sqrt(first.var(ddof=1) / 10 + last.var(ddof=1) / 30) / 2)
    distances = np.linalg.norm(w - W, axis=1)
    assert study.tasks["parameter_error"].tolist() == pytest.approx(distances)
    assert row["target_parameter_error"] == pytest.approx(distances[[0, 2]].mean())
    assert row["target_support_false_discovery_rate"] == pytest.approx((2 / 4 + 1 / 4) / 2)


def test_a_generator_gets_what_it_names_with_its_type():
    def generate(rng, n, replicate, p, gap, word, unused=7):
        assert (type(n), type(p), word, unused) == (int, int, "ar1", 7)
        return {"y": rng.normal(size=n), "seen": [n, replicate, p, gap]}

    family = {"kind": "function", "generate": generate, "params": {"p": "n / 2", "word": "ar1"}}
    methods = {"mine": lambda seen: dict(zip("abcd", seen, strict=True))}
    runs = study_of(family, methods, n=[10, 30], vars={"gap": 0.5, "other": 1}).runs
    assert runs[[*"abcd"]].to_numpy().tolist() == [[n, r, n / 2, 0.5] for n in (10, 30) for r in (0, 1)]


def test_a_variable_that_varies_must_be_read():
    def generate(rng, gap=0):
        return {"y": gap + rng.normal(size=30)}

    methods = {"mine": lambda y: {"mean": y.mean()}}
    with pytest.raises(ConfigError, match=r"vars\.gaps: varies, .*did you mean 'gap'"):
        study_of(generate, methods, n=None, vars={"gaps": 0}, **{"sweep.axes.vars.gaps": [0, 9]})
    runs = study_of(generate, methods, n=None, vars={"a": 0, "gap": "2 * a"}, **{"sweep.axes.vars.a": [0, 9]}).runs
    assert runs.groupby("vars.a")["mean"].mean().diff().iloc[-1] == pytest.approx(18)


def test_a_generator_without_n_has_one_size_and_its_global_draws_are_reproducible():
    def generate():
        return {"y": np.random.normal(size=50)}

    np.random.seed(3)
    first, second = (study_of(generate, {"mine": lambda y: {"mean": y.mean()}}, n=None).runs for _ in range(2))
    assert first["mean"].tolist() == second["mean"].tolist()
    assert len(first) == first["mean"].nunique() == 2
    assert np.random.random() == np.random.RandomState(3).random()


def counts(rng, n):
    X, Z = rng.normal(size=(n, 2)), rng.normal(size=(50, 2))
    w = np.array([0.5, 0.0])
    return {"X": X, "y": rng.poisson(np.exp(X @ w)), "test": {"X": Z, "mean": np.exp(Z @ w)}, "truth": {"w": w}}


def test_counts_have_a_risk_only_from_predictions():
    def poisson(X, y):
        model = PoissonRegressor(alpha=0).fit(X, y)
        return {"coef": model.coef_, "predict": model.predict}

    methods = {"both": poisson, "weights": lambda X, y: {"coef": poisson(X, y)["coef"]}}
    methods["class"] = {"estimator": "sklearn.linear_model.PoissonRegressor", "params": {"alpha": 0}}
    rows = study_of(counts, methods, n=2000, replicates=1).runs.set_index("learner")
    assert rows["parameter_error"].nunique() == 1
    assert rows.loc["both", "excess_risk"] == rows.loc["class", "excess_risk"] < 0.01
    assert np.isnan(rows.loc["weights", "excess_risk"])
    assert "needs a `predict`" in rows.loc["weights", "message"]


@pytest.mark.parametrize("low", [0, -1])
def test_labels_stay_as_they_were_coded_and_every_way_to_predict_them_agrees(low):
    def generate(rng, n):
        X = rng.normal(size=(n + 300, 2))
        eta = 1 / (1 + np.exp(-2 * X[:, 0]))
        y, mean = np.where(rng.random(n + 300) < eta, 1, low), low + (1 - low) * eta
        return {"X": X[:n], "y": y[:n], "test": {"X": X[n:], "y": y[n:], "mean": mean[n:]}}

    def logistic(X, y, gives):
        assert set(y) == {low, 1}
        model = LogisticRegression().fit(X, y)
        return {
            "coef": {"coef": model.coef_, "intercept": model.intercept_},
            "labels": {"predict": model.predict},
            "means": {"predict": lambda X: model.predict_proba(X) @ [low, 1]},
        }[gives]

    methods = {gives: {"estimator": logistic, "params": {"gives": gives}} for gives in ("coef", "labels", "means")}
    study = study_of(generate, methods | {"class": {"estimator": LogisticRegression()}}, n=30, replicates=1)
    cell = study.replay("class", 30, 0)
    test = cell.sample.given["test"]
    positive, x = cell.model[0].predict(test["X"]) > 0, test["X"][:, 0]
    assert study.runs["risk"].tolist() == pytest.approx([np.mean(positive != (test["y"] == 1))] * 4)
    assert study.runs["excess_risk"].tolist() == pytest.approx(
        [np.mean(np.abs(np.tanh(x)) * (positive != (x > 0)))] * 4
    )


def test_a_vector_outcome_has_its_squared_distance_for_a_risk_and_can_be_tuned_on():
    def generate(rng, n):
        X = rng.normal(size=(n, 2))
        return {"X": X, "y": X + 0.5, "test": {"X": X, "y": X + np.array([1.5, 2.5])}}

    def shifted(shift):
        return {"predict": lambda X: X + shift}

    runs = study_of(generate, {"mine": {"estimator": shifted, "tune": {"shift": [0, 0.5, 1]}}}).runs
    assert runs["risk"].tolist() == pytest.approx([1 + 4] * 2)


def test_a_data_frame_stays_one_and_scores_as_its_array_does():
    def framed(rng, n):
        data = linear(rng, n)
        for part in (data, data["test"]):
            part["X"] = pd.DataFrame(part["X"], columns=[*"abcd"])
        return data

    def by_name(X, y):
        return {"predict": lambda X: X["a"]}

    methods = {"mine": least_squares, "ridge": {"estimator": "sklearn.linear_model.Ridge", "tune": {"alpha": [1, 9]}}}
    methods["built_in"] = {"estimator": "multitask", "tune": {"lambda1": [1, 9]}}
    frames, arrays = study_of(framed, methods | {"named": by_name}).runs, study_of(linear, methods).runs
    assert set(frames["status"]) == {"ok"}
    assert frames.query("learner != 'named'")["risk"].tolist() == pytest.approx(arrays["risk"].tolist())


def changed(**changes):
    def generate(rng, n):
        data = linear(rng, n)
        data |= {key: change(data) for key, change in changes.items() if change}
        return {key: value for key, value in data.items() if changes.get(key, True)}

    return generate


def seeded(n):
    return linear(np.random.default_rng(0), n)


@pytest.mark.parametrize(
    ("generate", "words"),
    [
        (changed(y=lambda data: data["y"][1:]), r"generate returned .* X \(60, 4\), y \(59,\)"),
        (changed(task=None, tasks=lambda data: data["task"]), "did you mean 'task'"),
        (changed(task=lambda data: data["task"] + 1), "not a row for each task, 0 to 3"),
        (changed(task=lambda data: data["task"].astype(str)), "one of 0, 1, 2"),
        (lambda rng, n: {"y": rng.random(n), "task": 1 + np.arange(n) % 2}, "number the tasks from 0"),
        (changed(truth=lambda data: W), "truth is not a dict"),
        (changed(test=lambda data: {"X": data["X"], "y": data["y"]}), "test lacks `task`"),
        (changed(test=lambda data: data["test"] | {"X": data["X"][:, :3]}), r"test's X has the shape \(60, 3\)"),
        (changed(test=lambda data: data["test"] | {"means": 0}), "did you mean 'mean'"),
        (changed(y=lambda data: 1 / 0), r"generate raised ZeroDivisionError.*n = 20"),
        (lambda rng, n: (1, 2), "must return a dict"),
        (lambda rng, n, gap: {}, "takes `gap`"),
        (seeded, "seeded gives every replicate the same data"),
        ({"kind": "function", "generate": linear, "params": {"q": 1}}, "family.params.q: linear has no such"),
    ],
)
def test_a_wrong_generator_is_refused_before_anything_is_written(generate, words):
    with pytest.raises(ConfigError, match=words):
        study_of(generate, {"mine": least_squares}, out="study")
    assert not Path("study").exists()
