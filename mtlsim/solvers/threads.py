"""Keeping two BLAS libraries from competing for the cores.

The wheels of NumPy and SciPy each bring their own, whose idle threads spin for a while after every call. A solver
alternates between the two, and then runs several times slower than on one thread. NumPy's does the large products,
so it keeps its threads.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import scipy.linalg
from threadpoolctl import LibController, ThreadpoolController


@functools.cache
def _scipy_pools() -> list[LibController]:
    """The libraries in SciPy's folder or in `scipy.libs` beside it. There are none where it shares NumPy's."""
    prefix = str(Path(scipy.__file__).resolve().parent)
    return [pool for pool in ThreadpoolController().lib_controllers if pool.filepath.startswith(prefix)]


@contextmanager
def one_scipy_thread() -> Iterator[None]:
    """Hold SciPy's own BLAS to one thread."""
    # A limit of one is left alone, so solves that overlap in several threads never restore each other's limit.
    before = [(pool, threads) for pool in _scipy_pools() if (threads := pool.num_threads) > 1]
    try:
        for pool, _ in before:
            pool.set_num_threads(1)
        yield
    finally:
        for pool, threads in before:
            pool.set_num_threads(threads)
