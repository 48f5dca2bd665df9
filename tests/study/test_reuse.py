"""Stored rows are reused only if they would come out the same, and a column has one meaning."""

import os
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import LINEAR, assert_same_tables, generate, mean, small_study, write
from joblib import parallel_config

from mtlsim import ConfigError, load_study, run_study
from mtlsim.store.agreement import differences
from mtlsim.store.rows import Row


def study(learner=mean, generator=generate, replicates=2, out="study", **values):
    learner = learner if isinstance(learner, dict) else {"mine": learner}
    config = {"family": {"kind": "function", "generate": generator}, "learner": learner, "learners": list(learner)}
    config |= {"sweep": {"n": [8, 16], "replicates": replicates}, "n_jobs": 1, "report": False, "out": out}
    return run_study(config, progress=False, **values)


@pytest.fixture(params=["namespace", "frame", "file", "environment"])
def hidden(request, monkeypatch):
    """A function that reads a number which no config shows, and one that sets it."""
    space, frame = SimpleNamespace(), pd.DataFrame({"a": [0.0]})
    return {
        "namespace": (lambda: space.a, lambda a: setattr(space, "a", a)),
        "frame": (lambda: frame["a"].item(), lambda a: frame.update({"a": [a]})),
        "file": (lambda: float(Path("a.txt").read_text()), lambda a: write("a.txt", str(a))),
        "environment": (lambda: float(os.environ["HIDDEN"]), lambda a: monkeypatch.setenv("HIDDEN", str(a))),
    }[request.param]


def test_a_setting_outside_the_config_is_noticed_and_nothing_is_lost(hidden):
    get, set_to = hidden
    run = partial(study, lambda y: mean(y, get()))
    set_to(1.0)
    first = run()
    set_to(1.001)
    for replicates in (2, 3):
        with pytest.raises(ConfigError, match=r"computing the learner mine again at n = \d+.*: value was"):
            run(replicates=replicates, accept_edits=True)
    assert_same_tables(load_study("study"), first)
    set_to(1.0)
    assert len(run(replicates=3).timings.merge(first.timings)) == 4


def test_without_a_folder_a_changed_setting_gets_a_new_one():
    folders = [study(partial(mean, shrink=shrink), out=None).folder for shrink in (1, 2, 1)]
    assert folders[0] == folders[2] != folders[1]


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_change_is_noticed_at_any_scale(scale):
    study(partial(mean, shrink=scale))
    with pytest.raises(ConfigError, match="gives another row"):
        study(partial(mean, shrink=1.001 * scale))


def test_a_change_at_only_one_size_is_noticed():
    run = lambda factor: study(lambda y: mean(y, factor if len(y) > 8 else 1))  # noqa: E731
    run(1)
    with pytest.raises(ConfigError, match="at n = 16"):
        run(2)


def test_a_change_is_noticed_in_a_column_that_is_only_0_or_1():
    run = lambda cut: study(lambda y: {"rejected": abs(y[0]) > cut}, replicates=30)  # noqa: E731
    run(1.96)
    with pytest.raises(ConfigError, match="rejected was 0 and is now 1"):
        run(0.7)


def test_a_new_learner_does_not_let_a_changed_generator_in():
    study({"old": mean}, partial(generate, scale=1))
    with pytest.raises(ConfigError, match="computing the learner old again"):
        study({"new": mean}, partial(generate, scale=2))


@pytest.mark.slow
def test_workers_that_outlive_a_study_get_the_environment_of_the_next(monkeypatch):
    found = []
    for value in ("1", "2"):
        monkeypatch.setenv("HIDDEN", value)
        with parallel_config(backend="loky"):
            found += {*study(lambda: {"value": int(os.environ["HIDDEN"])}, out=False, n_jobs=2).runs["value"]}
    assert found == [1, 2]


def test_a_learner_with_randomness_of_its_own_is_extended_with_one_note():
    def noisy(y):
        value = np.random.default_rng().normal()
        return {"value": value, "positive": value > 0}

    study(noisy)
    with pytest.warns(UserWarning, match="gives another .* each time") as notes:
        assert len(study(noisy, replicates=3).runs) == 6
    assert len(notes) == 1


def test_a_column_of_times_does_not_hide_a_change():
    run = lambda shrink: study(lambda y: mean(y, shrink) | {"clock": time.time_ns() % 10**6})  # noqa: E731
    run(1)
    with pytest.raises(ConfigError, match="value was"):
        run(2)


def test_rows_of_another_version_are_computed_again():
    def run(*statements):
        with closing(sqlite3.connect("study/study.sqlite")) as connection, connection:
            connection.executescript(";".join(statements))
        return small_study("learners=[pooled]", family=LINEAR, out="study")

    small_study("learners=[pooled]", family=LINEAR, out="study")
    older = "UPDATE meta SET value = '\"older\"' WHERE key = 'program'"
    assert run(older).succeeded
    with pytest.raises(ConfigError, match="excess_risk was 7 and is now"):
        run(older, "UPDATE results SET run = json_set(run, '$.excess_risk', 7)")


def test_rounding_and_a_solver_s_tolerance_are_allowed_for():
    def differing(**again):
        stored = {"status": "ok", "risk": 0.25, "objective": 3.0, "gap": 1e-7, "wide": np.inf, "lost": np.nan}
        return set(differences(Row("a", stored), Row("a", stored | again)))

    assert differing(risk=0.25 + 1e-12) == differing(risk=0.2501, gap=2e-7) == set()
    assert differing(risk=0.2501, wide=1e300, lost=0.0) == {"risk", "wide", "lost"}
    assert differing(objective=3.0001, gap=2e-7) == {"objective"}


def test_a_replay_says_when_it_differs(monkeypatch):
    monkeypatch.setenv("HIDDEN", "1")
    stored = study(lambda y: {"value": int(os.environ["HIDDEN"])})
    assert stored.replay("mine", 8, 1).differences == []
    monkeypatch.setenv("HIDDEN", "2")
    with pytest.warns(UserWarning, match="differs from the stored row"):
        assert stored.replay("mine", 8, 1).differences == ["value was 1 and is now 2"]


def measured(replicates=2, **measures):
    options = {"family": LINEAR, "kernel": "linear", "learners": ["pooled"], "sweep.replicates": replicates}
    return small_study(options, measures=measures, out="study")


def own_error(cell):
    return {"parameter_error": -1}


def test_a_built_in_column_and_a_measure_that_replaces_it_are_never_mixed():
    measured(own=own_error)
    with pytest.raises(ConfigError, match="parameter_error comes from the measure own, which is now left out"):
        measured(3)
    Path("study").rename("replaced")
    measured()
    with pytest.raises(ConfigError, match="the measure own gives the column parameter_error, which holds"):
        measured(own=own_error)


def test_a_replaced_column_is_empty_where_its_measure_failed():
    def fussy(cell):
        return {"parameter_error": -1 if cell.n == 16 or Path("mended").exists() else 1 / 0}

    assert measured(own=fussy).runs["parameter_error"].fillna(0).tolist() == [-1, -1, 0, 0]
    write("mended", "")
    assert measured(own=fussy).runs["parameter_error"].tolist() == [-1] * 4


def test_another_measure_cannot_take_over_a_column_and_a_mended_one_cannot_overwrite_it():
    first = measured(one=lambda cell: {"size": 1})
    with pytest.raises(ConfigError, match=r"the measure two gives the column size, which holds .* the measure one"):
        measured(two=lambda cell: {"size": 2})
    with pytest.raises(ConfigError, match="size was 1 and is now 2"):
        small_study(
            first.header.meta["config"], measures={"one": lambda cell: {"size": 2}}, out="study", accept_edits=True
        )
    assert_same_tables(load_study("study"), first)


@pytest.mark.filterwarnings("ignore:.*each time")
def test_a_new_measure_changes_no_stored_value_and_says_if_the_fit_was_another():
    def noisy(y):
        return {"value": np.random.default_rng().normal()}

    first, second = study(noisy), study(noisy, measures={"size": lambda cell: cell.n})
    assert second.runs["value"].equals(first.runs["value"])
    assert second.runs["size"].equals(second.runs["n"])
    assert second.runs["message"].str.contains("taken of another fit").all()


def test_a_method_cannot_take_points_that_its_generator_does_not_draw():
    def only_outcomes(rng):
        return {"y": rng.normal(size=5)}

    def needs_points(X, y):
        return {"size": X.size}

    with pytest.raises(ConfigError, match="needs_points takes `X`"):
        run_study(family=only_outcomes, learner={"m": needs_points}, out=False, n_jobs=1, progress=False)
