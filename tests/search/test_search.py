"""Searches on generators whose worst case is known in closed form."""

import numpy as np
import pandas as pd
import pytest
from helpers import write
from scipy.stats import norm

from benchmarks.search import Peaks
from mtlsim import ConfigError, Estimate, run_search, run_study
from mtlsim.cli import guarded
from mtlsim.cli.search import main
from mtlsim.search.spec import Key
from mtlsim.search.surface import Surface

pytestmark = pytest.mark.slow
MODULE = """\
import os
import numpy as np

def generate(rng, gap):
    if os.path.exists("stop") and gap not in (0, 0.5, 1):
        with open("stop", "a") as file:
            file.write("x")
        if os.path.getsize("stop") > 45:
            os.remove("stop")
            os.kill(int(os.environ["SEARCHER"]), 2)
    return {"X": np.zeros((1, 1)), "y": [1 + np.sin(np.pi * gap) + 0.1 * rng.normal()], "task": [0]}

def method(y):
    return {"loss": y[0]}
"""
FILE = """\
vars: {gap: 0}
family: {kind: function, generate: hill.generate}
learners: [mine]
learner: {mine: {estimator: hill.method}}
n_jobs: 1
search: {over: {vars.gap: [0, 1]}, quantity: loss, worst: high, budget: 120}
"""


def noise(rng, a, b):
    return {"X": np.array([[a, b]] * 2, float), "y": rng.normal(size=2), "task": [0, 0]}


def searched(methods, more=None, **search):
    search = {"over": {"vars.a": [0, 1], "vars.b": [0, 1]}, "budget": 200} | search
    family = {"kind": "function", "generate": noise}
    values = {"vars": {"a": 0, "b": 0}, "family": family, "learner": methods, "learners": list(methods)}
    return run_search(values, more or {}, search=search, n_jobs=1, out=False, progress=False)


def two_peaks(a, b):
    return 1 + 2 * np.exp(-((a - 0.7) ** 2 + (b - 0.3) ** 2) / 0.05) + np.exp(-((a - 0.2) ** 2 + (b - 0.8) ** 2) / 0.05)


@pytest.mark.parametrize(("keys", "peaks", "cells"), [(1, 2, 100), (3, 2, 400), (6, 1, 1500)])
def test_rounds_come_near_a_peak_inside_the_box(keys, peaks, cells):
    problem = Peaks(keys, peaks, seed=1000)
    assert problem.is_near_worst(problem.searched(cells))


def test_many_replicates_at_a_point_overrule_its_lucky_neighbours():
    x = np.linspace(0, 1, 30)
    luck = np.sin(12 * x)  # of the first two replicates, which neighbours share; the true score is x
    repeated = np.isin(np.arange(30), [3, 4, 12, 19, 20, 27])
    surface = Surface(x[:, None], x + np.where(repeated, luck / 16, luck), np.where(repeated, 32, 2), np.array([False]))
    assert np.all(np.diff(surface.mean(x[[4, 19, 27], None])) > 0)  # two lucky peaks, and then the worst point


def test_the_higher_of_two_peaks_is_found_and_its_interval_holds_the_truth():
    found = searched({"m": lambda X, y: {"loss": two_peaks(*X[0]) + 0.3 * y[0]}}, quantity="loss", worst="high")
    worst = found.worst.iloc[0]
    truth = two_peaks(worst["vars.a"], worst["vars.b"])
    assert truth > 0.9 * 3
    assert worst["low"] < truth < worst["high"]
    assert worst["at_edge"] == ""
    assert found.points["replicates"].sum() + worst["replicates"] <= 200
    assert found.points["replicates"].min() < found.points["replicates"].max()


def test_the_answer_owes_nothing_to_the_noise_that_chose_it():
    def lucky(X, y):
        return {"loss": np.exp(np.sin(1e4 * (X[0].sum() + y[0])))}  # equal to `plain` in distribution, at every point

    methods = {"lucky": lucky, "plain": lambda y: {"loss": np.exp(np.sin(1e4 * y[1]))}}
    found = searched(methods, quantity="loss", worst="high", relative_to="plain")
    assert found.points["observed"].max() > found.worst["high"].item()
    assert found.worst["low"].item() < 1 < found.worst["high"].item()
    assert "has not shown" in str(found)


def test_coverage_is_searched_for_its_distance_from_its_level():
    def biased(X, y):
        return {"effect": Estimate(y[0] + 2 * X[0, 0], se=1, truth=0)}

    found = searched({"m": biased}, quantity="effect_covered", over={"vars.a": [0, 1]}, budget=600)
    worst = found.worst.iloc[0]
    bias = 2 * worst["vars.a"]
    assert worst["low"] < norm.cdf(1.96 - bias) - norm.cdf(-1.96 - bias) < worst["high"] < 0.95
    assert (worst["finding"], worst["at_edge"]) == ("worse", "vars.a")
    assert "the high end of vars.a" in str(found)


def test_a_claim_of_a_level_keeps_its_tolerance():
    claims = {"near": {"quantity": "loss", "level": 1, "tolerance": 0.5}}
    methods = {"m": lambda X, y: {"loss": 1 + 0.3 * X[0, 0] + 0.1 * y[0]}}
    worst = searched(methods, {"claims": claims}, claim="near", budget=60).worst.iloc[0]
    assert worst["low"] > 1
    assert worst["finding"] == "compatible"


def test_overrides_that_the_search_replaces_are_accepted():
    methods = {name: lambda X, y: {"loss": 3 + X[0, 0] + 0.1 * y[0]} for name in ("mine", "unread")}
    first, second = (
        searched(methods, {"seed": seed, "vars.a": 0.2}, learner="mine", quantity="loss", worst="high", budget=60)
        for seed in (5, 7)
    )
    assert (first.config["seed"], second.config["seed"]) == (6, 8)
    assert first.worst["value"].item() != second.worst["value"].item()
    assert first.worst["vars.a"].item() > 0.9


def test_a_failure_is_the_finding():
    def fragile(X, y):
        if X[0, 0] > 0.8:
            raise ArithmeticError("too far")
        return {"loss": 2 - X[0, 0] + 0.1 * y[0]}

    found = searched({"m": fragile}, quantity="loss", worst="high")
    worst = found.worst.iloc[0]
    assert worst["vars.a"] > 0.8
    assert (worst["finding"], worst["failed"]) == ("fails", worst["replicates"])
    assert np.isnan(worst["value"])
    assert "too far" in str(found)
    assert len(found.figure().axes) == 2


def test_whole_numbers_and_choices():
    def method(X, y):
        return {"loss": -abs(X[0, 0] - 7) + {1: 0, 5: 2, 9: 1}[X[0, 1]] + 0.2 * y[0]}

    over = {"vars.a": {"low": 2, "high": 12, "whole": True}, "vars.b": [1, 5, 9]}
    found = searched({"m": method}, quantity="loss", worst="high", over=over)
    assert found.config["vars"] == {"a": 7, "b": 5}
    assert len(found.figure().axes) == 2


def test_the_slope_furthest_from_a_claim():
    def generate(rng, n, a):
        power = 0.2 + 2 * (a - 0.6) ** 2
        return {"X": np.zeros((1, 1)), "y": [n**-power * rng.uniform(0.9, 1.1)], "task": [0]}

    found = run_search(
        vars={"a": 0},
        family={"kind": "function", "generate": generate},
        learner={"m": lambda y: {"loss": y[0]}},
        learners=["m"],
        sweep={"n": [10, 100, 1000]},
        claims={"root": {"quantity": "loss", "rate": "n^(-1/2)"}},
        search={"over": {"vars.a": [0, 1]}, "claim": "root", "budget": 400},
        n_jobs=1,
        out=False,
        progress=False,
    )
    assert found.worst["value"].item() == pytest.approx(-0.2, abs=0.01)


def test_a_population_curve_is_computed_once_at_each_point():
    search = {"over": {"lambda2": {"low": 0.1, "high": 100, "log": True}}, "quantity": "regularization_error"}
    found = run_search(
        ["sweep=population", "sweep.n=[100]", "learners=[multitask]", "loss=squared", "n_jobs=1"],
        search=search | {"budget": 25},
        out=False,
        progress=False,
    )
    assert set(found.points["replicates"]) == {1}
    assert found.worst["at_edge"].item() == "lambda2"  # D grows with the penalty
    assert found.worst["value"].item() == pytest.approx(found.points["observed"].max(), rel=1e-3)


def test_the_command_resumes_and_its_study_file_gives_its_answer(monkeypatch, capsys):
    import os

    write("hill.py", MODULE)
    write("hill.yaml", FILE)
    assert guarded(main, ["-cn", "hill.yaml"]) == 0
    monkeypatch.setenv("SEARCHER", str(os.getpid()))
    write("stop", "")
    again = ["-cn", "hill.yaml", "out=again", "report=false"]
    assert [guarded(main, again), guarded(main, again)] == [1, 0]
    for name in ("search.csv", "worst.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"results/hill-search/{name}"), pd.read_csv(f"again/{name}"))
    assert os.path.getsize("results/hill-search/report.html") > 10_000

    worst = pd.read_csv("again/worst.csv").iloc[0]
    assert worst["vars.gap"] == pytest.approx(0.5, abs=0.1)
    study = run_study(config_name="again/worst.yaml", config_dir=".", out=False, progress=False)
    assert study.runs["loss"].mean() == pytest.approx(worst["value"])


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"over": {"vars.a": [1, 0]}}, "below its `high`"),
        ({"over": {"vars.a": {"low": 0, "high": 1, "log": True}}}, "must be positive"),
        ({"over": {"seed": [0, 9]}}, "cannot be searched"),
        ({"over": {"lamda1": [1, 9]}}, "did you mean 'lambda1'"),
        ({"over": {"vars.aa": [0, 1]}}, "did you mean 'vars.a'"),
        ({"over": {"lambda1": [1, 9]}}, "changes neither the data nor"),
        ({"quantity": "los"}, "did you mean 'loss'"),
        ({"worst": None}, "does not say whether more or less"),
        ({"relative_to": "other"}, "not among `learners`"),
        ({"budget": 10}, "at least 60 cells"),
        ({"claim": "consistency"}, "cannot be combined"),
    ],
)
def test_bad_searches_are_refused(search, message):
    with pytest.raises(ConfigError, match=message):
        searched({"m": lambda y: {"loss": y[0]}}, **{"quantity": "loss", "worst": "high"} | search)


@pytest.mark.parametrize(
    "key", [Key(low=-3, high=0.5), Key(low=1e-6, high=3e4, log=True), Key(low=1, high=40, whole=True, log=True)]
)
def test_values_stay_in_range_and_keep_their_place(key):
    values = [key.value(place) for place in np.linspace(0, 1, 301)]
    assert (values[0], values[-1]) == (key.low, key.high)
    assert values == sorted(values) == [key.value(key.place(value)) for value in values]
