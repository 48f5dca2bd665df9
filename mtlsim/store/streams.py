"""The sources of a replicate's randomness.

Each stream is named by the seed, the replicate and its purpose, and by nothing else. So a sample at N is
a prefix of that at any larger N, all learners and axis values share it, and no order of work matters.
"""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Stored studies rest on these numbers."""

    FREQUENCIES = 0
    TASKS = 1
    POINTS = 2
    COUNTS = 3
    LEARNER = 4
    FAMILY = 5


def generator(seed: int, replicate: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(replicate, stream, index)))


def seed_global_generators(seed: int, replicate: int, purpose: str) -> None:
    """Seed `np.random` and `random` for one step of a cell. Users' code may draw from them, and may seed them."""
    number = int.from_bytes(hashlib.sha256(f"{seed} {replicate} {purpose}".encode()).digest()[:8])
    np.random.seed(number % 2**32)
    random.seed(number)


@contextmanager
def global_state_kept() -> Iterator[None]:
    """Leave the caller's `np.random` and `random` as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
