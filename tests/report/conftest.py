"""Two small studies that the tests of figures and sentences share, and never change."""

from contextlib import chdir

import pytest
from helpers import write

from mtlsim import run_study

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
