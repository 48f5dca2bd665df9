"""A figure as data. Every figure is described with these records, and render.py alone draws them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.arrays import Array
from mtlsim.config.figures import FigureSpec
from mtlsim.plotting.notation import plain

MAX_CATEGORIES = 40  # that are labelled along an axis
DOTTED, DASHED = (0, (1, 1.3)), (0, (4, 2))
DASHES = (DASHED, (0, (5, 1.5, 1, 1.5)), (0, (2, 1.2)), (0, (8, 2)), (0, (5, 1.2, 1, 1.2, 1, 1.2)))


class NothingToShow(Exception):
    """A figure has no data in this study. The message says why."""


@dataclass(frozen=True)
class LineStyle:
    """How a series is drawn, in matplotlib's terms. `width` is relative to the style's own line width."""

    colour: Any = None  # that of the style's text
    marker: str = ""
    line: Any = "-"
    width: float = 1.0
    alpha: float = 1.0
    hollow: bool = False
    rim: bool = False  # a white edge, for markers on any ground
    marker_size: float = 1.0
    mark_every: tuple[int, int] | None = None


@dataclass(frozen=True)
class Series:
    """Values along x, or with `x` None a level across the panel. NaN breaks the line."""

    x: Any
    y: Any  # a series without values only adds to the legend
    look: LineStyle = LineStyle()
    label: str = ""  # in the legend
    curve: str = ""  # its kind, for the CSV file, which leaves out a series without one
    keys: Mapping[str, Any] = field(default_factory=dict)  # further columns there: a value, or a list for the points
    low: Any = None
    high: Any = None
    bars: bool = False  # whether its interval is drawn as bars, beside those of other series, and not as a band
    local: bool = False  # whether its label speaks of this panel alone
    outliers: Any = None  # with these, each point is a box from low to high, and `keys` has its whiskers


@dataclass(frozen=True)
class Ramp:
    """Colours for numbers, with a bar that explains them if it has a label."""

    colours: str
    low: float
    high: float
    label: str = ""
    log: bool = False
    shown: tuple[float, float] | None = None  # the part of the range that the bar covers


@dataclass(frozen=True)
class Shading:
    """`values` has a row for each y and a column for each x. One without `curve` is a backdrop, and is not exported."""

    x: Any
    y: Any
    values: Array
    ramp: Ramp
    curve: str = ""
    keys: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Scale:
    """One axis of a panel. Panels with equal scales share their limits."""

    column: str = "value"  # in the CSV file
    label: str = ""
    kind: str = "auto"  # or linear, log or symlog
    limits: tuple[float | None, ...] | None = None
    categories: tuple[tuple[Any, str], ...] = ()  # for values that are not numbers: each in order, with its label
    whole: bool = False  # whether only whole numbers make sense
    grid: bool = False  # whether the values were chosen, like sample sizes, and not measured
    group: Any = None  # sets apart scales that look alike, but are not to be shared

    def positions(self, values: Any) -> Array:
        """Where values lie along the axis."""
        if not self.categories:
            return np.asarray(values, float)
        places = {value: place for place, (value, _) in enumerate(self.categories)}
        return np.array([places.get(value, np.nan) for value in values], float)


@dataclass
class Panel:
    """One pair of axes."""

    x: Scale
    y: Scale
    series: list[Series] = field(default_factory=list)
    title: str = ""
    shading: Shading | None = None

    def rows(self) -> Iterator[dict[str, Any]]:
        """The plotted numbers, with a row for each point."""
        for series in (series for series in self.series if series.curve):
            columns = {name: values for name, values in series.keys.items() if isinstance(values, list)}
            if series.x is not None:
                columns[self.x.column] = series.x
                if self.x.column == "task" and self.x.categories:
                    names = dict(self.x.categories)
                    columns["task_name"] = [plain(names[task]) for task in series.x]
            columns[self.y.column] = series.y
            if series.low is not None:
                columns |= {"low": series.low, "high": series.high}
            for values in zip(*columns.values(), strict=True):
                point = dict(zip(columns, values, strict=True))
                if not pd.isna(point[self.y.column]):
                    yield {**series.keys, **point, "curve": series.curve}
            for x, beyond in zip(series.x, series.outliers, strict=True) if series.outliers else ():
                keys = {name: value for name, value in series.keys.items() if name not in columns}
                yield from ({**keys, self.x.column: x, "value": value, "curve": "outlier"} for value in beyond)
        if (shading := self.shading) and shading.curve:
            for (y, x), value in zip(product(shading.y, shading.x), shading.values.ravel(), strict=True):
                if not pd.isna(value):
                    yield {self.y.column: y, self.x.column: x, **shading.keys, "curve": shading.curve, "value": value}


@dataclass
class Chart:
    """Panels in reading order, in which None leaves a gap. `title`, `size` and `legend` are as in `FigureSpec`."""

    panels: list[Panel | None]
    caption: str = ""
    columns: int | None = None  # panels in a row
    aspect: float | None = None  # a panel's height over its width
    title: str = ""
    size: Any = None
    legend: str = "below"
    ramp: Ramp | None = None  # explains the colours of lines that are too many for a legend
    warning: str = ""  # printed above everything else
    claim: str | None = None  # the one claim that it shows, by name

    @property
    def filled(self) -> list[Panel]:
        """The panels, without the gaps."""
        return [panel for panel in self.panels if panel]

    def dressed(self, spec: FigureSpec) -> "Chart":
        """This chart with the labels, scales and size that a declaration sets."""
        panels = [
            panel
            and replace(
                panel,
                x=_changed(panel.x, spec.xlabel, spec.xscale, spec.xlim),
                y=_changed(
                    panel.y if spec.share_y else replace(panel.y, group=place), spec.ylabel, spec.yscale, spec.ylim
                ),
            )
            for place, panel in enumerate(self.panels)
        ]
        given = {key: getattr(spec, key) for key in ("title", "caption", "size", "legend") if getattr(spec, key)}
        return replace(self, panels=panels, **given)

    def table(self) -> pd.DataFrame:
        """The plotted numbers, with a row for each point."""
        rows = [row for panel in self.filled for row in panel.rows()]
        # As objects, whole numbers stay whole beside the gaps that other rows leave.
        table = pd.DataFrame(rows, dtype=object).dropna(axis=1, how="all")
        last = [name for name in ("curve", "value", "low", "high") if name in table]
        return table[[*(name for name in table if name not in last), *last]].convert_dtypes()


def _changed(scale: Scale, label: str | None, kind: str, limits: list[float | None] | None) -> Scale:
    if limits and kind == "auto" and any(limit is not None and limit <= 0 for limit in limits):
        kind = "symlog" if scale.kind == "symlog" else "linear"
    return replace(
        scale,
        label=scale.label if label is None else label,
        kind=scale.kind if kind == "auto" else kind,
        limits=tuple(limits) if limits else scale.limits,
    )
