"""A fit to a binned sample, against a fit to every point."""

from types import SimpleNamespace

import numpy as np
import pytest
from family_specs import checked

from mtlsim import CurriculumSVC, MultiTaskLogistic, MultiTaskSVC
from mtlsim.families.frequencies import Linear
from mtlsim.losses import get_loss
from mtlsim.study.binning import draw_binned
from mtlsim.study.learners.fitting import Fitter
from mtlsim.study.sampling import draw_sample

N, GRID = 20_000, np.linspace(-1, 1, 20_001)[:, None]
SETTING = SimpleNamespace(seed=0, sizes=None, frequencies=Linear(kind="linear"))
BOX = {"kind": "uniform", "low": -1, "high": 1}


@pytest.mark.parametrize(
    ("marginal", "noise", "kind", "params"),
    [
        (BOX, 0, MultiTaskSVC, {"kernel": "linear", "constant": 1.0, "lambda1": 1e-6, "lambda2": 1e-6}),
        (BOX, 0, MultiTaskSVC, {"lambda2": 1e-3}),
        (BOX, 0, MultiTaskLogistic, {"kernel": "linear", "constant": 1.0, "lambda2": 1e-4}),
        (BOX, 0, CurriculumSVC, {"constant": 1.0, "C": 1e4, "c_power": 1.0}),
        ({"kind": "normal"}, 0.1, MultiTaskSVC, {}),
    ],
)
def test_the_gap_and_the_boundary_are_those_of_the_whole_sample(marginal, noise, kind, params):
    tasks = [{"at": 0.1234}, {"at": 0.2}]
    family = checked(
        {"kind": "posterior", "marginal": marginal, "eta": "x1 > at", "label_noise": noise, "tasks": tasks}
    )
    whole, binned = draw_sample(SETTING, N, 0, family), draw_binned(SETTING, N, 0, family, width=0.01)
    assert len(binned.y) < N / 5
    assert binned.counts.tolist() == whole.counts.tolist()
    exact = kind(**params, tol=1e-8).fit(whole.X, whole.y, task=whole.task)
    fit = Fitter(binned, 0, {}).fit(kind, "with_task", params)
    assert fit.converged
    assert fit.model.gap_ <= 1e-6
    assert np.mean((fit.values(GRID, 0) >= 0) != (exact.decision_function(GRID, task=0) >= 0)) <= 1e-4
    if kind is not CurriculumSVC:
        rows, loss = fit.sample, get_loss(exact.loss)
        penalty = fit.model.objective_ - rows.weight @ loss.value(rows.y, fit.values(rows.X, rows.task))
        on_whole = penalty + loss.value(whole.y, fit.values(whole.X, whole.task)).sum()
        assert abs(on_whole / exact.objective_ - 1) <= fit.model.gap_ + 2e-8
