"""Where cells run: local processes, or a Dask cluster. Both are driven through joblib."""

import atexit
import gc
import logging
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from joblib import parallel_config
from joblib.externals.loky.process_executor import TerminatedWorkerError

from mtlsim.config.schema import Backend
from mtlsim.validation import ConfigError

CONNECT_SECONDS = 10
DASK_QUEUE = 512  # cells handed to a scheduler ahead of time, so that workers who join late find work


@dataclass(frozen=True)
class Pool:
    workers: int
    ahead: int
    lost_worker: type[Exception]


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    atexit.register(gc.freeze)  # exit without collecting garbage first
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_pool(workers: int) -> Iterator[Pool]:
    with parallel_config("loky", inner_max_num_threads=1, initializer=_follow_parent, initargs=(os.getpid(),)):
        yield Pool(workers, 4 * workers, TerminatedWorkerError)


@contextmanager
def open_pool(backend: Backend, workers: int) -> Iterator[Pool]:
    with local_pool(workers) if backend.name == "local" else _dask_pool(backend.address, workers) as pool:
        yield pool


@contextmanager
def _dask_pool(address: str | None, workers: int) -> Iterator[Pool]:
    try:
        from distributed import Client, KilledWorker, LocalCluster
        from joblib._dask import DaskDistributedBackend
    except ImportError:
        raise ConfigError('Dask is not installed; in a clone, run pip install ".[dask]"', "backend") from None
    with ExitStack() as stack:
        if address is None:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=0,  # the number of workers already respects memory
                silence_logs=logging.CRITICAL,
                local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
            )
            stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(address or cluster, timeout=CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise ConfigError(f"no scheduler answers at {address} ({error})", "backend.address") from None

        class AlwaysRemote(DaskDistributedBackend):
            """joblib would run the cells here while the cluster has one worker, and fail while it has none."""

            def effective_n_jobs(self, n_jobs: int) -> int:
                return max(sum(client.nthreads().values()), 2)

        stack.enter_context(parallel_config(AlwaysRemote(client=client)))
        yield Pool(-1, DASK_QUEUE, KilledWorker)
