import numpy as np
import pytest
from helpers import REFERENCE_P, family
from scipy import integrate, stats

from mtlsim.config.files import ConfigFiles
from mtlsim.families.integration import error, integration_rule, value
from mtlsim.theory.risks import bayes_disagreement

SHIFTS = np.array([0, 0.1, 0.2, 0.3])
MARGINALS = {
    "kind": "posterior",
    "marginal": {"kind": "beta", "a": [0.5, 3], "b": "k", "low": -1},
    "eta": "sigmoid(3 * x1 - x2)",
    "support": "x1 + x2 > -1 & x1 < 0.9",
    "tasks": [
        {"k": 2, "label_noise": 0.2},
        {"k": 1, "marginal": {"kind": "normal", "mean": [0.3, 0], "cov": [[0.5, 0.3], [0.3, 0.4]]}},
    ],
}
FAR_APART = {
    "kind": "gaussian_mixture",
    "prior": 0.3,
    "positive": {"means": [[0, 0], [30, 0]], "cov": [[[0.02, 0], [0, 0.01]], [[1, 0.5], [0.5, 1]]], "weights": [3, 1]},
    "negative": {"means": [[0.1, 0]], "cov": [0.01, 0.03]},
    "tasks": [{"rotate": 40, "shift": [1, 2], "label_noise": 0.1}],
}


def tsybakov_risk(shift):
    lean = sum((2 / 3) * min(side, 1) ** 1.5 + max(side - 1, 0) for side in (1 - shift, 1 + shift)) / 2
    return (1 - lean) / 2


def shifted_risk(centre):
    def integrand(x):
        return (1 - 0.8 * abs(np.sin(3 * x))) / 2 * stats.norm.pdf(x, centre, 0.4)

    return integrate.quad(integrand, -4, 4, points=np.pi / 3 * np.arange(-3, 4))[0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "risk"), [("logistic", 0.167993), ("massart", 0.1), ("margin", 0)])
def test_reference_bayes_risks(name, risk):
    assert REFERENCE_P @ family(name).bayes_risks == pytest.approx(risk, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "risks", "tolerance"),
    [
        ("tsybakov", [tsybakov_risk(shift) for shift in SHIFTS], 1e-7),
        ("covariate_shift", [shifted_risk(centre) for centre in (-0.6, -0.2, 0.2, 0.6)], 1e-7),
        ("checkerboard", 0.1, 1e-9),
        *((name, 0.05, 1e-9) for name in ("hyperplanes", "chain", "clusters", "outlier")),
        ("twonorm", stats.norm.cdf(-2), 1.5e-3),
        ("threenorm", 0.105, 3e-3),
    ],
)
def test_bayes_risks_match_closed_forms_and_published_values(name, risks, tolerance):
    np.testing.assert_allclose(family(name).bayes_risks, risks, atol=tolerance)


def test_circles_match_adaptive_quadrature():
    def integrand(x2, x1):
        return 1 / (1 + np.exp(8 * abs(0.6 - np.hypot(x1, x2))))

    exact = integrate.dblquad(integrand, 0, 1, 0, 1, epsabs=1e-6)[0]
    assert family("circles").bayes_risks[0] == pytest.approx(exact, abs=3e-5)


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_two_gaussians_have_their_closed_form_risk_within_the_stated_error(dim):
    rng = np.random.default_rng(dim)
    root, mean = rng.normal(size=(dim, dim)) + 3 * np.eye(dim), 2 * rng.normal(size=dim)
    cov = root @ root.T
    classes = {
        name: {"means": [(sign * mean).tolist()], "cov": cov.tolist()}
        for name, sign in (("positive", 1), ("negative", -1))
    }
    built = family({"kind": "gaussian_mixture", **classes, "tasks": [{"shift": 1, "rotate": 25 * (dim > 1)}]})
    exact = stats.norm.cdf(-np.sqrt(mean @ np.linalg.solve(cov, mean)))
    assert abs(built.bayes_risks[0] - exact) <= 2 * built.bayes_errors[0] + 1e-7
    assert built.bayes_errors[0] < (2e-3 if dim > 2 else 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*ConfigFiles().choices("family"), MARGINALS, FAR_APART])
def test_each_sampler_agrees_with_its_mean_and_its_rule(spec):
    built = family(spec)
    for t in {0, len(built) - 1}:
        task, rule = built.tasks[t], integration_rule(built.tasks[t], 1.0, t)
        X, y = task.sample(40_000, np.random.default_rng(t))
        mean, rule_mean = task.mean(X), 2 * rule.eta - 1 if task.outcome.has_classes else rule.eta
        assert task.inside(X).all()
        for feature in (lambda X: np.ones(len(X)), lambda X: np.tanh(X[:, 0]), lambda X: np.cos(2 * X.sum(axis=1))):
            for weight in (feature(X), feature(X) * mean):
                residual = (y - mean) * weight
                assert abs(residual.mean()) <= 4.5 * stats.sem(residual) + 1e-12
            parts = np.bincount(rule.part, rule.weights * feature(rule.points) * rule_mean)
            assert abs(np.mean(y * feature(X)) - value(parts)) <= 4.5 * stats.sem(y * feature(X)) + 2 * error(parts)


def test_marginals_follow_scipy():
    spec = MARGINALS | {"support": None}
    beta, normal = (task.sample(20_000, np.random.default_rng(0))[0] for task in family(spec).tasks)
    assert stats.kstest(beta[:, 0], stats.beta(0.5, 2, -1, 2).cdf).pvalue > 0.001
    np.testing.assert_allclose(np.cov(normal.T), [[0.5, 0.3], [0.3, 0.4]], atol=0.02)


def test_rotation_is_anticlockwise_in_degrees_and_comes_before_the_shift():
    spec = {"kind": "gaussian_mixture", "tasks": [{"rotate": 90, "shift": [5, 0]}]}
    task = family(
        spec | {"positive": {"means": [[1, 0]], "cov": 0.01}, "negative": {"means": [[0, 0]], "cov": 0.01}}
    ).tasks[0]
    X, y = task.sample(2000, np.random.default_rng(0))
    assert X[y > 0].mean(axis=0) == pytest.approx([5, 1], abs=0.02)


def test_disagreement_is_the_mass_between_thresholds():
    expected = np.abs(SHIFTS[:, None] - SHIFTS) / 2
    np.testing.assert_allclose(bayes_disagreement(family("logistic"), 4), expected, atol=1e-7)


def shifts(tasks):
    spec = {"kind": "posterior", "marginal": {"kind": "normal"}, "eta": "x1 > shift", "tasks": tasks}
    return np.array([task.parameters["shift"] for task in family(spec).tasks])


def test_task_rules():
    spaced = {"rule": "spaced", "count": 3, "first": {"shift": 1}}
    assert shifts(spaced | {"last": {"shift": 2}, "outliers": [{"shift": 9}]}).tolist() == [1, 1.5, 2, 9]
    assert shifts(spaced | {"step": {"shift": 2}}).tolist() == [1, 3, 5]
    assert shifts(spaced | {"count": 1, "last": {"shift": 2}}).tolist() == [1]
    around = {"rule": "prototype", "count": 300, "prototype": {"shift": 2}, "spread": 0.5}
    drawn = shifts(around)
    assert (drawn.mean(), drawn.std()) == pytest.approx((2, 0.5), abs=0.08)
    assert (shifts(around | {"count": 5}) == drawn[:5]).all()
    clusters = {"rule": "clusters", "count": 4, "centres": [{"shift": -1}, {"shift": 1}], "spread": {"shift": 0.01}}
    assert shifts(clusters) == pytest.approx([-1, 1, -1, 1], abs=0.05)
