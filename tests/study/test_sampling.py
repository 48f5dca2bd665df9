import numpy as np
import pytest
from helpers import REFERENCE_P, setting
from scipy import stats

from mtlsim.study.sampling import draw_counts, draw_frequencies, draw_sample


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
