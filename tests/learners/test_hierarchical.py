"""The hierarchical models, against dense Gaussian algebra, the analysis of variance and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from calibration.heterogeneity import falsely_different
from mtlsim import UnseenTaskWarning
from mtlsim.learners.hierarchical import HierarchicalClassifier, HierarchicalRegressor


def grouped(rows, tasks, seed=0, level=1.0, slope=0.5, wave=1.0):
    """Features, each row's true mean, its task, and a generator for the noise."""
    rng = np.random.default_rng(seed)
    X, task = rng.normal(size=(rows, 2)), np.arange(rows) % tasks
    levels, slopes = rng.normal(size=(2, tasks))
    return X, wave * np.sin(2 * X[:, 0]) + (1 + slope * slopes[task]) * X[:, 1] + level * levels[task], task, rng


def test_random_intercepts_match_the_analysis_of_variance():
    """In a balanced one-way layout, REML has this closed form."""
    rng = np.random.default_rng(0)
    y = 50 + 3 * rng.normal(size=(15, 1)) + 2 * rng.normal(size=(15, 8))
    model = HierarchicalRegressor(shared=[], own=["constant"], tol=1e-6)
    model.fit(np.ones((120, 1)), y.ravel(), np.arange(120) // 8)
    noise = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - noise / 8
    assert model.variances_ == pytest.approx({"own_constant": between, "noise": noise}, rel=2e-3)
    shrunk = between / (between + noise / 8) * (y.mean(axis=1) - y.mean())
    np.testing.assert_allclose(model.effects_["estimate"], shrunk, atol=2e-3)


def test_variances_and_predictions_match_a_dense_gaussian_process():
    X, mean, task, rng = grouped(120, 8)
    y = mean + 0.5 * rng.normal(size=120)
    model = HierarchicalRegressor(own_features=4, tol=1e-5).fit(X[:90], y[:90], task[:90])
    prior, parts = model.posterior_.prior, []
    for widths, mask in ((prior.shared_widths, 1), (prior.own_widths, task[:, None] == task)):
        for part, width in widths.items():
            (features,) = model.basis_.features(X, {part: width})
            parts.append(features @ features.T * mask)
    parts = np.array([*parts[1:], np.eye(120)])

    def covariance(variances):
        return 1e6 + np.tensordot(variances, parts, 1)

    def deviance(log_variances):
        C = covariance(np.exp(log_variances))[:90, :90]
        return np.linalg.slogdet(C)[1] + y[:90] @ np.linalg.solve(C, y[:90])

    learned = np.array([*model.variances_.values()])
    assert deviance(np.log(learned)) <= minimize(deviance, np.zeros(6), method="Powell").fun + 1e-3
    C = covariance(learned)
    gain = np.linalg.solve(C[:90, :90], C[:90, 90:]).T
    predicted, std = model.predict(X[90:], task[90:], return_std=True)
    np.testing.assert_allclose(predicted, gain @ y[:90], atol=1e-4)
    variance = np.diag(C[90:, 90:] - gain @ C[:90, 90:])
    np.testing.assert_allclose(std**2, variance * model._noise.ratio[task[90:]], rtol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_mode_is_that_of_a_penalised_logistic_regression(classes):
    X, mean, task, rng = grouped(300, 6)
    y = np.digitize(mean + rng.logistic(size=300), [-0.5, 1][: classes - 1])
    model = HierarchicalClassifier(["linear"], ["constant"], tol=1e-10).fit(X, y, task)
    linear, variances = model.basis_.features(X, {"linear": 2})[0], model.variances_
    features = np.hstack(
        [linear * variances["shared_linear"] ** 0.5, np.eye(6)[task] * variances["own_constant"] ** 0.5]
    )
    peer = LogisticRegression(C=1, tol=1e-10, max_iter=1000).fit(features, y)
    np.testing.assert_allclose(model._latent(X, task, False)[0].squeeze(), peer.decision_function(features), atol=1e-3)


@pytest.mark.slow
def test_intervals_cover_known_and_new_tasks():
    covered = []
    for seed in range(8):
        X, mean, task, rng = grouped(3000, 60, seed)
        y, train = mean + 0.7 * rng.normal(size=3000), (np.arange(3000) < 900) & (task < 30)
        model = HierarchicalRegressor().fit(X[train], y[train], task[train])
        with pytest.warns(UnseenTaskWarning):
            low, high = model.predict_interval(X[900:], task[900:]).T
        inside, known = (low < y[900:]) & (y[900:] < high), task[900:] < 30
        covered.append([inside[known].mean(), inside[~known].mean()])
        assert (high - low)[~known].mean() > 1.2 * (high - low)[known].mean()
    assert np.mean(covered, axis=0) == pytest.approx([0.9, 0.9], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_approach_the_true_ones(classes):
    X, mean, task, rng = grouped(6400, 10)
    truth = softmax(np.column_stack([mean, -mean, X[:, 0]])[:, :classes], axis=1)
    y = np.array(["a", "b", "c"])[(rng.random((6400, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    few, many = (
        np.abs(HierarchicalClassifier().fit(X[:n], y[:n], task[:n]).predict_proba(X, task) - truth).mean()
        for n in (400, 6400)
    )
    assert many < few / 2  # a quarter, if the model had finitely many weights


def test_heterogeneity_names_the_terms_that_differ_in_the_users_units():
    X, mean, task, rng = grouped(1500, 30)
    frame = pd.DataFrame({"age": X[:, 0], "site": [f"s{t:02}" for t in task], "dose": 100 * X[:, 1]})
    model = HierarchicalRegressor(task_column="site").fit(frame, 10 * (mean + 0.5 * rng.normal(size=1500)))
    found = model.heterogeneity().query("differs").set_index("term")["spread"]
    assert found.to_dict() == pytest.approx({"level": 10, "dose": 0.05}, rel=0.3)
    assert set(model.effects_["task"]) == set(frame["site"])


@pytest.mark.parametrize("kind", ["skewed", "unequal", "shifted", "classes"])
def test_identical_tasks_are_rarely_said_to_differ(kind):
    assert falsely_different(kind, tasks=20, rows=8, tables=40) <= 5 / 40  # more would refute 5%


def test_a_slope_that_differs_does_not_implicate_a_correlated_feature_or_the_order_of_the_rows():
    X, mean, task, rng = grouped(1200, 30, slope=1)
    y = mean + 0.5 * rng.normal(size=1200)
    X, order = np.column_stack([X, X[:, 1] + rng.normal(size=1200), rng.random(1200) < 0.3]), np.argsort(y)
    found = HierarchicalRegressor().fit(X[order], y[order], task[order]).heterogeneity()
    assert found.query("differs")["term"].tolist() == ["level", "x1"]


def test_a_few_tasks_far_apart_differ_and_leave_the_noise_as_it_is():
    X, mean, task, rng = grouped(600, 6, level=1e4, slope=0, wave=0)
    model = HierarchicalRegressor().fit(X, mean + rng.normal(size=600), task)
    assert model.variances_["noise"] == pytest.approx(1, abs=0.15)
    assert model.heterogeneity().query("differs")["term"].tolist() == ["level"]


def test_intervals_cover_in_each_task_however_unequal_the_noise():
    X, mean, task, rng = grouped(8000, 20)
    y = mean + np.geomspace(0.3, 10, 20)[task] * rng.normal(size=8000)
    model = HierarchicalRegressor().fit(X[:2000], y[:2000], task[:2000])
    low, high = model.predict_interval(X[2000:], task[2000:]).T
    covered = np.bincount(task[2000:], (low < y[2000:]) & (y[2000:] < high)) / 300
    assert covered.min() > 0.8 and covered.max() < 0.98


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_separable_classes_are_fitted_without_a_warning(seed):
    X, _, task, _ = grouped(60, 4, seed)
    assert HierarchicalClassifier().fit(X[:, :1], X[:, 0] > 0, task).score(X[:, :1], X[:, 0] > 0, task) > 0.95


def test_the_fit_does_not_depend_on_units():
    X, mean, task, rng = grouped(200, 5)
    y = mean + rng.normal(size=200)
    plain = HierarchicalRegressor().fit(X, y, task).predict(X, task)
    scaled = X * [1e6, 1e-4] + 7
    np.testing.assert_allclose(
        HierarchicalRegressor().fit(scaled, 1e3 * y, task).predict(scaled, task), 1e3 * plain, atol=0.1
    )


def test_bad_parts_and_tables_that_are_too_wide_are_refused():
    with pytest.raises(ValueError, match="'own' parameter"):
        HierarchicalRegressor(own="linear").fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="GB"):
        HierarchicalRegressor().fit(np.zeros((400, 2000)), np.zeros(400), np.arange(400) // 2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [HierarchicalRegressor, HierarchicalClassifier])
def test_scikit_learn_checks(kind):
    check_estimator(kind(), on_skip=None)
