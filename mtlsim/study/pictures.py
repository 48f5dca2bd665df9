"""Learned functions on a grid, stored so that figures never need to fit."""

import io

import numpy as np

from mtlsim.arrays import Array
from mtlsim.families import Task
from mtlsim.study.learners.fit import Fit

MAX_TASKS = 4
SIDE = {1: 241, 2: 49}


def spread(count: int, most: int) -> list[int]:
    """At most `most` evenly spaced positions among `count`, the first and the last included."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()


def pictured_tasks(tasks: int) -> list[int]:
    return spread(tasks, MAX_TASKS)


def grid(task: Task, side: int) -> tuple[list[Array], Array]:
    """Ticks along x1 and x2, and the points of their grid. Other coordinates are at the window's centre."""
    low, high = task.window()
    ticks = [np.linspace(low[k], high[k], side) for k in range(min(task.dim, 2))]
    X = np.tile((low + high) / 2, (side ** len(ticks), 1))
    X[:, : len(ticks)] = np.column_stack([axis.ravel() for axis in np.meshgrid(*ticks)])
    return ticks, X


def take_picture(fit: Fit, tasks: list[Task]) -> bytes:
    side = SIDE[min(tasks[0].dim, 2)]
    values = np.array([fit.values(grid(tasks[t], side)[1], t) for t in pictured_tasks(len(tasks))], np.float32)
    buffer = io.BytesIO()
    np.save(buffer, values if tasks[0].dim == 1 else values.reshape(-1, side, side))
    return buffer.getvalue()


def open_picture(stored: bytes) -> Array:
    return np.load(io.BytesIO(stored), allow_pickle=False)
