"""Formulas and figures for the site. Formulas become MathML when it is built, so it needs no script and no network."""

from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator
from sphinx_gallery.scrapers import figure_rst


def _inline_math(writer: HTML5Translator, node: nodes.math) -> None:
    writer.body.append(convert(node.astext()))
    raise nodes.SkipNode


def _display_math(writer: HTML5Translator, node: nodes.math_block) -> None:
    writer.body.append(f'<div class="math">{convert(node.astext(), display="block")}</div>')
    raise nodes.SkipNode


def scrape_figures(block: Any, state: dict[str, Any], gallery: dict[str, Any]) -> str:
    """Show the figures that an example's block has named. sphinx-gallery alone would see only pyplot's."""
    shown, paths = state.setdefault("figures_shown", []), []
    for value in state["example_globals"].values():
        if isinstance(value, Figure) and value not in shown:
            shown.append(value)
            paths.append(next(state["image_path_iterator"]))
            value.savefig(paths[-1], dpi=130)
    plt.close("all")
    return figure_rst(paths, gallery["src_dir"])


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_inline_math, None), (_display_math, None))
