"""What a figure can `show` of a quantity. Each gives rows with the dimensions, `value`, `low` and `high`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from mtlsim.analysis.curves import t_quantile
from mtlsim.analysis.results import Results
from mtlsim.study.pictures import spread

NORMAL_QUANTILE = "normal_quantile"  # what runs along x in a QQ plot
MAX_QUANTILES = 200  # on one of its lines
WHISKER = 1.5  # interquartile ranges


@dataclass(frozen=True)
class Statistic:
    rows: Callable[[Results, str, bool], pd.DataFrame]  # of a quantity, overall or by task
    needs: str  # completes "the study has no … of the quantity"
    caption: str  # with the quantity as {what} and {mean}, and the {baseline}
    neutral: float | None = None  # a line is drawn at this value


def _values(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    """Each replicate's `value`."""
    if not (name in results.tasks if by_task else results.has(name)):
        return pd.DataFrame(columns=[*_keys(results, by_task), "value"])
    return (results.tasks if by_task else results.values(name)).assign(value=lambda rows: rows[name], quantity=name)


def _keys(results: Results, by_task: bool) -> list[str]:
    return ["quantity", "learner", *results.axes, "n", *(["task"] if by_task else [])]


def _means(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    population = results.quantity(name).population
    if not results.has(name) and population and results.has(population):  # nothing was trained
        name = population
    if (values := _values(results, name, by_task)).empty:
        return values
    rows = results.summarise(name, by_task)
    half = t_quantile(rows["replicates"].to_numpy()) * rows["se"]
    centre = rows["mean"]
    if results.source.independent and values["value"].dropna().isin([0, 1]).all():  # Wilson's, which never has no width
        weight = 1.96**2 / rows["replicates"]
        half = np.sqrt(weight * centre * (1 - centre) + weight**2 / 4) / (1 + weight)
        centre = (centre + weight / 2) / (1 + weight)
    low = centre - half
    if not (values["value"] < 0).any():
        low = low.clip(lower=rows["mean"] / 10)
    return rows.assign(value=rows["mean"], low=low, high=centre + half)


def _comparisons(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    if _values(results, name, by_task).empty:
        return pd.DataFrame(columns=["difference", "ratio", "ratio_low", "ratio_high"])
    if name == (results.task_quantity if by_task else results.main_quantity).name:
        table = results.task_differences if by_task else results.differences
    else:
        table = results.compare(name, by_task)
    return table[(table["baseline"] == results.baseline) & (table["effect"] != "incomplete")].assign(quantity=name)


def _differences(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    return _comparisons(results, name, by_task).rename(columns={"difference": "value"})


def _ratios(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    rows = _comparisons(results, name, by_task)
    return rows.assign(value=rows["ratio"], low=rows["ratio_low"], high=rows["ratio_high"])


def _slopes(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    slopes = results.local_slopes
    rows = slopes[[name in (each, results.quantity(each).magnitude) for each in slopes["quantity"]]]
    if rows.empty:
        return rows
    middle = np.sqrt(rows["n_from"].astype(float) * rows["n_to"])
    return rows.assign(n=middle, value=rows["slope"], quantity=name)


def _boxes(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    """Tukey's boxes: the median, the quartiles, the whiskers, and the `outliers` beyond those."""
    keys, boxes = _keys(results, by_task), []
    for key, values in _values(results, name, by_task).dropna(subset="value").groupby(keys, sort=False)["value"]:
        if np.isinf(values).any():
            continue
        low, median, high = values.quantile([0.25, 0.5, 0.75])
        near = values.between(low - WHISKER * (high - low), high + WHISKER * (high - low))
        box = {"value": median, "low": low, "high": high, "outliers": values[~near].tolist()}
        whiskers = {"whisker_low": min(low, values[near].min()), "whisker_high": max(high, values[near].max())}
        boxes.append(dict(zip(keys, key, strict=True)) | box | whiskers)
    return pd.DataFrame(boxes)


def _quantiles(results: Results, name: str, by_task: bool) -> pd.DataFrame:
    """An estimate's errors over its own standard errors or, without those, values less their mean over their spread."""
    estimates, keys, lines = results.estimates[results.estimates["estimand"] == name], _keys(results, by_task), []
    implied = (estimates["high"] - estimates["low"]) / (2 * special.ndtri(0.5 + estimates["level"].astype(float) / 2))
    errors = finite(
        estimates.assign(value=(estimates["estimate"] - estimates["truth"]) / estimates["se"].fillna(implied))
    )
    rows = errors.assign(quantity=name) if len(errors) else finite(_values(results, name, by_task))
    for key, group in rows.groupby(keys, sort=False)["value"]:
        values = np.sort(group if len(errors) else (group - group.mean()) / group.std())
        ranks = np.array(spread(len(values), MAX_QUANTILES))
        normal = special.ndtri((ranks + 0.5) / len(values))
        lines.append(
            pd.DataFrame({**dict(zip(keys, key, strict=True)), NORMAL_QUANTILE: normal, "value": values[ranks]})
        )
    return pd.concat(lines).assign(low=np.nan, high=np.nan) if lines else pd.DataFrame()


def finite(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[np.isfinite(rows["value"].astype(float))]


STATISTICS = {
    "mean": Statistic(_means, "values", "{mean}"),
    "difference": Statistic(
        _differences, "comparison with the baseline", "paired differences from {baseline} in {what}", 0
    ),
    "ratio": Statistic(_ratios, "comparison with the baseline", "each learner's {mean} over that of {baseline}", 1),
    "slope": Statistic(_slopes, "slopes", "slopes of {what} between neighbouring sizes", 0),
    "box": Statistic(_boxes, "finite values", "the spread of {what} over the replicates"),
    "qq": Statistic(_quantiles, "varying values", "the quantiles of {what}, standardised"),
}
