"""Where a quantity's population curve becomes most of it. From there on, the quantity follows that curve."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mtlsim.analysis.evidence import Evidence, gather
from mtlsim.analysis.rule import SLOPE_RANGE, top_range
from mtlsim.arrays import Array
from mtlsim.study.quantities import Quantity

DOMINANT_SHARE = 0.5
MAX_SIZE = 1e12  # of an extrapolation


def population_dominates_from(evidence: Evidence, stop: int) -> float:
    """Among the first `stop` sizes, that from which the population curve is at least half of the quantity, or NaN."""
    minor = np.flatnonzero(~(evidence.population_shares[:stop] >= DOMINANT_SHARE))
    start = minor.max(initial=-1) + 1
    return float(evidence.curve.sizes[start]) if start < stop else np.nan


def extrapolated_crossing(evidence: Evidence, sizes: Array, population: Array) -> float:
    """The size, beyond those measured, at which the rest of the quantity would fall to the population curve.

    The rest is continued as a power of N, and the population curve stays level beyond `sizes`. The result has two
    significant digits, and is NaN if the two do not meet.
    """
    window = top_range(evidence.curve.sizes, SLOPE_RANGE)
    measured, rest = evidence.curve.sizes[window], (evidence.curve.means - evidence.population)[window]
    known = population > evidence.negligible
    if len(rest) < 2 or not (rest > 0).all() or not known.any():
        return np.nan
    line = np.polyfit(np.log(measured), np.log(rest), 1)
    ahead = np.linspace(np.log(measured[-1]), np.log(MAX_SIZE), 2000)
    met = np.polyval(line, ahead) <= np.interp(ahead, np.log(sizes[known]), np.log(population[known]))
    return float(f"{np.exp(ahead[met.argmax()]):.2g}") if met.any() else np.nan


def takeover_table(
    runs: pd.DataFrame, outlook: pd.DataFrame, axes: list[str], quantities: Iterable[Quantity]
) -> pd.DataFrame:
    """For each curve that has a population curve: its share at the largest n, and the n from which it is half.

    `outlook` has rows like those of `runs`, with the population curve at further sizes.
    """
    keys, rows = [*axes, "learner"], []
    for quantity in quantities:
        if quantity.name not in runs or quantity.population not in runs or runs[quantity.population].isna().all():
            continue
        columns = [*keys, "n", quantity.population]
        known = pd.concat([runs[columns], outlook.reindex(columns=columns)]).groupby(keys, sort=False)
        for key, group in runs.groupby(keys, sort=False):
            evidence = gather(group, quantity)
            if evidence is None or np.isnan(share := evidence.population_shares[-1]):
                continue
            since = population_dominates_from(evidence, len(evidence.curve.sizes))
            row = {"quantity": quantity.name, "n": int(evidence.curve.sizes[-1]), "share": share}
            row |= {"takes_over_from": since, "extrapolated": False}
            if np.isnan(since):
                curve = known.get_group(key).groupby("n")[quantity.population].mean()
                expected = extrapolated_crossing(evidence, curve.index.to_numpy(float), curve.to_numpy(float))
                row |= {"takes_over_from": expected, "extrapolated": True}
            rows.append(dict(zip(keys, key, strict=True)) | row)
    return pd.DataFrame(rows, columns=[*keys, "quantity", "n", "share", "takes_over_from", "extrapolated"])
