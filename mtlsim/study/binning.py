"""Samples of more than 10⁷ labelled points on a line, held as weighted rows.

Every point is drawn, exactly as for any other sample. Points with the same task and label that fall in one narrow bin
then become a single row at their mean, which counts as that many rows. The mean keeps the first-order term of any
smooth function, so a learner's objective changes only by about the square of the bins' width.
"""

from collections.abc import Mapping

import numpy as np

from mtlsim.arrays import Array, chunks
from mtlsim.families import Family, Task
from mtlsim.store.design import Learner, Setting
from mtlsim.store.streams import Stream, generator
from mtlsim.study.learners.estimators import resolve
from mtlsim.study.learners.types import learner_type
from mtlsim.study.sampling import Sample, draw_frequencies, point_streams, random_tasks

MAX_UNMERGED = 10**7
MIN_BINS = 2**16  # across a task's window
KERNEL_FRACTION = 5e-5  # the widest bin, as a fraction of the Gaussian kernel's length 1/√γ
MIN_POINTS_PER_ROW = 10  # or else merging saves too little
ROWS_AT_ONCE = 2**20


def bin_width(family: Family, spec: Learner, names: Mapping[str, float]) -> float | None:
    """The width of the bins for this learner's sample, or None if it needs every row."""
    if names["N"] <= MAX_UNMERGED or family.dim > 1 or not family.outcome.has_classes:
        return None
    kind = learner_type(spec)
    if not (kind.built_in and kind.has_population) or spec.nested_paths() or spec.all_orders:
        return None
    params = resolve(spec.params, names)
    cross_validates = spec.candidates or isinstance(params.get("C"), list)  # folds must split the original rows
    if cross_validates or params.get("task_kernel") or isinstance(params["gamma"], str):
        return None
    windows = np.array([np.ptp(task.window()) for task in family.tasks])
    width = min(windows.min() / MIN_BINS, KERNEL_FRACTION / np.sqrt(params["gamma"]))
    return float(width) if merged_rows(family, width) * MIN_POINTS_PER_ROW <= names["N"] else None


def merged_rows(family: Family, width: float) -> int:
    """The number of bins, for both labels of every task."""
    return int(2 * sum(np.ptp(task.window()) for task in family.tasks) / width)


def draw_merged(setting: Setting, n: int, replicate: int, family: Family, width: float) -> Sample:
    """The points of `draw_sample`, merged. Only one task's points are in memory at a time."""
    if setting.sizes is None:
        p, rng = draw_frequencies(setting, replicate, len(family)), generator(setting.seed, replicate, Stream.TASKS)
        counts = np.zeros(len(family), int)
        for start in range(0, n, ROWS_AT_ONCE):
            counts += np.bincount(random_tasks(p, min(ROWS_AT_ONCE, n - start), rng), minlength=len(family))
    else:
        counts = setting.counts(n, len(family), family.dim)
        p = counts / counts.sum()
    streams = point_streams(setting, replicate, family)
    parts = [_merged(*each, width) for each in zip(family.tasks, counts, streams, strict=True)]
    x, y, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
    task = np.repeat(np.arange(len(family)), [len(part[0]) for part in parts])
    return Sample(x[:, None], y, task, p, family.outcome, weight, merged=True)


def _merged(task: Task, size: int, rng: np.random.Generator, width: float) -> tuple[Array, Array, Array]:
    """One task's sample as means, labels and counts. Points outside the task's window stay as they are."""
    X, y = task.sample(int(size), rng)
    low, high = task.window()[:, 0]
    slots = 2 * (int((high - low) / width) + 1)  # a bin has one for each label
    counts, sums, outside = np.zeros(slots), np.zeros(slots), np.zeros(len(y), bool)
    for rows in chunks(len(y), ROWS_AT_ONCE):
        outside[rows] = (X[rows, 0] < low) | (X[rows, 0] > high)
        x, positive = X[rows, 0][~outside[rows]], y[rows][~outside[rows]] > 0
        slot = 2 * ((x - low) / width).astype(int) + positive
        counts += np.bincount(slot, minlength=slots)
        sums += np.bincount(slot, x, slots)
    filled = np.flatnonzero(counts)
    return (
        np.append(sums[filled] / counts[filled], X[outside, 0]),
        np.append(2 * (filled % 2) - 1, y[outside]),
        np.append(counts[filled], np.ones(outside.sum())),
    )
