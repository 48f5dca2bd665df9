"""A study in parts, and merging them."""

import os
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, SMALL, assert_same_tables, contents, run_command, small_study, write

from mtlsim import ConfigError, run_study
from mtlsim.api import merge_studies
from mtlsim.cli import guarded, merge
from mtlsim.config.compose import Request
from mtlsim.study.plan import Plan
from mtlsim.study.shards import pending_cells

QUICK = ["learners=[pooled]", "decomposition=false", "sweep.outlook=null"]


def parts(count, *overrides, only=None, folder="parts"):
    for part in range(count) if only is None else only:
        assert small_study(QUICK, *overrides, shard=[part, count], out=f"{folder}/{part}").succeeded


@pytest.mark.slow
def test_merged_parts_have_the_files_of_one_run_and_stay_as_they_were():
    write("mine.py", "def own(cell):\n    return 1 / cell.n\n")
    study = ["sweep.n=[8,16,32]", "sweep.outlook=100", "sweep.axes={lambda2:[1,2]}", "measures.own=mine.own"]
    parts(3, study)
    small_study(QUICK, study, out="whole")
    before = contents("parts")
    for _ in range(2):
        assert guarded(merge.main, ["parts", "--out", "merged"]) == 0
    assert contents("parts") == before
    whole, merged = contents("whole"), contents("merged")
    assert whole.keys() == merged.keys()
    different = {name for name in whole if whole[name] != merged[name]}
    assert different == {"study.sqlite", "timings.csv", "config.yaml", ".mtlsim-files"}
    config = yaml.safe_load(merged["config.yaml"])
    assert config == {"shard": None} | yaml.safe_load(whole["config.yaml"]) | {"out": "merged"}
    assert run_command(*SMALL, *QUICK, *study, "out=merged") == 0
    assert contents("merged")["timings.csv"] == merged["timings.csv"]


@pytest.mark.parametrize(("replicates", "count"), [(30, 7), (5, 4), (2, 3)])
def test_parts_cover_every_cell_once_and_cost_about_the_same(replicates, count):
    sweep = {"n": [2**k for k in range(10, 20)], "replicates": replicates, "outlook": None}
    plan = Plan(Request([("sweep", sweep), ("learners", ["pooled"])]))
    found = []
    for part in range(count):
        plan.config = plan.config.model_copy(update={"shard": [part, count]})
        found.append([(cell.n, cell.replicate) for cell in pending_cells(plan, {})])
    assert sorted(sum(found, [])) == [(n, replicate) for n in sweep["n"] for replicate in range(replicates)]  # noqa: RUF017
    points = [sum(n for n, _ in cells) for cells in found]
    assert max(points) < 1.05 * min(points)


@pytest.mark.slow
def test_missing_parts_are_named_and_a_run_can_supply_them():
    parts(6, only=[0, 2, 5])  # there are four cells, so the last part is empty
    with pytest.raises(ConfigError, match="missing: 1, 3, 4"):
        merge_studies("parts", "merged")
    assert not Path("merged").exists()
    assert not merge_studies("parts", "merged", allow_missing=True).complete
    assert_same_tables(small_study(QUICK, out="merged"), small_study(QUICK, out="whole"))


@pytest.mark.slow
def test_what_does_not_make_up_one_study_is_refused(monkeypatch):
    parts(2)
    parts(2, "seed=1", only=[1], folder="seed")
    parts(2, "sweep.replicates=1", only=[1], folder="fewer")
    parts(3, only=[1], folder="thirds")
    small_study(QUICK, "seed=1", out="whole")
    shutil.copytree("parts/0", "copy")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("mtlsim.study.runner.run_cells", lambda cells: 1 / 0)
        parts(2, only=[1], folder="stopped")
    causes = {
        "seed": "seed was 0 and is now 1",
        "fewer": "replicates was 2 and is now 1",
        "thirds": "one of 3 parts",
        "whole": "not a part",
        "copy": "holds part 0",
        "stopped": "unfinished: 1",
        "absent": "not a study folder",
    }
    for other, cause in causes.items():
        with pytest.raises(ConfigError, match=cause):
            merge_studies(["parts/0", other], "merged")
    for out, cause in {"parts/0": "one of the inputs", "whole": "different study", "copy": "holds a part"}.items():
        with pytest.raises(ConfigError, match=cause):
            merge_studies(["parts/0", "parts/1"], out)
    assert not Path("merged").exists()
    with pytest.raises(ConfigError, match="a folder of its own"):
        small_study(QUICK, shard=[1, 2], out="parts/0")
    with pytest.raises(ConfigError, match="cannot be used with `shard`"):
        small_study(QUICK, "sweep.precision=0.1", shard=[1, 2])


def test_a_part_that_was_killed_in_a_write_gives_its_earlier_rows_and_is_not_changed():
    parts(2)
    with closing(sqlite3.connect("parts/1/study.sqlite")) as connection:
        connection.execute("PRAGMA cache_size = 1")  # so that the write reaches the file before it is committed
        connection.execute("UPDATE results SET picture = zeroblob(100000), run = 'half written'")
        shutil.copytree("parts/1", "killed")
    write("unbegun/study.sqlite", "")
    before = contents("killed")
    assert "study.sqlite-journal" in before
    with pytest.raises(ConfigError, match="unbegun was stopped before it began"):
        merge_studies(["parts/0", "killed", "unbegun"], "merged")
    merged = merge_studies(["parts/0", "killed", "unbegun"], "merged", allow_missing=True)
    assert_same_tables(merged, small_study(QUICK, out=False))
    assert contents("killed") == before


def test_a_billion_missing_parts_are_counted_and_not_listed():
    parts(10**9, only=[0])
    with pytest.raises(ConfigError, match=r"missing: 1, 2, .* and 999,999,949 more"):
        merge_studies("parts", "merged")


def documented(start):
    text = (ROOT / "docs/clusters.md").read_text(encoding="utf-8").replace("\\\n", " ")
    write("large.yaml", re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    return next(line for line in text.splitlines() if start in line).partition("mtlsim run ")[2]


def assert_merges_to_one_run(folder):
    whole = run_study(config_name="large.yaml", n_jobs=1, out="whole", progress=False)
    assert_same_tables(merge_studies(folder, "merged"), whole)


@pytest.mark.slow
def test_the_documented_array_script(monkeypatch):
    for part in range(10):
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", str(part))
        assert run_command(*shlex.split(os.path.expandvars(documented("$SLURM_ARRAY_TASK_ID")))) == 0
    assert_merges_to_one_run("slurm-parts")


@pytest.mark.slow
def test_the_documented_submitit_command():
    command = documented("submitit_slurm").replace("submitit_slurm", "submitit_local").replace("10", "2")
    assert run_command(*shlex.split(command), "n_jobs=1") == 0
    assert_merges_to_one_run("launched")
