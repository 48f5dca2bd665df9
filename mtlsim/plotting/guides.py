"""What is drawn beside measured curves: population curves, claimed rates, reference rates and levels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.config.figures import FigureSpec, Reference
from mtlsim.formula import formula
from mtlsim.plotting.chart import DASHES, DOTTED, LineStyle, Scale, Series
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import typeset
from mtlsim.plotting.selection import matching

COMPUTED = {"population": LineStyle(line=DOTTED, width=0.9), "predicted": LineStyle(line=DASHES[1], width=0.7)}
NOTES = {
    "population": "Dotted lines are population curves: what each learner would get with the distribution in place of "
    "its sample. They have no sampling noise, and no verdict rests on them.",
    "predicted": "Dash-dotted lines are predicted curves, which approximate the mean without any sample.",
}
RISING = (
    "A population curve may zigzag or stall: a learner minimises its loss and penalty, not this quantity, and its "
    "bias shifts as the penalty's weight shrinks."
)
CLAIM_NOTES = {
    "mean": "A claimed rate is drawn over the range on which it is judged; only its slope is claimed, not its height.",
    "slope": "A dashed line is the slope of a claimed rate; an upper bound holds if the curve ends on or below it.",
}
FARTHEST_BELOW = 1e-3  # of the smallest measured mean; anything lower would only flatten the curves
BELOW = 0.6  # a reference rate keeps this far under the curves


def guides(names: Names, spec: FigureSpec, x: Scale, measured: list[Series]) -> list[Series]:
    """Everything that a panel has beside its measured lines."""
    overall = "task" not in (x.column, *measured[0].keys)
    found: list[Series] = []
    rates: list[Series] = []
    population = x.column == "n" if spec.population is None else spec.population
    if population and spec.show == "mean" and overall and x.grid:
        for kind in COMPUTED:
            found += _computed_curves(names.results, kind, x.column, measured)
    if spec.claims and spec.show in ("mean", "slope") and overall and x.grid:
        rates += _claimed_rates(names, x.column, measured, spec.show)
    if x.grid:
        rates += [guide for each in spec.rates for guide in _reference_rates(names, each, x.column, measured)]
    labels = list(dict.fromkeys(guide.label for guide in rates))
    for guide in rates:
        look = replace(guide.look, line=DASHES[labels.index(guide.label) % len(DASHES)], width=0.8)
        found.append(replace(guide, look=look, local=True))
    return found + list(_levels(names.results, spec, x, measured))


def _smallest(measured: list[Series]) -> float:
    return min(np.abs(line.y).min() for line in measured)


def _own_rows(table: pd.DataFrame, line: Series) -> pd.DataFrame:
    return matching(table, {name: value for name, value in line.keys.items() if name not in ("quantity", "task")})


def _computed_curves(results: Results, kind: str, x: str, measured: list[Series]) -> list[Series]:
    """The "population" or "predicted" curve of each line. They have no markers, which stand for samples."""
    curves, least = [], FARTHEST_BELOW * _smallest(measured)
    for line in measured:
        column = getattr(results.quantity(line.keys["quantity"]), kind)
        if not column or not results.has(column):
            continue
        rows = _own_rows(results.runs, line)
        rows = rows[rows[x].isin(line.x)]
        if x == "n" and len(beyond := results.outlook) and line.x[-1] == results.runs["n"].max():
            rows = pd.concat([rows, _own_rows(beyond, line)])
        error = results.quantity(column).error
        means = rows.reindex(columns=[x, column, error]).groupby(x).mean()
        # What its integration error could explain says nothing on a logarithmic scale.
        values = means[column].where(means[column] > np.maximum(means[error].fillna(0), least))
        if values.count() > 1:
            look = replace(COMPUTED[kind], colour=line.look.colour)
            curves.append(Series(means.index.tolist(), values.to_numpy(), look, "", kind, line.keys))
    return [*curves, Series([], [], COMPUTED[kind], f"{kind} curve")] if curves else []


def _claimed_rates(names: Names, x: str, measured: list[Series], show: str) -> Iterator[Series]:
    """Each claimed slope once, beside the first line that it is made for."""
    results, seen = names.results, set()
    claims = results.claims[(results.claims["along"] == x) & results.claims["claimed_slope"].notna()]
    claims = claims[[not results.declared_claims[name].bias for name in claims["claim"]]] if len(claims) else claims
    for line in measured:
        quantity = names.declared(column := line.keys["quantity"])
        own = _own_rows(claims[claims["quantity"].isin([quantity.name, column])], line)
        for row in own.to_dict("records") if column == quantity.magnitude else ():
            if (row["claim"], row["claimed_slope"]) not in seen and (guide := _claimed(results, row, line, show)):
                seen.add((row["claim"], row["claimed_slope"]))
                yield replace(guide, label=names.claim(row["claim"]))


def _claimed(results: Results, row: Mapping[str, Any], line: Series, show: str) -> Series | None:
    curve, keys = results.claimed_curve(row), {**line.keys, "claim": row["claim"]}
    if show == "slope":
        middles = np.sqrt(curve["x"] * curve["x"].shift())
        slopes = np.log(curve["rate"]).diff() / np.log(curve["x"]).diff()
        return Series(middles.tolist(), slopes.to_numpy(), curve="claim", keys=keys) if len(curve) > 2 else None
    means = pd.Series(line.y, line.x)
    curve = curve[curve["x"].between(row["from"], row["to"]) & curve["x"].isin(means.index[means > 0])]
    if len(curve) < 2:
        return None
    rate = curve["rate"].to_numpy()
    if row["bound"] != "exact":  # from a common start, the side on which the curve then runs is the verdict
        rate = rate * means[curve["x"].iloc[0]] / rate[0]
    return Series([x for x in line.x if x in set(curve["x"])], rate, curve="claim", keys=keys)


def _reference_rates(names: Names, reference: Reference, x: str, measured: list[Series]) -> Iterator[Series]:
    """Over the upper half of the axis, just under the lowest learner."""
    lines = [line for line in measured if reference.quantity in (None, line.keys["quantity"])]
    if not lines:
        return
    if len({line.keys.get("learner") for line in lines}) < len(lines):  # other settings may lie decades apart
        lines = lines[:1]
    lowest = pd.concat([pd.Series(line.y, line.x) for line in lines]).groupby(level=0).min()
    lowest = lowest[lowest > 0]
    lowest = lowest.iloc[max(len(lowest) // 2 - 1, 0) :]
    keys, rate = (
        {name: value for name, value in lines[0].keys.items() if name != "learner"},
        formula(str(reference.rate)),
    )
    shape = np.array([float(rate(names.results.claim_set.variables.at({**keys, x: value}))) for value in lowest.index])
    usable = np.isfinite(shape) & (shape > 0)
    # A rate in n says nothing along another axis.
    if usable.sum() > 1 and (np.ptp(shape[usable]) > 0 or not rate.names):
        lowest, shape = lowest[usable], shape[usable]
        # A curve that falls little leaves little room, and the guide must stay near it.
        gap = max(BELOW, (lowest.min() / lowest.max()) ** 0.25)
        values, label = gap * shape * (lowest / shape).min(), reference.label or typeset(reference.rate)
        yield Series(lowest.index.tolist(), values, LineStyle("0.35"), label, "reference", keys)


def _levels(results: Results, spec: FigureSpec, x: Scale, measured: list[Series]) -> Iterator[Series]:
    best = {results.quantity(line.keys["quantity"]).best for line in measured} if spec.show in ("mean", "box") else ()
    ideal = {"ideal": value} if len(best) == 1 and isinstance(value := next(iter(best)), float) else {}
    for place, (label, level) in enumerate((spec.levels or ideal).items()):
        look = LineStyle("0.4", line=DASHES[-1 - place % len(DASHES)], width=0.6)
        if not isinstance(level, str):
            yield Series(None, [level], look, label, "level")
        elif results.has(level):
            for line in _distinct_settings(results, measured):
                keys = {name: value for name, value in line.keys.items() if name in (*results.axes, "n")}
                rows = matching(results.runs, keys)
                if x.column in ("task", "learner"):
                    means = pd.Series(rows[level].mean(), line.x)
                else:
                    means = rows.groupby(x.column, sort=False)[level].mean().reindex(line.x)
                means, keys = (
                    means.where(means.abs() > FARTHEST_BELOW * _smallest(measured)),
                    {"quantity": level, **keys},
                )
                if np.allclose(means, means.iloc[0], 1e-3, 0):
                    yield Series(None, means.to_numpy()[:1], look, label, "level", keys)
                elif means.count():
                    dashes = replace(look, line="none", marker="_", marker_size=6) if x.categories else look
                    yield Series(line.x, means.to_numpy(), dashes, label, "level", keys)


def _distinct_settings(results: Results, measured: list[Series]) -> list[Series]:
    """One line for each setting of the axes, since a level does not belong to a learner."""
    return list({tuple(line.keys.get(name) for name in (*results.axes, "n")): line for line in measured}.values())
