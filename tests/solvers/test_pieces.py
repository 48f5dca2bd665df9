"""Work that is cut into pieces for the sake of Ctrl-C must give what it gives whole."""

import signal

import numpy as np
import pytest
from helpers import task_data

from mtlsim.kernels import make_kernel
from mtlsim.learners.penalties import multitask_coupling
from mtlsim.solvers import Problem, coordinate_descent, design, factor, features, solve


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(factor, "WHOLE", 12)
    monkeypatch.setattr(factor, "PANEL", 5)


def test_a_factor_in_panels_is_choleskys():
    root = np.random.default_rng(0).normal(size=(33, 40))
    A = root @ root.T
    np.testing.assert_allclose(np.tril(factor.cholesky(np.triu(A))), np.linalg.cholesky(A), atol=1e-12)
    A[-1, -1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        factor.cholesky(A)


def test_an_indefinite_system_is_solved_in_panels():
    rng = np.random.default_rng(0)
    noise, x = rng.normal(size=(33, 33)), rng.normal(size=33)
    A = noise + noise.T + np.diag(rng.choice([-30, 30], 33))
    np.testing.assert_allclose(factor.lu_solver(A.copy())(A @ x), x, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "dual", "cvxopt"])
@pytest.mark.parametrize("kernel", [make_kernel("rbf", 0.3), make_kernel("linear", constant=1.0)])
def test_fits_in_pieces_reach_the_same_optimum(monkeypatch, kernel, solver):
    X, y, task = task_data(200, 2)
    coupling = multitask_coupling("eq7", np.bincount(task) / 200, 0.01, 0.01)
    problem = Problem(X, y, task, np.ones(200), np.ones(200), kernel, coupling)
    monkeypatch.setattr(coordinate_descent, "LONGEST_CALL", 1000)
    monkeypatch.setattr(design, "LARGEST_PRODUCT", 10**4)
    monkeypatch.setattr(features, "LARGEST_PRODUCT", 10**5)
    found = solve(problem, solver)
    monkeypatch.undo()
    assert found.gap <= 1e-6
    assert found.objective == pytest.approx(solve(problem, "cvxopt").objective, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["lowrank", "dual", "cvxopt"])
def test_an_interrupt_anywhere_in_a_fit_arrives_as_itself(monkeypatch, solver):
    monkeypatch.undo()
    X, y, task = task_data(300 if solver == "cvxopt" else 4000, 1)
    coupling = multitask_coupling("eq5", np.bincount(task) / len(y), 0.01, 0.01)
    problem = Problem(X, y, task, np.ones(len(y)), np.ones(len(y)), make_kernel("rbf", 2.0), coupling)
    solve(problem, solver)  # compiles
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.linspace(0.001, 0.015, 50):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(1000):
                    solve(problem, solver)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
