"""The look of every figure: sizes for print, one colour for each learner, and panels."""

import itertools
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation

from mtlsim.analysis.curves import t_quantile
from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import axis_values

WIDTH = 7.0  # inches: a full page of text
MOST_POINTS = 12
# Okabe and Ito's palette, then Tol's muted one; both are safe for colour-blind readers.
COLOURS = {
    "multitask": "#0072B2",
    "single": "#D55E00",
    "pooled": "#009E73",
    "curriculum": "#CC79A7",
    "multitask_eq7": "#56B4E9",
    "curriculum_chains": "#E69F00",
    "curriculum_random": "#777777",
}
SPARE_COLOURS = ("#332288", "#999933", "#882255", "#44AA99", "#000000", "#DDCC77", "#117733", "#AA4499")
MARKERS = "os^DvPX*<>ph"
RC: dict[Any, Any] = {
    **{"font.size": 8, "axes.titlesize": 8.5, "legend.fontsize": 8, "legend.frameon": False},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6},
    **{"lines.linewidth": 1.2, "lines.markersize": 3, "figure.titlesize": 9},
    **{"pdf.fonttype": 42, "savefig.dpi": 200},
}


@contextmanager
def styled() -> Iterator[None]:
    """The same bytes whatever the user's matplotlibrc says, and their settings back afterwards."""
    with mpl.style.context(["default", RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Data has no positive|constrained_layout")
        yield


def save(figure: Figure, stem: Path) -> None:
    with styled():
        for kind, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            figure.savefig(stem.with_name(f"{stem.name}.{kind}"), format=kind, metadata=metadata)
            figure.set_layout_engine("none")  # solved once, for both files


def text(value: object, width: int = 36) -> str:
    """Users' words, safe from being read as mathematics."""
    return "\n".join(textwrap.wrap(str(value), width, max_lines=3)).replace("$", r"\$")


def line_style(results: Results, learner: str) -> dict[str, Any]:
    others = [name for name in results.learners if name not in COLOURS]
    colours = COLOURS | dict(zip(others, itertools.cycle(SPARE_COLOURS)))
    marker = MARKERS[list(colours).index(learner) % len(MARKERS)]
    # A label that starts with an underscore would be left out of the legend.
    return {"color": colours[learner], "marker": marker, "label": f"\u200b{text(results.label(learner))}"}


def point_title(results: Results, point: str, without: str = "") -> str:
    """The axis values, each under the last part of its key unless that is ambiguous."""
    ends = [axis.rpartition(".")[2] for axis in results.axes]
    return "\n".join(
        text(f"{end if ends.count(end) == 1 and end.isidentifier() else axis} = {value}", 28)
        for axis, end, value in zip(results.axes, ends, axis_values(point, results.axes), strict=True)
        if axis != without
    )


def panels(rows: int, columns: int, height: float = 2.3, **options: Any) -> tuple[Figure, Any]:
    width = WIDTH if columns > 1 else 0.65 * WIDTH
    figure = Figure((width, rows * height + (0.4 if columns > 1 else 0.9)), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def wrapped(titles: Sequence[str], **options: Any) -> tuple[Figure, list[Axes]]:
    """A panel for each title, up to three in a row."""
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    figure, grid = panels(math.ceil(len(titles) / columns), columns, **options)
    for ax, title in itertools.zip_longest(grid.flat, titles):
        ax.remove() if title is None else ax.set_title(title)
    return figure, list(grid.flat[: len(titles)])


def by_point(results: Results, **options: Any) -> tuple[Figure, list[tuple[str, Axes]]]:
    points = results.points[:MOST_POINTS]
    figure, axes = wrapped([point_title(results, point) for point in points], **options)
    return figure, list(zip(points, axes, strict=True))


def band(ax: Axes, x: Any, rows: pd.DataFrame, **style: Any) -> None:
    """Summary rows as a mean with its 95% interval. On a log scale, a mean of zero is left out."""
    mean, half = rows["mean"], t_quantile(rows["replicates"].to_numpy()) * rows["se"]
    low = mean - half
    if ax.get_yscale() == "log":
        mean = mean.where(mean > 0)
        low = low.clip(lower=mean / 10)
    ax.plot(x, mean, **style)
    ax.fill_between(x, low, mean + half, color=style["color"], alpha=0.2, linewidth=0)


class _LogLabels(LogFormatterSciNotation):
    """On a short range, 0.02 is easier to read than 2 × 10⁻², and narrower."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        label = super().__call__(x, pos)
        low, high = self.axis.get_view_interval()  # type: ignore[union-attr]
        return f"{x:g}" if label and low >= 1e-3 and high < 100 * low < 1e5 else label


def against_n(ax: Axes, label: str = "", scale: str = "log") -> None:
    ax.set(xscale="log", yscale=scale, xlabel="$N$", ylabel=label)
    ax.xaxis.set_major_formatter(_LogLabels())
    ax.xaxis.set_minor_formatter(_LogLabels(minor_thresholds=(0, 0)))
    if scale == "log":
        ax.yaxis.set_major_formatter(_LogLabels())
        ax.yaxis.set_minor_formatter(_LogLabels(minor_thresholds=(1, 0.5)))


def finish(figure: Figure, results: Results | None = None) -> Figure:
    """One legend for all panels, and a plain warning on what is incomplete."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
        if ax.get_yscale() == "log" and not any((pd.Series(line.get_ydata()) > 0).any() for line in ax.lines):
            ax.set(yscale="linear", yticks=[])
            ax.set_xscale("linear")
            ax.set_xticks([])
            ax.text(0.5, 0.5, "zero or not measured", ha="center", transform=ax.transAxes)
    if entries:
        columns = max(int(figure.get_figwidth() / (0.5 + 0.055 * max(map(len, entries)))), 1)
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=min(len(entries), columns))
    if results is not None and not results.complete:
        figure.suptitle(
            f"Unfinished study: {len(results.requested_runs):,} of {results.requested:,} rows",
            color="#B00020",
        )
    return figure
