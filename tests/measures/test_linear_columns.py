"""What is measured of linear predictors of linear tasks, against their weights and plain Monte Carlo."""

import pkgutil
from itertools import pairwise

import numpy as np
import pytest
from helpers import family, small_study, write
from scipy.integrate import quad
from scipy.linalg import subspace_angles
from scipy.stats import norm

from mtlsim.losses import LOSSES
from mtlsim.measures.risk import KNOWN_LINEAR
from mtlsim.theory.linear import Coefficients, checked_coefficients, linear_differences, linear_risks, subspace_error

W = np.array([[1.0, -2, 0, 0], [1, 0, 3, 0], [0, 0, 0, 0.5]])
COV = 0.5 ** np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
REGRESSION = {"kind": "linear", "link": "identity", "noise": 0.5, "cov": "0.5^abs(i - j)", "weights": W.tolist()}
LABELS = {"kind": "linear", "link": "logistic", "label_noise": 0.1, "cov": COV.tolist(), "weights": W.tolist()}
ONE_CELL = ["sweep.n=[150]", "sweep.replicates=1"]
LEARNERS = """
import numpy as np
from sklearn.linear_model import LinearRegression

class Hidden:
    def fit(self, X, y):
        self.inner = LinearRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.inner.predict(X)

class Clipped(LinearRegression):
    def predict(self, X):
        return np.clip(super().predict(X), -1, 1)

def parameter_error(cell):
    return 7.0
"""


def outside(estimator, fit="per_task", **params):
    return {"estimator": estimator, "fit": fit, "params": params}


@pytest.mark.slow
def test_an_outside_regressor_s_risks_errors_and_support_follow_from_its_weights():
    learner = {"lasso": outside("sklearn.linear_model.Lasso", alpha=0.4)}
    study = small_study(ONE_CELL, "learners=[lasso]", learner=learner, family=REGRESSION, target=[1, 2])
    models, row, p = study.replay("lasso", 150, 0).model, study.runs.iloc[0], study.tasks.p.to_numpy()
    V, b = np.array([model.coef_ for model in models]), np.array([model.intercept_ for model in models])
    risks, errors = np.diag((V - W) @ COV @ (V - W).T) + b**2, np.linalg.norm(V - W, axis=1)
    by_task = {
        "excess_risk": risks,
        "excess_loss": risks,
        "parameter_error": errors,
        "support_recovered": ((V != 0) == (W != 0)).all(axis=1),
        "support_true_positive_rate": (V * W != 0).sum(axis=1) / (W != 0).sum(axis=1),
        "support_false_discovery_rate": ((V != 0) & (W == 0)).sum(axis=1) / np.maximum((V != 0).sum(axis=1), 1),
    }
    for name, expected in by_task.items():
        np.testing.assert_allclose(study.tasks[name], expected, err_msg=name)
        assert row[name] == pytest.approx(p @ expected)
    assert (row.worst_task_parameter_error, row.target_parameter_error) == pytest.approx(
        (errors.max(), errors[1:].mean())
    )
    assert row.bayes_risk == pytest.approx(0.25)
    assert np.isnan(row.excess_hinge)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("path", sorted(KNOWN_LINEAR))
def test_the_estimators_that_are_not_probed_predict_with_their_coefficients(path):
    rng = np.random.default_rng(0)
    X, far = rng.normal(size=(60, 3)), 100 * rng.normal(size=(50, 3))
    model = pkgutil.resolve_name(path)().fit(5 * X, np.sign(X[:, 0] + rng.normal(0.5, 1, 60)))
    values = getattr(model, "decision_function", model.predict)(far)
    assert model.coef_.any()
    np.testing.assert_allclose(values, far @ np.ravel(model.coef_) + model.intercept_)


@pytest.mark.slow
def test_a_learner_is_linear_by_its_predictions_and_not_by_its_attributes():
    write("conf/linear_learners.py", LEARNERS)
    learner = {name: outside(f"linear_learners.{name.title()}") for name in ("hidden", "clipped")}
    learner["plain"] = outside("sklearn.linear_model.LinearRegression")
    study = small_study(ONE_CELL, learners=list(learner), learner=learner, family=REGRESSION, config_dir="conf")
    rows = study.runs.set_index("learner")[["excess_risk", "parameter_error", "excess_risk_integration_error"]]
    np.testing.assert_allclose(rows.loc["hidden"], rows.loc["plain"])
    X = np.random.default_rng(0).multivariate_normal(np.zeros(4), COV, 200_000)
    risks = [
        np.mean((f.predict(X) - X @ w) ** 2) for f, w in zip(study.replay("clipped", 150, 0).model, W, strict=True)
    ]
    assert rows.excess_risk["clipped"] == pytest.approx(study.tasks.p[:3] @ risks, rel=0.02)
    assert np.isnan(rows.parameter_error["clipped"])


def test_a_constant_is_linear_but_a_far_leaf_or_a_bend_off_the_axes_is_not():
    built = family(REGRESSION)
    assert checked_coefficients(built, [lambda X: np.full(len(X), 2.0)] * 3).intercepts.tolist() == [2, 2, 2]
    assert checked_coefficients(built, [lambda X: 1.0 * (X[:, 2] > 6)] * 3) is None
    assert checked_coefficients(built, [lambda X: X[:, 0] * (1 + X[:, 1] ** 2)] * 3) is None


@pytest.mark.slow
def test_without_risks_only_what_needs_no_integral_is_measured():
    learner = {"ols": outside("sklearn.linear_model.LinearRegression")}
    runs = small_study(ONE_CELL, "learners=[ols]", "risks=false", learner=learner, family=REGRESSION).runs
    assert runs.parameter_error.notna().all()
    assert not {"excess_risk", "excess_loss", "bayes_risk", "pooling_floor"} & set(runs.dropna(axis=1))


@pytest.mark.slow
def test_a_user_s_measure_keeps_a_name_that_became_built_in():
    write("conf/linear_learners.py", LEARNERS)
    request = [*ONE_CELL, "learners=[ols]", "measures.parameter_error=linear_learners.parameter_error"]
    learner = {"ols": outside("sklearn.linear_model.LinearRegression")}
    study = small_study(request, learner=learner, family=REGRESSION, config_dir="conf")
    assert study.runs.parameter_error.tolist() == [7]
    assert "parameter_error" not in study.tasks


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_exact_risks_on_labels_agree_with_monte_carlo(loss):
    built, rng = family(LABELS), np.random.default_rng(0)
    fit = Coefficients(np.array([[0.3], [1], [4]]) * (W + rng.normal(size=W.shape)), np.array([0.2, 0, -1]))
    risks, losses = linear_risks(built, fit, loss)
    X = rng.multivariate_normal(np.zeros(4), COV, 200_000)
    for t, task in enumerate(built.tasks):
        f, eta = X @ fit.weights[t] + fit.intercepts[t], task.posterior(X)
        assert risks[t] == pytest.approx(np.mean(np.abs(2 * eta - 1) * ((f >= 0) != (eta >= 0.5))), abs=2e-3)
        assert losses[t] == pytest.approx(loss.excess(eta, f).mean(), rel=0.015)


@pytest.mark.parametrize("length", [0.01, 1, 7, 60, 500])
def test_the_logistic_loss_of_a_steep_predictor_agrees_with_adaptive_quadrature(length):
    built = family({"kind": "linear", "link": "sign", "label_noise": 0.1, "weights": [[1.0]]})
    _, (found,) = linear_risks(built, Coefficients(np.array([[length]]), np.array([0.3])), LOSSES["logistic"])

    def excess(x):
        eta, f = (0.9 if x > 0 else 0.1), length * x + 0.3
        least = -0.9 * np.log(0.9) - 0.1 * np.log(0.1)
        return norm.pdf(x) * (eta * np.logaddexp(0, -f) + (1 - eta) * np.logaddexp(0, f) - least)

    edges = np.unique(np.clip([-9, 0, 9, *np.array([-30, -3, 3, 30]) / length], -9, 9))
    assert found == pytest.approx(sum(quad(excess, *ends, epsabs=1e-13)[0] for ends in pairwise(edges)), abs=1e-9)


@pytest.mark.slow
def test_differences_between_linear_fits_agree_with_monte_carlo():
    built, rng = family(LABELS), np.random.default_rng(1)
    X = rng.multivariate_normal(np.zeros(4), COV, 200_000)
    others = [W + 0.5 * rng.normal(size=W.shape), W, -W, 0 * W]
    for V, (b, c) in ((V, pair) for V in others for pair in ((0, 0), (0.5, -1), (0, 1))):
        found = linear_differences(built, Coefficients(W, np.full(3, b)), Coefficients(V, np.full(3, c)))
        f, g = X @ W.T + b, X @ V.T + c
        expected = np.mean([(f >= 0) != (g >= 0), (f - g) ** 2, (f.clip(-1, 1) - g.clip(-1, 1)) ** 2], axis=1)
        np.testing.assert_allclose(found, expected, rtol=0.015, atol=3e-3)


@pytest.mark.parametrize("noise", [1e-9, 0.1, 10])
def test_the_subspace_error_is_the_sine_of_the_largest_principal_angle(noise):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(12, 3))).Q
    learned = rng.normal(size=(40, 3)) @ basis.T + noise * rng.normal(size=(40, 12))
    leading = np.linalg.svd(learned).Vh[:3].T
    assert subspace_error(basis, learned) == pytest.approx(np.sin(subspace_angles(basis, leading).max()), rel=1e-4)
    assert subspace_error(basis, np.tile(basis[:, 0], (40, 1))) == 1


def test_a_clipped_function_is_not_linear_on_correlated_features_or_on_a_wider_task():
    w = np.full(30, 30**-0.5)
    correlated = family(REGRESSION | {"cov": "0.9^abs(i - j)", "weights": [w.tolist()]})
    assert checked_coefficients(correlated, [lambda X: np.clip(X @ w, -4, 4)]) is None
    widening = family(REGRESSION | {"cov": "1 + 1e4 * t", "weights": [w.tolist()] * 2})
    declared = Coefficients(np.array([w, w]), np.zeros(2))
    assert checked_coefficients(widening, [lambda X: np.clip(X @ w, -50, 50)] * 2, declared) is None
    np.testing.assert_allclose(checked_coefficients(widening, [lambda X: X @ w] * 2).weights, [w, w])
