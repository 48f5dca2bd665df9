"""The published studies' own methods, against independent truth."""

import intervals
import numpy as np
import poisson_lasso
import pytest
from scipy.optimize import minimize


@pytest.mark.slow
def test_the_poisson_lasso_reaches_the_minimum_of_its_objective():
    rng = np.random.default_rng(0)
    columns, offset = np.vstack([np.ones(80), rng.normal(size=(12, 80))]), rng.normal(size=80) / 4
    y = rng.poisson(np.exp(offset + 0.5 * columns[1] - 0.4 * columns[2])).astype(float)
    fit = poisson_lasso.path(columns, y, offset, np.array([0.5, 0.1]))[-1]

    def objective(parts):  # each weight is the difference of two that are not negative
        positive, negative = parts.reshape(2, -1)
        loss = poisson_lasso.log_loss(y, offset + (positive - negative) @ columns).mean()
        return loss + 0.1 * (positive + negative)[1:].sum()

    best = minimize(objective, np.zeros(26), bounds=[(0, None)] * 26, tol=1e-13).x
    assert fit == pytest.approx(best[:13] - best[13:], abs=1e-3)
    assert 0 < np.sum(fit == 0) < 11


def test_the_reml_slopes_of_a_balanced_design_have_their_closed_form():
    rng = np.random.default_rng(1)
    task, X = np.repeat(np.arange(10), 20), np.ones((200, 1))
    y = rng.normal(size=10)[task] / 2 + rng.normal(size=200)
    means = y.reshape(10, 20).mean(axis=1)
    shrinkage = y.reshape(10, 20).var(axis=1, ddof=1).mean() / 20 / means.var(ddof=1)
    fitted = intervals.hierarchical(X, y, task, plug_in=True)["slopes"].value
    assert fitted == pytest.approx(means + shrinkage * (means.mean() - means), abs=0.005)
