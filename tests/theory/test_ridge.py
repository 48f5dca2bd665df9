"""Smooth losses and two kernels: Lemma 2, the population curve and the predicted curve, against independent values."""

import numpy as np
import pytest
from helpers import REFERENCE_P, family, small_study
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import expit, factorial
from sklearn.gaussian_process.kernels import Matern

from mtlsim import MultiTaskLogistic, MultiTaskRidge, PooledRidge, SingleTaskRidge
from mtlsim.losses import LOSSES
from mtlsim.theory.population import minimise_population
from mtlsim.theory.population_curve import PopulationProblem

# D, the population curve and the predicted curve of the sine family, from 200 Gauss–Legendre nodes in a Taylor basis.
SINE = {
    10**2: (0.01647, 0.0017843, 0.045137),
    10**3: (0.0019805, 1.0629e-4, 0.0055324),
    10**4: (2.1952e-4, 9.4478e-6, 6.7304e-4),
    10**6: (2.4879e-6, 5.2364e-8, 8.9281e-6),
    10**8: (2.6415e-8, 2.2814e-10, 1.0910e-7),
}
P = np.array([0.5, 0.3, 0.2])
W = np.array([[1.0, -2, 0, 0.5], [1, 0, 3, 0], [0.2, 0, 0, 0.5]])
LINEAR = {"kind": "linear", "link": "identity", "noise": 0.5, "intercept": "0.5 * t", "weights": W.tolist()}
EQ5 = 1 / 0.4 + np.diag(1 / (0.7 * P))


def curves(built, p, n, learner):
    problem = PopulationProblem(built, p, n, learner)
    return problem.risk().value, problem.ridge.predicted_risk(n).value


def curves_by_eigenvalues(G, mean, n, noise_variance):
    """Both curves from the whole operator, in orthonormal coordinates."""
    e, vectors = np.linalg.eigh(G)
    e, v = np.maximum(e, 0), vectors.T @ mean
    kappa = brentq(lambda k: np.sum(e / (e + k)) + 1 / k - n, 1e-12, 1e6, xtol=1e-15)
    g = np.sum((e / (e + kappa)) ** 2) / n
    return np.sum((v / (n * e + 1)) ** 2), (np.sum((kappa * v / (e + kappa)) ** 2) + g * noise_variance) / (1 - g)


@pytest.mark.slow
@pytest.mark.parametrize("n", SINE)
def test_reference_values_of_the_sine_family(n):
    built = family("sine")
    population = minimise_population(built, REFERENCE_P, n, MultiTaskRidge())
    assert (population.D, *curves(built, REFERENCE_P, n, MultiTaskRidge())) == pytest.approx(SINE[n], rel=3e-4)
    assert population.converged


@pytest.mark.parametrize(("n", "D"), [(10**2, 0.060745), (10**4, 0.0014643), (10**6, 2.1616e-5), (10**8, 2.7964e-7)])
def test_reference_regularization_errors_under_the_logistic_loss(n, D):
    population = minimise_population(family("logistic"), REFERENCE_P, n, MultiTaskLogistic())
    assert abs(population.D / D - 1) < 2e-4
    assert population.converged


@pytest.mark.parametrize(
    "cov", [[4, 1, 1, 0.1], "0.5^abs(i - j)", "(0.2 + 0.3 * t)^abs(i - j)", "(i == j) * (1 + t * i)"]
)
@pytest.mark.parametrize(
    ("learner", "slopes", "intercepts"),
    [
        (MultiTaskRidge(0.7, 0.4, "linear", constant=2), EQ5, 2 * EQ5),
        (SingleTaskRidge(0.7, 0.4, "linear"), np.diag(EQ5.diagonal()), 0 * EQ5),
        (PooledRidge(0.7, 0.4, "linear", constant=1), 0 * EQ5 + 2.5, 0 * EQ5 + 2.5),
        (MultiTaskRidge(0.7, 0.4, "linear", task_kernel="constant"), 0 * EQ5 + 2.5, np.diag(1 / (0.7 * P))),
    ],
)
def test_linear_curves_agree_with_the_whole_operator(cov, learner, slopes, intercepts):
    built = family(LINEAR | {"cov": cov})
    roots = [np.diag(task.root) if task.root.ndim == 1 else task.root for task in built.tasks]
    to_coordinates = block_diag(*(np.sqrt(p) * block_diag(root.T, 1) for p, root in zip(P, roots, strict=True)))
    prior = np.kron(slopes, np.diag([1, 1, 1, 1, 0])) + np.kron(intercepts, np.diag([0, 0, 0, 0, 1]))
    mean = to_coordinates @ np.column_stack([W, [0, 0.5, 1]]).ravel()
    expected = curves_by_eigenvalues(to_coordinates @ prior @ to_coordinates.T, mean, 60, 0.25)
    assert curves(built, P, 60, learner) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("options", [{"coupling": "eq7"}, {"task_kernel": "linear"}, {"kernel": Matern(nu=2.5)}])
@pytest.mark.slow
def test_the_population_curve_is_the_risk_of_the_estimator_on_a_fine_grid(options):
    built, learner = family("sine"), MultiTaskRidge(**options)
    x = np.linspace(-1, 1, 401)[1::2]
    X, task = np.tile(x, 4)[:, None], np.repeat(np.arange(4), len(x))
    mean, mass = np.sin(3 * (X[:, 0] - 0.1 * task)), REFERENCE_P[task] / len(x)
    f = learner.fit(X, mean, task, 100 * mass).predict(X, task)
    assert curves(built, REFERENCE_P, 100, learner)[0] == pytest.approx(mass @ (f - mean) ** 2, rel=2e-3)


def test_a_tiny_penalty_predicts_nearly_the_risk_of_least_squares_in_many_dimensions():
    spec = {
        "kind": "linear",
        "link": "identity",
        "noise": 2,
        "dim": 500,
        "weights": {"rule": "independent", "count": 1},
    }
    predicted = curves(family(spec), np.ones(1), 2000, PooledRidge(lambda2=1e-6, kernel="linear"))[1]
    assert predicted == pytest.approx(4 * 500 / (2000 - 500 - 1), rel=1e-3)


def test_no_curve_is_predicted_where_its_assumptions_plainly_fail():
    spec = {"kind": "linear", "link": "identity", "dim": 50, "weights": {"rule": "independent", "count": 2}}
    learner = SingleTaskRidge(kernel="linear")
    assert np.isnan(curves(family(spec), np.array([0.98, 0.02]), 1000, learner)[1])  # 20 points for 50 weights
    assert np.isnan(curves(family(spec), np.array([0.5, 0.5]), 100, SingleTaskRidge(1e-4, kernel="linear"))[1])
    population, predicted = curves(family(spec | {"noise": "1 + abs(x1)"}), np.array([0.5, 0.5]), 1000, learner)
    assert population > 0
    assert np.isnan(predicted)


def test_labels_have_a_population_curve_in_any_dimension_under_the_squared_loss():
    # Pooling two half-spaces at right angles gives 0.7 w_1 + 0.3 w_2, whatever the penalty.
    built, p = family({"kind": "linear", "weights": np.eye(2, 300).tolist()}), np.array([0.7, 0.3])
    angle = np.arctan(0.3 / 0.7)
    found = PopulationProblem(built, p, 1000, PooledRidge(kernel="linear")).risk()
    assert found.value == pytest.approx(p @ [angle, np.pi / 2 - angle] / np.pi, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        ["loss=logistic"],
        ["loss=squared", "coupling=eq7"],
        ["task_kernel=constant"],
        ["loss=logistic", "task_kernel=linear", "kernel.gamma=scale"],
        ["family=sine"],
        ["family=sine", "task_kernel=constant", "frequencies=dirichlet", "frequencies.alpha=0.05"],
        ["family=regression_centre", "kernel.name=linear"],
    ],
)
def test_the_identity_holds_under_every_loss_and_with_two_kernels(overrides):
    study = small_study(overrides, "learners=[multitask]", "sweep.n=[200]", "sweep.replicates=1")
    row = study.runs.iloc[0]
    total = row.sample_error + row.regularization_error + row.frequency_error - row.optimization_gain - row.fit_penalty
    assert row.excess_loss == pytest.approx(total, abs=1e-12)
    assert (row.status, row.violations) == ("ok", "")
    assert row.optimization_gain > 0
    # The identity holds for any penalty and any E*, so these are checked against the solver and a test set.
    replay = study.replay("multitask", 200, 0)
    loss, functions, sample = LOSSES[replay.model.loss], replay.model.functions_for(len(study.tasks)), replay.sample
    training_loss = loss.value(sample.y, functions.at(sample.X, sample.task)).mean()
    assert row.fit_penalty == pytest.approx(row.objective / 200 - training_loss, rel=1e-4)
    tasks = next(iter(study.header.settings.values())).build().tasks
    draws = [task.sample(20_000, np.random.default_rng(t)) for t, task in enumerate(tasks)]
    test_loss = sample.p @ [loss.value(y, functions(X, t)).mean() for t, (X, y) in enumerate(draws)]
    assert row.sample_error_fit + training_loss == pytest.approx(test_loss, rel=0.04)


@pytest.mark.slow
def test_a_regression_study_carries_both_curves_and_the_floor_to_its_outlook():
    request = ["family=sine", "learners=[multitask,small]", "sweep.n=[25,50,100]", "sweep.replicates=1"]
    small = {"estimator": "multitask", "params": {"task_kernel": "constant"}}
    study = small_study(request, "sweep.outlook=1e6", "decomposition=false", learner={"small": small})
    outlook = study.outlook.set_index(["learner", "n"])
    found = outlook.loc[("multitask", 10**6), ["population_excess_risk", "predicted_excess_risk"]]
    assert found.tolist() == pytest.approx(SINE[10**6][1:], rel=3e-4)
    found = outlook.loc[("small", 10**6), ["population_excess_risk", "predicted_excess_risk", "excess_risk_floor"]]
    assert found.tolist() == pytest.approx([0.041737] * 3, rel=2e-4)
    assert outlook.loc["multitask", "excess_risk_floor"].isna().all()


@pytest.mark.parametrize("learner", [MultiTaskLogistic(), MultiTaskRidge()])
def test_d_at_ten_billion_agrees_with_newton_s_method_in_a_taylor_basis(learner):
    n, loss, powers = 10**10, LOSSES[learner.loss], np.arange(45)
    x, weights = np.polynomial.legendre.leggauss(100)
    basis = np.exp(-2 * x[:, None] ** 2) * (2 * x[:, None]) ** powers / np.sqrt(factorial(powers))
    features = np.kron(np.linalg.cholesky(1 + np.diag(1 / REFERENCE_P)), basis)
    mass, eta = np.kron(REFERENCE_P, weights / 2), expit(4 * (x - 0.1 * np.arange(4)[:, None])).ravel()
    w = np.zeros(features.shape[1])
    for _ in range(12):
        f = features @ w
        slope = eta * loss.derivative(1, f) + (1 - eta) * loss.derivative(-1, f)
        hessian = features.T * (mass * loss.curvature(1, f)) @ features + 2 / n * np.eye(len(w))
        w -= np.linalg.solve(hessian, features.T @ (mass * slope) + 2 / n * w)
    expected = mass @ loss.excess(eta, features @ w) + w @ w / n
    assert abs(minimise_population(family("logistic"), REFERENCE_P, n, learner).D / expected - 1) < 2e-3
