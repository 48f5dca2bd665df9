"""The tables of rates: verdicts, local slopes, and how both depend on the window."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import Curve, Interval
from mtlsim.analysis.verdicts import MIN_POINTS, MIN_REPLICATES, judge
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity

SLOPE = ["slope", "low", "high"]
RATE_COLUMNS = [
    *SLOPE,
    *("claim", "verdict", "claimed_slope", "epsilon", "n_from", "n_to", "points", "replicates"),
    *("log_power", "log_power_low", "log_power_high", "floor", "floor_slope"),
    *(
        "holdout_power",
        "holdout_log",
        "holdout_floor",
        "best_model",
        "slope_min",
        "slope_max",
        "stable",
        "reason",
    ),
]
UNRESOLVED_SHARE = 0.5  # with this much integration error in its values, a curve supports no verdict


def default_window(curve: Curve, bounds: list[int] | None) -> slice:
    """The sizes within `bounds`, or else the upper half of the grid, widened to the fewest that can be judged."""
    if bounds is not None:
        return slice(int((curve.sizes < bounds[0]).sum()), int((curve.sizes <= bounds[1]).sum()))
    return slice(max(min(len(curve.sizes) // 2, len(curve.sizes) - MIN_POINTS), 0), len(curve.sizes))


def rate_tables(
    runs: pd.DataFrame,
    axes: list[str],
    options: Analysis,
    claims: Mapping[str, Claim],
    quantities: Mapping[str, Quantity],
) -> dict[str, pd.DataFrame]:
    claimed = {claim.quantity: claim for claim in claims.values()}
    keys = [*axes, "learner"]
    rates, windows, local = [], [], []
    for key, group in runs.groupby(keys, sort=False):
        for quantity, curve, error in _curves(group, [name for name in claimed if name in group]):
            name = dict(zip(keys, key, strict=True)) | {"quantity": quantity}
            rate, by_window = _rate(curve, error, claimed[quantity], quantities[quantity], options)
            rates.append(name | rate)
            windows += [name | row for row in by_window]
            steps = (slice(k, k + 2) for k in range(len(curve.sizes) - 1))
            local += [name | _span(curve, step) | _columns(curve.slope(step)) for step in steps]
    names = [*keys, "quantity"]
    return {
        "rates": pd.DataFrame(rates, columns=[*names, *RATE_COLUMNS]),
        "windows": pd.DataFrame(windows, columns=[*names, "n_from", "n_to", *SLOPE, "verdict"]),
        "local_slopes": pd.DataFrame(local, columns=[*names, "n_from", "n_to", *SLOPE]),
    }


def task_rates(
    tasks: pd.DataFrame,
    axes: list[str],
    options: Analysis,
    claims: Mapping[str, Claim],
    quantities: Mapping[str, Quantity],
) -> pd.DataFrame:
    """The claims that are made of each task."""
    keys = [*axes, "learner", "task"]
    claimed = {claim.each_task: claim for claim in claims.values() if claim.each_task}
    rows = [
        dict(zip(keys, key, strict=True)) | _rate(curve, error, claimed[quantity], quantities[quantity], options)[0]
        for key, group in tasks.groupby(keys, sort=False)
        for quantity, curve, error in _curves(group, [name for name in claimed if name in group])
    ]
    return pd.DataFrame(rows, columns=[*keys, *RATE_COLUMNS])


def _curves(group: pd.DataFrame, quantities: list[str]) -> Iterator[tuple[str, Curve, Curve | None]]:
    """Each measured quantity's curve, and that of its integration error."""
    sizes, column = np.unique(group["n"], return_inverse=True)
    replicates, row = np.unique(group["replicate"], return_inverse=True)

    def matrix(name: str) -> np.ndarray:
        values = np.full((len(replicates), len(sizes)), np.nan)
        values[row, column] = group[name]
        return values

    for quantity in quantities:
        values = matrix(quantity)
        counts = np.isfinite(values).sum(axis=0)
        if counts.any():
            # A size that is barely begun, as in an unfinished study, does not spoil the others.
            used = counts >= (MIN_REPLICATES if counts.max() >= MIN_REPLICATES else 1)
            error = (
                Curve(sizes[used], matrix(quantity + INTEGRATION_ERROR)[:, used])
                if quantity + INTEGRATION_ERROR in group
                else None
            )
            yield quantity, Curve(sizes[used], values[:, used]), error


def _rate(
    curve: Curve, error: Curve | None, claim: Claim, quantity: Quantity, options: Analysis
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A row of rates.csv, and the same slope and verdict from every other start."""
    window = default_window(curve, options.window)

    def assess(part: slice) -> dict[str, Any]:
        verdict, reason = judge(curve, part, claim, quantity.negligible, options.epsilon)
        unresolved = error is not None and (error.means[part] > UNRESOLVED_SHARE * curve.means[part]).any()
        if unresolved and verdict not in ("zero", "inconclusive"):
            verdict, reason = (
                "inconclusive",
                "is too close to its integration error; raise integration.resolution",
            )
        return _span(curve, part) | _columns(curve.slope(part)) | {"verdict": verdict, "reason": reason}

    own, power = assess(window), curve.log_power(window)
    by_start = {start: assess(slice(start, window.stop)) for start in range(window.stop - MIN_POINTS + 1)}
    near = [own, *(by_start[start] for start in (window.start - 1, window.start + 1) if start in by_start)]
    slopes = pd.Series([row["slope"] for row in near])
    rate = own | curve.models(window)
    rate |= {"claim": str(claim), "claimed_slope": claim.slope or np.nan, "epsilon": options.epsilon}
    rate |= {"points": len(curve.sizes[window]), "replicates": min(curve.counts[window], default=0)}
    rate |= {"log_power": power.estimate, "log_power_low": power.low, "log_power_high": power.high}
    rate |= {
        "slope_min": slopes.min(),
        "slope_max": slopes.max(),
        "stable": len({row["verdict"] for row in near}) == 1,
    }
    return rate, list(by_start.values())


def _span(curve: Curve, window: slice) -> dict[str, float]:
    sizes = curve.sizes[window]
    return {"n_from": int(sizes[0]), "n_to": int(sizes[-1])} if len(sizes) else {"n_from": np.nan, "n_to": np.nan}


def _columns(slope: Interval) -> dict[str, float]:
    return {"slope": slope.estimate, "low": slope.low, "high": slope.high}
