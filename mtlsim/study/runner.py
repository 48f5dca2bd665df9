"""Running the cells that a store lacks. joblib runs them in batches, and a crash or a hang costs one row."""

import itertools
import os
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from uuid import uuid4

from tqdm import tqdm

from mtlsim.execution.isolation import THREAD_LIMITS, Child, ChildDied
from mtlsim.execution.parallel import MAX_ATTEMPTS, dask_backend, forked_workers, on_dask_workers, run_jobs, uses_loky
from mtlsim.store.database import Header, Store
from mtlsim.store.rows import CellResult, Row
from mtlsim.study.cell import Cell, Step, Steps, run_cells
from mtlsim.study.plan import Plan
from mtlsim.study.shards import pending_cells
from mtlsim.usercode.sources import search_folders

# Up to this many points, a built-in learner neither exhausts memory nor keeps Ctrl-C waiting.
MAX_POINTS_IN_PROCESS = 1024
BATCH_SECONDS = 1.0  # long enough to hide the cost of a job and of a transaction, and short enough to lose


@dataclass(frozen=True)
class Run:
    """What every job of one run needs to know. With `isolated`, even built-in learners run in a child."""

    workers: int
    isolated: bool
    time_limit: float | None
    fork: bool
    search_path: tuple[str, ...]  # where the caller finds modules
    environment: dict[str, str]  # the caller's, for workers that may be older than it
    directory: str = field(default_factory=os.getcwd)
    name: str = field(default_factory=lambda: uuid4().hex)


def new_run(plan: Plan, workers: int = 1) -> Run:
    config = plan.config
    largest = max(config.sweep.max_n or 0, *(shape.N for point in plan.points for shape in point.shapes.values()))
    isolated = config.time_limit is not None or largest > MAX_POINTS_IN_PROCESS
    search_path = (*sys.path, *search_folders(plan.supplies.folders))
    environment = dict(os.environ) if config.backend.name == "local" and uses_loky() else {}
    return Run(workers, isolated, config.time_limit, config.backend.fork, search_path, environment)


@contextmanager
def open_run(plan: Plan, workers: int) -> Iterator[Run]:
    """Start the plan's backend. The child processes of the run end with the block."""
    config, run = plan.config, new_run(plan, workers)
    with ExitStack() as stack:
        if config.backend.name == "dask":
            stack.enter_context(dask_backend(config.backend.address, workers))
        elif config.backend.fork:
            stack.enter_context(forked_workers())
        stack.callback(on_dask_workers, _close_sandboxes, run)
        stack.callback(_close_sandboxes, run)
        yield run


def run_pending(plan: Plan, store: Store, run: Run, progress: bool) -> None:
    """Compute and store what is missing."""
    cells = pending_cells(plan, store.done(plan.config.measures))
    total = len(pending_cells(plan, {})) if progress else len(cells)
    seconds: dict[int, float] = {}  # of the latest cell at each n
    batches = _batches(cells, seconds, run.workers)
    interval = 0.2 if sys.stderr.isatty() else 10  # a log file needs far fewer updates than a terminal
    with (
        _Bar(total=total, initial=total - len(cells), unit="cell", disable=not progress, mininterval=interval) as bar,
        closing(run_jobs(partial(_run_batch, run), batches, run.workers if len(cells) > 1 else 1)) as finished,
    ):
        for results in finished:
            store.add(*results)
            seconds[results[0].n] = sum(row.seconds for result in results for row in result.rows) / len(results)
            bar.update(len(results))
    store.register(Header({"finished": True}, {}, {}))


class _Bar(tqdm):
    monitor_interval = 0  # no thread of its own, which could hold the lock of stderr during a fork


def _batches(cells: Sequence[Cell], seconds: dict[int, float], workers: int) -> Iterator[list[Cell]]:
    """Batches of about BATCH_SECONDS, by the timings that have come in when joblib asks for each.

    A batch has one point and one n, so its cells cost the same and share their population problems. joblib's own
    batching would carry the size that suited small cells on to large ones.
    """
    left = len(cells)
    for (_, n), members in itertools.groupby(cells, lambda cell: (cell.point, cell.n)):
        group = deque(members)
        while group:
            known = seconds.copy()  # another thread adds to it
            if n in known:
                expected = known[n]
            else:  # assume quadratic growth from the sizes that have been timed
                expected = min((each * max(n / m, 1) ** 2 for m, each in known.items()), default=BATCH_SECONDS)
            # Batches shrink towards the end, so that the workers finish together.
            size = min(int(BATCH_SECONDS / max(expected, 1e-3)), left // (2 * workers), len(group))
            batch = [group.popleft() for _ in range(max(size, 1))]
            left -= len(batch)
            yield batch


def _run_batch(run: Run, cells: list[Cell]) -> list[CellResult]:
    """One joblib job. Cells set process-wide state, such as the warning filters, so threads cannot run them."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if in_main_thread and not run.isolated and not cells[0].runs_outside_code:
        return run_cells(cells)
    return _sandbox(run).run_cells(cells)


class Sandbox:
    """Runs cells in child processes, and turns the death of one into a failed row."""

    def __init__(self, run: Run) -> None:
        self.run = run
        # A learner that has ended a child runs in the second, so that the first keeps its caches for the others.
        self._child, self._quarantine = Child(run.fork), Child(run.fork)
        self._suspects: set[str] = set()

    def run_cells(self, cells: list[Cell]) -> list[CellResult]:
        """Quick cells go to the child together, and announce no steps. Only a death makes it worth asking who."""
        if len(cells) > 1 and self.run.time_limit is None and not self._suspects:
            with suppress(ChildDied):
                return self._child.call(_run_in_child, self.run, cells, Steps(announced=False))
        return [self.run_cell(cell) for cell in cells]

    def run_cell(self, cell: Cell) -> CellResult:
        """Something outside may have killed a child, so a step fails only at its second death, or its time limit."""
        rows: dict[str, Row] = {}
        steps = Steps(self.run.time_limit)
        deaths: Counter[Step | None] = Counter()
        while missing := [name for name in cell.learners if name not in rows]:
            if trusted := [name for name in missing if name not in self._suspects]:
                child, names = self._child, trusted
            else:
                child, names = self._quarantine, missing[:1]
            part = replace(cell, learners={name: cell.learners[name] for name in names})
            try:
                rows |= {row.learner: row for row in child.call(_run_in_child, self.run, [part], steps)[0].rows}
            except ChildDied as death:
                deaths[death.step] += 1
                if death.step is None:
                    if deaths[None] > MAX_ATTEMPTS:
                        raise ChildProcessError(f"a worker {death.cause} outside any learner") from None
                    continue
                self._suspects.add(death.step.learner)
                if death.timed_out:
                    steps.lost[death.step] = f"{death.cause} of {self.run.time_limit:g} s"
                elif deaths[death.step] > 1:
                    steps.lost[death.step] = death.cause
        return CellResult(cell.point, cell.n, cell.replicate, [rows[name] for name in cell.learners])

    def close(self) -> None:
        self._child.close()
        self._quarantine.close()


def _run_in_child(run: Run, cells: list[Cell], steps: Steps) -> list[CellResult]:
    """joblib reuses workers that started in another folder and environment, so the child takes on the caller's."""
    os.environ.update({name: value for name, value in run.environment.items() if name not in THREAD_LIMITS})
    with suppress(OSError):  # a remote machine may lack it
        os.chdir(run.directory)
    # Python files travel with the cell, but a user's compiled extension must be found.
    sys.path += [folder for folder in run.search_path if folder not in sys.path]
    return run_cells(cells, steps)


_sandboxes: dict[tuple[int, int], Sandbox] = {}  # by process and thread; a fork must not use its parent's


def _sandbox(run: Run) -> Sandbox:
    """Each run gets new children, so none holds on to an earlier version of the user's code."""
    thread = (os.getpid(), threading.get_ident())
    if thread in _sandboxes and _sandboxes[thread].run != run:
        _sandboxes.pop(thread).close()
    if thread not in _sandboxes:
        _sandboxes[thread] = Sandbox(run)
    return _sandboxes[thread]


def _close_sandboxes(run: Run) -> None:
    """They stay listed, so that jobs of this run that are still queued start no new child."""
    for sandbox in list(_sandboxes.values()):
        if sandbox.run == run:
            sandbox.close()
