"""An `Estimate`'s columns, against closed forms."""

import numpy as np
import pytest
from functions.helpers import W, study_of
from scipy import stats

from mtlsim import ConfigError, Estimate
from mtlsim.estimates import estimate_columns


def test_a_normal_mean_has_its_known_error_coverage_width_and_power():
    def generate(rng, n):
        return {"y": 0.5 + rng.normal(size=n), "truth": {"mean": 0.5}}

    def method(y):
        return {"mean": Estimate(y.mean() + 0.1, se=0.2, level=0.9)}

    study = study_of(generate, {"mine": method}, n=25, replicates=600)
    z, cdf = stats.norm.ppf(0.95), stats.norm.cdf
    expected = {"error": 0.1, "squared_error": 0.05, "covered": cdf(z - 0.5) - cdf(-z - 0.5), "rejected": cdf(3 - z)}
    for suffix, value in expected.items():
        column = study.runs[f"mean_{suffix}"]
        assert column.mean() == pytest.approx(value, abs=3 * column.sem())
    assert study.runs["mean_width"].tolist() == pytest.approx([0.4 * z] * 600)
    assert [study.quantity(f"mean_{suffix}").best for suffix in expected] == [0, "low", 0.9, None]


def test_a_matrix_has_a_line_for_each_component_and_means_in_its_row():
    def measure(cell):
        return {"w": Estimate(W + np.array([0.1, 0.1, 0.1, -0.7]), se=0.2)}

    study = study_of(methods={"mine": lambda: {}}, measures={"mine": measure}, replicates=1)
    row, lines = study.runs.iloc[0], study.estimates.set_index("component")
    assert row[["w_error", "w_squared_error", "w_covered"]].tolist() == pytest.approx([-0.1, 0.13, 0.75])
    assert len(lines) == 12
    assert lines.loc["1,0", ["estimate", "truth", "se"]].tolist() == pytest.approx([1.6, 1.5, 0.2])


def test_the_estimates_of_separate_fits_are_components():
    def method(task):
        return {"first": Estimate(1.0, low=0.9, high=1.1, truth=W[task[0], 0])}

    study = study_of(methods={"mine": {"estimator": method, "fit": "per_task"}}, replicates=1)
    assert study.estimates["truth"].tolist() == W[:, 0].tolist()
    assert study.runs["first_covered"][0] == pytest.approx(2 / 3)


def test_a_missing_interval_neither_covers_nor_misses_and_an_infinite_one_covers():
    missing = estimate_columns("a", Estimate(1, se=np.nan, truth=1))
    assert np.isnan([missing["a_covered"], missing["a_rejected"]]).all()
    one_sided = estimate_columns("a", Estimate(1, low=0.5, high=np.inf, truth=9))
    assert (one_sided["a_covered"], one_sided["a_width"], one_sided["a_rejected"]) == (1, np.inf, 1)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"se": [1, 2, 3]}, r"shape \(2,\), but its se has \(3,\)"),
        ({"se": [[1], [2]]}, "but its se has"),
        ({"se": -1}, "negative"),
        ({"low": 0}, "both low and high"),
        ({"low": 2, "high": 1}, "above its high"),
        ({"level": 95}, "between 0 and 1"),
        ({"truth": "1"}, "must hold numbers"),
    ],
)
def test_a_wrong_estimate_is_refused_before_the_run(fields, words):
    def wrong():
        return {"a": Estimate([1, 2], **fields)}

    with pytest.raises(ConfigError, match=f"learner.mine: .*wrong.*{words}"):
        study_of(methods={"mine": wrong})


@pytest.mark.parametrize(
    ("name", "words"), [("slopes", "did you mean 'slope'"), ("w", r"w: .*shape \(\), but its truth has \(3, 4\)")]
)
def test_an_estimate_must_match_its_truth(name, words):
    with pytest.raises(ConfigError, match=words):
        study_of(methods={"mine": lambda: {name: Estimate(1)}})
