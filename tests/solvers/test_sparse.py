import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from mtlsim.kernels import make_kernel
from mtlsim.learners.penalties import multitask_coupling
from mtlsim.solvers import Coupling, Expansion, Problem, solve


def sparse_problem(n, d, per_row, kernel, tasks=3, form="eq5"):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, d), density=per_row / d, rng=rng, format="csr")
    y = np.where(X @ rng.normal(size=d) + 0.3 * rng.normal(size=n) > 0, 1.0, -1.0)
    task = rng.integers(tasks, size=n)
    coupling = multitask_coupling(form, np.bincount(task) / n, 1.0, 0.5)
    return Problem(X, y, task, rng.uniform(0.5, 2, n), np.ones(n), kernel, coupling)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "dual", "lowrank", "cvxopt"])
@pytest.mark.parametrize(
    "kernel", [make_kernel("linear"), make_kernel("linear", constant=2.0), make_kernel("rbf", 0.5, 1.0)]
)
def test_sparse_points_give_the_fit_of_dense_ones(kernel, solver):
    problem = sparse_problem(150, 160, 3, kernel, form="eq7")  # some rows are empty
    X = problem.X.toarray()
    expected, found = solve(replace(problem, X=X), "cvxopt"), solve(problem, solver, 1e-9)
    assert found.objective == pytest.approx(expected.objective, rel=1e-7)
    for points in (X, problem.X, sparse.csr_matrix(problem.X)):
        for functions in (found.functions, expected.functions):
            np.testing.assert_allclose(
                functions.at(points, problem.task), found.functions.at(X, problem.task), atol=1e-3
            )
    both = Expansion.total([found.functions, expected.functions.mix(-np.eye(3))])
    assert np.abs(both.gram()).max() < 1e-6


def test_repeated_entries_add_up_and_the_input_is_left_alone():
    problem = sparse_problem(150, 160, 3, make_kernel("rbf", 0.5))
    X = problem.X
    halves = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), shape=X.shape)
    assert solve(replace(problem, X=halves)).objective == pytest.approx(solve(problem).objective, rel=1e-9)
    assert halves.nnz == 2 * X.nnz


def test_a_wide_sparse_fit_matches_liblinear_in_little_memory():
    solve(sparse_problem(150, 160, 3, make_kernel("linear")))  # compiles
    problem = sparse_problem(3000, 50_000, 30, make_kernel("linear"), tasks=1)
    problem = replace(problem, coupling=Coupling.independent(np.array([0.5])))
    tracemalloc.start()
    solution = solve(problem, tol=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, random_state=0)
    np.testing.assert_allclose(solution.functions.weights, peer.fit(problem.X, problem.y, problem.c).coef_, atol=1e-5)
    assert peak < 80 * (problem.X.nnz + 50_000)


@pytest.mark.parametrize("constant", [0.0, 4.0])
def test_functions_from_weights_keep_them(constant):
    weights, intercepts = np.array([[1.0, 2.0], [0.0, -3.0]]), constant * np.array([0.5, -1.0])
    functions = Expansion.from_weights(make_kernel("linear", constant=constant), weights, intercepts)
    np.testing.assert_array_equal(functions.weights, weights)
    np.testing.assert_array_equal(functions.intercepts, intercepts)
    np.testing.assert_array_equal(functions.at(np.ones((2, 2)), np.arange(2)), intercepts + np.array([3, -3]))
    np.testing.assert_allclose(functions.gram().diagonal(), [5 + constant / 4, 9 + constant])
    assert not hasattr(replace(functions, kernel=make_kernel("rbf")), "weights")
