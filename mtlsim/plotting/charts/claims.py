"""A claim drawn against the data: the curves on which it was judged, and the data collapsed onto its fitted rate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.claims import beyond_the_design
from mtlsim.analysis.results import Results
from mtlsim.analysis.verdicts import FAILURES
from mtlsim.config.claims import Claim
from mtlsim.config.figures import FigureSpec
from mtlsim.formula import formula
from mtlsim.plotting.chart import DASHED, Chart, LineStyle, NothingToShow, Panel, Scale, Series
from mtlsim.plotting.declared import declared_chart
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import as_formula, counted, typeset
from mtlsim.plotting.selection import THEOREM, lemmas
from mtlsim.plotting.style import learner_looks, nth_look
from mtlsim.sentences import decimals

MAX_LINES = 6
MAX_PANELS = 6
HOW_TO_READ = "Bands are 95% intervals, and filled markers are the window."
Row = Mapping[str, Any]


def theorem_terms(results: Results) -> Chart:
    """Theorem 4 and its three terms in one picture, each with its verdict and its measured slope."""
    if not lemmas(results):
        raise NothingToShow("the study does not judge Theorem 4 and its terms")
    names, panels = Names(results), []
    for name in (THEOREM, *lemmas(results)):
        row = _gravest_first(results, name)[:1]
        if row.empty:
            continue
        panel, (verdict, slope) = _panel(names, results.declared_claims[name], row), row[["verdict", "slope"]].iloc[0]
        measured = "measured" + ("" if pd.isna(slope) else f", slope {decimals(slope)}")
        series = [
            replace(each, label=measured if each.local else f"claimed, {each.label}", local=True)
            if each.label
            else each
            for each in panel.series
        ]
        title = ", ".join(filter(None, [f"{results.declared_claims[name].source}: {verdict}", panel.title]))
        panels.append(replace(panel, series=series, title=title))
    caption = "Theorem 4, and the sample, regularization and frequency errors whose sum bounds the excess risk."
    return Chart([*panels], f"{caption} {HOW_TO_READ}", aspect=0.62)


def _gravest_first(results: Results, name: str) -> pd.DataFrame:
    """The curves on which a claim was judged."""
    rows = results.directions[results.directions["claim"] == name]
    if rows.empty:
        rows = results.claims[results.claims["claim"] == name]
    # A rate is about large values, so among equal verdicts the last settings say most.
    rows = rows[~beyond_the_design(rows)][::-1]
    return rows.sort_values("verdict", key=lambda verdicts: ~verdicts.isin(FAILURES), kind="stable")


def claim_chart(results: Results, name: str) -> Chart:
    """A panel for each direction in which the claim was judged, with the gravest cases first."""
    names, claim, rows = Names(results), results.declared_claims[name], _gravest_first(results, name)
    if claim.level is not None:
        return _level_chart(names, name, list(rows["learner"].unique()))
    directions = [group for _, group in rows.groupby("along", sort=False)][:MAX_PANELS]
    directions.sort(key=lambda group: group.index.min())
    panels = [_panel(names, claim, group[:MAX_LINES].sort_index()) for group in directions]
    if not any(series.curve for panel in panels for series in panel.series):
        raise NothingToShow("its quantity is never above zero")
    caption = f"{names.claim(name)}, against the data. {HOW_TO_READ}"
    if claim.rate:
        caption += " Dashes show the claimed rate, of which only the slope is claimed."
    elif claim.stated:
        caption += " The dashed line is one rate of the stated form. The claim does not fix its slope or its height."
    if (shown := sum(min(len(group), MAX_LINES) for group in directions)) < len(rows):
        caption += f" The figure shows {shown} of {counted(len(rows), 'curve')}, with any that fail among them."
    return Chart([*panels], caption, size="one_column" if name in lemmas(results) else None, claim=name)


def _level_chart(names: Names, name: str, learners: list[str]) -> Chart:
    """The means beside the claimed level, and beside the ends of its tolerance."""
    claim = names.results.declared_claims[name]
    level, tolerance = claim.level or 0, claim.level_tolerance
    ends = {"upper": ("most", level + tolerance), "lower": ("least", level - tolerance)}
    levels = {f"{word} allowed": end for bound, (word, end) in ends.items() if claim.bound in (bound, "exact")}
    where = {"learner": sorted(learners, key=names.results.learners.index) or names.results.learners}
    spec = FigureSpec(y=[claim.quantity], where=where, levels={"claimed": level, **levels}, yscale="linear")
    return replace(declared_chart(names.results, spec), claim=name)


def _panel(names: Names, claim: Claim, rows: pd.DataFrame) -> Panel:
    results, records = names.results, rows.to_dict("records")
    first, looks = records[0], learner_looks(results.learners)
    held = [key for key in ("learner", *results.axes, "n") if key not in first["along"].split("+")]
    varying = [key for key in held if rows[key].nunique() > 1] or ["learner"]
    series = []
    for place, row in enumerate(records):
        curve = results.claim_curve(row).query("measured > 0")
        if curve.empty:
            continue
        look = replace(looks[row["learner"]] if varying == ["learner"] else nth_look(place), hollow=True)
        keys = {"quantity": claim.quantity, "along": row["along"], **{key: row[key] for key in held}}
        low = curve["low"].clip(lower=curve["measured"] / 10)
        series.append(Series(curve["x"], curve["measured"], look, "", "measured", keys, low, curve["high"]))
        window, label = curve[curve["in_window"].astype(bool)], names.setting({key: row[key] for key in varying})
        series.append(Series(window["x"], window["measured"], replace(look, hollow=False), label, local=True))
        if claim.rate:
            rate = window["fitted"]
            if claim.bound != "exact" and len(window):  # from a common start, the curve's side is the verdict
                rate = rate * window["measured"].iloc[0] / rate.iloc[0]
            series.append(Series(window["x"], rate, _dashed(look.colour if records[1:] else None), "", "claim", keys))
        elif claim.stated and place == 0 and row["along"] == "n" and len(window):
            series.append(_example_rate(claim.stated, window, keys))
    if claim.rate:
        series.append(Series([], [], _dashed(None), typeset(claim.rate_text)))
    label = names.quantity(claim.quantity if claim.bias else results.quantity(claim.quantity).magnitude)
    statistic = {"mean": "", "bias": "size of the mean "}.get(first["statistic"], f"{first['statistic']} of ")
    y = Scale(label=statistic + label, kind="log")
    x = Scale("x", names.dimension(first["variable"]), "log", grid=True)
    together = [names.dimension(key, short=True) for key in first["along"].split("+")]
    fixed = names.setting({key: first[key] for key in held if key not in (*varying, "learner")})
    title = ", ".join(filter(None, [" and ".join(together) + " grow together" if together[1:] else "", fixed]))
    return Panel(x, y, series, title)


def _example_rate(stated: str, window: pd.DataFrame, keys: Row) -> Series:
    """A rate with unknown exponents, such as (log N)^(−s), with each set to 1 and the height set by the data."""
    sizes = window["x"].to_numpy(float)
    try:
        rate = formula(as_formula(stated))
        free = sorted(rate.names - {"n", "N"})
        shape = rate({"n": sizes, "N": sizes} | dict.fromkeys(free, 1.0)) * np.ones(len(sizes))
    except ValueError:  # a user may state a rate in words
        return Series([], [])
    label = ", ".join([typeset(stated), *(f"{typeset(name)} = 1" for name in free)])
    return Series(sizes, shape * window["measured"].iloc[0] / shape[0], _dashed(None), label, "claim", keys)


def collapse_chart(results: Results, name: str) -> Chart:
    """Measured values against the fitted rate, for a claim in several variables or with several terms."""
    names, claim = Names(results), results.declared_claims[name]
    rows = results.collapse[results.collapse["claim"] == name].query("measured > 0 and fitted > 0")
    terms = results.constants.loc[results.constants["claim"] == name, "term"]
    if rows.empty or (terms.nunique() < 2 and name not in set(results.directions["claim"])):
        raise NothingToShow("its rate has one term and one variable, so its own figure shows the same")
    ends, looks = [rows["fitted"].min(), rows["fitted"].max()], learner_looks(results.learners)
    series = [Series(ends, ends, _dashed(None), "perfect fit")]
    for (learner, in_window), own in rows.groupby(["learner", "in_window"], sort=False):
        look = replace(looks[str(learner)], line="none", hollow=not in_window)
        label = names.learner(str(learner)) if in_window else ""
        keys = {"quantity": claim.quantity, "learner": learner, "in_window": in_window}
        series.append(Series(own["fitted"], own["measured"], look, label, "measured", keys))
    x = Scale("fitted", f"{typeset(claim.rate_text)}, with fitted constants", "log")
    y = Scale(label=names.quantity(results.quantity(claim.quantity).magnitude), kind="log")
    caption = (
        "Each cell of the grid against the fitted rate. If the rate is exact, the points lie on the dashed line. "
        "Hollow points are outside the window, and were not fitted."
    )
    return Chart([Panel(x, y, series)], caption, claim=name)


def _dashed(colour: Any) -> LineStyle:
    return LineStyle(colour, line=DASHED, width=0.8)
