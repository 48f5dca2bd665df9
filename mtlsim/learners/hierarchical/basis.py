"""The features of the hierarchical model's parts: a constant, the standardised columns, and smooth functions."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.linalg.lapack import dpstrf

from mtlsim.arrays import Array

LANDMARKS = 256
LEARNING_ROWS = 1500  # the eigenfunctions are learned from this many
BATCH_ROWS = 512  # their kernel values stay in the processor's cache
GAMMA = 0.5  # the columns' total variance is 1, so rows at a typical distance have a kernel of about 1/e


class Basis:
    """Features learned from the training rows. Each part's have mean square 1 in all, so variances are comparable.

    The smooth features are the leading eigenfunctions of a Gaussian kernel, by the Nyström method. Their constant and
    linear components are removed, so that a difference in shape is never one in level or in slope.
    """

    def __init__(self, X: Array, weight: Array, smooth_features: int) -> None:
        share = weight / weight.sum()
        self.centre = share @ X
        self.varying = np.flatnonzero(np.ptp(X, axis=0) > 0)
        self.scale = _scales(X[:, self.varying] - self.centre[self.varying], share)
        linear = self._linear(X)
        if len(self.varying):
            size = np.sqrt(share @ (linear**2).sum(axis=1))
            self.scale, linear = self.scale * size, linear / size
        self.landmarks, self.projection = linear[:0], np.zeros((0, 0))
        self.trend = np.zeros((1 + len(self.varying), 0))
        if smooth_features and len(self.varying):
            self._learn_smooth(linear, share, smooth_features)

    def features(self, X: Array, *layouts: dict[str, int]) -> list[Array]:
        """For each layout, the first `layout[part]` features of each of its parts, side by side."""
        outs = [np.empty((len(X), sum(widths.values()))) for widths in layouts]
        smooth = max(widths.get("rbf", 0) for widths in layouts)
        places = [
            (out, part, span) for out, widths in zip(outs, layouts, strict=True) for part, span in spans(widths).items()
        ]
        for start in range(0, len(X), BATCH_ROWS):
            linear = self._linear(X[start : start + BATCH_ROWS])
            columns = {"constant": np.ones((1, 1)), "linear": linear}
            if smooth:
                columns["rbf"] = self._smooth(linear, smooth)
            for out, part, span in places:
                out[start : start + BATCH_ROWS, span] = columns[part][:, : span.stop - span.start]
        return outs

    def widths(self, parts: Sequence[str], smooth_features: int) -> dict[str, int]:
        """The number of features in each of these parts that has any."""
        available = {"constant": 1, "linear": len(self.varying), "rbf": min(smooth_features, self.trend.shape[1])}
        return {part: width for part, width in available.items() if part in parts and width}

    def _linear(self, X: Array) -> Array:
        return (X[:, self.varying] - self.centre[self.varying]) / self.scale

    def _smooth(self, linear: Array, count: int) -> Array:
        values = _kernel(linear, self.landmarks) @ self.projection[:, :count]
        return values - self.trend[0, :count] - linear @ self.trend[1:, :count]

    def _learn_smooth(self, linear: Array, share: Array, count: int) -> None:
        # Distinct rows in sorted order give the same fit for any order of the rows, and for weights as for repeats.
        rng = np.random.default_rng(0)
        keys = (linear @ rng.normal(size=linear.shape[1])).round(9)
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        chosen = rng.permutation(len(first))[:LEARNING_ROWS]
        points, root = linear[first[chosen]], np.sqrt(np.bincount(copies, share)[chosen, None])
        root /= np.linalg.norm(root)

        # Outlying rows are likelier to be landmarks, since no others can stand in for them. Pivoting then leaves out
        # those that add nothing, which with few columns is most.
        drawn = points[np.argsort(rng.exponential(size=len(points)) / (points**2).sum(axis=1).clip(0.3))[:LANDMARKS]]
        factor, pivots, rank, _ = dpstrf(_kernel(drawn, drawn), tol=1e-7)
        self.landmarks = drawn[pivots[:rank] - 1]
        whitening = solve_triangular(factor[:rank, :rank], np.eye(rank))
        smooth = root * (_kernel(points, self.landmarks) @ whitening)
        design = root * np.column_stack([np.ones(len(points)), points])
        trend = np.linalg.pinv(design, rcond=1e-7) @ smooth
        smooth -= design @ trend

        variances, directions = eigh(smooth.T @ smooth, driver="evd")
        leading = np.flatnonzero(variances > 1e-9)[::-1][:count]
        if len(leading):
            rotation = directions[:, leading] / np.sqrt(variances[leading].sum())
            self.projection, self.trend = whitening @ rotation, trend @ rotation


def spans(widths: dict[str, int]) -> dict[str, slice]:
    """Each part's columns among features that stand side by side."""
    ends = accumulate(widths.values())
    return {part: slice(end - width, end) for (part, width), end in zip(widths.items(), ends, strict=True)}


def _kernel(X: Array, Z: Array) -> Array:
    exponents = X @ (2 * GAMMA * Z.T)
    exponents -= GAMMA * (X**2).sum(axis=1, keepdims=True)
    exponents -= GAMMA * (Z**2).sum(axis=1)
    return np.exp(exponents, out=exponents)


def _scales(centred: Array, share: Array) -> Array:
    """Each column's standard deviation, or half an indicator's range, since a rare one would otherwise dominate."""
    low, high = centred.min(axis=0), centred.max(axis=0)
    is_indicator = ((centred == low) | (centred == high)).all(axis=0)
    return np.where(is_indicator, (high - low) / 2, np.sqrt(share @ centred**2))
