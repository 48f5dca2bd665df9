"""How a chart's panels are arranged."""

import math
from dataclasses import dataclass

from mtlsim.config.figures import WIDTHS
from mtlsim.plotting.chart import Chart

ONE_PANEL = 4.5  # inches
PAGE_HEIGHT = 7.0
PANEL_HEIGHTS = (1.2, 3.2)


@dataclass(frozen=True)
class Layout:
    """The grid of panels, and their size in inches."""

    rows: int
    columns: int
    width: float
    panel_height: float

    @classmethod
    def of(cls, chart: Chart) -> "Layout":
        """What suits a chart's panels and its declared size."""
        count, exact = len(chart.panels), isinstance(chart.size, list)
        width = chart.size[0] if exact else WIDTHS.get(chart.size, ONE_PANEL if count == 1 else WIDTHS["two_columns"])
        if width < ONE_PANEL:
            natural = 1 if count <= 3 else 2
        else:
            natural = 2 if count == 4 else 4 if count in (7, 8) or count > 9 else 3
        columns = min(chart.columns or natural, count)
        rows = math.ceil(count / columns)
        aspect = chart.aspect or (0.66 if columns == 1 else 0.76 if columns == 2 else 0.9)
        height = min(
            max(aspect * width / columns, PANEL_HEIGHTS[0]), max(PAGE_HEIGHT / rows, PANEL_HEIGHTS[0]), PANEL_HEIGHTS[1]
        )
        return cls(rows, columns, width, 0.8 * chart.size[1] / rows if exact else height)

    @property
    def panel_width(self) -> float:
        """The room for one panel, less that of the labels beside it."""
        return (self.width - 0.6) / self.columns
