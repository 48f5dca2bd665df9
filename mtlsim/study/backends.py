"""Where jobs run: in this process, in local workers, or on a Dask cluster."""

import logging
import multiprocessing
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, Protocol

from mtlsim.config.schema import Backend
from mtlsim.study.processes import Death, Pool, ctrl_c_held, main_script_hidden
from mtlsim.validation import ConfigError

CONNECT_SECONDS = 10
DASK_QUEUE = 512  # jobs handed to a scheduler ahead of time, so that workers who join late find work
ATTEMPTS = 3  # of a job whose worker dies for no known reason

Function = Callable[[Any], Any]


class Workers(Protocol):
    """Slots that each take one job at a time, as those of a `Pool` do."""

    slots: int

    def submit(self, slot: int, job: Any) -> None:
        """Give a job to an idle slot."""

    def collect(self) -> tuple[int, Any]:
        """The next slot to finish, with its result or a `Death`."""

    def close(self) -> None:
        """Abandon the jobs in hand."""


class InProcess:
    """No worker at all, for jobs that are short and safe."""

    slots = 1

    def __init__(self, function: Function) -> None:
        self.function = function

    def submit(self, slot: int, job: Any) -> None:
        self._job = job

    def collect(self) -> tuple[int, Any]:
        return 0, self.function(self._job)

    def close(self) -> None:
        pass


def run_jobs(function: Function, names: Sequence[str], workers: int, fork: bool = True) -> None:
    """Call the function with each name. A worker that dies is replaced, and its job is done again."""
    waiting, attempts = list(reversed(names)), dict.fromkeys(names, 0)
    pool: Workers = Pool(function, workers, fork) if min(workers, len(names)) > 1 else InProcess(function)
    running: dict[int, str] = {}
    with closing(pool):
        while waiting or running:
            for slot in range(pool.slots):
                if waiting and slot not in running:
                    running[slot] = waiting.pop()
                    pool.submit(slot, running[slot])
            slot, outcome = pool.collect()
            name = running.pop(slot)
            if isinstance(outcome, Death):
                attempts[name] += 1
                if attempts[name] == ATTEMPTS:
                    raise ChildProcessError(f"the worker for {name} {outcome.cause}, {ATTEMPTS} times")
                waiting.append(name)


@contextmanager
def open_workers(function: Function, backend: Backend, count: int, in_process: bool) -> Iterator[Workers]:
    """The backend's workers for this function, which all end with the block."""
    with ExitStack() as stack:
        workers: Workers
        if backend.name == "dask":
            workers = _Cluster(function, _connect(backend.address, count, stack), backend.fork)
        else:
            workers = InProcess(function) if in_process else Pool(function, count, backend.fork)
        yield stack.enter_context(closing(workers))


def _connect(address: str | None, workers: int, stack: ExitStack) -> Any:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise ConfigError('Dask is not installed; in a clone, run pip install ".[dask]"', "backend") from None
    if address is None:
        stack.enter_context(main_script_hidden())  # for the whole run, since Dask replaces workers that die
        with ctrl_c_held(spawning=True):
            cluster = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=0,  # the number of workers already respects memory
                silence_logs=logging.CRITICAL,
                local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
            )
            stack.enter_context(cluster)
        cluster.scale(workers)  # without waiting for them
    try:
        return stack.enter_context(Client(address or cluster, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise ConfigError(f"no scheduler answers at {address} ({error})", "backend.address") from None


class _Cluster:
    """Each Dask worker passes its jobs to a process of its own, so that a crash or a hang spares the cluster."""

    slots = DASK_QUEUE

    def __init__(self, function: Function, client: Any, fork: bool) -> None:
        from distributed import as_completed

        self._function, self._client, self._fork, self._run = function, client, fork, uuid.uuid4().hex
        self._finished = as_completed(loop=client.loop)
        self._slots: dict[Any, int] = {}

    def submit(self, slot: int, job: Any) -> None:
        future = self._client.submit(_on_cluster, self._run, self._function, self._fork, _Sealed(job), pure=False)
        self._slots[future] = slot
        self._finished.add(future)

    def collect(self) -> tuple[int, Any]:
        from distributed import KilledWorker

        future = next(self._finished)
        if future.cancelled():
            raise ConnectionError("the Dask scheduler went away, or cancelled our work")
        try:
            return self._slots[future], future.result()
        except KilledWorker:
            return self._slots[future], Death(None, "ended its Dask worker", killed=True)
        finally:
            del self._slots[future]

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone, and its processes with it
            self._client.run(_leave_cluster, self._run, on_error="ignore", callback_timeout=0.5)


class _Sealed:
    """Dask would take a dataclass apart, in search of other tasks."""

    def __init__(self, job: Any) -> None:
        self.job = job


# In a Dask worker: the process of each run, or None once the run is over. One job runs at a time.
_pools: dict[str, Pool | None] = {}
_turn = threading.Lock()


def _on_cluster(run: str, function: Function, fork: bool, sealed: _Sealed) -> Any:
    with _turn:
        multiprocessing.current_process().daemon = False  # or it could not start a process
        pool = _pools.setdefault(run, Pool(function, 1, fork))
        if pool is None:
            return None
        pool.submit(0, sealed.job)
        return pool.collect()[1]


def _leave_cluster(run: str) -> None:
    pool, _pools[run] = _pools.get(run), None
    if pool is not None:
        pool.interrupt()
        threading.Thread(target=_close_in_turn, args=(pool,), daemon=True).start()


def _close_in_turn(pool: Pool) -> None:
    with _turn:
        pool.close()
