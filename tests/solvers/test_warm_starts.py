from dataclasses import replace

import numpy as np
import pytest
from helpers import task_data

from mtlsim.learners.penalties import multitask_coupling
from mtlsim.solvers import Kernel, Problem, solve, warm, warm_starts


def path(kernel, n=250):
    """Problems on the same rows, whose penalties and costs move."""
    X, y, task = task_data(n, 2)
    rng, q = np.random.default_rng(0), np.bincount(task) / n
    for lambdas in ((10, 10), (1, 10), (1, 0.1), (0.01, 0.01), (5, 5)):
        c, b = rng.uniform(0.8, 1.2, n), np.ones(n)
        yield Problem(X, y.astype(float), task, c, b, kernel, multitask_coupling("eq5", q, *lambdas))


@pytest.mark.parametrize("solver", ["auto", "dual", "lowrank"])
@pytest.mark.parametrize("kernel", [Kernel("rbf", 0.5, 1.0), Kernel("linear", constant=1.0)])
def test_warm_fits_are_certified_and_repeatable(kernel, solver):
    runs = []
    for _ in range(2):
        with warm_starts():
            runs.append([solve(problem, solver) for problem in path(kernel)])
    for problem, first, second in zip(path(kernel), *runs, strict=True):
        assert first.gap <= 1e-6
        assert first.objective == pytest.approx(solve(problem, "dual", 1e-9).objective, rel=1e-6)
        np.testing.assert_array_equal(first.alpha, second.alpha)


def test_only_the_same_problem_inside_the_block_starts_solved():
    problem = next(path(Kernel("rbf", 2.0)))
    with warm_starts():
        cold = solve(problem, "dual")
        assert solve(problem, "dual").iterations == 0 < cold.iterations
    np.testing.assert_array_equal(solve(problem, "dual").alpha, cold.alpha)


@pytest.mark.parametrize("n", [250, 2100])
@pytest.mark.parametrize("change", ["points in place", "kernel", "rows"])
def test_other_points_are_not_mistaken_for_remembered_ones(change, n):
    problem = next(path(Kernel("rbf", 2.0), n))
    problem = problem.take(np.argsort(problem.task))
    with warm_starts():
        solve(problem, "dual")
        solve(problem, "dual")  # stores the kernel matrix
        if change == "points in place":
            problem.X[:] *= 2
        elif change == "kernel":
            problem = replace(problem, kernel=Kernel("rbf", 1.0))
        else:
            problem = replace(problem, c=problem.c * (np.arange(n) > 0))
        found = solve(problem, "dual")
    assert found.objective == pytest.approx(solve(problem, "dual").objective, rel=1e-6)


def test_features_are_computed_again_only_for_more_accuracy(monkeypatch):
    calls, factorise = [], warm.factorise
    monkeypatch.setattr(warm, "factorise", lambda *arguments: calls.append(1) or factorise(*arguments))
    problem = next(path(Kernel("rbf", 0.5)))
    with warm_starts():
        for cost in (1, 0.5, 0.1):
            assert solve(replace(problem, c=cost * problem.c), "lowrank").gap <= 1e-6
    assert len(calls) == 1
