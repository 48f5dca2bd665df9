"""Running jobs with joblib: on local workers, on the backend that `joblib.parallel_config` names, or on Dask."""

import faulthandler
import gc
import logging
import multiprocessing
import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
from joblib import Parallel, ParallelBackendBase, delayed, parallel_config
from joblib.externals.loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError
from joblib.parallel import LokyBackend, ThreadingBackend, get_active_backend

from mtlsim.execution.isolation import LINUX, allow_children, follow_parent
from mtlsim.validation import ConfigError

MAX_ATTEMPTS = 3  # after workers have died, with no job finished in between
CONNECT_SECONDS = 10
DASK_SLOTS = 256  # jobs wait at the scheduler, so that workers who join late find work
HOST = "127.0.0.1"

Job = TypeVar("Job")
Result = TypeVar("Result")


def run_jobs(function: Callable[[Job], Result], jobs: Iterable[Job], n_jobs: int) -> Generator[Result, None, None]:
    """The function's result for each job, as they finish. Jobs that were lost with a worker are run again."""
    new = enumerate(jobs)
    unfinished: dict[int, Job] = {}

    def calls() -> Iterator[Any]:
        for number, job in chain(list(unfinished.items()), new):
            unfinished[number] = job
            # As bytes, since some backends cannot pickle a closure, and Dask would take a dataclass apart.
            yield delayed(_numbered)(number, cloudpickle.dumps((function, job)))

    attempts = 0
    while True:
        try:
            for number, result in _parallel(calls(), n_jobs):
                del unfinished[number]
                attempts = 0
                yield result
            return
        except TerminatedWorkerError as error:
            attempts += 1
            if attempts == MAX_ATTEMPTS:
                raise ChildProcessError(f"a worker was killed {attempts} times in a row; is memory short?") from error


def uses_loky() -> bool:
    """Whether jobs go to joblib's own default, whose workers are new interpreters that outlive a study."""
    return isinstance(get_active_backend()[0], LokyBackend)


def _parallel(calls: Iterator[Any], n_jobs: int) -> Iterator[Any]:
    backend, _ = get_active_backend()
    options: dict[str, Any] = {"n_jobs": n_jobs, "batch_size": 1, "max_nbytes": None}
    if uses_loky() and "initializer" not in backend.backend_kwargs:
        options |= {"initializer": follow_parent, "initargs": (os.getpid(),)}
    if not backend.supports_return_generator:  # such as "multiprocessing", which answers only when all have finished
        with Parallel(**options) as parallel:
            while some := list(islice(calls, 8 * n_jobs)):
                yield from parallel(some)
        return
    results = Parallel(return_as="generator_unordered", **options)(calls)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it, and joblib would warn of unused results)
            yield result
    except GeneratorExit:
        with suppress(InterruptedError):
            results.throw(InterruptedError())  # joblib then stops its workers
        raise


def _numbered(number: int, call: bytes) -> tuple[int, Any]:
    function, job = pickle.loads(call)
    return number, function(job)


class ForkBackend(ParallelBackendBase):
    """joblib on loky's executor, with workers that are forks. A new interpreter would spend seconds on imports."""

    supports_retrieve_callback = True
    _executor: ProcessPoolExecutor | None = None

    def effective_n_jobs(self, n_jobs: int) -> int:
        self._workers = n_jobs
        return n_jobs

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        if self._executor is None:
            allow_children()
            context = multiprocessing.get_context("fork")
            self._executor = ProcessPoolExecutor(
                self._workers, context=context, initializer=_start_fork, initargs=(os.getpid(),)
            )
        future = self._executor.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)


def _start_fork(parent: int) -> None:
    follow_parent(parent)
    faulthandler.enable(2)  # or loky would ask sys.stderr for a file number, which a redirected one lacks
    gc.freeze()  # collecting the parent's objects would copy their pages, and could close its files


@contextmanager
def forked_workers() -> Iterator[None]:
    """Make joblib use forks that last for the block, unless it has been given a backend. Only Linux forks safely."""
    with ExitStack() as stack:
        # joblib follows a preference only if it has been given no backend.
        if LINUX and uses_loky() and isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
            stack.enter_context(parallel_config(backend=(backend := ForkBackend())))
            stack.callback(backend.abort_everything)
        yield


class DaskBackend(ParallelBackendBase):
    """joblib on a Dask client whose workers come and go, as those of a batch system do.

    joblib's own Dask backend counts the workers once, runs everything locally if it finds one, and waits for ever for
    a job that the scheduler has given up.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any, slots: int) -> None:
        super().__init__()
        self.client, self.slots = client, slots

    def effective_n_jobs(self, n_jobs: int) -> int:
        return self.slots

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        future = self.client.submit(func, key=f"mtlsim-{uuid4().hex}")
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        if future.cancelled():
            raise ConnectionError("the Dask scheduler went away, or cancelled our work")
        try:
            return future.result()
        except KilledWorker as error:
            raise TerminatedWorkerError(str(error)) from None


@contextmanager
def dask_backend(address: str | None, workers: int) -> Iterator[None]:
    """Make joblib use the scheduler at this address, or else a local cluster with this many workers."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise ConfigError('Dask is not installed; in a clone, run pip install ".[dask]"', "backend") from None
    slots = DASK_SLOTS if address else max(workers, 2)  # with one slot, joblib would use no backend
    with ExitStack() as stack:
        if address is None:
            # Dask's own processes would run the user's script again. These threads pass their cells to children.
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=False,
                protocol="tcp",
                host=HOST,
                dashboard_address=f"{HOST}:0",
                worker_dashboard_address=f"{HOST}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # the number of workers already respects memory
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise ConfigError(f"no scheduler answers at {address} ({error})", "backend.address") from None
        with parallel_config(backend=DaskBackend(client, slots)):
            yield


def on_dask_workers(function: Callable[..., None], *arguments: Any) -> None:
    """Call a function in every worker, if joblib is using Dask, whose workers cannot be stopped in the usual way."""
    client = getattr(get_active_backend()[0], "client", None)
    if client is not None:
        with suppress(Exception):  # the cluster may be gone
            client.run(function, *arguments, on_error="ignore", callback_timeout=1)
