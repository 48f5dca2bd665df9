"""Choosing an axis's scale from its values, and ticks that fit the room."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator, MaxNLocator, NullLocator

from mtlsim.arrays import Array
from mtlsim.plotting.chart import Scale
from mtlsim.plotting.notation import plain, tex_number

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


def set_scale(axis: Axis, scale: Scale, kind: str, values: Array) -> None:
    """Give an axis its scale and its ticks."""
    values = np.unique(values[np.isfinite(values)])
    sizes, options = np.abs(values[values != 0]), {}
    if kind == "symlog":
        smallest = (
            sizes.min() if scale.grid else 10 ** np.ceil(np.log10(max(np.quantile(sizes, 0.1), sizes.max() / 1e5)))
        )
        options = {"linthresh": smallest}
    getattr(axis.axes, f"set_{axis.axis_name}scale")(kind, **options)  # type: ignore[attr-defined]
    # Minor ticks would be most of the artists of a figure, and most of the time to draw it.
    axis.set_minor_locator(NullLocator())
    if not scale.categories:
        chosen = values if scale.grid and len(values) <= FEW and all(map(_is_short, values)) else None
        axis.set_major_locator(Ticks(kind, chosen, scale.whole, options.get("linthresh", 0)))
        axis.set_major_formatter(Numbers(kind))


def _is_short(value: float) -> bool:
    return value == round(value) or math.isclose(value, float(f"{value:.4g}"))


class Ticks(Locator):
    """The first of several sets of round numbers that has enough ticks in view, and room for their labels."""

    axis: Any

    def __init__(self, kind: str, chosen: Array | None, whole: bool, smallest: float) -> None:
        self.kind, self.chosen, self.whole, self.smallest = kind, chosen, whole, smallest
        self._known: dict[tuple[float, float, int], Any] = {}  # matplotlib asks dozens of times for each drawing

    def __call__(self) -> Any:
        low, high = sorted(self.axis.get_view_interval())
        view = (low, high, max(self.axis.get_tick_space(), 3))
        if view not in self._known:
            self._known[view] = self._choose(*view)
        return self._known[view]

    def _choose(self, low: float, high: float, space: int) -> Any:
        room = min(space, 9)
        ends = self.axis.get_transform().transform(np.array([low, high]))
        for ticks, fewest in self._candidates(low, high):
            ticks = ticks[(low <= ticks) & (ticks <= high)]
            gaps = np.diff(self.axis.get_transform().transform(ticks)) / np.ptp(ends)
            if len(ticks) >= fewest and (gaps >= 0.85 / room).all() and self._labels_fit(ticks, gaps, space):
                return ticks
        even = MaxNLocator(min(room, 6), steps=[1, 2, 5, 10], integer=self.whole).tick_values(low, high)
        return [tick for tick in even if low <= tick <= high]

    def _labels_fit(self, ticks: Array, gaps: Array, space: int) -> bool:
        """Whether a character fits between neighbouring labels. The gaps are shares of the axis."""
        if self.axis.axis_name != "x":
            return True
        labels = Numbers(self.kind).format_ticks(list(ticks))
        widths = np.array([len(plain(label.replace(r"\mathdefault", "")).strip("()")) for label in labels])
        characters = 6 * space  # matplotlib allows a tick three ems
        return bool((gaps * characters >= (widths[:-1] + widths[1:]) / 2 + 1).all())

    def _candidates(self, low: float, high: float) -> list[tuple[Array, int]]:
        """Sets of ticks, each with the fewest that must be in view."""
        found = [] if self.chosen is None else [(self.chosen, min(len(self.chosen), 2))]
        if self.kind == "linear":
            return found
        least = low if self.kind == "log" else self.smallest
        powers = np.arange(np.floor(np.log10(least)), np.ceil(np.log10(max(high, -low, least))) + 1)
        sets = [10.0**powers, np.outer(10.0**powers, [1, 2, 5]).ravel(), np.outer(10.0**powers, [1, 3]).ravel()]
        for stride in range(2, 2 + len(powers) // 2):
            sets += [10.0 ** powers[(powers + shift) % stride == 0] for shift in range(min(stride, 2))]
        if self.kind == "symlog":
            sets = [ticks[ticks >= 0.99 * least] for ticks in sets]
            sets = [np.concatenate([-ticks[::-1], [0], ticks]) for ticks in sets]
        return found + [(ticks, 3) for ticks in sets] + [(ticks, 2) for ticks in sets if high > WIDE * low]


class Numbers(Formatter):
    """Plain numbers where they are all short, and powers of ten otherwise."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._known: dict[tuple[float, ...], list[str]] = {}

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        """The labels of one axis, all in one notation."""
        key = tuple(values)
        if key not in self._known:
            self._known[key] = self._labels(values)
        return list(self._known[key])

    def _labels(self, values: Sequence[float]) -> list[str]:
        ticks = np.array([float(f"{value:.10g}") for value in values])
        if self.kind == "linear":  # where 0.3 − 0.1 − 0.2 stands for zero
            ticks[np.abs(ticks) < 1e-9 * np.abs(ticks).max(initial=0)] = 0
        sizes = np.abs(ticks[ticks != 0])
        if not len(sizes):
            return ["0"] * len(ticks)
        decades = self.kind != "linear" and np.allclose(np.log10(sizes), np.log10(sizes).round())
        least, most = (1e-2, 1e3) if decades else (1e-4, 999_999)
        if sizes.min() >= least and sizes.max() <= most:
            return [self.fix_minus(f"{tick:,.10g}") for tick in ticks]
        return [rf"$\mathdefault{{{tex_number(tick, 4)}}}$" if tick else "0" for tick in ticks]
