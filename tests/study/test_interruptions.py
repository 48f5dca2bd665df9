"""Real processes, stopped in each way that a long study meets."""

import os
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from helpers import RUN, SMALL, assert_same_tables, run_command, small_study, write

from mtlsim import load_study

# It waits while a file `hold` exists, so that a run is sure to be part-way when it is stopped.
WAITING = """
import os, time
from pathlib import Path
from sklearn.linear_model import RidgeClassifier
from threadpoolctl import threadpool_info

class Waiting(RidgeClassifier):
    def __init__(self, folder=""):
        super().__init__()
        self.folder = folder

    def fit(self, X, y):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        deadline = time.time() + 120
        while len(y) > 20 and Path(self.folder, "hold").exists() and time.time() < deadline:
            Path(self.folder, f"waiting-{os.getpid()}").touch()
            time.sleep(0.05)
        return super().fit(X, y)
"""


@pytest.fixture
def study(request):
    module = "waiting_" + "".join(filter(str.isalnum, request.node.name))
    write(f"{module}.py", WAITING)
    write("conf/learner/waiting.yaml", f"estimator: {module}.Waiting\nfit: pooled\nparams: {{folder: '{Path.cwd()}'}}")
    write("hold", "")
    return [*SMALL, "learners=[multitask,waiting]", "sweep.replicates=4"]


def wait_for(condition):
    deadline = time.time() + 120
    while not (result := condition()):
        assert time.time() < deadline
        time.sleep(0.05)
    return result


def stored_rows():
    with suppress(sqlite3.Error), closing(sqlite3.connect("file:study/study.sqlite?mode=ro", uri=True)) as connection:
        return connection.execute("SELECT count(*) FROM results").fetchone()[0]
    return 0


def waiting_workers(count):
    wait_for(lambda: stored_rows() == 8 and len(list(Path().glob("waiting-*"))) >= count)
    return [psutil.Process(int(path.name.split("-")[1])) for path in Path().glob("waiting-*")]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def started(command, **options):
    with open("log", "a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def assert_like_an_undisturbed_run(study):
    assert_same_tables(load_study("study"), small_study(study, out="undisturbed"))


@pytest.mark.parametrize(
    ("stop", "backend"), [("SIGINT", "local"), ("SIGTERM", "local"), ("SIGKILL", "local"), ("SIGTERM", "dask")]
)
def test_a_stopped_run_leaves_no_worker_and_carries_on(study, stop, backend):
    with started([*RUN, *study, "n_jobs=2", f"backend={backend}", "out=study"]) as process:
        waiting_workers(2)
        children = psutil.Process(process.pid).children(recursive=True)
        assert run_command(*study, "out=study") == 2  # a second run is turned away
        (os.killpg if stop == "SIGINT" else os.kill)(process.pid, getattr(signal, stop))
        assert process.wait(60) == (-9 if stop == "SIGKILL" else 1)
        wait_for(lambda: not any(map(alive, children)))
    assert "Traceback" not in Path("log").read_text()
    before = load_study("study")
    assert not before.complete
    Path("hold").unlink()
    assert run_command(*study, "out=study") == 0
    assert len(load_study("study").timings.merge(before.timings)) == 8
    assert_like_an_undisturbed_run(study)


def test_a_killed_worker_is_replaced(study):
    with started([*RUN, *study, "n_jobs=2", "out=study"]) as process:
        waiting_workers(2)[0].kill()
        Path("hold").unlink()
        assert process.wait(120) == 0
    assert_like_an_undisturbed_run(study)


def test_a_full_disk_loses_nothing():
    study = [*SMALL, "learners=[multitask]", "sweep.replicates=40"]
    small_study(study, "sweep.replicates=1", out="warm")  # so that no compiled code needs writing

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    stopped = subprocess.run([*RUN, *study, "out=study"], preexec_fn=limit_files, capture_output=True, text=True)
    assert stopped.returncode == 1
    assert "the same command carries on" in stopped.stderr
    assert 0 < len(load_study("study").runs) < 80
    assert run_command(*study, "out=study") == 0
    assert_like_an_undisturbed_run(study)


def test_a_cluster_of_one_worker_still_does_the_work(study):
    with started([*RUN, *study, "backend=dask", "out=study"]) as process:
        assert waiting_workers(1)[0].pid != process.pid


def test_a_dask_cluster_without_our_files_survives_a_killed_worker(study, tmp_path_factory):
    elsewhere, dask = tmp_path_factory.mktemp("cluster"), [sys.executable, "-m", "dask"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common = [*loopback, "--scheduler-file", str(elsewhere / "scheduler.json")]
    worker = [*dask, "worker", *common, "--nthreads", "2", "--no-nanny", "--local-directory", str(elsewhere)]
    with (
        started([*dask, "scheduler", *common, "--port", "0"], cwd=elsewhere),
        started(worker, cwd=elsewhere),
        started(worker, cwd=elsewhere),
    ):
        found = wait_for(lambda: re.search(r"Scheduler at:\s+(tcp://\S+)", Path("log").read_text()))
        wait_for(lambda: Path("log").read_text().count("Registered to") == 2)
        with started([*RUN, *study, "backend=dask", f"backend.address={found[1]}", "out=study"]) as process:
            wait_for(lambda: stored_rows() and list(Path().glob("waiting-*")))
            os.kill(int(next(Path().glob("waiting-*")).name.split("-")[1]), signal.SIGKILL)
            Path("hold").unlink()
            assert process.wait(120) == 0
    assert_like_an_undisturbed_run(study)
