import shlex
import shutil
import sqlite3
from pathlib import Path

import pytest
from helpers import ROOT, SMALL, assert_same_tables, contents, run_command, small_study, write

from mtlsim import ConfigError, figures, load_study, replay
from mtlsim.cli import guarded
from mtlsim.study.folder import claim

FLAKY = """
from pathlib import Path
from sklearn.linear_model import RidgeClassifier

class Flaky(RidgeClassifier):
    def fit(self, X, y):
        if Path("broken").exists() and len(y) > 20 and X[0, 0] > 0:
            raise RuntimeError("out of luck")
        return super().fit(X, y)
"""


@pytest.mark.slow
def test_extending_in_any_order_computes_only_what_is_new():
    start = ["learners=[single]", "sweep.n=[64]", "sweep.replicates=1", "sweep.axes.lambda1=[2.5]"]
    more = ["sweep.n=[16,64]", "learners=[multitask,single]", "sweep.axes.lambda1=[0.5,2.50]", "sweep.replicates=3"]
    whole = small_study(start, more, out="whole")
    for name, steps in (("forwards", more), ("backwards", more[::-1])):
        study = small_study(start, out=name)
        for k in range(len(steps)):
            before, study = study, small_study(start, steps[: k + 1], out=name)
            # A row that was computed again would have another timing.
            assert len(study.timings.merge(before.timings)) == len(before.timings) < len(study.timings)
        assert_same_tables(study, whole)
    assert_same_tables(small_study(start, out="forwards"), whole)  # asking for less loses nothing


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("seed=1", "seed was 0 and is now 1"),
        ("lambda2=2", "lambda2 was 1.0 and is now 2.0"),
        ("family.params.steepness=5", "family.params.steepness was 4.0 and is now 5.0"),
        ("frequencies=zipf", "frequencies.kind"),
        ("sweep.axes.lambda2=[1]", "sweep.axes"),
    ],
)
def test_a_changed_design_is_never_mixed_in(change, named, capsys):
    small_study("learners=[pooled]", "sweep.axes.kernel.gamma=[1]", out="study")
    before = contents("study")
    assert run_command(*SMALL, "learners=[pooled]", "sweep.axes.kernel.gamma=[3]", change, "out=study") == 2
    message = capsys.readouterr().err
    assert named in message
    assert "new folder" in message
    assert contents("study") == before


def test_another_learner_does_not_let_a_changed_hyperparameter_in():
    small_study("learners=[pooled]", out="study")
    with pytest.raises(ConfigError, match=r"gamma was 2.0 and is now 5.0"):
        small_study("learners=[single]", "kernel.gamma=5", out="study")


@pytest.mark.slow
def test_without_out_each_design_finds_its_own_folder():
    changes = ([], ["family=massart"], ["seed=1"], ["sweep.replicates=3"], ["seed=1", "sweep.n=[8]"])
    names = [small_study("learners=[pooled]", change).folder.name for change in changes]
    assert names == [f"n_grid-{name}" for name in ("logistic", "massart", "logistic-2", "logistic", "logistic-2")]


def test_a_folder_in_use_or_of_other_files_is_left_alone():
    with claim(Path("busy")), pytest.raises(ConfigError, match="another run is using"):
        small_study(out="busy")
    write("theirs/runs.csv", "precious")
    for out in ("theirs", "theirs/runs.csv/below"):
        with pytest.raises(ConfigError, match=r"runs.csv"):
            small_study(out=out)
    assert Path("theirs/runs.csv").read_text() == "precious"


def test_a_file_in_the_way_of_a_default_folder_is_passed_over():
    write("results/n_grid-logistic", "precious")
    assert small_study("learners=[pooled]").folder.name == "n_grid-logistic-2"
    assert Path("results/n_grid-logistic").read_text() == "precious"


@pytest.mark.slow
def test_a_failing_learner_is_a_row_with_a_replay_command_and_is_tried_again(capsys):
    write("flaky_learner.py", FLAKY)
    write("broken", "")
    learner = ["learners=[pooled,flaky]", "learner.flaky={estimator:flaky_learner.Flaky,fit:pooled}"]
    arguments = [*SMALL, *learner, "sweep.replicates=6", "sweep.axes.lambda2=[0.5]", "out=my study"]
    assert run_command(*arguments) == 1
    study = load_study("my study")
    failed = study.runs[study.runs["status"] == "failed"]
    assert 0 < len(failed) < 6
    assert set(failed["message"]) == {"RuntimeError: out of luck"}
    counts = study.summary.query("quantity == 'excess_risk' and n == 64").set_index("learner")["replicates"]
    assert counts.to_dict() == {"pooled": 6, "flaky": 6 - len(failed)}

    command = shlex.split(capsys.readouterr().out.split("Replay it with: ")[1].splitlines()[0])
    assert command == shlex.split(failed["replay"].iloc[0].replace(" . ", " 'my study' "))
    with pytest.raises(RuntimeError, match="out of luck"):
        replay.main(command[3:])

    Path("broken").unlink()
    assert run_command(*arguments) == 0
    assert_same_tables(load_study("my study"), small_study(arguments, out="clean"))


@pytest.mark.slow
def test_a_replay_gives_the_stored_row():
    study = small_study("sweep.axes.lambda1=[1,4]")
    stored = study.runs.query("lambda1 == 4 and learner == 'multitask' and n == 64 and replicate == 1").iloc[0]
    again = study.replay("multitask", 64, 1, at={"lambda1": 4.0})
    assert again.row == {key: stored[key] for key in again.row}
    assert (again.sample.X.shape, again.model.lambda1, again.model.objective_) == ((64, 1), 4, stored["objective"])


@pytest.mark.parametrize("kept", [0, 1, 9])
@pytest.mark.slow
def test_an_unfinished_study_is_drawn_and_says_so(kept):
    small_study(out="study")
    with sqlite3.connect("study/study.sqlite") as connection:
        connection.execute("DELETE FROM results WHERE rowid > ?", (kept,))
    assert guarded(figures.main, ["study"]) == 0
    assert f"unfinished: {kept} of 16 rows" in Path("study/report.html").read_text(encoding="utf-8")
    assert all("Unfinished" in figure.get_suptitle() for figure in load_study("study").figures().values())


def test_a_newer_store_is_refused():
    small_study("learners=[pooled]", out="study")
    with sqlite3.connect("study/study.sqlite") as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(ConfigError, match="format version 99"):
        load_study("study")


DAMAGE = {
    "half zeroed": lambda good: good[: len(good) // 2].ljust(len(good), b"\0"),
    "end zeroed": lambda good: good[:-100] + bytes(100),
    "a value zeroed": lambda good: good.replace(b'"excess_risk"', bytes(13), 1),
    "end cut": lambda good: good[:-100],
    "half cut": lambda good: good[: len(good) // 2],
    "emptied": lambda good: b"",
    "other bytes": lambda good: b"not a database" * 100,
}


def assert_refused_untouched(commands, words, capsys):
    before = contents("old")
    for command in commands:
        assert command() == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert f"old/study.sqlite: {words}" in line
    assert contents("old") == before


def extend_old():
    return run_command("-cn", "old/config.yaml", "sweep.replicates=3", "out=old")


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_named_and_left_as_it_is(damage, capsys):
    store = shutil.copytree(ROOT / "tests/fixtures/format-1", Path("old")) / "study.sqlite"
    store.write_bytes(DAMAGE[damage](store.read_bytes()))
    assert_refused_untouched([extend_old, lambda: guarded(figures.main, ["old"])], "is damaged", capsys)


def test_a_read_only_store_opens_and_is_not_extended(capsys):
    (shutil.copytree(ROOT / "tests/fixtures/format-1", Path("old")) / "study.sqlite").chmod(0o444)
    assert load_study("old").complete
    assert_refused_untouched([extend_old], "is read-only", capsys)


def test_a_database_of_the_users_is_not_taken_for_a_store(capsys):
    Path("old").mkdir()
    with sqlite3.connect("old/study.sqlite") as connection:
        connection.execute("CREATE TABLE patients (name)")
    assert_refused_untouched([lambda: run_command(*SMALL, "out=old")], "is a database that mtlsim did not", capsys)
