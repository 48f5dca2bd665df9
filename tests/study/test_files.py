"""mtlsim replaces and removes only what it wrote, and leaves nothing stale."""

import errno
import os
from pathlib import Path

import pytest
from helpers import SMALL, contents, run_command, small_study, write

from mtlsim import ConfigError, figures, preview
from mtlsim.cli import guarded
from mtlsim.report.output import study_files
from mtlsim.store.files import OutputFolder

ONE = ["learners=[pooled]", "sweep.n=[16]", "sweep.replicates=1"]
OLD_TEX = "% Needs \\usepackage{booktabs}.\n\\begin{tabular}{l}\n\\end{tabular}\n"


@pytest.mark.parametrize("name", ["rates.tex", "orders.csv", "config.yaml", "figures/paths.pdf", "figures", ".lock"])
def test_a_users_file_in_a_new_folder_is_a_refusal(name, capsys):
    write(f"theirs/{name}", OLD_TEX)
    assert run_command(*SMALL, "report=true", "out=theirs") == 2
    assert f"theirs/{name}: " in capsys.readouterr().err
    assert contents("theirs") == {name: OLD_TEX.encode()}


def test_a_users_file_or_edit_in_a_study_is_a_refusal_before_any_cell(capsys):
    folder = small_study(ONE).folder
    for name, words in (("rates.tex", "has changed since"), ("differences.tex", "was not written by")):
        with (folder / name).open("a") as file:
            file.write("% mine\n")
        before = contents(folder)
        assert run_command(*SMALL, *ONE, "sweep.replicates=2") == guarded(figures.main, [str(folder)]) == 2
        assert capsys.readouterr().err.count(f"{name}: {words}") == 2
        assert contents(folder) == before
        (folder / name).unlink()
    (folder / "rates.tex").symlink_to("nowhere")
    with pytest.raises(ConfigError, match=r"rates\.tex"):
        small_study(ONE)


def test_a_users_copies_from_another_study_are_not_taken_for_stale_files():
    write("paper/figures/paths.png", "mine")
    write("paper/older.tex", OLD_TEX)
    before = contents("paper")
    small_study(ONE, out="paper")
    assert before.items() <= contents("paper").items()


def test_a_studys_own_config_may_be_edited_to_extend_it():
    saved = small_study(ONE, out="study").folder / "config.yaml"
    saved.write_text(saved.read_text().replace("replicates: 1", "replicates: 3"))
    assert run_command("-cn", "study/config.yaml", "out=study") == 0
    assert len(Path("study/runs.csv").read_text().splitlines()) == 1 + 3


@pytest.mark.slow
def test_new_tables_never_lie_beside_an_old_report_or_the_remains_of_a_run():
    study = small_study(ONE, out="study", report=True)
    assert {name for name in contents("study") if name[0] != "."} <= {
        "study.sqlite",
        *study_files(study.header.meta["config"], report=True),
    }
    assert Path("study/report.html").exists()
    theirs = {"notes.csv": b"mine", "figures/sketch.png": b"mine", ".notes.1.part": b"mine"}
    for name, content in (theirs | {".mtlsim.part/figures/paths.png": b"half"}).items():
        write(f"study/{name}", content)
    small_study(ONE, "sweep.replicates=2", out="study")
    clean = small_study(ONE, "sweep.replicates=2", out="clean").folder
    assert {name: content for name, content in contents("study").items() if name not in contents(clean)} == theirs


def test_a_study_without_its_ledger_is_not_written_over(capsys):
    (small_study(ONE, out="study").folder / ".mtlsim-files").unlink()
    before = contents("study")
    assert guarded(figures.main, ["study"]) == 2
    assert "a copy of study.sqlite in an empty folder" in capsys.readouterr().err
    assert contents("study") == before


@pytest.mark.slow
def test_a_preview_replaces_only_a_preview(capsys):
    write("results/preview/margin.png", "mine")
    assert guarded(preview.main, ["family=margin"]) == 2
    assert "margin.png: was not written by mtlsim" in capsys.readouterr().err
    assert guarded(preview.main, []) == guarded(preview.main, []) == 0


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named(code, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(ConfigError, match="study: lies on a file system without locks"):
        small_study(ONE, out="study")


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(ConfigError), OutputFolder(Path("out"), ["a.csv"]) as output, output.replacing() as scratch:
        write(scratch / "a.csv", "ours")
        write("out/a.csv", "theirs")
    assert contents("out") == {"a.csv": b"theirs", ".mtlsim-lock": b""}
