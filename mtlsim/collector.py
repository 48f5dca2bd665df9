"""Pausing Python's garbage collector, whose scans can take a quarter of the time of work that makes many objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that keeps its objects until it ends, such as compiling a loop or drawing a figure."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def fast_imports() -> Iterator[None]:
    """For a command that loads libraries. What exists at the end of the block is never scanned."""
    with collector_paused():
        yield
        gc.freeze()
