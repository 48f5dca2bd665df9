"""Help and errors in the config do not wait for the libraries that take seconds to import."""

import json
import subprocess
import sys

import pytest
from helpers import MINE, write

from mtlsim.__main__ import COMMANDS

SLOW = ["numba", "sklearn", "matplotlib", "pandas", "scipy.stats"]
SCRIPT = """
import json, sys
from mtlsim.__main__ import main

for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code
    print("\\n@", json.dumps([status, list(sys.modules)]))
"""


def statuses_and_modules(commands):
    output = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(commands)], capture_output=True, check=True
    ).stdout
    results = [json.loads(line[1:]) for line in output.decode().splitlines() if line.startswith("@ ")]
    return [(command, status, set(modules)) for command, (status, modules) in zip(commands, results, strict=True)]


def test_help_imports_no_slow_library():
    for command, status, modules in statuses_and_modules([["--help"], *([name, "--help"] for name in COMMANDS)]):
        assert (status, modules & {*SLOW, "scipy", "hydra"}) == (0, set()), command


@pytest.mark.slow
def test_an_error_in_the_config_imports_no_solver():
    write("conf/family/mine.yaml", MINE.replace("x1 - shift", "x1 - shfit"))
    mistakes = [
        *("lamda1=2", "family=logistc", "family.tasks.count=0", "learners=[multitsk]"),
        *("learner.pooled.fit=all", "sweep.axes.lambda1=[1,-1]", "kernel.gamma=sqrt(", "~seed=1"),
    ]
    commands = [[mistake] for mistake in mistakes] + [["preview", "family=mine"]]
    for command, status, modules in statuses_and_modules(commands):
        assert (status, modules & {*SLOW}) == (2, set()), command


@pytest.mark.slow
def test_an_error_that_only_the_learners_or_measures_can_find_waits_for_no_compiler_or_plotting():
    mistakes = [
        *("+learner.multitask.params.solver=fast", "+learner.pooled.params.lamda2=1", "analysis.baseline=singel"),
        *("+claims.mine={quantity: exess_risk, rate: 1/n}", "+claims.mine={quantity: excess_risk, rate: 1/m}"),
        *("+figures.mine={y: exess_risk}", "+figures.mine={y: excess_risk, x: m}"),
    ]
    for command, status, modules in statuses_and_modules([[mistake] for mistake in mistakes]):
        assert (status, modules & {"numba", "llvmlite", "matplotlib"}) == (2, set()), command
        assert "mtlsim.study.plan" in modules, command
