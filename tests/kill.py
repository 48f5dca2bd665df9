"""Kill a run at random moments, and check that each resumes to the files of an undisturbed one.

Every run is a fork of this process, so none waits for imports. For example: python tests/kill.py --kills 100
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mtlsim import api
from mtlsim.report import output
from mtlsim.store.database import Store

STUDY = ["learners=[pooled]", "sweep.n=[32]", "sweep.replicates=12"]
SMALLER = "sweep.replicates=2"
# Each phase, with the function whose first call begins it.
PHASES = {
    "start": (api, "claim"),
    "cells": (Store, "add"),
    "tables": (output, "write_tables"),
    "figures": (output, "write_report"),
}
TIMED = ("study.sqlite", "timings.csv")
PATIENCE = 120


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(condition):
    deadline = time.time() + PATIENCE
    while not (result := condition()):
        assert time.time() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@contextmanager
def forked(function):
    """A process, in a group of its own, whose status is what the function returns."""

    def main():
        os.setpgid(0, 0)
        os._exit(function() or 0)

    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def files(folder):
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {name: path.is_file() and name not in TIMED and path.read_bytes() for name, path in found.items()}


def run(folder, *overrides):
    api.run_study(STUDY, *overrides, out=folder, progress=False)


@contextmanager
def watched_run(folder):
    """A run with two workers, and a pipe on which it names each phase as that begins."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def announce_first_call(phase, owner, name):
        function = getattr(owner, name)

        def first_call(*arguments):
            setattr(owner, name, function)
            writer.send(phase)
            return function(*arguments)

        setattr(owner, name, first_call)

    def main():
        for phase, (owner, name) in PHASES.items():
            announce_first_call(phase, owner, name)
        run(folder, "n_jobs=2")
        writer.send("done")

    with forked(main) as process:
        writer.close()
        yield process, reader


def phase_lengths(folder):
    with watched_run(folder) as (_, phases):
        starts = [(phases.recv(), time.monotonic())[1] for _ in range(len(PHASES) + 1)]
    return {phase: starts[k + 1] - starts[k] for k, phase in enumerate(PHASES)}


def kill(folder, phase, delay):
    """Kill the parent alone, this long after a phase begins. Returns the phase that it was then in."""
    with watched_run(folder) as (process, phases):
        while phases.recv() != phase:
            pass
        time.sleep(delay)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        wait_for(lambda: not any(map(alive, family)))
        with suppress(EOFError):
            while True:
                phase = phases.recv()
    return phase


def kill_test(root, kills, seed=0, report=lambda line: None):
    """Returns the number of kills in each phase. Every other run extends a smaller study, with a report of its own."""
    run(root / "smaller", SMALLER, "n_jobs=1")
    lengths = phase_lengths(root / "whole")
    smaller, whole = files(root / "smaller"), files(root / "whole")
    rng, counts, folder = random.Random(seed), Counter(dict.fromkeys(PHASES, 0)), root / "killed"
    while counts.total() < kills:
        shutil.rmtree(folder, ignore_errors=True)
        if counts.total() % 2:
            shutil.copytree(root / "smaller", folder)
        aim = min(counts, key=counts.get)
        delay = rng.uniform(0, lengths[aim])
        if (phase := kill(folder, aim, delay)) != aim:
            lengths[aim] *= 0.9  # the machine is quicker than it was
        if phase == "done":
            continue
        left = {name: content for name, content in files(folder).items() if name.endswith(("csv", "html", "png"))}
        visible = {name: content for name, content in left.items() if not name.startswith(".")}
        assert visible.items() <= smaller.items() or visible.items() <= whole.items(), "old and new files are mixed"
        run(folder, "n_jobs=2")
        resumed = files(folder)
        different = sorted(name for name in resumed | whole if resumed.get(name) != whole.get(name))
        assert not different, f"after a kill {delay:.3f} s into the {aim}, these differ: {different}"
        counts[phase] += 1
        report(f"{counts.total()}: killed in the {phase}, and resumed to the same {len(whole)} files")
    return dict(counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = kill_test(Path(scratch), options.kills, options.seed, lambda line: print(line, flush=True))
    print(f"Every run resumed to the same files. Kills in each phase: {found}")
