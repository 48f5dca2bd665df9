"""The one renderer: from a `Chart` to a matplotlib figure."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D

from mtlsim.arrays import Array
from mtlsim.plotting.chart import MAX_CATEGORIES, Chart, LineStyle, Panel, Scale, Series
from mtlsim.plotting.layout import Layout
from mtlsim.plotting.notation import plain, wrapped
from mtlsim.plotting.scales import scale_kind, set_scale
from mtlsim.plotting.style import ramp_norm, styled

FAR = 12  # a bar that reaches about this factor beyond the values does not widen the panel
MAX_IN_FULL_SIZE = 6  # entries of a legend
BOXES = 0.75  # of the room for a category
DODGE = 0.012  # of an axis, between the bars of two series


def characters(inches: float, size: Any = None) -> float:
    """About how many characters fit a length, in the current style."""
    per_character = 0.47 if mpl.rcParams["font.family"][0] == "STIXGeneral" else 0.58
    return 72 * inches / (per_character * FontProperties(size=size).get_size_in_points())


def render(chart: Chart) -> Figure:
    """Draw a chart in the current style. pyplot does not know of the figure."""
    with styled():
        layout = Layout.of(chart)
        figure = Figure((layout.width, 1), layout="constrained")
        grid = figure.add_gridspec(layout.rows, layout.columns)
        axes = {place: figure.add_subplot(grid[place]) for place, panel in enumerate(chart.panels) if panel}
        placed = [(axes[place], panel) for place, panel in enumerate(chart.panels) if panel]
        for side in "xy":
            _share_scales(placed, side)
        for ax, panel in placed:
            _draw_panel(ax, panel)
        for ax, panel in placed:
            _limit(ax, panel)
        extra_lines, legend_height = _label_panels(chart, layout, axes), _legends(figure, chart, layout, placed)
        _colour_bar(figure, chart, layout)
        if heading := "\n".join(line for line in (chart.warning, chart.title) if line):
            heading = wrapped(heading, characters(layout.width - 0.2, mpl.rcParams["figure.titlesize"]))
            figure.suptitle(heading, color="#B00020" if chart.warning else None)
            extra_lines += heading.count("\n") + 1.5
        natural = layout.rows * layout.panel_height + legend_height + extra_lines * 1.4 * mpl.rcParams["font.size"] / 72
        figure.set_figheight(chart.size[1] if isinstance(chart.size, list) else natural)
        return figure


def _share_scales(placed: list[tuple[Axes, Panel]], side: str) -> None:
    groups: dict[Scale, list[tuple[Axes, Panel]]] = defaultdict(list)
    for ax, panel in placed:
        groups[getattr(panel, side)].append((ax, panel))
    for scale, members in groups.items():
        plotted = [getattr(each, side) for _, panel in members for each in (*panel.series, panel.shading) if each]
        if side == "y":
            plotted += [beyond for _, panel in members for each in panel.series for beyond in each.outliers or ()]
        values = np.concatenate([[], *(scale.positions(each) for each in plotted if each is not None)])
        first, *others = (ax for ax, _ in members)
        for ax in others:  # first, since only a scale that is set afterwards reaches them
            getattr(ax, f"share{side}")(first)
        set_scale(getattr(first, f"{side}axis"), scale, scale_kind(scale, values), values)


def _line_properties(look: LineStyle) -> dict[str, Any]:
    colour = look.colour or mpl.rcParams["text.color"]
    return {
        "color": colour,
        "linestyle": look.line,
        "linewidth": look.width * mpl.rcParams["lines.linewidth"],
        "alpha": look.alpha,
        "marker": look.marker,
        "markersize": look.marker_size * (1.2 if look.hollow else 1) * mpl.rcParams["lines.markersize"],
        "markerfacecolor": "none" if look.hollow else colour,  # an equal line beneath stays in sight
        "markeredgecolor": "white" if look.rim else colour,
        "markevery": look.mark_every,
    }


def _draw_panel(ax: Axes, panel: Panel) -> None:
    if shading := panel.shading:
        x, y = _edges(ax.xaxis, panel.x.positions(shading.x)), _edges(ax.yaxis, panel.y.positions(shading.y))
        ramp = shading.ramp
        ax.pcolormesh(x, y, shading.values, cmap=ramp.colours, norm=ramp_norm(ramp), rasterized=not shading.curve)
    barred = [series for series in panel.series if series.bars]
    shifts = {id(series): k - (len(barred) - 1) / 2 for k, series in enumerate(barred)}
    for series in panel.series:
        if series.x is None:
            ax.axhline(series.y[0], zorder=1.5, label=series.label, **_line_properties(series.look))
        elif series.outliers:
            _draw_boxes(ax, series, panel.x.positions(series.x) + shifts[id(series)] * BOXES / len(barred), len(barred))
        elif len(series.x):
            x = panel.x.positions(series.x)
            _draw_series(ax, series, _dodged(ax, x, panel, barred, shifts[id(series)]) if series.bars else x, panel)


def _draw_boxes(ax: Axes, series: Series, x: Array, side_by_side: int) -> None:
    columns = (
        series.y,
        series.low,
        series.high,
        series.keys["whisker_low"],
        series.keys["whisker_high"],
        series.outliers,
    )
    boxes = [
        dict(zip(("med", "q1", "q3", "whislo", "whishi", "fliers"), box, strict=True))
        for box in zip(*columns, strict=True)
    ]
    line = {"color": series.look.colour, "linewidth": 0.6 * mpl.rcParams["lines.linewidth"]}
    ax.bxp(
        boxes,
        x,
        widths=0.8 * BOXES / side_by_side,
        showcaps=False,
        manage_ticks=False,
        boxprops=line,
        whiskerprops=line,
        medianprops=line,
        flierprops={"marker": ".", "markersize": 1.5, "markeredgecolor": series.look.colour},
    )
    ax.plot(x, series.y, label=series.label, **_line_properties(replace(series.look, marker_size=0.7)))


def _draw_series(ax: Axes, series: Series, x: Array, panel: Panel) -> None:
    y, logarithmic = panel.y.positions(series.y), ax.get_yscale() == "log"
    y = np.where(np.isfinite(y) & ((y > 0) | (not logarithmic)), y, np.nan)
    ax.plot(x, y, label=series.label, **_line_properties(series.look))
    if series.low is None:
        return
    low, high = np.asarray(series.low, float), np.asarray(series.high, float)
    if panel.y.categories:
        ax.hlines(y, low, high, color=series.look.colour, linewidth=0.6 * mpl.rcParams["lines.linewidth"])
        return
    if not series.bars:
        low = np.maximum(low, y / 10) if logarithmic else low
        bands = sum(each.low is not None for each in panel.series)
        ax.fill_between(x, low, high, color=series.look.colour, alpha=min(0.18, 0.6 / bands), linewidth=0)
        return
    # An interval that is open, or dwarfs every value, runs off the panel and has no say in its limits.
    reach = FAR / 2 * max(np.nanmax(np.abs(each.y)) for each in panel.series if each.low is not None) or np.inf
    least, most = (y / FAR, y * FAR) if logarithmic else (-reach, reach)
    ends = np.clip([low, high], least / FAR**3 if logarithmic else least * FAR**3, most * FAR**3)
    bars = [[(at, start), (at, end)] for at, start, end in np.column_stack([x, *ends])]
    width = 0.6 * mpl.rcParams["lines.linewidth"]
    ax.add_collection(LineCollection(bars, color=series.look.colour, linewidth=width, zorder=1.8), autolim=False)
    ax.update_datalim(np.column_stack([np.tile(x, 2), np.where((least <= ends) & (ends <= most), ends, y).ravel()]))


def _dodged(ax: Axes, x: Array, panel: Panel, barred: list[Series], shift: float) -> Array:
    """Positions moved a little aside, so that one series's bars do not hide another's."""
    transform = ax.xaxis.get_transform()
    places = transform.transform(np.unique(np.concatenate([panel.x.positions(series.x) for series in barred])))
    if len(places) < 2 and panel.x.grid:
        return x
    widest = 0.6 * (np.diff(places).min() if len(places) > 1 else 1) / len(barred)
    step = min(widest, DODGE * np.ptp(places)) if panel.x.grid else widest
    return transform.inverted().transform(transform.transform(x) + shift * step)


def _edges(axis: Any, centres: Array) -> Array:
    """The borders of cells around these values, halfway between them on the axis's own scale."""
    at = axis.get_transform().transform(centres)
    halves = np.diff(at) / 2 if len(at) > 1 else np.array([0.5])
    edges = np.concatenate([[at[0] - halves[0]], at[:-1] + halves[: len(at) - 1], [at[-1] + halves[-1]]])
    return axis.get_transform().inverted().transform(edges)


def _limit(ax: Axes, panel: Panel) -> None:
    if panel.x.categories:
        ax.set_xlim(-0.5, len(panel.x.categories) - 0.5)
    if panel.y.categories:
        labels = [wrapped(label, 14, 2).replace("\n", " ") for _, label in panel.y.categories]
        ax.set_yticks(range(len(labels)), labels)
        ax.set_ylim(-0.5, len(labels) - 0.5)
    if panel.x.limits:
        ax.set_xlim(*panel.x.limits)
    if panel.y.limits:
        ax.set_ylim(*panel.y.limits)


def _label_panels(chart: Chart, layout: Layout, axes: dict[int, Axes]) -> float:
    """Titles, and labels where a neighbour does not already give them. Returns the lines of text that they add."""
    panels = dict(enumerate(chart.panels))
    across, title_lines, slanted_lines = characters(layout.panel_width - 0.1), [0] * layout.rows, 0.0
    for place, ax in axes.items():
        panel, below = chart.filled[list(axes).index(place)], panels.get(place + layout.columns)
        left = panels[place - 1] if place % layout.columns else None
        if panel.title:
            title = wrapped(panel.title, characters(layout.panel_width - 0.1, mpl.rcParams["axes.titlesize"]))
            ax.set_title(title, y=1)  # a given height spares matplotlib a search for one
            row = place // layout.columns
            title_lines[row] = max(title_lines[row], title.count("\n") + 1)
        # Ticks that are added later, outside this style, take after these.
        ax.tick_params(labelfontfamily=mpl.rcParams["font.family"], labelbottom=True, labelleft=True)
        for axis, size in ((ax.xaxis, mpl.rcParams["xtick.labelsize"]), (ax.yaxis, mpl.rcParams["ytick.labelsize"])):
            axis.set_tick_params(labelsize=FontProperties(size=size).get_size_in_points())
        if panel.x.categories:
            slanted_lines = max(slanted_lines, _category_ticks(ax, panel.x, across))
        if below and below.x == panel.x:
            ax.tick_params(labelbottom=False)
        else:
            ax.set_xlabel(wrapped(panel.x.label, across))
        if left and left.y == panel.y:
            ax.tick_params(labelleft=False)
        if not (left and left.y.label == panel.y.label):
            ax.set_ylabel(wrapped(panel.y.label, characters(layout.panel_height - 0.3)))
    return sum(title_lines) + slanted_lines


def _category_ticks(ax: Axes, scale: Scale, across: float) -> float:
    """Level labels if their words fit side by side, and slanted ones otherwise. Returns the lines that they add."""
    if len(scale.categories) > MAX_CATEGORIES:  # a few names among many would seem to belong to their neighbours
        ax.set_xticks([])
        return 0
    places = range(0, len(scale.categories), math.ceil(len(scale.categories) / min(MAX_CATEGORIES, across / 3)))
    labels, room = [scale.categories[place][1] for place in places], across / len(places) - 1
    level = [wrapped(label, room) for label in labels]
    if all(len(word) <= room for label in labels for word in plain(label).split()) and "…" not in "".join(level):
        ax.set_xticks(places, level)
        return max(label.count("\n") for label in level)
    slanted = [wrapped(label, 22, 2) if room > 6 else wrapped(label, 13, 2).replace("\n", " ") for label in labels]
    ax.set_xticks(places, slanted, rotation=50, ha="right", rotation_mode="anchor")
    return max(len(line) for label in slanted for line in plain(label).split("\n")) / 3.5


def _legends(figure: Figure, chart: Chart, layout: Layout, placed: list[tuple[Axes, Panel]]) -> float:
    """One legend for what the panels have in common, and one in a panel for the rest. Returns the inches added."""
    if chart.legend == "none":
        return 0
    labelled = [[series for series in panel.series if series.label] for _, panel in placed]
    local_labels = {frozenset(series.label for series in own if series.local) for own in labelled}
    differ = len(local_labels - {frozenset()}) > 1 or len({panel.y.label for _, panel in placed}) > 1
    common = _entries([series for own in labelled for series in own if not (series.local and differ)])
    for (ax, _), own in zip(placed, labelled, strict=True):
        inside = _entries([series for series in own if series.local and differ])
        if chart.legend == "inside" and ax is placed[0][0]:
            inside, common = common | inside, {}
        if inside:
            labels = [wrapped(label, characters(layout.panel_width - 0.7, "small")) for label in inside]
            ax.legend(_handles(inside), labels, loc="best", fontsize="small", handlelength=1.8, borderpad=0.1)
    if not common:
        return 0
    size = "small" if len(common) > MAX_IN_FULL_SIZE else mpl.rcParams["legend.fontsize"]
    room, handle = characters(layout.width - 0.1, size), 8
    labels = [wrapped(label, room - handle) for label in common]
    lengths = [max(map(len, plain(label).split("\n"))) + handle for label in labels]
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(np.arange(len(labels)), math.ceil(len(labels) / rows))
        if sum(max(lengths[k] for k in column) for column in columns) <= room + 2:
            break
    legend = figure.legend(
        _handles(common), labels, loc="outside lower center", ncols=len(columns), fontsize=size, borderpad=0.1
    )
    return legend.get_window_extent().height / figure.dpi + 0.1


def _entries(labelled: list[Series]) -> dict[str, LineStyle]:
    """Each label once, with the look of the first series that has it."""
    entries: dict[str, LineStyle] = {}
    for series in labelled:
        entries.setdefault(series.label, series.look)
    return entries


def _handles(looks: dict[str, LineStyle]) -> list[Line2D]:
    return [Line2D([], [], **_line_properties(replace(look, mark_every=None))) for look in looks.values()]


def _colour_bar(figure: Figure, chart: Chart, layout: Layout) -> None:
    ramp = chart.ramp or next((panel.shading.ramp for panel in chart.filled if panel.shading), None)
    if ramp and ramp.label and chart.legend != "none":
        label = wrapped(ramp.label, characters(layout.rows * layout.panel_height - 0.3))
        colours = ScalarMappable(ramp_norm(ramp), ramp.colours)
        bar = figure.colorbar(colours, ax=figure.axes, label=label, aspect=15 + 10 * layout.rows, pad=0.02)
        kind, ends = "log" if ramp.log else "linear", ramp.shown or (ramp.low, ramp.high)
        set_scale(bar.ax.yaxis, Scale(), kind, np.array(ends))
        bar.ax.set_ylim(*ends)
