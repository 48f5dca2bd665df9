"""Variables in formulas, redrawn tasks, discrete marginals, and specs that are cheap to check."""

import tracemalloc

import numpy as np
import pytest
from family_specs import SPEC, assert_refused_at, checked
from scipy import stats

from mtlsim.families import Family
from mtlsim.validation import ConfigError, parse

THRESHOLDS = {"kind": "posterior", "marginal": {"kind": "normal"}, "eta": "x1 > shift", "tasks": [{"shift": 0}]}
AROUND = {"rule": "prototype", "count": 3, "prototype": {"shift": 0}, "spread": 1}
SPACED = {"rule": "spaced", "count": 3, "first": {"shift": 0}, "last": {"shift": 1}}
BLOBS = {"kind": "gaussian_mixture", "positive": {"means": [1], "cov": 1}, "negative": {"means": [0], "cov": 1}}
VARIABLES = {"a": 2.0, "b": 0.25, "N": 16.0, "shift": 7.0, "unused": 1.0}
# A spec with formulas, the variables that they use, and the same spec in plain numbers.
WITH_FORMULAS = [
    (
        THRESHOLDS | {"tasks": SPACED | {"count": "a + 1", "last": {"shift": "N^(-1/2)"}}, "label_noise": "b / pi^0"},
        {"a", "b", "N"},
        THRESHOLDS | {"tasks": SPACED | {"last": {"shift": 0.25}}, "label_noise": 0.25},
    ),
    (
        THRESHOLDS | {"marginal": {"kind": "normal", "dim": "a", "cov": [[1, "b"], ["b", 1]]}, "tasks": [{}, {"b": 0}]},
        {"a", "b", "shift"},
        THRESHOLDS
        | {"marginal": {"kind": "normal", "cov": [[1, 0.25], [0.25, 1]]}, "eta": "x1 > 7"}
        | {"tasks": [{}, {"marginal": {"cov": [[1, 0], [0, 1]]}}]},
    ),
    (
        THRESHOLDS | {"params": {"c": "a / 8", "a": "2 * a"}, "tasks": [{"shift": "c + b", "b": 1}]},
        {"a"},
        THRESHOLDS | {"tasks": [{"shift": 1.5}]},
    ),
    (
        THRESHOLDS | {"tasks": AROUND | {"spread": {"shift": "b"}, "outliers": [{"shift": "-shift / 7"}]}},
        {"b", "shift"},
        THRESHOLDS | {"tasks": AROUND | {"spread": 0.25, "outliers": [{"shift": -1}]}},
    ),
    (
        BLOBS
        | {"dim": "a", "prior": "b", "tasks": [{"rotate": "N", "shift": ["b", "d"]}]}
        | {"positive": {"means": ["i * b", 0], "cov": "1 / d", "weights": ["shift", 1]}},
        {"a", "b", "N", "shift"},
        BLOBS
        | {"dim": 2, "prior": 0.25, "tasks": [{"rotate": 16, "shift": [0.25, 2]}]}
        | {"positive": {"means": [[0.25, 0.5], [0, 0]], "cov": 0.5, "weights": [7, 1]}},
    ),
    (
        {"kind": "linear", "dim": "sqrt(N)", "link": "Phi(u)", "label_noise": "b", "params": {"shift": 1}}
        | {"weights": {"rule": "clusters", "count": "d", "centres": "a", "spread": "shift / d"}},
        {"a", "b", "N"},
        {"kind": "linear", "dim": 4, "link": "probit", "label_noise": 0.25}
        | {"weights": {"rule": "clusters", "count": 4, "centres": 2, "spread": 0.25}},
    ),
    (
        THRESHOLDS | {"marginal": {"kind": "discrete", "count": "a", "points": ["j * b", "-i"], "weights": "j"}},
        {"a", "b"},
        THRESHOLDS | {"marginal": {"kind": "discrete", "points": [[0.25, -2], [0.5, -2]], "weights": [1, 2]}},
    ),
]


def samples(family):
    return np.array([np.column_stack(task.sample(200, np.random.default_rng(0))) for task in family.tasks])


@pytest.mark.parametrize(("config", "used", "in_numbers"), WITH_FORMULAS)
def test_formulas_give_the_family_that_their_values_give(config, used, in_numbers):
    assert parse(SPEC, config).variables_used() == used
    assert parse(SPEC, in_numbers).variables_used() == set()
    np.testing.assert_array_equal(samples(checked(config, VARIABLES)), samples(checked(in_numbers)))
    for name in used:
        with pytest.raises(ConfigError, match=f"unknown name '{name}'"):
            checked(config, {key: number for key, number in VARIABLES.items() if key != name})


def test_params_are_the_familys_own():
    family = checked(THRESHOLDS | {"params": {"c": "2 * b"}, "tasks": [{"shift": "c + 1"}]}, VARIABLES)
    assert family.tasks[0].params == {"c": 0.5, "shift": 1.5}
    assert checked(BLOBS | {"dim": 2, "tasks": [{"rotate": 30}]}).tasks[0].params["rotate"] == 30


@pytest.mark.parametrize("config", [THRESHOLDS, BLOBS], ids=["posterior", "mixture"])
def test_redrawn_tasks_depend_on_the_draw_and_the_seed_alone(config):
    def shifts(draw, **keys):
        family = checked(config | {"tasks": AROUND | keys, "redraw": True}, draw=draw)
        return tuple(np.ravel([task.params["shift"] for task in family.tasks]))

    assert shifts(5) == shifts(5, count=9)[:3]
    assert len({shifts(None), shifts(0), shifts(1), shifts(0, seed=1)}) == 4
    assert shifts(3, spread=0) == (0, 0, 0)  # so that a sweep of the spread may start there
    assert [parse(SPEC, config | {"tasks": tasks}).random_tasks for tasks in (AROUND, SPACED)] == [True, False]


def test_a_discrete_marginal_has_exact_sums_and_samples_its_atoms():
    marginal = {"kind": "discrete", "points": [-1, 0.5, 2, 3, 4], "weights": [1, 3, 4, 0, 2]}
    family = checked(THRESHOLDS | {"marginal": marginal, "eta": "(x1 + 1 + shift) / 4", "support": "x1 < 4"})
    assert family.bayes_risks == pytest.approx([3 / 8 * 0.375 + 4 / 8 * 0.25], abs=1e-15)
    X, y = family.tasks[0].sample(20_000, np.random.default_rng(0))
    points, counts = np.unique(X, return_counts=True)
    assert points.tolist() == [-1, 0.5, 2]
    assert stats.chisquare(counts, 2500 * np.array([1, 3, 4])).pvalue > 0.001
    assert (y[X[:, 0] == 2] > 0).mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("marginal", "log_density"),
    [
        ({"kind": "uniform", "low": [-1, 0], "high": 2}, lambda X: stats.uniform([-1, 0], [3, 2]).logpdf(X).sum(1)),
        ({"kind": "beta", "a": [0.5, 3], "b": 2, "low": -1}, lambda X: stats.beta([0.5, 3], 2, -1, 2).logpdf(X).sum(1)),
        ({"kind": "normal", "mean": [1, 0], "sd": [2, 3]}, stats.multivariate_normal([1, 0], [4, 9]).logpdf),
        ({"kind": "normal", "cov": [[2, 1], [1, 3]]}, stats.multivariate_normal(cov=[[2, 1], [1, 3]]).logpdf),
    ],
)
def test_densities_follow_scipy(marginal, log_density):
    X = np.random.default_rng(0).normal(size=(50, 2))
    np.testing.assert_allclose(checked(THRESHOLDS | {"marginal": marginal}).tasks[0].log_density(X), log_density(X))


@pytest.mark.slow
def test_a_thousand_tasks_in_a_thousand_dimensions_share_their_matrices():
    rotated = {"rule": "spaced", "count": 1000, "first": {"rotate": 0}, "last": {"rotate": 90}}
    configs = [
        BLOBS | {"dim": 1000, "tasks": rotated},
        THRESHOLDS | {"marginal": {"kind": "normal", "dim": 1000}, "tasks": SPACED | {"count": 100}},
        {"kind": "linear", "dim": 1000, "weights": {"rule": "subspace", "count": 1000, "rank": 5}},
    ]
    for config in configs:
        spec = parse(SPEC, config)
        tracemalloc.start()
        try:
            Family(spec)
            assert tracemalloc.get_traced_memory()[1] < 100e6  # a matrix for each task is 8 MB
        finally:
            tracemalloc.stop()


def test_a_support_that_one_draw_leaves_empty_is_an_error_and_no_endless_loop():
    task = Family(parse(SPEC, THRESHOLDS | {"support": "x1 > N"}), variables={"N": 100.0}).tasks[0]
    with pytest.raises(ConfigError, match="support is empty"):
        task.sample(5, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("key", "words", "keys"),
    [
        ("tasks.seed", "not 'abc'", {"tasks": AROUND | {"seed": "abc"}}),
        ("tasks.count", "greater than or equal to 1", {"tasks": AROUND | {"count": 0}}),
        ("tasks.spread", "did you mean 'shift'", {"tasks": AROUND | {"spread": "shfit"}}),
        ("tasks.spread", "the value of '-a'", {"tasks": AROUND | {"spread": "-a"}}),
        ("tasks.spread.shift", "greater than or equal to 0", {"tasks": AROUND | {"spread": {"shift": -1}}}),
        ("tasks.count", "round, floor or ceil", {"tasks": SPACED | {"count": "sqrt(a)"}}),
        ("tasks.count", "limit of 100,000", {"tasks": SPACED | {"count": "N^9"}}),
        ("tasks.last.shift", "not a finite number", {"tasks": SPACED | {"last": {"shift": "1 / (a - 2)"}}}),
        ("tasks.0.shift", "cannot read", {"tasks": [{"shift": "1 +"}]}),
        ("params.p", "circle", {"params": {"p": "q", "q": "p"}}),
        ("redraw", "nothing to draw again", {"tasks": SPACED, "redraw": True}),
        (
            "marginal.weights",
            "2 entries for 3",
            {"marginal": {"kind": "discrete", "points": [0, 1, 2], "weights": [1, 2]}},
        ),
        ("marginal.weights", "negative", {"marginal": {"kind": "discrete", "points": [0, 1], "weights": "1.5 - j"}}),
        ("marginal.points", "formula in j", {"marginal": {"kind": "discrete", "count": 2, "points": [[0], [1]]}}),
        ("marginal.points", "j = 2", {"marginal": {"kind": "discrete", "count": 2, "points": "1 / (j - 2)"}}),
        (
            "eta",
            "[5.0]",
            {"marginal": {"kind": "discrete", "points": [0, 5], "weights": [1, 1e-9]}, "eta": "x1 + shift"},
        ),
    ],
)
def test_bad_specs_are_refused_at_their_key(key, words, keys):
    assert_refused_at(key, words, THRESHOLDS | keys, VARIABLES)


@pytest.mark.parametrize(
    ("rule", "keys", "redraw"),
    [({}, {}, True), ({"seed": 0}, {}, False), ({}, {"redraw": False}, False), ({"seed": 1}, {"redraw": True}, True)],
)
def test_random_tasks_are_redrawn_unless_a_seed_or_the_key_fixes_them(rule, keys, redraw):
    config = {"kind": "linear", "dim": 2, "weights": {"rule": "independent", "count": 2} | rule} | keys
    spec = parse(SPEC, config)
    for each in (spec, SPEC.validate_json(spec.model_dump_json())):
        assert (each.redraw, each.fixed_draw) == (redraw, not redraw)
    listed = parse(SPEC, {"kind": "linear", "weights": [[1, 0]]})
    assert (listed.redraw, listed.fixed_draw) == (False, False)


def test_a_covariance_may_be_a_formula_in_every_kind():
    cov, exact = "rho^abs(i - j)", 0.5 ** np.abs(np.subtract.outer(range(3), range(3)))
    spec = THRESHOLDS | {"marginal": {"kind": "normal", "dim": 3, "cov": cov}}
    assert parse(SPEC, spec).variables_used() == {"rho"}
    classes = {"means": [0], "cov": cov}
    for config in (spec, BLOBS | {"dim": 3, "positive": classes, "negative": classes, "tasks": [{}]}):
        X, _ = checked(config, {"rho": 0.5}).tasks[0].sample(50_000, np.random.default_rng(0))
        np.testing.assert_allclose(np.cov(X.T), exact, atol=0.03)
    assert_refused_at(
        "marginal.dim", "is needed", THRESHOLDS | {"marginal": {"kind": "normal", "cov": cov}}, {"rho": 0.5}
    )


def test_a_link_for_counts_and_covariances_past_the_limit_are_refused_with_the_cause():
    linear = {"kind": "linear", "dim": 3000, "weights": {"rule": "independent", "count": 1000}}
    assert_refused_at("cov", "past the limit", linear | {"cov": "(t / 2000)^abs(i - j)"})
    assert_refused_at("link", "probability of the label +1, but is 2980.96 at u = 8", linear | {"link": "exp(u)"})
