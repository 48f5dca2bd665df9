"""Every loss and kernel against its definition, and against scikit-learn on the equivalent problem."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import task_data
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LogisticRegression

from mtlsim.kernels import Gaussian, Linear, make_kernel
from mtlsim.losses import HINGE, LOGISTIC, LOSSES, SQUARED, get_loss
from mtlsim.solvers import Coupling, Problem, dual, smooth_loss, solve, solve_along

KERNELS = {
    "rbf": (make_kernel("rbf", 0.7, 0.5), lambda X, Z: np.exp(-0.7 * cdist(X, Z, "sqeuclidean")) + 0.5),
    "linear": (make_kernel("linear", constant=2.0), lambda X, Z: X @ Z.T + 2),
    "constant": (make_kernel("constant"), lambda X, Z: np.ones((len(X), len(Z)))),
    "matern": (make_kernel(Matern(nu=1.5)), Matern(nu=1.5)),
}
EVERY_LOSS = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


@pytest.mark.slow
@EVERY_LOSS
def test_a_loss_agrees_with_its_definitions_on_a_grid(loss):
    f, eta = np.linspace(-12, 12, 48001), np.array([0.02, 0.3, 0.5, 0.9])[:, None]
    expected = loss.expected(eta, f)
    np.testing.assert_allclose(expected.min(axis=1), loss.bayes_value(eta[:, 0]), atol=1e-6)
    np.testing.assert_allclose(loss.excess(eta, f), expected - loss.bayes_value(eta), atol=1e-12)
    assert (abs(2 * eta - 1) * ((f >= 0) != (eta >= 0.5)) <= loss.risk_bound(loss.excess(eta, f)) + 1e-12).all()
    for y in (-1.0, 1.0):
        slope = -y * eta
        np.testing.assert_allclose(
            (slope * f - loss.value(y, f)).max(axis=1), loss.conjugate(y, slope)[:, 0], atol=1e-6
        )
        for sd in (0.4, 1.5):
            by_grid = norm.pdf(f, eta, sd) @ loss.value(y, f) * (f[1] - f[0])
            np.testing.assert_allclose(loss.normal_mean(y, eta[:, 0], sd), by_grid, atol=1e-7)
        if loss.smooth:
            np.testing.assert_allclose(np.gradient(loss.value(y, f), f)[1:-1], loss.derivative(y, f)[1:-1], atol=1e-6)
            np.testing.assert_allclose(np.gradient(loss.derivative(y, f), f), loss.curvature(y, f), atol=1e-6)


def make_problem(loss, kernel, task_kernel=None, n=60, d=2, transfer=True):
    """A problem with weights, and its matrix G by the definition."""
    X, y, task = task_data(n, d)
    rng = np.random.default_rng(1)
    y = y + rng.normal(size=n) * (loss is SQUARED)
    c, own = rng.uniform(0.2, 2, n), 0.6 * np.bincount(task) / n
    coupling, same = Coupling.shared(own, 0.4), task[:, None] == task
    G = KERNELS[kernel][1](X, X) / 0.4 + same * KERNELS[task_kernel or kernel][1](X, X) / own[task]
    if not transfer:
        coupling, G = coupling.without_transfer(), G * same
    second = KERNELS[task_kernel][0] if task_kernel else None
    return Problem(X, y, task, c, np.ones(n), KERNELS[kernel][0], coupling, loss, second), G


def true_values(problem, G):
    if problem.loss is SQUARED:
        return G @ np.linalg.solve(G + np.diag(1 / problem.c), problem.y)
    squares, vectors = np.linalg.eigh(G)
    features = vectors * np.sqrt(np.maximum(squares, 0))
    model = LogisticRegression(C=0.5, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    return model.fit(features, problem.y, problem.c).decision_function(features)


PAIRS = [(name, None) for name in KERNELS] + [("rbf", "constant"), ("linear", "matern"), ("linear", "constant")]


@pytest.mark.slow
@EVERY_LOSS
@pytest.mark.parametrize("transfer", [True, False])
@pytest.mark.parametrize(("kernel", "task_kernel"), PAIRS)
def test_every_path_reaches_the_optimum_and_certifies_it(loss, kernel, task_kernel, transfer):
    problem, G = make_problem(loss, kernel, task_kernel, transfer=transfer)
    for solver in ("auto", "lowrank", "dual"):
        solution = solve(problem, solver, 1e-8)
        f = solution.functions.at(problem.X, problem.task)
        beta = solution.alpha * loss.dual_signs(problem.y)
        slopes = -beta / problem.c * (1 - 1e-14)
        dual_value = -problem.c @ loss.conjugate(problem.y, slopes) - beta @ G @ beta / 4
        primal_value = problem.c @ loss.value(problem.y, f) + f @ np.linalg.pinv(G, 1e-12, hermitian=True) @ f
        assert solution.gap <= 1e-8
        assert solution.objective == pytest.approx(dual_value, rel=2e-8)
        assert solution.objective == pytest.approx(primal_value, rel=1e-6)
        if loss.smooth:
            np.testing.assert_allclose(f, true_values(problem, G), atol=1e-6)


@pytest.mark.parametrize("task_kernel", [None, "constant"])
def test_the_shared_function_is_the_shared_kernels_part_of_the_sum(task_kernel):
    problem, _ = make_problem(SQUARED, "rbf", task_kernel)
    solution = solve(problem)
    expected = KERNELS["rbf"][1](problem.X, problem.X) @ solution.alpha / (2 * 0.4)
    np.testing.assert_allclose(solution.with_shared()(problem.X, problem.tasks), expected, atol=1e-5)
    np.testing.assert_allclose(solution.with_shared().every(problem.X)[:, :-1], solution.functions.every(problem.X))


@pytest.mark.parametrize("loss", [SQUARED, LOGISTIC], ids=str)
@pytest.mark.parametrize("limits", [{"MAX_FACTORED": 0}, {"STORED_ENTRIES": 0}], ids=str)
def test_the_routes_for_large_problems_agree_with_the_truth(monkeypatch, loss, limits):
    for name, value in (limits | {"SMALL_PROBLEM": 0}).items():
        monkeypatch.setattr(smooth_loss, name, value)
    problem, G = make_problem(loss, "rbf", n=200, d=4)
    solution = solve(problem, "dual", 1e-8)
    np.testing.assert_allclose(solution.functions.at(problem.X, problem.task), true_values(problem, G), atol=1e-5)


@pytest.mark.slow
def test_a_nearly_separable_logistic_fit_is_certified(monkeypatch):
    monkeypatch.setattr(smooth_loss, "SMALL_PROBLEM", 0)
    problem, _ = make_problem(LOGISTIC, "rbf", n=400, d=6)
    assert solve(replace(problem, c=1e4 * problem.c), "dual").gap <= 1e-6


@pytest.mark.slow
def test_a_hessian_too_large_to_store_is_taken_in_blocks(monkeypatch):
    problem, _ = make_problem(HINGE, "matern", n=200, d=4)
    monkeypatch.setattr(dual, "MAX_STORED", 80)
    assert solve(problem, "dual").objective == pytest.approx(solve(problem, "cvxopt").objective, rel=1e-6)


@pytest.mark.slow
@EVERY_LOSS
@pytest.mark.parametrize("kernel", [Linear(1.0), Gaussian(0.1)], ids=str)
@pytest.mark.parametrize("solver", ["lowrank", "dual"])
def test_sparse_points_and_warm_starts_change_nothing(loss, kernel, solver):
    rng = np.random.default_rng(0)
    X, task = sparse.random_array((150, 200), density=0.05, rng=rng, format="csr"), np.arange(150) % 3
    couplings = [Coupling.shared(np.full(3, penalty), penalty) for penalty in (3.0, 0.3, 0.1)]
    y, c = rng.choice([-1.0, 1.0], 150), rng.integers(0, 3, 150)
    problem = Problem(X, y, task, c, np.ones(150), kernel, couplings[0], loss)
    for coupling, warm in zip(couplings, solve_along(problem, couplings, solver), strict=True):
        cold = solve(replace(problem, X=X.toarray() + 1e-30, coupling=coupling))
        assert warm.gap <= 1e-6
        assert warm.objective == pytest.approx(cold.objective, rel=2e-6)


@pytest.mark.slow
@EVERY_LOSS
@pytest.mark.parametrize("task_kernel", [None, make_kernel("constant")], ids=["one kernel", "two"])
def test_many_tasks_need_no_matrix_over_pairs_of_tasks(loss, task_kernel):
    rng, tasks = np.random.default_rng(0), 600
    X, task = rng.normal(size=(3 * tasks, 2)), np.arange(3 * tasks) % tasks
    y, ones = np.sign(X[:, 0] + rng.normal(size=len(X))), np.ones(len(X))
    coupling = Coupling.shared(np.full(tasks, 2.0), 1.0)
    solution = solve(Problem(X, y, task, ones, ones, Linear(), coupling, loss, task_kernel))
    assert not {"A", "M"} & set(vars(coupling))
    assert solution.functions.coef.size < 10 * tasks
    functions = solution.with_shared()
    weights = np.column_stack([functions.weights, functions.intercepts])
    penalty = weights[-1] @ weights[-1] + 2 * np.sum((weights[:-1] - weights[-1]) ** 2)
    assert solution.gap <= 1e-6
    assert loss.value(y, functions.at(X, task)).sum() + penalty == pytest.approx(solution.objective)


@pytest.mark.parametrize("loss", [SQUARED, LOGISTIC], ids=str)
@pytest.mark.parametrize("task_kernel", [None, Gaussian(1.0)], ids=["one kernel", "two"])
def test_huge_costs_give_the_minimiser_of_the_expected_loss(loss, task_kernel):
    x = np.tile(np.linspace(-1, 1, 100), 4)
    y, task = np.repeat([1.0, -1.0, 1.0, -1.0], 100), np.repeat([0, 1], 200)
    eta = 1 / (1 + np.exp(-2 * (x - 0.2 * task)))
    c, coupling = 1e8 * np.where(y > 0, eta, 1 - eta), Coupling.shared(np.full(2, 0.5), 1.0)
    solution = solve(
        Problem(x[:, None], y, task, c, np.ones(400), Gaussian(2.0), coupling, loss, task_kernel), tol=1e-4
    )
    assert solution.gap <= 1e-4
    np.testing.assert_allclose(
        solution.functions.at(x[:, None], task), 2 * eta - 1 if loss is SQUARED else np.log(eta / (1 - eta)), atol=1e-3
    )


def test_what_a_solver_cannot_take_is_refused_with_the_reason():
    problem, _ = make_problem(SQUARED, "rbf", "constant")
    with pytest.raises(ValueError, match="squared loss; use 'auto'"):
        solve(problem, "cvxopt")
    with pytest.raises(ValueError, match="task_kernel needs"):
        solve(replace(problem, coupling=Coupling.independent(np.ones(3))))
    for function, reason in [
        (cdist, "semi-definite"),
        (lambda X, Z: 1.0, "shape"),
        (lambda X, Z: np.nan * X @ Z.T, "NaN"),
    ]:
        with pytest.raises(ValueError, match=reason):
            solve(replace(problem, kernel=make_kernel(function)))
    with pytest.raises(ValueError, match="'rbf', 'linear'"):
        make_kernel("poly")
    with pytest.raises(ValueError, match="'hinge', 'logistic'"):
        get_loss("huber")


def test_the_older_spelling_of_a_kernel_makes_the_same_object():
    assert make_kernel("rbf", 2.0, 1.0) == Gaussian(2.0, 1.0)
    assert pickle.loads(pickle.dumps(make_kernel("linear", constant=1.0))) == Linear(1.0)
