"""Saving a figure as a PDF, and as a PNG that is a picture of that PDF. The figure is typeset and drawn only once."""

import logging
import math
from contextlib import closing
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pypdfium2
from matplotlib.artist import Artist
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from PIL.PngImagePlugin import PngInfo

from mtlsim.plotting.style import styled

POINTS_PER_INCH = 72
PNG_COMPRESSION = 3  # twice as fast as the usual 6, for 5% more bytes


def save(figure: Figure, stem: Path, comment: str = "") -> None:
    """Write a figure as PDF and PNG, with the same bytes every time. Its layout is fixed from then on."""
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # Hydra would log every glyph of every PDF
    pdf, png = (stem.with_name(f"{stem.name}.{kind}") for kind in ("pdf", "png"))
    with styled():
        dpi = figure.dpi if mpl.rcParams["savefig.dpi"] == "figure" else mpl.rcParams["savefig.dpi"]
        # With a layout engine, savefig would rehearse the whole drawing, and typeset every formula twice.
        figure.add_artist(_LayoutFirst(figure))
        figure.set_layout_engine(None)
        _measure_less(figure)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    paper = (255, 255, 255, 0 if mpl.rcParams["savefig.transparent"] else 255)
    with (
        pypdfium2.PdfDocument(pdf) as document,
        closing(document[0].render(dpi / POINTS_PER_INCH, fill_color=paper)) as bitmap,
    ):
        notes = PngInfo()
        notes.add_text("Comment", comment)
        bitmap.to_pil().save(png, dpi=(dpi, dpi), pnginfo=notes, compress_level=PNG_COMPRESSION)


def _measure_less(figure: Figure) -> None:
    """matplotlib goes through all the ticks again for each spine and each label, even an empty one."""
    for ax in figure.axes:
        ax.spines[:].set_in_layout(False)
        for axis in (ax.xaxis, ax.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)


class _Canvas(FigureCanvasPdf):
    renderer: Any = None

    def get_renderer(self) -> Any:
        """The renderer with which matplotlib measures text."""
        return self.renderer


class _LayoutFirst(Artist):
    """Draws nothing. It comes before all other artists, and lays them out with the renderer that will draw them."""

    zorder = -math.inf

    def __init__(self, figure: Figure) -> None:
        super().__init__()
        self.engine, self.canvas = figure.get_layout_engine(), _Canvas(figure)
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        self.canvas.renderer = renderer
        if self.engine:
            self.engine.execute(self.canvas.figure)
            self.engine = None
