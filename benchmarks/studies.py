"""Whole studies from the command line."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.timing import CPU_PAIRS, Options, Row, cpu_ratio, run_python, verdict

LINEAR = ("family=linear_centre", "family.label_noise=0")


def _command(*words: str) -> tuple[float, float]:
    """Seconds, and peak gigabytes of all processes together, for one study in a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "mtlsim.run", *words, f"out={folder}"]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                sizes = [member.memory_info().rss for member in (process, *process.children(recursive=True))]
                peak = max(peak, sum(sizes))
            except psutil.Error:  # one of them has just ended
                pass
            time.sleep(0.2)
        if process.returncode:
            raise RuntimeError(f"failed: {' '.join(command)}")
        return time.perf_counter() - start, peak / 1e9


def sweep(options: Options) -> Iterator[Row]:
    """The default study on one worker and on two."""
    (one, _), (two, memory) = (_command("sweep=n_grid", f"n_jobs={workers}") for workers in (1, 2))
    yield verdict(
        "default sweep, two workers", f"{two:.0f} s, {memory:.2f} GB", "120 s; 2 GB", two <= 120 and memory < 2
    )
    yield verdict("the same against one worker", f"{one / two:.2f}× (one takes {one:.0f} s)", "1.7×", one >= 1.7 * two)
    seconds = _command("sweep=population", "n_jobs=2")[0]
    yield verdict("`sweep=population`, N to 10¹⁰", f"{seconds:.0f} s", "60 s", seconds < 60)


def study_growth(options: Options) -> Iterator[Row]:
    """Ten times the cells, and ten times the tasks, with the analysis and the report."""
    shared = (*LINEAR, "kernel.name=linear", "n_jobs=2", f"seed={options.draw}")
    cells = ("family.link=identity", "family.dim=2", "family.weights.count=2", "sweep.n=[8,16,32,64,128]")
    tasks = ("family.link=logistic", "family.dim=5", "loss=logistic", "sizes=n", "sweep.n=[4,8,16,32]")
    cells_study = (*shared, *cells, "learners=[single,pooled]")
    tasks_study = (*shared, *tasks, "learners=[multitask,single,pooled]", "sweep.replicates=5")
    for case, words, key, count in (
        ("10⁴ to 10⁵ cells", cells_study, "sweep.replicates", 2000),
        ("10³ to 10⁴ tasks", tasks_study, "family.weights.count", 1000),
    ):
        few, many = (_command(*words, f"{key}={factor * count}") for factor in (1, 10))
        measured = (
            f"time {many[0] / few[0]:.1f}× ({few[0]:.0f} s to {many[0]:.0f} s); "
            f"memory {many[1] / few[1]:.1f}× ({few[1]:.2f} to {many[1]:.2f} GB)"
        )
        yield verdict(case, measured, "10×", many[0] <= 10 * few[0] and many[1] <= 10 * few[1])


def overhead(options: Options) -> Iterator[Row]:
    """A study of scikit-learn's ridge against the plain loop that a researcher would write for it."""
    loop, large = str(Path(__file__).with_name("plain_loop.py")), "1024,4096,16384,65536,131072"
    for link, estimator, tasks, dim, replicates, sizes in (
        ("logistic", "RidgeClassifier", 4, 10, 300, "128,1024"),
        ("logistic", "RidgeClassifier", 20, 100, 6, large),
        ("identity", "Ridge", 4, 10, 900, "128,1024"),
        ("identity", "Ridge", 20, 100, 9, large),
    ):
        study = (
            *("-m", "mtlsim.run", *LINEAR, f"family.link={link}", "frequencies=uniform"),
            *(f"family.dim={dim}", f"family.weights.count={tasks}"),
            *(f"sweep.replicates={replicates}", f"sweep.n=[{sizes}]", "n_jobs=1", "report=false"),
            *("learners=[ridge]", f"+learner.ridge.estimator=sklearn.linear_model.{estimator}"),
        )
        plain = (loop, link, str(tasks), str(dim), str(replicates), sizes)
        pairs = [(run_python(*study)[0], run_python(*plain)[0]) for _ in range(CPU_PAIRS)]
        yield cpu_ratio(f"`{estimator}`: {tasks} tasks, d = {dim}, {replicates} replicates", pairs, 1.3)


def start_up(options: Options) -> Iterator[Row]:
    """The answers that need no solver."""
    cases = (
        ("`--help`", "--help", 0),
        ("an unknown config key", "lambda3=1", 2),
        ("a bad parameter of a learner", "+learner.pooled.params.solver=fast", 2),
    )
    for case, word, status in cases:
        times = []
        for _ in range(5):
            start = time.perf_counter()
            if subprocess.run([sys.executable, "-m", "mtlsim.run", word], capture_output=True).returncode != status:
                raise RuntimeError(f"{word} did not end with status {status}")
            times.append(time.perf_counter() - start)
        yield verdict(case, f"{min(times):.2f} s", "1 s" if status == 0 else "none", status != 0 or min(times) < 1)


def default_cpu(options: Options) -> Iterator[Row]:
    """The CPU time of the default study's first 30 replicates, against an earlier release."""
    study = ("-m", "mtlsim.run", "sweep.replicates=30", "n_jobs=1", "report=false")
    ours, case = run_python(*study)[0], "the default study, 30 replicates, no report"
    if options.earlier:
        yield cpu_ratio(case, [(ours, run_python(*study, python=str(options.earlier))[0])], 0.5)
    else:
        yield verdict(case, f"{ours:.0f} s", "none", True)
