"""Samples of more than 10⁷ labelled points on a line, held as weighted rows.

Every point is drawn, exactly as for any other sample. Points with the same task and label that fall in one narrow bin
become a single row at their mean, which counts as that many rows. That changes a function's total loss only where the
loss bends within a bin, as the hinge does at the margin. Such bins are split, and the learner is fitted again, until
what the bins hide is a small part of its tolerance. That part is added to its duality gap.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mtlsim.arrays import Array, chunks
from mtlsim.families import Family
from mtlsim.losses import Loss, get_loss
from mtlsim.solvers import Expansion
from mtlsim.store.design import Learner, Setting
from mtlsim.store.streams import Stream, generator
from mtlsim.study.learners.estimators import resolve
from mtlsim.study.learners.types import learner_type
from mtlsim.study.sampling import Sample, draw_frequencies, point_streams, random_tasks

if TYPE_CHECKING:
    from mtlsim.study.learners.fit import Fit

MAX_UNBINNED = 10**7
MIN_BINS = 2**16  # across a task's window
KERNEL_FRACTION = 5e-5  # the widest bin, as a fraction of the Gaussian kernel's length 1/√γ
MIN_POINTS_PER_ROW = 10  # or else binning saves too little
ROWS_AT_ONCE = 2**20
HIDDEN_SHARE = 0.05  # of the tolerance
MAX_FITS = 8


@dataclass(frozen=True, kw_only=True)
class BinnedSample(Sample):
    """A sample with a row for each bin, which keeps its points so that bins can be split."""

    points: Array  # sorted by task, then by label, then by value
    edges: Array  # row k stands for points[edges[k] : edges[k + 1]]

    def hidden_losses(self, functions: Expansion, loss: Loss) -> Array:
        """For each bin, the most that its points' total loss differs from its row's, as a share of its task's loss.

        Across a bin, a function is as good as a parabola, so the loss lies between its chord and its tangent.
        """
        low, mean, high = self.points[self.edges[:-1]], self.X[:, 0], self.points[self.edges[1:] - 1]
        at_low, at_mean, at_high = (loss.value(self.y, functions.at(x[:, None], self.task)) for x in (low, mean, high))
        along = np.divide(mean - low, high - low, out=np.zeros(len(mean)), where=high > low)
        hidden = self.weight * np.abs(at_low + along * (at_high - at_low) - at_mean) * (high > low)
        totals = np.bincount(self.task, self.weight * at_mean + hidden)[self.task]
        return np.divide(hidden, totals, out=hidden, where=totals > 0)

    def hidden_share(self, hidden: Array) -> float:
        """The largest share of any task's loss that its bins hide."""
        return float(np.bincount(self.task, hidden).max())

    def split(self, hidden: Array, allowed: float) -> "BinnedSample":
        """Finer bins, which hide less than the share `allowed` of each task's loss."""
        sizes = np.diff(self.edges)
        # Cutting a bin into k pieces divides what it hides by k².
        pieces = np.minimum(np.floor(np.sqrt(4 * hidden * len(hidden) / allowed)) + 1, sizes).astype(int)
        source = np.repeat(np.arange(len(sizes)), pieces)
        position = np.arange(len(source)) - (np.cumsum(pieces) - pieces)[source]
        edges = np.append(self.edges[source] + sizes[source] * position // pieces[source], len(self.points))
        X, weight = _rows(self.points, edges)
        return replace(self, X=X, y=self.y[source], task=self.task[source], weight=weight, edges=edges)

    def resolving(self, functions: Expansion, loss: Loss, tol: float) -> "BinnedSample":
        """Bins on which these functions have the whole sample's loss, to a small part of `tol`."""
        return self.split(self.hidden_losses(functions, loss), HIDDEN_SHARE * tol)

    def certified(self, fit_to: Callable[[Sample], "Fit"]) -> "Fit":
        """A fit whose gap holds for the whole sample. It carries the bins that it was fitted to."""
        sample = self
        for attempt in range(1, MAX_FITS + 1):
            fit = fit_to(sample)
            model = fit.model
            hidden = sample.hidden_losses(fit.functions, get_loss(model.loss))
            allowed = float(np.clip(model.tol - model.gap_, 1e-3 * model.tol, HIDDEN_SHARE * model.tol))
            if sample.hidden_share(hidden) <= allowed or attempt == MAX_FITS:
                break
            sample = sample.split(hidden, allowed)
        model.gap_ += sample.hidden_share(hidden)
        return replace(fit, converged=fit.converged and model.gap_ <= model.tol, sample=sample)


def bin_width(family: Family, spec: Learner, names: Mapping[str, float]) -> float | None:
    """The width of the bins for this learner's sample, or None if it needs every row."""
    if names["N"] <= MAX_UNBINNED or family.dim > 1 or not family.outcome.has_classes:
        return None
    kind = learner_type(spec)
    if not (kind.built_in and kind.has_population) or spec.fit != "with_task" or spec.nested_paths() or spec.all_orders:
        return None
    params = resolve(spec.params, names)
    cross_validates = spec.candidates or isinstance(params.get("C"), list)  # folds must split the original rows
    if cross_validates or params.get("task_kernel") or isinstance(params["gamma"], str):
        return None
    windows = np.array([np.ptp(task.window()) for task in family.tasks])
    width = min(windows.min() / MIN_BINS, KERNEL_FRACTION / np.sqrt(params["gamma"]))
    return float(width) if bin_count(family, width) * MIN_POINTS_PER_ROW <= names["N"] else None


def bin_count(family: Family, width: float) -> int:
    """The number of bins, for both labels of every task."""
    return int(2 * sum(np.ptp(task.window()) for task in family.tasks) / width)


def draw_binned(setting: Setting, n: int, replicate: int, family: Family, width: float) -> BinnedSample:
    """The points of `draw_sample`, in bins. A point outside its task's window has a bin to itself."""
    if setting.sizes is None:
        p, rng = draw_frequencies(setting, replicate, len(family)), generator(setting.seed, replicate, Stream.TASKS)
        counts = np.zeros(len(family), int)
        for rows in chunks(n, ROWS_AT_ONCE):
            counts += np.bincount(random_tasks(p, len(range(n)[rows]), rng), minlength=len(family))
    else:
        counts = setting.counts(n, len(family), family.dim)
        p = counts / counts.sum()
    points, starts, ends = np.empty(counts.sum()), [], [0]
    for task, count, stream in zip(family.tasks, counts, point_streams(setting, replicate, family), strict=True):
        X, y = task.sample(int(count), stream)
        low, high = task.window()[:, 0]
        for chosen in (y < 0, y > 0):
            x = points[ends[-1] : ends[-1] + np.count_nonzero(chosen)]
            x[:] = X[chosen, 0]
            x.sort()
            cuts = np.searchsorted(x, np.append(np.arange(low, high, width), high))
            own = np.unique(np.concatenate([np.arange(cuts[0]), cuts, np.arange(cuts[-1], len(x))]))
            starts.append(ends[-1] + own[own < len(x)])
            ends.append(ends[-1] + len(x))
    edges = np.append(np.concatenate(starts), len(points))
    tasks, positive = np.divmod(np.repeat(np.arange(len(starts)), [len(own) for own in starts]), 2)
    X, weight = _rows(points, edges)
    y = 2 * positive - 1
    return BinnedSample(X, y, tasks, p, family.outcome, weight, merged=True, origin=family, points=points, edges=edges)


def _rows(points: Array, edges: Array) -> tuple[Array, Array]:
    """Each bin's mean, as a row of X, and its number of points."""
    sizes = np.diff(edges).astype(float)
    return (np.add.reduceat(points, edges[:-1]) / sizes)[:, None], sizes
