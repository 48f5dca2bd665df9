"""Small studies that the tests of figures and sentences share, and never change."""

from contextlib import chdir

import numpy as np
import pytest
from helpers import write

from mtlsim import Estimate, run_study

# Its exact values let figures be checked against arithmetic: (1 + t) / sqrt(n q) for task t.
LAW = """\
import numpy as np

def law(cell):
    return (1 + np.arange(len(cell.tasks))) / np.sqrt(cell.n * cell.vars["q"])
"""
LOGISTIC = {"estimator": "sklearn.linear_model.LogisticRegression", "fit": "pooled"}
QUIET = {"n_jobs": 1, "report": False, "progress": False}


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A user's measure with claims along n and along an axis, for two outside learners."""
    with chdir(tmp_path_factory.mktemp("swept")):
        write("exact_law.py", LAW)
        return run_study(
            "sweep.n=[32,128,512]",
            "sweep.replicates=5",
            "sweep.axes.vars.q=[1,10,100]",
            "family.tasks.count=2",
            "frequencies=uniform",
            learners=["loose", "tight"],
            learner={"loose": LOGISTIC | {"params": {"C": "q"}}, "tight": LOGISTIC | {"params": {"C": 0.001}}},
            measures={"law": "exact_law.law"},
            claims={
                "too_fast": {"quantity": "law", "rate": "1 / n", "learners": ["loose"]},
                "in_q": {"quantity": "law", "rate": "q^(-1/2)", "along": "q", "bound": "exact"},
            },
            figures={"main": {"x": "q", "y": "law", "where": {"n": "last"}, "size": "one_column"}, "paths": None},
            out="study",
            **QUIET,
        )


@pytest.fixture(scope="session")
def built_in(tmp_path_factory):
    """Built-in learners on the logistic family, with population curves beyond the sample."""
    with chdir(tmp_path_factory.mktemp("built_in")):
        sweep = {"n": [16, 32, 64], "replicates": 2, "outlook": 100}
        options = {"learners": ["multitask", "pooled"], "decomposition": False, "interaction": False}
        return run_study(sweep=sweep, out="study", **options, **QUIET)


def normal_sample(rng, shift):
    y = shift + rng.normal(size=20)
    return {"X": np.ones((20, 1)), "y": y, "task": np.zeros(20, int), "truth": {"mu": shift}}


def sample_mean(y, scale=1.0):
    return {"mu": Estimate(scale * y.mean(), se=20**-0.5), "first": scale * y[0]}


def half_and_half(y):
    return {"mu": Estimate((y[:10].mean() + y[10:].mean()) / 2, se=20**-0.5), "first": y[0] + 1}


def knows(y, truth):
    return {"mu": Estimate(truth["mu"], se=1)}


def fails_when_poor(y):
    """It would look best, from the replicates in which it gives an answer."""
    if abs(y.mean() - round(y.mean())) > 0.15:
        raise ValueError("poor")
    return sample_mean(y)


@pytest.fixture(scope="session")
def estimated(tmp_path_factory):
    """Functions that estimate a normal mean of 2 or 0 from 20 points, with settings and no n."""
    learners = {"mean": sample_mean, "same": half_and_half, "oracle": knows, "survivor": fails_when_poor}
    learners["shrunk"] = {"estimator": sample_mean, "params": {"scale": 0.5}}
    with chdir(tmp_path_factory.mktemp("estimated")):
        return run_study(
            family={"kind": "function", "generate": normal_sample},
            vars={"shift": 0},
            learner=learners,
            learners=list(learners),
            analysis={"baseline": "mean"},
            sweep={"n": None, "replicates": 40, "settings": {"two": {"vars.shift": 2}, "null": {"vars.shift": 0}}},
            out="study",
            **QUIET,
        )
