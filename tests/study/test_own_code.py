"""Users' measures, and the record of their code."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from helpers import assert_same_tables, small_study, write

from mtlsim import ConfigError, load_study

pytestmark = pytest.mark.filterwarnings("ignore:.*so it is reloaded")

MEASURES = """
import numpy as np
from mtlsim import Quantity, measure
from mtlsim.study.measuring import PerTask

def inverse(cell):
    return 3 / cell.n

def shifts(cell):
    return PerTask([task.params["shift"] for task in cell.tasks])

def several(cell):
    X, y, task = cell.sample.X, cell.sample.y, cell.sample.task
    wrong = sum(((f(X[task == t]) >= 0) != (y[task == t] > 0)).sum() for t, f in enumerate(cell.functions))
    return {"training_error": wrong / cell.N, "points": PerTask(cell.counts)}

@measure(Quantity("lean", label="$b$", signed=True))
def declared(cell):
    return -1 / cell.n

def vandal(cell):
    cell.sample.y[:] = 1
    cell.p[:] = 0
    return 0

def raises(cell):
    return 1 / 0

def too_short(cell):
    return PerTask([1, 2])

def forgets(cell):
    pass

def clashes(cell):
    return {"excess_risk": 0}

def two_arguments(model, sample):
    return 0
"""
LEARNER = """
from helper import ANSWER

class Constant:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return [ANSWER] * len(X)
"""
OWN = {"learners": ["mine"], "learner": {"mine": {"estimator": "my_learners.Constant", "fit": "pooled"}}}


def measured(*names, **values):
    write("mine.py", MEASURES)
    return small_study(measures={name: f"mine.{name}" for name in names}, **{"learners": ["single", "pooled"]} | values)


@pytest.mark.slow
def test_a_measure_gives_a_number_a_number_for_each_task_or_a_dict():
    study = measured("inverse", "shifts", "several", "declared")
    runs, tasks = study.runs, study.tasks
    assert runs["inverse"].tolist() == (3 / runs["n"]).tolist()
    assert tasks["shifts"][:4].tolist() == pytest.approx([0, 0.1, 0.2, 0.3])
    assert runs["shifts"].to_numpy() == pytest.approx(0.3 * 0.1 + 0.2 * 0.2 + 0.1 * 0.3)
    assert tasks["points"].tolist() == tasks["m"].tolist()
    assert runs["abs_lean"].tolist() == (1 / runs["n"]).tolist()
    assert load_study(study.folder).quantities["lean"].label == "$b$"
    assert study.summary.query("quantity == 'inverse' and n == 64")["mean"].tolist() == [3 / 64] * 2

    replay = study.replay("single", 64, 1)
    score = replay.model.score(replay.sample.X, replay.sample.y, task=replay.sample.task)
    stored = runs.query("learner == 'single' and n == 64 and replicate == 1")["training_error"].item()
    assert replay.row["training_error"] == stored == pytest.approx(1 - score)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("raises", "ZeroDivisionError"),
        ("too_short", "one for each of the 4 tasks, not an array of shape (2,)"),
        ("forgets", "not None"),
        ("clashes", "the column excess_risk exists already"),
    ],
)
@pytest.mark.slow
def test_a_failing_measure_is_named_and_costs_nothing_else(name, cause):
    plain, study = measured("inverse", out="plain"), measured("vandal", name, "inverse", out="broken")
    assert (study.runs["status"] == "ok").all()
    assert all(f"the measure {name} failed" in text and cause in text for text in study.runs["message"])
    kept = [column for column in plain.runs if column not in ("message", "replay")]
    assert study.runs[kept].equals(plain.runs[kept])
    assert study.failed_measures == [name]
    assert plain.succeeded and not study.succeeded


@pytest.mark.slow
def test_a_measure_is_added_to_stored_rows_and_none_is_lost():
    measured("inverse", out="study")
    added = measured("shifts", out="study")
    assert_same_tables(added, measured("inverse", "shifts", out="whole"))
    assert measured("inverse", "shifts", out="study").timings.equals(added.timings)
    with pytest.raises(ConfigError, match=r'measures\.inverse was "mine\.inverse"'):
        small_study(measures={"inverse": "mine.shifts"}, learners=["single"], out="study")


@pytest.mark.parametrize(
    ("name", "path", "cause"),
    [
        ("a", "mine.invers", "did you mean 'inverse'"),
        ("a", "absent.f", "cannot import absent"),
        ("a", "inverse", "dotted path"),
        ("a", "mine.two_arguments", "must take one argument"),
        ("gap", "mine.inverse", "exists already"),
        ("my error", "mine.inverse", "only letters"),
    ],
)
def test_a_bad_measure_is_refused(name, path, cause):
    write("mine.py", MEASURES)
    with pytest.raises(ConfigError, match=cause) as caught:
        small_study(measures={name: path})
    assert caught.value.key == f"measures.{name}"


def own_learner(folder, answer):
    write(f"{folder}/my_learners.py", LEARNER)
    write(f"{folder}/helper.py", f"ANSWER = {answer:+d}\n")


@pytest.mark.slow
def test_two_modules_of_one_name_stay_two():
    own_learner("plus", 1)
    own_learner("minus", -1)
    for folder, answer in (("plus", 1), ("minus", -1), ("plus", 1)):
        replay = small_study(config_dir=folder, out=f"{folder}-study", **OWN).replay("mine", 16, 0, config_dir=folder)
        assert replay.model.predict(np.zeros((1, 1))) == [answer]


@pytest.mark.slow
def test_an_edit_to_imported_code_is_refused_until_it_is_called_harmless():
    own_learner("conf", 1)
    first = small_study(out="study", **OWN)
    write("conf/helper.py", b"\xef\xbb\xbfANSWER = +1\r\n")  # as another editor saves it
    small_study(out="study", **OWN)
    own_learner("conf", -1)
    with pytest.raises(ConfigError, match=r"helper\.py changed .* accept_edits=true"):
        small_study("sweep.n=[16,64,128]", out="study", **OWN)
    assert_same_tables(load_study("study"), first)
    with pytest.raises(ConfigError, match="computing the learner mine again"):
        small_study(out="study", accept_edits=True, **OWN)
    write("conf/helper.py", "ANSWER = 1  # the commoner label\n")
    small_study(out="study", accept_edits=True, **OWN)
    assert "accept_edits" not in (first.folder / "config.yaml").read_text()
    assert len(small_study("sweep.n=[16,64,128]", out="study", **OWN).runs) == 6


@pytest.mark.slow
def test_a_measure_is_guarded_once_it_has_given_a_value():
    common = {"learners": ["pooled"], "measures": {"own": "mine.own"}, "out": "study"}
    write("mine.py", "def own(cell):\n    return 1 / 0\n")
    assert not small_study(**common).succeeded
    write("mine.py", "def own(cell):\n    return 1 / 2\n")
    mended = small_study(**common)
    assert mended.succeeded and set(mended.runs["own"]) == {0.5} and set(mended.runs["message"]) == {""}
    write("mine.py", "def own(cell):\n    return 1 / 4\n")
    with pytest.raises(ConfigError, match=r"mine\.py changed"):
        small_study(**common)


@pytest.mark.slow
def test_a_module_that_was_edited_after_its_import_is_reloaded(monkeypatch):
    write("early.py", "from early_helper import VALUE\ndef own(cell):\n    return VALUE\n")
    write("early_helper.py", "VALUE = 1 / 2\n")
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.import_module("early")
    common = {"learners": ["pooled"], "measures": {"own": "early.own"}, "out": False}
    assert set(small_study(**common).runs["own"]) == {1 / 2}
    for divisor in (4, 8):
        write("early_helper.py", f"VALUE = 1 / {divisor}\n")
        with pytest.warns(UserWarning, match="reloaded"):
            study = small_study(**common)
        assert set(study.runs["own"]) == {1 / divisor}


@pytest.mark.parametrize("statement", ["import late", "from kit import late", "late = __import__('late')"])
@pytest.mark.slow
def test_a_helper_that_a_function_imports_is_sent_and_guarded(statement):
    common = {"learners": ["pooled"], "measures": {"own": "lazy.own"}, "out": "study"}
    helper = "conf/kit/late.py" if "kit" in statement else "conf/late.py"
    # The measure edits its helper before importing it, as a user may while a study runs.
    edit = f"open('{helper}', 'w').write('VALUE = 2')"
    write("conf/lazy.py", f"def own(cell):\n    {edit}\n    {statement}\n    return late.VALUE\n")
    write(helper, "VALUE = 1\n")
    assert set(small_study(**common).runs["own"]) == {1}
    with pytest.raises(ConfigError, match=r"late\.py changed"):
        small_study("sweep.replicates=3", **common)


SCRIPT = """
import functools
from sklearn.linear_model import RidgeClassifier
from mtlsim import Quantity, measure

UNUSED, SCALE, NAMES = 0, 2, {"a", "b"}

@functools.cache
def helper(n, power=1):
    return SCALE / n**power + len(NAMES)

@measure(Quantity("own"))
def own(cell):
    return helper(cell.n) + 5

class Base(RidgeClassifier):
    shift = 7

class Mine(Base):
    def fit(self, X, y):
        return super().fit(X + self.shift, y)
"""


@pytest.mark.slow
def test_an_edit_to_what_a_script_or_notebook_defines_is_refused(monkeypatch):
    def run(script):
        monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
        exec(script, vars(sys.modules["__main__"]))
        learner = {"mine": {"estimator": "__main__.Mine", "fit": "pooled"}}
        return small_study(learners=["mine"], learner=learner, measures={"own": "__main__.own"}, out="study")

    assert run(SCRIPT).succeeded
    assert run("\n\n" + SCRIPT.replace("= 0, 2", "= 1, 2")).succeeded
    edits = {
        "the function own changed": ("+ 5", "+ 6"),
        "the function helper changed": ("    return SCALE", "    return 0 if n > 1000 else SCALE"),
        "own was 7": ("power=1", "power=2"),
        "gives another row: own": ("0, 2", "0, 3"),
        "computing the learner mine again": ("= 7", "= 0"),
    }
    for cause, edit in edits.items():
        with pytest.raises(ConfigError, match=cause):
            run(SCRIPT.replace(*edit))


RANDOM = """
import random
import numpy as np

class Guessing:
    def fit(self, X, y):
        self.cut_ = np.random.uniform(-1, 0) + random.random()
        return self

    def decision_function(self, X):
        return X[:, 0] - self.cut_

    predict = decision_function

class Reseeding(Guessing):
    def fit(self, X, y):
        np.random.seed(0)
        random.seed(0)
        return super().fit(X, y)

def noise(cell):
    return np.random.random()
"""


@pytest.mark.slow
def test_the_global_generators_have_a_stream_for_each_replicate():
    write("chance.py", RANDOM)
    learner = {name: {"estimator": f"chance.{name}", "fit": "pooled"} for name in ("Reseeding", "Guessing")}
    common = {"measures": {"noise": "chance.noise"}, "sweep": {"n": [16], "replicates": 4}}
    alone = small_study(learners=["Guessing"], learner={"Guessing": learner["Guessing"]}, out="alone", **common)
    both = small_study(learners=list(learner), learner=learner, out="both", **common).runs
    both = both.query("learner == 'Guessing'")
    np.random.seed(5)
    replay = alone.replay("Guessing", 16, 2)
    assert np.random.random() == np.random.RandomState(5).random()
    for column in ("excess_risk", "noise"):
        assert alone.runs[column].nunique() == 4
        assert both[column].tolist() == alone.runs[column].tolist()
        assert replay.row[column] == alone.runs[column][2]
