"""Learners and measures that crash, hang or warn."""

import os
from pathlib import Path

import pandas as pd
import pytest
from helpers import run_command, small_study, write

from mtlsim.execution.memory import cgroup_limit
from mtlsim.execution.parallel import run_jobs
from mtlsim.study.preflight import estimate

UNRULY = """
import ctypes, os, signal, warnings
from pathlib import Path
import numpy as np
from sklearn.linear_model import RidgeClassifier

def misbehave(how):
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        os._exit(0)
    if how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "greedy":
        np.empty(2**58, "u1")
    if how == "hang":
        ctypes.PyDLL(None).sleep(600)  # with the GIL held

class Unruly(RidgeClassifier):
    def __init__(self, how="", when="fit"):
        super().__init__()
        self.how, self.when = how, when

    def fit(self, X, y):
        Path(f"worker-{os.getpid()}" if not self.how else "unruly").touch()
        if self.how == "warn":
            warnings.warn("mind the gap")
        if self.when == "fit" and len(y) > 20:
            misbehave(self.how)
        return super().fit(X, y)

    def decision_function(self, X):
        if self.how == "warn":
            warnings.warn("and the step", RuntimeWarning)
        if self.when == "predict":
            misbehave(self.how)
        return super().decision_function(X)

def crashing(cell):
    misbehave("segfault" if cell.learner == "calm" else "")
    return 1.0

def hanging(cell):
    misbehave("hang" if (cell.learner, cell.n, cell.replicate) == ("calm", 64, 0) else "")
    return 2.0

def warning(cell):
    warnings.warn("a rough guess")
    return 3.0
"""


def study_of(*overrides, **learners):
    write("unruly.py", UNRULY)
    defined = {
        name: {"estimator": "unruly.Unruly", "fit": "pooled", "params": params} for name, params in learners.items()
    }
    return small_study(*overrides, learners=list(learners), learner=defined)


@pytest.mark.slow
def test_each_way_to_crash_is_a_named_row_and_the_same_for_any_number_of_workers():
    learners = {how: {"how": how} for how in ("segfault", "exit", "killed", "greedy", "warn")}
    learners |= {"late": {"how": "segfault", "when": "predict"}, "calm": {}}
    one, two = (study_of(f"n_jobs={count}", f"out={count}", "sweep.replicates=1", **learners).runs for count in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    messages = one[one["n"] == 64].groupby("learner")["message"].agg(set).to_dict()
    assert messages.pop("greedy").pop().startswith("MemoryError: the learner greedy ran out of memory")
    assert messages == {
        "segfault": {"the learner segfault crashed Python (Segmentation fault)"},
        "late": {"the learner late crashed Python (Segmentation fault)"},
        "exit": {"the learner exit ended Python with status 0"},
        "killed": {"the learner killed was killed, most likely for lack of memory"},
        "warn": {"warning: UserWarning: mind the gap; warning: RuntimeWarning: and the step"},
        "calm": {""},
    }
    sound = one["learner"].isin(["calm", "warn"]) | ((one["n"] == 16) & (one["learner"] != "late"))
    assert one["status"].tolist() == sound.map({True: "ok", False: "failed"}).tolist()


@pytest.mark.slow
def test_a_learner_that_always_crashes_spares_the_process_of_the_others():
    runs = study_of("sweep.n=[64]", "sweep.replicates=6", "risks=false", calm={}, bad={"how": "segfault"}).runs
    assert runs.groupby("learner")["status"].agg(set).to_dict() == {"calm": {"ok"}, "bad": {"failed"}}
    assert len(list(Path().glob("worker-*"))) == 2


@pytest.mark.slow
def test_a_time_limit_stops_a_fit_and_a_measure_costs_only_itself():
    measures = [f"measures.{name}=unruly.{name}" for name in ("crashing", "hanging", "warning")]
    runs = study_of("time_limit=2", "n_jobs=2", "sweep.replicates=1", measures, calm={}, slow={"how": "hang"}).runs
    rows = runs.set_index(["learner", "n"])
    assert rows.loc[("slow", 64), "message"] == "the learner slow passed the time limit of 2 s"
    assert rows.loc[("slow", 16), ["crashing", "hanging", "warning"]].tolist() == [1, 2, 3]
    calm = rows.loc["calm", 64]
    assert (calm["status"], calm["warning"], calm["excess_risk"] > 0) == ("ok", 3, True)
    assert calm["message"].split("; ") == [
        "the measure crashing failed: it crashed Python (Segmentation fault)",
        "the measure hanging failed: it passed the time limit of 2 s",
        "warning: UserWarning: a rough guess (in the measure warning)",
    ]


@pytest.mark.slow
def test_a_dry_run_answers_though_a_learner_hangs(monkeypatch, capsys):
    monkeypatch.setattr(estimate, "PILOT_SECONDS", 0.3)
    write("unruly.py", UNRULY)
    slow = "learner.slow={estimator:unruly.Unruly,fit:pooled,params:{how:hang}}"
    assert run_command("--dry-run", "learners=[slow]", slow) == 0
    assert "Estimated time: unknown" in capsys.readouterr().out


@pytest.mark.slow
def test_a_worker_that_dies_over_a_figure_is_replaced(tmp_path):
    def draw(name):
        if name == "never" or (name == "b" and not (tmp_path / "died").exists()):
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        return name

    assert sorted(run_jobs(draw, ["a", "b", "c"], 2)) == ["a", "b", "c"]
    with pytest.raises(ChildProcessError, match="killed 3 times"):
        list(run_jobs(draw, ["a", "never"], 2))


V2 = "30 24 0:26 {} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 24 0:27 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
V1_LIMIT = "memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("groups", "mounts", "limits", "expected"),
    [
        ("0::/job/step", V2.format("/"), {"job/memory.max": 2e9, "job/step/memory.max": "max"}, 2e9),
        ("0::/job/step", V2.format("/"), {"job/memory.max": 2e9, "job/step/memory.high": 1e9}, 1e9),
        ("0::/job", V2.format("/"), {"other/memory.max": 2e9, "job/memory.max": "max"}, float("inf")),
        ("0::/", V2.format("/"), {"memory.max": 3e9}, 3e9),
        (
            "5:cpu:/elsewhere\n4:memory:/job/step\n0::/",
            V2.format("/") + V1.format("/"),
            {f"memory/job/{V1_LIMIT}": 2e9, f"memory/job/step/{V1_LIMIT}": 2**63 - 4096},
            2e9,
        ),
        ("4:memory:/docker/abc/in", V1.format("/docker/abc"), {f"memory/in/{V1_LIMIT}": 4e9}, 4e9),
    ],
)
def test_the_memory_limit_is_the_tightest_of_the_cgroup_and_its_parents(groups, mounts, limits, expected):
    assert cgroup_limit(Path()) == float("inf")
    write("proc/self/cgroup", groups + "\n")
    write("proc/self/mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda rw\n" + mounts)
    for name, limit in limits.items():
        write(f"sys/fs/cgroup/{name}", f"{limit if limit == 'max' else int(limit)}\n")
    assert cgroup_limit(Path()) == expected
