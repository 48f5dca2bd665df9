"""Linear, discrete and moving families as a study and a preview meet them."""

from pathlib import Path

import numpy as np
import pytest
from helpers import small_study

from mtlsim import preview
from mtlsim.cli import guarded

TWO_POINTS = (
    "family={kind:posterior,marginal:{kind:discrete,points:[-1,1],weights:[3,1]},eta:'x1>shift',tasks:[{shift:0}]}"
)
ALWAYS_POSITIVE = {"estimator": "sklearn.dummy.DummyClassifier", "params": {"strategy": "constant", "constant": 1}}


def test_a_discrete_family_gives_an_exact_sum():
    runs = small_study(TWO_POINTS, "family.label_noise=0.1", learners=["one"], learner={"one": ALWAYS_POSITIVE}).runs
    np.testing.assert_allclose(runs["excess_risk"], 0.75 * 0.8, atol=1e-14)
    np.testing.assert_allclose(runs["bayes_risk"], 0.1, atol=1e-14)


def test_a_linear_family_integrates_a_predictor_that_is_not_linear():
    family = {"kind": "linear", "link": "u > 1", "weights": [[0, 2, 0, 0]]}
    runs = small_study(family=family, learners=["one"], learner={"one": ALWAYS_POSITIVE}).runs
    np.testing.assert_allclose(runs["excess_risk"], 0.691462, atol=1e-3)  # Φ(½)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["family={kind:linear,weights:[[1,0,0],[1,1,0]],link:probit}"], ["0.250000", "45.0"]),
        (
            [TWO_POINTS, "vars.q=2", "sizes=3*n", "sweep.n=[4,8]", "family.label_noise=q/N"],
            ["Shown at N = 12, q = 2", "0.166667"],
        ),
    ],
    ids=["linear", "discrete"],
)
def test_preview_prints_the_risks_and_draws(arguments, words, capsys):
    assert guarded(preview.main, arguments) == 0
    printed = capsys.readouterr().out
    assert [word for word in words if word not in printed] == []
    assert list(Path("results/preview").glob("*.png"))
