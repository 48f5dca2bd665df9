"""Choosing an axis's scale from its values, and which of matplotlib's ticks suit it."""

from typing import Any

import numpy as np
from matplotlib import ticker

from mtlsim.arrays import Array
from mtlsim.plotting.chart import Scale

WIDE = 10  # values that span this factor read better on a logarithmic scale
FEW = 7  # so many chosen values can each have a tick, if they are short to write


def scale_kind(scale: Scale, values: Array) -> str:
    """One of "linear", "log" and "symlog", for a scale that may leave it to its values."""
    values = np.unique(values[np.isfinite(values)])
    sizes = np.abs(values[values != 0])
    if scale.categories or not len(sizes) or (scale.kind == "log" and values[-1] <= 0):
        return "linear"
    if scale.kind != "auto":
        return scale.kind
    span = sizes.max() / sizes.min()
    if not scale.grid:
        return "log" if values[0] > 0 and span >= WIDE else "linear"
    if values[0] < 0 or len(sizes) < 3:
        return "log" if values[0] > 0 and span >= WIDE else "linear"
    # Chosen values are logarithmic if their ratios are more even than their differences.
    if span < 4 or _unevenness(np.log(sizes)) >= _unevenness(sizes):
        return "linear"
    return "log" if values[0] > 0 else "symlog" if span >= 3 * WIDE else "linear"


def _unevenness(values: Array) -> float:
    return float(np.diff(values).max() / np.ptp(values))


def set_scale(axis: Any, scale: Scale, kind: str, values: Array) -> None:
    """Give an axis its scale and its ticks."""
    values = np.unique(values[np.isfinite(values)])
    sizes, options = np.abs(values[values != 0]), {}
    if kind == "symlog":
        smallest = (
            sizes.min() if scale.grid else 10 ** np.ceil(np.log10(max(np.quantile(sizes, 0.1), sizes.max() / 1e5)))
        )
        options = {"linthresh": smallest}
    getattr(axis.axes, f"set_{axis.axis_name}scale")(kind, **options)
    # Minor ticks would be most of the artists of a figure, and most of the time to draw it.
    axis.set_minor_locator(ticker.NullLocator())
    if scale.categories:
        return
    is_plain = not len(sizes) or (sizes.min() >= 0.01 and sizes.max() < 10_000)
    if scale.grid and _have_room(axis, values):
        axis.set_major_locator(ticker.FixedLocator(values.tolist()))
        is_plain = True
    elif kind == "symlog":
        axis.get_major_locator().set_params(numticks=FEW)
    elif kind == "linear" or sizes.max() < 3 * sizes.min():
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=scale.whole))
    elif sizes.max() < 3 * WIDE * sizes.min():  # too few powers of ten would be in view
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if sizes.max() > WIDE * sizes.min() else (1, 2, 5)))
    else:
        axis.set_major_locator(ticker.LogLocator(numticks=FEW))
    if is_plain:
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    elif kind != "linear":
        axis.set_major_formatter(ticker.LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))


def _have_room(axis: Any, values: Array) -> bool:
    """Whether each of these values can be a tick: they are few, short to write, and far enough apart."""
    labels = [f"{value:,g}" for value in values]
    if not 0 < len(values) <= FEW or any("e" in label or len(label.partition(".")[2]) > 3 for label in labels):
        return False
    places = axis.get_transform().transform(values)
    characters = 4.5 * axis.get_tick_space() if axis is axis.axes.xaxis else 60  # a tick's space is three ems
    widths = np.array([len(label) + 1 for label in labels])
    return bool((np.diff(places) * characters >= np.ptp(places) * (widths[1:] + widths[:-1]) / 2).all())
