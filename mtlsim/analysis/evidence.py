"""What a table knows of one quantity along one variable: its curve, and what was computed beside it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import Curve, t_quantile
from mtlsim.arrays import Array
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity

MIN_REPLICATES = 5
STEADY = 0.99  # a computed floor that falls by more than 1% over the window moves with N, and may vanish
CLIFF = 1e-9  # what is left after a fall to this share, from one size to the next, is rounding
ABSENT = "absent"  # the status of a row that stands for a size which was asked for, and has no rows
COMPONENTS = " components"  # ends the name of a column that holds a vector estimate's errors, as arrays


@dataclass(frozen=True)
class Evidence:
    """A curve, with the means of related columns and the counts of its rows at each size. NaN marks the uncomputed."""

    curve: Curve
    error: Array  # of integration
    bias_error: Array  # the Monte Carlo error, if the curve is that of a bias
    floor: Array  # the computed one, where it is surely positive
    population: Array
    negligible: float  # rounding explains values up to this
    along: str  # what sentences call the variable
    rows: Array
    missing: Array  # of those rows, the ones without a value
    failed: Array
    absent: Array
    unconverged: Array

    def computed_floor(self, window: slice) -> float:
        """The floor, if it is the same all over the window, and NaN otherwise."""
        floors = self.floor[window]
        return float(floors[-1]) if len(floors) >= 2 and floors[-1] >= STEADY * floors.max() else np.nan

    @property
    def population_shares(self) -> Array:
        """The population curve as a share of the measured one. Noise can take it above 1."""
        means = self.curve.means
        return self.population / np.where(means > self.negligible, means, np.nan)


def has_status(rows: pd.DataFrame, status: str) -> Array:
    """For each row, whether that is its status."""
    return rows["status"].to_numpy() == status if "status" in rows else np.zeros(len(rows), bool)


def gather(
    rows: pd.DataFrame,
    quantity: Quantity,
    along: str = "N",
    x: Array | None = None,
    settings: Array | None = None,
    quantile: float | None = None,
    along_n: bool = True,
    shared: float = 0,
    bias: bool = False,
) -> Evidence | None:
    """The evidence in one learner's rows, or None if they have no value of the quantity.

    `x` is each row's place on the curve, by default its n; a row with NaN is left out. `settings` numbers each row's
    setting from 0, if the curve is the worst over several. `quantile` and `shared` are as in `Curve`. With `bias`, the
    curve is the size of the quantity's mean, and not the mean of its size.
    """
    x = rows["n"].to_numpy(float) if x is None else x
    kept = np.isfinite(x)
    sizes, column = np.unique(x[kept], return_inverse=True)
    replicates, row = np.unique(rows["replicate"].to_numpy()[kept], return_inverse=True)
    setting = np.zeros(len(row), int) if settings is None else settings[kept]

    def stacked(values: Array) -> Array:
        """By setting, component, replicate and size."""
        values = values.reshape(len(rows), -1)[kept]
        found = np.full((setting.max(initial=0) + 1, values.shape[1], len(replicates), len(sizes)), np.nan)
        found[setting, :, row, column] = values
        return found

    def means(name: str | None) -> Array:
        if name is None or name not in rows:
            return np.full(len(sizes), np.nan)
        return Curve(sizes, stacked(rows[name].to_numpy(float))[:, 0]).means

    def count(chosen: Array) -> Array:
        return np.bincount(column[chosen[kept]], minlength=len(sizes))

    values = rows[quantity.name].to_numpy(float)
    if np.isnan(values[kept]).all():
        return None
    vectors = quantity.name + COMPONENTS
    measured = stacked(_padded(rows[vectors], values) if vectors in rows else values)
    if bias:
        curve = Curve(sizes, np.concatenate(measured), quantity.random, shared=shared, components=measured.shape[1])
    else:
        lengths = measured[:, 0] if measured.shape[1] == 1 else np.linalg.norm(measured, axis=1)
        curve = Curve(sizes, lengths, quantity.random, quantile, shared)
    # A floor and a population curve say where n leads, and nothing of another axis.
    floor = means(quantity.floor if along_n else None)
    resolved = floor > np.fmax(means(f"{quantity.floor}{INTEGRATION_ERROR}"), quantity.negligible)
    before = curve.means[:-1]
    cliffs = CLIFF * before[curve.positive[:-1] & (curve.means[1:] < CLIFF * before)]
    return Evidence(
        curve=curve,
        error=means(quantity.error),
        bias_error=_bias_error(measured, curve.counts) if bias else np.full(len(sizes), np.nan),
        floor=np.where(resolved, floor, np.nan),
        population=means(quantity.population if along_n and quantile is None else None),
        negligible=float(cliffs.max(initial=quantity.negligible)),
        along=along,
        rows=count(kept),
        missing=count(np.isnan(values)),
        failed=count(has_status(rows, "failed")),
        absent=count(has_status(rows, ABSENT)),
        unconverged=count(has_status(rows, "unconverged")),
    )


def _padded(vectors: pd.Series, means: Array) -> Array:
    """One vector to a row, with zeros after a short one. A row is NaN where its mean over the components is."""
    found = np.zeros((len(vectors), max(np.size(vector) for vector in vectors)))
    for target, vector in zip(found, vectors, strict=True):
        target[: np.size(vector)] = vector
    return np.where(np.isnan(means)[:, None], np.nan, found)


def _bias_error(measured: Array, counts: Array) -> Array:
    """The length that noise alone could give the mean vector at each size, in the noisiest setting."""
    variances = np.ma.masked_invalid(measured).var(axis=2, ddof=1).sum(axis=1).max(axis=0).filled(np.nan)
    return t_quantile(counts) * np.sqrt(variances / np.maximum(counts, 1))
