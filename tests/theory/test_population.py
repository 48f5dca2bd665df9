"""Population curves and floors, against published values, closed forms and adaptive quadrature."""

import numpy as np
import pytest
from helpers import REFERENCE_P, dense_optimum, family, small_study, write
from scipy import integrate, optimize, special, stats
from sklearn.metrics.pairwise import rbf_kernel

from mtlsim import CurriculumSVC, MultiTaskSVC, SingleTaskSVC
from mtlsim.theory.floors import pooling_floor
from mtlsim.theory.population_curve import Computed, PopulationProblem

LINE = {"kind": "posterior", "marginal": {"kind": "uniform", "low": -1, "high": 1}}
SHIFTS = np.array([0, 0.1, 0.2, 0.3])
CURRICULUM = CurriculumSVC(C=1, c_power=1, kernel="rbf")
STEPS = """
class Step:
    def __init__(self, threshold, reach):
        self.threshold, self.reach = threshold, reach

    def sample(self, size, rng):
        return rng.uniform(-self.reach, self.reach, (size, 1))

    def eta(self, X):
        return 1.0 * (X[:, 0] > self.threshold)

class Steps:
    def __init__(self, stretch):
        self.stretch = stretch

    def tasks(self, rng):
        return [Step(0, 1), Step(0.4, self.stretch)]
"""


# From a Newton method in the kernel's Taylor basis, on 24,000 or 40,000 midpoints for each task.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "learner", "n", "expected"),
    [
        ("logistic", MultiTaskSVC(), 10**2, 1.67e-4),
        ("logistic", MultiTaskSVC(), 10**10, 4.2e-6),
        ("logistic", SingleTaskSVC(), 10**4, 1.129e-6),
        ("massart", MultiTaskSVC(), 10**7, 3.8e-4),
        ("massart", SingleTaskSVC(), 10**10, 1.136e-4),
        ("massart", CURRICULUM, 10**8, 2.114e-3),
        ("tsybakov", MultiTaskSVC(), 10**6, 7.348e-5),
        ("tsybakov", CURRICULUM, 10**4, 1.131e-3),
    ],
)
def test_reference_population_curves(name, learner, n, expected):
    found = PopulationProblem(family(name), REFERENCE_P, n, learner).risk()
    assert abs(found.value - expected) <= found.error + 0.01 * expected
    assert 0 < found.error < 0.05 * expected


def limiting_risk(built, p, learner):
    return PopulationProblem(built, p, 100, learner).limit()


def test_a_discrete_population_is_solved_exactly_in_any_dimension():
    X = np.random.default_rng(0).uniform(-1, 1, (30, 3))
    spec = {"kind": "posterior", "marginal": {"kind": "discrete", "points": X.tolist()}, "tasks": [{}]}
    eta, both = special.expit(3 * np.sin(4 * X[:, 0])), np.vstack([X, X])
    costs = 100 * np.append(eta, 1 - eta) / 30
    f = dense_optimum(2 * rbf_kernel(both, gamma=0.3), np.repeat([1.0, -1], 30), costs, 1.0)[1][:30]
    expected = np.mean(np.abs(2 * eta - 1) * ((f >= 0) != (eta >= 0.5)))
    built = family(spec | {"eta": "sigmoid(3 * sin(4 * x1))"})
    found = PopulationProblem(built, np.ones(1), 100, SingleTaskSVC(gamma=0.3)).risk()
    assert found.value == pytest.approx(expected, abs=1e-12)
    assert expected > 0.01


@pytest.mark.parametrize(
    ("name", "learner", "n", "reason"),
    [
        ("twonorm", MultiTaskSVC(), 100, "above two dimensions"),
        ("logistic", CurriculumSVC(C=[1, 2]), 100, "cross-validation"),
        ("logistic", CurriculumSVC(order="random"), 100, "random"),
        ("logistic", MultiTaskSVC(gamma=1000), 10**10, "too narrow"),
        ("circles", MultiTaskSVC(gamma=1e4), 100, "too costly"),
    ],
)
def test_an_unresolved_curve_is_empty_and_says_why(name, learner, n, reason):
    found = PopulationProblem(family(name), REFERENCE_P, n, learner).risk()
    assert np.isnan(found.value)
    assert reason in found.reason


@pytest.mark.slow
def test_the_bias_of_the_nodes_is_not_taken_for_a_floor():
    # By symmetry, the hinge minimiser of a half-plane under a normal marginal has its direction.
    for w in np.random.default_rng(0).normal(size=(4, 2)):
        built = family({"kind": "linear", "label_noise": 0.05, "weights": [w.tolist()]})
        assert np.isnan(limiting_risk(built, np.ones(1), SingleTaskSVC(kernel="linear")).value)


def test_the_limit_of_a_linear_kernel_is_the_hinge_minimiser_s_risk():
    def hinge(ab):
        x = np.linspace(-1, 1, 200_001)[1::2]
        f, eta = ab[0] * x + ab[1], 0.1 + 0.8 * (x > 0.3)
        return np.mean(eta * np.maximum(1 - f, 0) + (1 - eta) * np.maximum(1 + f, 0))

    a, b = optimize.minimize(hinge, [2, -0.5], method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-13}).x
    built = family(LINE | {"eta": "x1 > 0.3", "label_noise": 0.1, "tasks": [{}]})
    found = limiting_risk(built, np.ones(1), SingleTaskSVC(kernel="linear", constant=1))
    assert abs(found.value - 0.4 * abs(-b / a - 0.3)) <= found.error + 1e-5 < 0.05 * found.value


def test_a_risk_that_is_still_falling_is_no_floor():
    built = family(LINE | {"eta": "x1 > 0.3", "tasks": [{}]})
    assert np.isnan(limiting_risk(built, np.ones(1), SingleTaskSVC(kernel="linear", constant=1)).value)


@pytest.mark.parametrize(("earlier", "limit"), [(0.104, 0.1), (0.106, np.nan), (0.094, np.nan)])
def test_a_limit_is_a_risk_that_moves_by_at_most_a_twentieth(monkeypatch, earlier, limit):
    risks = iter([Computed(earlier, 0.0), Computed(0.1, 0.001)])
    monkeypatch.setattr(PopulationProblem, "risk", lambda *_: next(risks))
    found = limiting_risk(family("logistic"), REFERENCE_P, SingleTaskSVC(kernel="linear"))
    assert found.value == pytest.approx(limit, nan_ok=True)
    assert np.isnan(limit) or found.error == pytest.approx(0.005)


def floor_by_quadrature(weighted_leans, low, high):
    def loss(x):
        leans = weighted_leans(x)
        return (np.abs(leans).sum() - abs(leans.sum())) / 2

    return integrate.quad(loss, low, high, points=np.linspace(low, high, 41), limit=500)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "p", "expected"),
    [
        ("logistic", REFERENCE_P, lambda: 0.00492876),
        # Between the thresholds, the tasks that are outvoted have 0.4, 0.3 and 0.1 of the points.
        ("massart", REFERENCE_P, lambda: 0.8 * 0.05 * (0.4 + 0.3 + 0.1)),
        ("covariate_shift", REFERENCE_P, lambda: 0),
        (
            LINE
            | {
                "eta": "sigmoid(4 * (x1 - s))",
                "tasks": [
                    {"s": -0.3, "support": "x1 < 0.2"},
                    {"s": 0.4, "marginal": {"kind": "normal", "mean": 0.5, "sd": 0.4}},
                ],
            },
            np.array([0.3, 0.7]),
            lambda: floor_by_quadrature(
                lambda x: (
                    np.array([0.3 * (x < 0.2) / 1.2, 0.7 * stats.norm.pdf(x, 0.5, 0.4)])
                    * np.tanh(2 * (x - np.array([-0.3, 0.4])))
                ),
                -1,
                1,
            ),
        ),
        # Two half-spaces 45° apart disagree on a quarter of the points, where the rarer one loses.
        ({"kind": "linear", "weights": [[1, 0, 0, 0], [1, 1, 0, 0]]}, np.array([0.7, 0.3]), lambda: 0.3 / 4),
        (
            {
                "kind": "posterior",
                "marginal": {"kind": "discrete", "points": [[0], [1]]},
                "eta": "e0",
                "tasks": [{"e0": 0.9}, {"e0": 0, "marginal": {"points": [[1], [2]]}}],
            },
            np.array([0.5, 0.5]),
            lambda: 0.25 * 0.8,
        ),
    ],
)
def test_the_floor_of_pooling(spec, p, expected):
    found, exact = pooling_floor(family(spec), p), expected()
    assert abs(found.value - exact) <= found.error <= 0.02 * exact + 1e-5


@pytest.mark.parametrize("stretch", [1, 2])
@pytest.mark.slow
def test_tasks_that_can_only_be_sampled_have_a_floor_if_their_marginals_are_alike(stretch):
    write("conf/steps.py", STEPS)
    spec = {"kind": "python", "class": "steps.Steps", "params": {"stretch": stretch}}
    runs = small_study("learners=[pooled]", "frequencies=uniform", "sweep.n=[64]", family=spec, config_dir="conf").runs
    assert (runs.population_reason == "the tasks can only be sampled").all()
    if stretch == 1:
        assert ((runs.excess_risk_floor - 0.1).abs() <= runs.excess_risk_floor_integration_error).all()
        assert (runs.excess_risk_floor_integration_error < 0.005).all()
    else:
        assert "pooling_floor" not in runs.dropna(axis=1)


@pytest.mark.slow
def test_a_study_gives_each_learner_its_curve_and_floor():
    runs = small_study(
        "learners=[single,pooled,curriculum,knn]", "learner.curriculum.params.c_power=0", "sweep.n=[64]", "target=[0,3]"
    ).runs
    row = runs[runs.replicate == 1].set_index("learner")
    np.testing.assert_allclose(row.pooling_floor, 0.004929, atol=1e-6)
    np.testing.assert_allclose(row.excess_risk_floor[["pooled", "knn"]], 0.004929, atol=1e-6)
    assert row.population_excess_risk["pooled"] == pytest.approx(0.004929, rel=0.01)
    assert row.excess_risk_floor["curriculum"] == pytest.approx(row.population_excess_risk["curriculum"], rel=0.01)
    assert np.isnan([row.excess_risk_floor["single"], row.population_excess_risk["knn"]]).all()
    assert list(row.population_reason != "") == list(row.population_excess_risk.isna())
    # One threshold for the shifts 0 and 0.3 is best midway, where each task loses log cosh(0.3) / 4.
    assert row.target_excess_risk_floor["knn"] == pytest.approx(np.log(np.cosh(0.3)) / 4, rel=1e-3)


@pytest.mark.slow
def test_a_line_through_the_origin_has_a_floor_unless_its_penalty_moves_with_n():
    expected = REFERENCE_P @ np.log(np.cosh(2 * SHIFTS)) / 4
    request = ["sweep=population", "learners=[single]", "kernel.name=linear", "sweep.n=[1000]"]
    fixed = small_study(request).runs
    np.testing.assert_allclose(fixed[["excess_risk_floor", "population_excess_risk"]], expected, atol=1e-9)
    moving = small_study(request, "learner.single.params.lambda1=N").runs
    assert "excess_risk_floor" not in moving.dropna(axis=1)
