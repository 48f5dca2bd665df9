"""What a table knows of one quantity along one variable: its curve, and the curves that say how to read it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import Curve
from mtlsim.arrays import Array
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity

MIN_POINTS = 3
MIN_REPLICATES = 5
STEADY = 0.99  # a computed floor that falls by more than 1% over the window moves with N, and may vanish


@dataclass(frozen=True)
class Evidence:
    """A curve, with the means of related columns at the same sizes. NaN marks what was not computed.

    Parameters
    ----------
    curve : Curve
        The measured quantity.
    error : array
        Its integration error.
    floor : array
        Its computed floor, where that is surely positive.
    population : array
        Its population curve.
    negligible : float
        Rounding explains values up to this.
    along : str
        The name of the variable, for sentences.
    """

    curve: Curve
    error: Array
    floor: Array
    population: Array
    negligible: float
    along: str

    def window(self, bounds: list[float] | list[int] | None = None) -> slice:
        """The sizes within `bounds`, or else the upper half of the grid, widened to the fewest that can be judged."""
        sizes = self.curve.sizes
        if bounds is not None:
            return slice(int((sizes < bounds[0]).sum()), int((sizes <= bounds[1]).sum()))
        return slice(max(min(len(sizes) // 2, len(sizes) - MIN_POINTS), 0), len(sizes))

    def starts(self, window: slice) -> range:
        """Every start from which a window with the same end could be judged."""
        return range(window.stop - MIN_POINTS + 1)

    def computed_floor(self, window: slice) -> float:
        """The floor, if it is the same all over the window, and NaN otherwise."""
        floors = self.floor[window]
        return float(floors[-1]) if len(floors) >= 2 and floors[-1] >= STEADY * floors.max() else np.nan

    @property
    def population_shares(self) -> Array:
        """The population curve as a share of the measured one. Noise can take it above 1."""
        means = self.curve.means
        return self.population / np.where(means > self.negligible, means, np.nan)


def gather(rows: pd.DataFrame, quantity: Quantity, along: str = "n", spoken: str = "N") -> Evidence | None:
    """The evidence in one learner's rows, or None if they have no value of the quantity.

    Parameters
    ----------
    rows : DataFrame
        At most one for each replicate and value of `along`.
    quantity : Quantity
        Names the column, and those of its floor and its population curve.
    along : str
        A column of positive numbers.
    spoken : str
        What sentences call that column.
    """
    sizes, column = np.unique(rows[along].to_numpy(float), return_inverse=True)
    replicates, row = np.unique(rows["replicate"], return_inverse=True)

    def matrix(name: str | None) -> Array:
        values = np.full((len(replicates), len(sizes)), np.nan)
        if name in rows:
            values[row, column] = rows[name]
        return np.where(np.isfinite(values), values, np.nan)

    measured = matrix(quantity.name)
    counts = np.isfinite(measured).sum(axis=0)
    if not counts.any():
        return None
    # A size that is barely begun, as in an unfinished study, does not spoil the others.
    used = counts >= (MIN_REPLICATES if counts.max() >= MIN_REPLICATES else 1)

    def means(name: str | None) -> Array:
        return Curve(sizes[used], matrix(name)[:, used]).means

    # A floor and a population curve say where n leads, and nothing of another axis.
    floor = means(quantity.floor if along == "n" else None)
    resolved = floor > np.fmax(means(f"{quantity.floor}{INTEGRATION_ERROR}"), quantity.negligible)
    return Evidence(
        curve=Curve(sizes[used], measured[:, used], quantity.random),
        error=means(quantity.error),
        floor=np.where(resolved, floor, np.nan),
        population=means(quantity.population if along == "n" else None),
        negligible=quantity.negligible,
        along=spoken,
    )
