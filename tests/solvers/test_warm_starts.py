from dataclasses import replace

import numpy as np
import pytest
from helpers import task_data

from mtlsim.kernels import make_kernel
from mtlsim.learners.penalties import multitask_coupling
from mtlsim.solvers import Problem, kernel_cache, solve, solve_along, warm_starts
from mtlsim.solvers.features import factorise


def path(kernel, n=250):
    """Problems on the same rows, whose penalties and costs move."""
    X, y, task = task_data(n, 2)
    rng, q = np.random.default_rng(0), np.bincount(task) / n
    for lambdas in ((10, 10), (1, 10), (1, 0.1), (0.01, 0.01), (5, 5)):
        c, b = rng.uniform(0.8, 1.2, n), np.ones(n)
        yield Problem(X, y.astype(float), task, c, b, kernel, multitask_coupling("eq5", q, *lambdas))


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "dual", "lowrank"])
@pytest.mark.parametrize("kernel", [make_kernel("rbf", 0.5, 1.0), make_kernel("linear", constant=1.0)])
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
    problem = next(path(make_kernel("rbf", 2.0)))
    with warm_starts():
        cold = solve(problem, "dual")
        assert solve(problem, "dual").iterations == 0 < cold.iterations
    np.testing.assert_array_equal(solve(problem, "dual").alpha, cold.alpha)


@pytest.mark.parametrize("n", [250, 2100])
@pytest.mark.parametrize("change", ["points in place", "kernel", "rows"])
def test_other_points_are_not_mistaken_for_remembered_ones(change, n):
    problem = next(path(make_kernel("rbf", 2.0), n))
    problem = problem.take(np.argsort(problem.task))
    with warm_starts():
        solve(problem, "dual")
        solve(problem, "dual")  # keeps kernel work
        if change == "points in place":
            problem.X[:] *= 2
        elif change == "kernel":
            problem = replace(problem, kernel=make_kernel("rbf", 1.0))
        else:
            problem = replace(problem, c=problem.c * (np.arange(n) > 0))
        found = solve(problem, "dual")
    assert found.objective == pytest.approx(solve(problem, "dual").objective, rel=1e-6)


def test_features_are_computed_again_only_for_more_accuracy(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "mtlsim.solvers.features.factorise", lambda *arguments: calls.append(1) or factorise(*arguments)
    )
    problem = next(path(make_kernel("rbf", 0.5)))
    with warm_starts():
        for cost in (1, 0.5, 0.1):
            assert solve(replace(problem, c=cost * problem.c), "lowrank").gap <= 1e-6
    assert len(calls) == 1


def grid(problem, costs=(0.1, 3, 100)):
    q = np.bincount(problem.task) / len(problem.y)
    return [multitask_coupling("eq5", q, ratio / C, 1 / C) for C in costs for ratio in (0.1, 1, 10)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "stored_rows"), [("lowrank", 0), ("dual", 0), ("dual", 20), ("dual", 250), ("auto", 250)]
)
def test_a_path_reports_the_values_of_the_whole_hessian(solver, stored_rows, monkeypatch):
    monkeypatch.setattr(kernel_cache, "WHOLLY_STORED", 0)
    monkeypatch.setattr(kernel_cache, "STORED_ENTRIES", 250 * stored_rows)
    problem = next(path(make_kernel("rbf", 2.0, 1.0)))
    couplings = grid(problem)
    for coupling, found in zip(couplings, solve_along(problem, couplings, solver), strict=True):
        G = coupling.M[np.ix_(problem.task, problem.task)] * problem.kernel(problem.X, problem.X)
        alpha, Q = found.alpha, G * np.outer(problem.y, problem.y) / 2
        loss = problem.c @ np.maximum(1 - problem.y * found.functions.at(problem.X, problem.task), 0)
        primal = loss + np.vdot(coupling.A, found.functions.gram())
        assert ((alpha >= 0) & (alpha <= problem.c * (1 + 1e-15))).all()
        assert found.objective == pytest.approx(primal, rel=1e-9)
        assert alpha.sum() - alpha @ Q @ alpha / 2 >= (1 - 1e-6) * primal


def test_a_path_returns_to_the_solution_that_a_larger_cost_only_scales():
    # So narrow a kernel separates the points, and under a hard margin α is inversely proportional to the cost.
    problem = next(path(make_kernel("rbf", 500.0)))
    first = [replace(problem, coupling=coupling) for coupling in grid(problem, costs=[1e4])]
    later = [replace(problem, coupling=coupling) for coupling in grid(problem, costs=[1e5])]
    with warm_starts():
        solve(first[-1], "dual")  # solutions are kept from the second solve on
        assert all(solve(each, "dual", 1e-6).iterations > 0 for each in first)
        assert all(solve(each, "dual", 1e-4).iterations == 0 for each in later)


@pytest.mark.slow
@pytest.mark.parametrize("n", [250, 2100])
def test_finer_features_begin_with_the_coarser_ones(n):
    problem = next(path(make_kernel("rbf", 2.0), n))
    coarse = factorise(problem, 1e-4, n)
    fine = factorise(problem, 1e-12, n, coarse)
    np.testing.assert_array_equal(fine.values[: len(coarse.values)], coarse.values)
    np.testing.assert_allclose(fine.values.T @ fine.values, problem.kernel(problem.X, problem.X), atol=2e-12, rtol=0)
    assert len(fine.values) > len(coarse.values)
