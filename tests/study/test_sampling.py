import numpy as np
import pytest
from helpers import REFERENCE_P, setting
from scipy import stats

from mtlsim.config.compose import Request
from mtlsim.study.plan import Plan
from mtlsim.study.sampling import draw_counts, draw_frequencies, draw_sample


@pytest.mark.slow
@pytest.mark.parametrize("name", ["margin", "massart", "mixture", "threenorm"])
def test_samples_are_nested(name):
    chosen = setting(family=name)
    large = draw_sample(chosen, 3000, 1)
    for n in (1, 2, 57, 1000):
        small = draw_sample(chosen, n, 1)
        assert all(np.array_equal(getattr(small, key), getattr(large, key)[:n]) for key in ("X", "y", "task"))
    assert not np.array_equal(large.X, draw_sample(chosen, 3000, 2).X)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("uniform", [0.25] * 4), ("linear", REFERENCE_P), ("fixed", REFERENCE_P), ("zipf", np.array([12, 6, 4, 3]) / 25)],
)
def test_frequencies(name, expected):
    assert draw_frequencies(setting(frequencies=name), 0) == pytest.approx(expected)


def test_dirichlet_frequencies_are_drawn_for_each_replicate():
    chosen = setting(frequencies="dirichlet")
    first = [draw_frequencies(chosen, replicate)[0] for replicate in range(400)]
    assert stats.kstest(first, stats.beta(1, 3).cdf).pvalue > 0.001


@pytest.mark.slow
def test_counts_are_multinomial():
    chosen = setting()
    for n, draw in (
        (50, lambda r: draw_sample(chosen, 50, r).counts),
        (50, lambda r: draw_counts(REFERENCE_P, 50, 0, r)),
        (10**10, lambda r: draw_counts(REFERENCE_P, 10**10, 0, r)),
    ):
        counts = np.array([draw(replicate) for replicate in range(300)])
        assert (counts.sum(axis=1) == n).all()
        chi_square = stats.chisquare(counts, n * REFERENCE_P, axis=1).statistic
        assert chi_square.mean() == pytest.approx(3, abs=0.45)


def test_counts_without_a_sample_lie_on_one_path():
    for start in (0, 10**9):
        path = np.array([draw_counts(REFERENCE_P, start + n, 0, 0) for n in range(1, 30)])
        assert (np.diff(path, axis=0) >= 0).all()


def test_a_regression_task_keeps_its_points_as_sizes_and_tasks_grow():
    def points(n, count, replicate=0):
        chosen = setting(family="regression_subspace", sizes="n", **{"family.weights.count": count})
        sample = draw_sample(chosen, n, replicate)
        return np.array([np.column_stack([sample.X, sample.y])[sample.task == t] for t in range(count)])

    large = points(50, 40)
    assert (points(3, 5) == large[:5, :3]).all()
    assert not np.isin(points(3, 5, replicate=1), large).any()
    between_tasks = np.corrcoef(large[:, :, :-1].reshape(40, -1))[np.triu_indices(40, 1)]
    assert stats.kstest(between_tasks * np.sqrt(50 * 30), "norm").pvalue > 0.001


@pytest.mark.parametrize(
    ("merges", "config"),
    [
        (True, {}),
        (False, {"sweep.n": [10**7]}),
        (False, {"family": "circles"}),
        (False, {"family": "sine"}),
        (False, {"tuning.folds": 2}),
        (False, {"kernel.gamma": 1e6}),
        (False, {"learners": ["online", "knn"]}),
    ],
)
def test_only_huge_samples_on_a_line_are_merged_and_only_for_learners_that_take_weights(merges, config):
    point = Plan(Request(list(({"sweep.n": [10**8]} | config).items()))).points[0]
    widths = [point.source.bin_width(max(point.shapes), 0, point.code, spec) for spec in point.learners.values()]
    assert {width is not None for width in widths} == {merges}
