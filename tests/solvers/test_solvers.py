import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from helpers import coupled_optimum, task_data
from scipy.spatial.distance import cdist

from mtlsim import MultiTaskSVC
from mtlsim.kernels import make_kernel
from mtlsim.learners.penalties import multitask_coupling
from mtlsim.solvers import Problem, lowrank, smo, solve
from mtlsim.solvers.features import factorise

SOLVERS = ("lowrank", "dual", "cvxopt")


def problem_for(X, y, task, kernel=make_kernel("rbf", 2.0), lambdas=(1.0, 1.0), form="eq5"):  # noqa: B008
    q, ones = np.bincount(task) / len(task), np.ones(len(y))
    return Problem(X, y.astype(float), task, ones, ones, kernel, multitask_coupling(form, q, *lambdas))


def exact_dual(problem, alpha):
    signed, M = alpha * problem.y, np.linalg.inv(problem.coupling.A)[np.ix_(problem.task, problem.task)]
    K = np.exp(-problem.kernel.gamma * cdist(problem.X, problem.X, "sqeuclidean"))
    return alpha @ problem.b - 0.25 * signed @ (M * K) @ signed


@pytest.mark.slow
@pytest.mark.parametrize("solver", [*SOLVERS, "auto"])
@pytest.mark.parametrize("d", [1, 2, 6])
def test_solvers_match_an_independent_dual(solver, d):
    X, y, task = task_data(200, d)
    problem = problem_for(X, y, task)
    value, f = coupled_optimum(np.linalg.inv(problem.coupling.A), X, y, task)
    solution = solve(problem, solver)
    assert 0 < np.count_nonzero(solution.alpha > 0.99) < len(y)
    assert solution.gap <= 1e-6
    assert solution.objective == pytest.approx(value, rel=1e-6)
    np.testing.assert_allclose(solution.functions.at(X, task), f, atol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_random_problems_hold_the_solvers_together(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([2, 7, 30, 90]), rng.choice([1, 2, 5])
    X = rng.normal(size=(n, d)) * 10 ** rng.uniform(-2, 2 * (seed % 2), d)
    X[rng.integers(n, size=n // 4)] = X[0]
    task = np.unique(rng.integers(3, size=n), return_inverse=True)[1]
    y = np.where(X[:, 0] / np.abs(X[:, 0]).max() + rng.choice([0, 0.5]) * rng.normal(size=n) > 0, 1, -1)
    kernel = make_kernel(rng.choice(["rbf", "linear"]), 1.0, rng.choice([0.0, 1.0]))
    problem = problem_for(X, y, task, kernel, 10 ** rng.uniform(-4, 4, 2), rng.choice(["eq5", "eq7"]))
    costs = rng.uniform(0.1, 3, n) * np.append(True, rng.random(n - 1) > 0.2)
    problem = replace(problem, c=costs, b=np.append(1, rng.normal(1, seed % 3, n - 1)))
    solutions = [solve(problem, solver) for solver in SOLVERS]
    assert max(solution.gap for solution in solutions) <= 1e-6
    assert [s.objective for s in solutions] == pytest.approx([solutions[-1].objective] * 3, rel=2e-6)
    assert all((s.alpha[costs == 0] == 0).all() for s in solutions)


def test_the_gap_covers_what_truncation_leaves_out(monkeypatch):
    X, y, task = task_data(150)
    problem = problem_for(X, y, task)
    optimum = coupled_optimum(problem.coupling.M, X, y, task)[0]
    for rank in (4, 12, 30, 50):
        monkeypatch.setattr(lowrank, "MAX_RANK", rank)
        solution = solve(problem, "lowrank")
        assert solution.gap > 1e-6
        assert solution.lower_bound <= max(exact_dual(problem, solution.alpha), 0) <= optimum <= solution.objective


@pytest.mark.slow
def test_thinned_newton_steps_and_a_small_cache_agree_on_a_large_problem(monkeypatch):
    monkeypatch.setattr(smo, "CACHE_ENTRIES", 10**6)
    X, y, task = task_data(7000, 2, 2)
    problem = problem_for(X, y, task)
    first = solve(problem, "lowrank")
    tracemalloc.start()
    second = solve(problem, "dual")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(first.gap, second.gap) <= 1e-6
    assert first.objective == pytest.approx(second.objective, rel=1e-6)
    assert peak < 8 * len(y) ** 2 / 4  # far from the whole kernel matrix


@pytest.mark.parametrize(("d", "path"), [(1, "lowrank"), (20, "dual")])
def test_auto_follows_the_rank(d, path):
    assert solve(problem_for(*task_data(6000 // d, d), make_kernel("rbf", 2 / d))).solver == path


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_unreachable_tolerance_ends(solver):
    solution = solve(problem_for(*task_data(60), lambdas=(1e-4, 1e-4)), solver, tol=1e-30)
    assert 0 < solution.gap < 1e-6


def test_features_reproduce_the_kernel_at_a_lone_outlier():
    X, y, task = task_data(5000, 1, 1)
    X[-1] = 6
    features = factorise(problem_for(X, y, task), 1e-12, 100)
    rows = np.arange(4700, 5000)
    K = np.exp(-2 * cdist(X[rows], X[rows], "sqeuclidean"))
    assert features.complete
    assert len(features.values) < 25
    np.testing.assert_allclose(features.values[:, rows].T @ features.values[:, rows], K, atol=2e-12)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e4, 0)])
def test_kernel_products_are_accurate_at_any_scale(scale, offset):
    rng = np.random.default_rng(0)
    X = offset + rng.normal(size=(700, 3)) * [scale, 1, 1]
    Z, coef = X[:300] + 0.1, rng.normal(size=(300, 2))
    K = np.exp(-0.7 * cdist(X, Z, "sqeuclidean")) + 0.5
    kernel = make_kernel("rbf", 0.7, 0.5)
    np.testing.assert_allclose(kernel(X, Z), K, rtol=1e-14)
    np.testing.assert_allclose(kernel.apply(X, Z, coef), K @ coef, atol=1e-11)


def test_gaussian_values_are_accurate_down_to_their_cut_off():
    x = np.sqrt(np.linspace(0, 600, 4801))[:, None]
    values, exact = make_kernel("rbf", np.log(2))(x, np.zeros((1, 1))), np.exp2(-(x**2))
    np.testing.assert_allclose(values[x**2 < 499], exact[x**2 < 499], rtol=1e-14)
    assert not values[x**2 > 501].any()


@pytest.mark.parametrize("scale", [1e3, 1e6, 1e9, 1e30])
def test_cvxopt_fits_badly_scaled_features_or_gives_advice(scale):
    X, y, task = task_data(80, 2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = MultiTaskSVC(kernel="linear", solver="cvxopt").fit(X * [scale, 1], y, task=task)
    assert model.gap_ <= 1e-6 or "Standardise" in str(caught[-1].message)
    assert model.gap_ <= 1e-6 or scale > 1e3


@pytest.mark.parametrize(("d", "C"), [(2, 1e6), (3, 1e4), (12, 1e3)])
def test_a_stiff_problem_is_certified_for_the_exact_kernel(d, C):
    problem = problem_for(*task_data(500, d), make_kernel("rbf", 1 / d), (1 / C, 1 / C))
    solution = solve(problem, "dual")
    losses = np.maximum(1 - problem.y * solution.functions.at(problem.X, problem.task), 0)
    primal = losses.sum() + np.vdot(problem.coupling.A, solution.functions.gram())
    assert solution.objective == pytest.approx(primal, rel=1e-7)
    assert 0 <= solution.alpha.min() <= solution.alpha.max() <= 1
    assert primal - exact_dual(problem, solution.alpha) <= 1.1e-6 * primal


def test_kernel_entries_in_many_dimensions_survive_outliers():
    X = np.random.default_rng(0).normal(size=(300, 20))
    X[:40] += 1e5
    K = np.exp(-0.05 * cdist(X, X, "sqeuclidean"))
    np.testing.assert_allclose(make_kernel("rbf", 0.05)(X, X), K, atol=1e-14)


@pytest.mark.slow
def test_many_small_tasks_are_not_taken_for_an_easy_problem():
    # A pilot would have a point or two of each task, and fit them all.
    X, y, _ = task_data(40_000, 2)
    model = MultiTaskSVC(gamma=1, tol=1e-3).fit(X, y, task=np.arange(len(y)) % 200)
    assert model.solver_ == "lowrank"
