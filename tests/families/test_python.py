"""Families written in Python: what the protocol promises, and what a class that breaks it is told."""

import numpy as np
import pytest
from family_specs import SPEC, assert_refused_at, checked
from helpers import write
from scipy import special, stats

from mtlsim.validation import parse

MINE = {"kind": "python", "class": "mine.Tasks"}


class Sampled:
    """Draws a column at a time, so that its own samples of two sizes are not nested."""

    def __init__(self, slope=1.0):
        self.slope, self.params = slope, {"slope": slope}

    def sample(self, size, rng):
        return np.column_stack([rng.normal(size=size), rng.random(size)])

    def eta(self, X):
        return special.ndtr(self.slope * X[:, 0])


class Transformed(Sampled):
    dim = 2

    def transform(self, U):
        return np.column_stack([special.ndtri(U[:, 0]), U[:, 1]])


def giving(tasks):
    """A finder for a class whose `tasks(rng)` is this function."""
    return lambda path: type("Tasks", (), {"tasks": staticmethod(tasks)})


def broken(base=Sampled, **members):
    return giving(lambda rng: [Sampled() if base is Sampled else base(), type("Broken", (base,), members)()])


@pytest.mark.parametrize(("kind", "largest_error"), [(Sampled, 5e-3), (Transformed, 2e-4)])
def test_a_task_has_nested_samples_and_its_closed_form_risk(kind, largest_error):
    family = checked(MINE | {"label_noise": 0.1}, find=giving(lambda rng: [kind(2.0)]))
    task = family.tasks[0]
    X, y = task.sample(20_000, np.random.default_rng(1))
    for size in (0, 3, 1500):
        small = task.sample(size, np.random.default_rng(1))
        np.testing.assert_array_equal(np.column_stack(small), np.column_stack([X, y])[:size])
    assert len(np.unique(X[:, 0])) == len(X)
    exact, wrong = 0.1 + 0.8 * np.arctan(1 / 2) / np.pi, y * X[:, 0] < 0
    assert wrong.mean() == pytest.approx(exact, abs=4 * stats.sem(wrong))
    assert abs(family.bayes_risks[0] - exact) <= 2 * family.bayes_errors[0] < 2 * largest_error
    assert (task.dim, task.params, task.linear_risks(np.ones(2), 0)) == (2, {"slope": 2.0}, None)


def test_the_class_is_imported_and_gets_params_options_and_the_draw(monkeypatch, tmp_path):
    write(
        "steps_of_mine.py",
        "from types import SimpleNamespace\n"
        "class Steps:\n"
        "    def __init__(self, count, side):\n"
        "        self.count, self.side = count, side\n"
        "    def tasks(self, rng):\n"
        "        for _ in range(self.count):\n"
        "            params = {self.side: rng.random()}\n"
        "            yield SimpleNamespace(params=params, sample=lambda n, r: r.random(n), eta=lambda X: X > 0.5)\n",
    )
    monkeypatch.syspath_prepend(tmp_path)
    config = MINE | {"class": "steps_of_mine.Steps", "params": {"count": "q + 1"}, "options": {"side": "N"}}
    spec = parse(SPEC, config | {"redraw": True})
    assert (spec.code_paths(), spec.variables_used(), spec.random_tasks) == (["steps_of_mine.Steps"], {"q"}, True)
    first, again, other = (checked(config | {"redraw": True}, {"q": 2.0}, draw).tasks for draw in (0, 0, 1))
    assert (len(first), first[0].dim, first[0].params["count"]) == (3, 1, 3)
    assert first[2].params == again[2].params != other[2].params
    for keys, fixed in [
        ({}, False),
        ({"seed": 3}, True),
        ({"redraw": False}, True),
        ({"seed": 3, "redraw": True}, False),
    ]:
        settled = parse(SPEC, config | keys).settled({"q": 2.0})
        assert (settled.redraw, settled.fixed_draw) == (not fixed, fixed)
    assert_refused_at("class", "unexpected keyword argument 'sid'", config | {"options": {"sid": 1}}, {"q": 2.0})
    assert_refused_at("class", "has no attribute 'Step'", config | {"class": "steps_of_mine.Step"}, {"q": 2.0})
    assert_refused_at("class", "a module and a class", config | {"class": "Steps"})


@pytest.mark.parametrize("draw", [None, 7])
def test_a_sampler_that_draws_row_by_row_is_asked_only_for_the_rows_that_are_needed(draw):
    asked = []

    def sample(self, size, rng):
        asked.append(size)
        return rng.normal(size=(size, 3))

    find = giving(lambda rng: [type("Rows", (Sampled,), {"sample": sample, "w": rng.normal(size=3)})()])
    family = checked(MINE, draw=draw, find=find)
    X, y = family.tasks[0].sample(2048, np.random.default_rng(1))
    for size in (3, 100, 1030):
        np.testing.assert_array_equal(np.c_[family.tasks[0].sample(size, np.random.default_rng(1))], np.c_[X, y][:size])
    assert asked[-4:] == [8, 100, 1024, 8]
    assert family.true_weights.shape == (1, 3)


def test_arguments_are_numbers_or_else_options_that_survive_storage():
    assert_refused_at("params.shape", "under `options`", MINE | {"params": {"shape": "oval"}})
    assert_refused_at("params.means", "under `options`", MINE | {"params": {"means": [0, 1]}})
    assert_refused_at("options.reach", "finite numbers", MINE | {"options": {"reach": [np.inf]}})
    assert_refused_at("options.names", "text keys", MINE | {"options": {"names": {1: "a"}}})


def test_redraw_is_refused_when_the_class_draws_nothing():
    assert_refused_at("redraw", "nothing to draw", MINE | {"redraw": True}, find=giving(lambda rng: [Sampled()]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "find"),
    [
        ("must be a class with a method tasks", lambda path: Sampled),
        ("must return a list of tasks, not None", giving(lambda rng: None)),
        ("returned none", giving(lambda rng: [])),
        ("returned more", giving(lambda rng: iter(Sampled, None))),
        ("ZeroDivisionError: division by zero (test_python.py, line", giving(lambda rng: 1 / 0)),
        ("different tasks for one seed", giving(lambda rng: [Sampled(np.random.default_rng().random())])),
        ("all tasks have transform(U), or none", giving(lambda rng: [Sampled(), Transformed()])),
        ("task 1 of mine.Tasks: this Broken needs a method eta(X)", broken(eta=None)),
        ("needs a method sample", broken(sample=None)),
        ("params must be a dict", broken(__init__=lambda self: None, params=[1])),
        ("has 1 dimensions, but the first has 2", broken(sample=lambda self, size, rng: rng.random(size))),
        ("shape (1024, d), not (2, 1024)", broken(sample=lambda self, size, rng: rng.random((2, size)))),
        ("not a tuple", broken(sample=lambda self, size, rng: (rng.random((size, 2)), np.ones(size)))),
        ("NaN or infinite", broken(sample=lambda self, size, rng: np.full((size, 2), np.inf))),
        ("sample raised TypeError", broken(sample=lambda self, size: None)),
        ("only from the rng", broken(sample=lambda self, size, rng: np.random.default_rng().random((size, 2)))),
        ("two seeds gave the same", broken(sample=lambda self, size, rng: np.random.default_rng(0).random((size, 2)))),
        ("each row independently", broken(sample=lambda self, size, rng: np.sort(rng.random((size, 2)), axis=0))),
        ("η must lie in [0, 1]", broken(eta=lambda self, X: X[:, 0])),
        ("one number for each", broken(eta=lambda self, X: X * 0)),
        ("array of numbers", broken(eta=lambda self, X: ["yes"] * len(X))),
        ("two values at one point", broken(eta=lambda self, X: special.expit(X[:, 0] - X[:, 0].mean()))),
        ("whole number `dim`", broken(Transformed, dim=None)),
        ("each row of U by itself", broken(Transformed, transform=lambda self, U: U - U.mean(axis=0))),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_class_that_breaks_the_protocol_is_told_how(words, find):
    assert_refused_at("class", words, MINE, find=find)
