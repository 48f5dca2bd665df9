"""From a declaration and a study to a chart."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.config.figures import FigureSpec
from mtlsim.plotting import guides
from mtlsim.plotting.chart import DASHES, MAX_CATEGORIES, Chart, LineStyle, NothingToShow, Panel, Ramp, Scale, Series
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import capital, counted, joined
from mtlsim.plotting.scales import scale_kind
from mtlsim.plotting.selection import Selection, matching, select
from mtlsim.plotting.statistics import NORMAL_QUANTILE, STATISTICS
from mtlsim.plotting.style import learner_looks, nth_look, ramp_colour

MAX_IN_LEGEND = 12  # more numbered lines than this get a colour bar, and no intervals
MAX_MARKERS = 25  # on one line
MAX_BARS = 40
MAX_ACROSS = 4
HOW_TO_READ = {
    "box": "A box holds the median and the quartiles, and its whiskers reach up to 1.5 times its height further.",
    "qq": "An estimate's error is divided by its own standard error, so points off the line show a bias, a wrong "
    "standard error or tails that are not normal. Any other value is centred and divided by its standard deviation.",
}
GUIDE = LineStyle("0.45", width=0.5)


def declared_chart(results: Results, spec: FigureSpec, built_in: bool = False) -> Chart:
    """The chart that a declaration describes. Raises `NothingToShow` if the study has no data for it.

    A `built_in` figure is also left out if it would hold only zeros, or single dots along its own x.
    """
    selection, names = select(results, spec), Names(results, spec.labels)
    if built_in and spec.x and len(selection.values[selection.x]) < 2:
        raise NothingToShow(f"the study has only one value of {selection.x}")
    lines = Lines(selection, names, spec)
    places = list(itertools.product(*(selection.values[name] for name in selection.panels)))
    panels = [_panel(lines, dict(zip(selection.panels, place, strict=True)), built_in) for place in places]
    if not any(panels):
        raise NothingToShow("every value is zero")

    chart = replace(_arranged(panels, selection, spec), ramp=lines.ramp if lines.crowded else None).dressed(spec)
    return replace(chart, caption=" ".join([spec.caption or _subject(lines), *_notes(lines, chart)]))


def _arranged(panels: list[Panel | None], selection: Selection, spec: FigureSpec) -> Chart:
    """A grid if two dimensions make one that fits, and otherwise one panel after the other."""
    filled: list[Panel | None] = [panel for panel in panels if panel]
    if spec.columns:
        return Chart(filled, columns=spec.columns)
    if len(selection.values[selection.x]) > MAX_IN_LEGEND and selection.x == "task" and len(filled) <= MAX_ACROSS:
        return Chart(filled, columns=1, aspect=0.3, size="two_columns")  # many tasks need the whole width
    across = len(selection.values[selection.panels[-1]]) if len(selection.panels) > 1 else 0
    is_grid = 1 < across <= (2 if spec.size == "one_column" else MAX_ACROSS)
    return Chart(panels, columns=across) if is_grid else Chart(filled)


class Lines:
    """The look and the label of each line, which are the same in every panel."""

    def __init__(self, selection: Selection, names: Names, spec: FigureSpec) -> None:
        self.selection, self.names, self.spec = selection, names, spec
        self.x = names.scale(selection.x, selection.values[selection.x], apart=spec.show == "box")
        if spec.show == "qq":
            self.x = Scale(NORMAL_QUANTILE, "normal quantile", "linear")
        if selection.x == "task" and len(self.x.categories) > MAX_CATEGORIES:
            means = selection.rows.groupby("task")["value"].mean()
            in_order = tuple(sorted(self.x.categories, key=lambda category: means[category[0]]))
            self.x = replace(self.x, label="task, in order of its mean", categories=in_order)
        self.learners = learner_looks(names.results.learners)
        self.ramp, self.crowded = None, False
        if selection.lines:
            name = selection.lines[0]
            values, scale = selection.values[name], names.scale(name, selection.values[name])
            self.crowded = (name == "task" or not scale.categories) and len(values) > MAX_IN_LEGEND
            if self.crowded:
                log = scale.grid and scale_kind(scale, np.array(values, float)) == "log"
                self.ramp = Ramp("viridis", values[0], values[-1], names.dimension(name), log)
            elif scale.grid and len(values) > 2:  # in order, and short of the palest colours
                self.ramp = Ramp("viridis", 0, 1.3 * (len(values) - 1))

    def look(self, keys: dict[str, Any]) -> LineStyle:
        """Colour and marker follow the first dimension of the lines, and dashes the second."""
        first, *second = self.selection.lines or ["learner"]
        if self.ramp and self.crowded:
            return LineStyle(ramp_colour(self.ramp, keys[first]), width=0.6, alpha=0.8)
        if first not in keys:
            return nth_look(0)
        place = self.selection.values[first].index(keys[first])
        look = self.learners[keys[first]] if first == "learner" else nth_look(place)
        if self.ramp:
            look = replace(look, colour=ramp_colour(self.ramp, place))
        if second and (place := self.selection.values[second[0]].index(keys[second[0]])):
            look = replace(look, line=DASHES[(place - 1) % len(DASHES)])
        return look

    def series(self, rows: pd.DataFrame) -> Series:
        """One line, from its rows."""
        selection, show = self.selection, self.spec.show
        rows = rows.iloc[np.argsort(self.x.positions(rows[selection.x]))]
        keys = {name: rows[name].iloc[0] for name in selection.values if name != selection.x}
        look, apart = self.look(keys), bool(self.x.categories) or selection.x == "task"
        dense = len(rows) > (MAX_BARS if apart else MAX_MARKERS)
        if show == "qq":
            look = replace(look, line="none", marker=look.marker or "o", marker_size=0.6)
        elif apart or len(rows) == 1:
            look = replace(look, line="none", marker=look.marker or "o", marker_size=0.5 if dense else 1.2)
        elif dense:
            look = replace(look, mark_every=(0, len(rows) // 12))
        named = selection.lines or ([] if "learner" in (selection.x, *selection.panels) else ["learner"])
        label = "" if self.crowded else self.names.setting({name: keys[name] for name in named})
        line = Series(rows[selection.x].tolist(), rows["value"].to_numpy(float), look, label, show, keys)
        if show == "box":
            whiskers = {name: rows[name].tolist() for name in ("whisker_low", "whisker_high")}
            box = {"low": rows["low"].tolist(), "high": rows["high"].tolist(), "outliers": rows["outliers"].tolist()}
            return replace(line, keys=keys | whiskers, bars=True, **box)
        if self.crowded or not self.spec.bands or (apart and dense) or not (rows["high"] > rows["low"] + 1e-300).any():
            return line
        bars = apart or len(rows) == 1 or show in ("difference", "ratio")
        return replace(line, low=rows["low"].to_numpy(float), high=rows["high"].to_numpy(float), bars=bars)


def _panel(lines: Lines, place: dict[str, Any], built_in: bool) -> Panel | None:
    selection, names, spec = lines.selection, lines.names, lines.spec
    rows = matching(selection.rows, place)
    if rows.empty or (built_in and spec.show == "mean" and not rows["value"].any()):
        return None
    combinations = itertools.product(*(selection.values[name] for name in selection.lines))
    groups = dict(iter(rows.groupby(selection.lines, sort=False))) if selection.lines else {(): rows}
    measured = [lines.series(groups[key]) for key in combinations if key in groups]

    series = list(measured)
    if (neutral := STATISTICS[spec.show].neutral) is not None:
        series.insert(0, Series(None, [neutral], GUIDE))
    if spec.show == "qq":
        ends = [min(lines.selection.values[NORMAL_QUANTILE]), max(lines.selection.values[NORMAL_QUANTILE])]
        series.insert(0, Series(ends, ends, GUIDE, "standard normal"))
    elif not lines.crowded and selection.x != "quantity":
        series += guides.guides(names, spec, lines.x, measured)
    # The axis names the quantity, unless the figure gives all its axes one label.
    titled = {name: value for name, value in place.items() if name != "quantity" or spec.ylabel is not None}
    return Panel(lines.x, _y_scale(lines, list(rows["quantity"].unique()), place), series, names.setting(titled))


def _y_scale(lines: Lines, quantities: list[str], place: dict[str, Any]) -> Scale:
    names, spec, results = lines.names, lines.spec, lines.names.results
    what, baseline = names.quantity(quantities[0]) if len(quantities) == 1 else "", names.learner(results.baseline)
    rows = lines.selection.rows
    values = rows["value"][rows["quantity"].isin(quantities)]
    if spec.show == "slope":
        return Scale(label=f"slope of {what}".removesuffix(" of "), kind="linear")
    if spec.show == "qq":
        return Scale(label=f"standardised {what}".strip(), kind="linear")
    if spec.show == "ratio":
        return Scale(label=f"{what}\nover that of {baseline}".strip(), kind="log", group=tuple(quantities))
    if spec.show == "difference":
        # Differences shrink by orders of magnitude with n, and may change sign.
        sizes = values.abs()[values != 0]
        wide = lines.x.column == "n" and len(sizes) and sizes.max() > 30 * sizes.quantile(0.25)
        label = f"{what}\nless that of {baseline}".strip()
        return Scale(label=label, kind="symlog" if wide else "linear", group=(*quantities, place.get("n")))
    declared = names.declared(quantities[0])
    if spec.show == "box" and lines.x.column != "n":  # on a logarithmic scale, the lower whiskers would take the room
        return Scale(label=what, kind="linear", group=tuple(quantities))
    # A rate is read as a slope, however little the quantity falls.
    claimed = any(claim.quantity == declared.name for claim in results.declared_claims.values())
    is_rate = (spec.rates or (claimed and lines.x.column == "n")) and (values >= 0).all()
    may_vanish = declared.best in ("low", None) or (declared.best == 0 and (values >= 0).all())
    kind = "linear" if not may_vanish else "log" if is_rate else "auto"
    return Scale(label=what, kind=kind, group=tuple(quantities))


def _subject(lines: Lines) -> str:
    selection, names = lines.selection, lines.names
    what = joined([names.quantity(name) for name in selection.values["quantity"]])
    baseline = names.learner(names.results.baseline)
    mean = f"mean {what.removeprefix('mean ')}"
    opening = capital(STATISTICS[lines.spec.show].caption.format(what=what, mean=mean, baseline=baseline))
    if lines.spec.show == "qq":
        return f"{opening}, against those of a normal distribution."
    return f"{opening}, {'against' if lines.x.grid else 'for each'} {lines.x.label or selection.x}."


def _notes(lines: Lines, chart: Chart) -> list[str]:
    """What a reader needs to read the figure, and what it leaves out."""
    selection, names, show = lines.selection, lines.names, lines.spec.show
    drawn = [series for panel in chart.filled for series in panel.series]
    curves, notes = {series.curve for series in drawn}, []
    unplaced = [name for name in (*names.results.axes, "n", "task") if name not in (selection.x, *selection.lines)]
    fixed = {name: selection.values[name][0] for name in unplaced if len(selection.values.get(name, ())) == 1}
    if setting := names.setting(fixed):
        notes.append(f"At {setting}.")
    if len(learners := selection.values["learner"]) == 1 and selection.lines not in ([], ["learner"]):
        notes.append(f"The learner is {names.learner(learners[0])}.")
    if show in HOW_TO_READ:
        notes.append(HOW_TO_READ[show])
    elif intervals := [series for series in drawn if series.low is not None]:
        marks = "Bars" if intervals[0].bars else "Bands"
        scope = " that hold at all sizes at once" if show in ("difference", "ratio") and selection.x == "n" else ""
        cut = any(np.isclose(series.low, series.y / 10, atol=0).any() for series in intervals) and show == "mean"
        notes.append(f"{marks} are 95% intervals{scope}{', cut off at a tenth of the value' if cut else ''}.")
    best = {names.declared(name).best for name in selection.values["quantity"]}
    if show in ("difference", "ratio") and best in ({"low"}, {"high"}):
        side, baseline = "Above" if "high" in best else "Below", names.learner(names.results.baseline)
        notes.append(f"{side} {STATISTICS[show].neutral} is better than {baseline}.")
    notes += _left_out(names.results, selection)
    if any(panel.y.kind == "symlog" for panel in chart.filled):
        notes.append("The scale is linear near zero, and logarithmic beyond.")
    if any(panel.y.kind == "log" for panel in chart.filled) and (selection.rows["value"] <= 0).any():
        notes.append("A logarithmic scale leaves out the means that are not above zero.")
    if len(chart.filled) < math.prod(len(selection.values[name]) for name in selection.panels):
        notes.append("Panels that would be empty, or all zero, are left out.")
    notes += [note for curve, note in guides.NOTES.items() if curve in curves]
    if any((np.diff(series.y) > 0).any() for series in drawn if series.curve == "population" and selection.x == "n"):
        notes.append(guides.RISING)
    if "claim" in curves:
        notes.append(guides.CLAIM_NOTES[show])
    levels = dict.fromkeys(series.keys["quantity"] for series in drawn if series.curve == "level" and series.keys)
    notes += filter(None, map(names.definition, levels))
    for name, count in selection.thinned.items():
        shown = len(selection.values[name])
        notes.append(f"Panels show {shown} of the {counted(count, 'value')} of {names.dimension(name)}.")
    return notes


def _left_out(results: Results, selection: Selection) -> list[str]:
    """Notes on replicates that a figure cannot show."""
    notes = []
    for name in filter(results.has, selection.values["quantity"]):
        rows = results.values(name)
        values = rows[name][rows["learner"].isin(rows["learner"][rows[name].notna()])]
        if np.isinf(values).any():
            notes.append("A mean or a box that holds an infinite value is not drawn.")
        if values.isna().any():
            notes.append("Some replicates gave no value: a mean or a box lacks them, and a comparison is left out.")
    return list(dict.fromkeys(notes))
