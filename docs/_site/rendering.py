"""Formulas and figures for the site. Formulas become MathML when it is built, so it needs no script and no network."""

import html
import re
from typing import Any
from xml.etree.ElementTree import Element, tostring

from docutils import nodes
from latex2mathml.converter import convert_to_element
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator
from sphinx_gallery.scrapers import figure_rst

# Plain text writes f_t, Σ_{s,t}, λ1, x^2 and n^(−1/2).
SCRIPT = re.compile(
    r"(?:(?<=(?<![\w.])[A-Za-zΑ-ω])|(?<=‖))_(?P<sub>\{[^{}]*\}|\w(?!\w))"
    r"|(?<=[λρ])(?P<index>\d)"
    r"|(?<=\S)\^(?P<sup>\((?:[^()]|\([^()]*\))*\)|[\w*]+)"
)
VERBATIM = (nodes.literal, nodes.FixedTextElement, nodes.math, nodes.raw)
BARS = ("‖", "∥", "|")
BREAKS_AFTER = ("=", "+", "−", "≤", "≥", "≈", "<", ">", ",")
WIDE_SPACES = ("1em", "2em")
LONG = 12  # symbols, from which a formula may take several lines


def _mathml(tex: str, display: bool) -> str:
    """Browsers never break a formula, so a long one becomes several, each ending on an operator."""
    row = convert_to_element(tex, display="block" if display else "inline")[0]
    for element in row.iter():
        element.text = element.text and html.unescape(element.text)
        if element.text in BARS and element.get("stretchy") != "true":  # or one under a power would be the shorter
            element.tag, element.attrib = "mo", {"stretchy": "false", "lspace": "0", "rspace": "0"}
    pieces, is_long = [Element("math")], sum(bool(element.text) for element in row.iter()) > LONG
    for element in row:
        is_sign = element.text == "−" and (not len(pieces[-1]) or pieces[-1][-1].text in ("(", "[", *BREAKS_AFTER))
        pieces[-1].append(element)
        if is_sign:
            element.set("form", "prefix")
        elif is_long and (
            (element.tag == "mo" and element.text in BREAKS_AFTER) or element.get("width") in WIDE_SPACES
        ):
            element.set("form", "infix")
            pieces.append(Element("math"))
    for piece in pieces:
        piece.set("displaystyle", str(display).lower())
    return "<wbr>".join(tostring(piece, encoding="unicode") for piece in pieces if len(piece))


def _inline_math(writer: HTML5Translator, node: nodes.math) -> None:
    writer.body.append(_mathml(node.astext(), display=False))
    raise nodes.SkipNode


def _display_math(writer: HTML5Translator, node: nodes.math_block) -> None:
    tex = re.sub(r"\\(left|right)(?=[][()])", r"\\Big", node.astext())  # brackets that stretch allow no break inside
    clauses = [tex] if r"\begin" in tex else re.split(r"(?<=,)\s*\\q?quad\b", tex)  # each keeps to one line if it can
    spans = "".join(f"<span>{_mathml(clause, display=True)}</span>" for clause in clauses)
    writer.body.append(f'<div class="math">{spans}</div>')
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


def _set_scripts(app: Sphinx, document: nodes.document, name: str) -> None:
    """Docstrings are read as plain text too, so they write their formulas so. Lower and raise the scripts in those."""
    for block in list(document.findall(nodes.literal_block)):
        if re.search("[Σ‖]", text := block.astext()) and block.get("language", "default") == "default":
            lines = (nodes.line("", line) for line in text.split("\n"))
            block.replace_self(nodes.line_block("", *lines, classes=["formula"]))
    for text in list(document.findall(nodes.Text)):
        if SCRIPT.search(text) and not any(isinstance(each, VERBATIM) for each in _ancestors(text)):
            text.parent.replace(text, _scripted(text))


def _scripted(text: str) -> list[nodes.Node]:
    if not (match := SCRIPT.search(text)):
        return [nodes.Text(text)]
    kind, script = nodes.superscript if match["sup"] else nodes.subscript, match[match.lastgroup]
    inner = _scripted(script[1:-1] if script[0] in "({" else script)
    return [nodes.Text(text[: match.start()]), kind("", "", *inner), *_scripted(text[match.end() :])]


def _ancestors(node: nodes.Node) -> list[nodes.Node]:
    return [node.parent, *_ancestors(node.parent)] if node.parent else []


def _label_cells(app: Sphinx, document: nodes.document, name: str) -> None:
    """Give each cell the name of its column, which style.css shows on a narrow screen in place of the heading."""
    for table in document.findall(nodes.table):
        head, body = table.next_node(nodes.thead), table.next_node(nodes.tbody)
        if head is None or body is None:
            continue
        table["classes"].append("stacked")
        columns = list(head.findall(nodes.entry))
        for row in body.children:
            for column, cell in zip(columns, row.children, strict=False):
                if cell.astext() and column.astext():
                    words = [node.deepcopy() for node in column[0].children]
                    cell.insert(0, nodes.inline("", "", *words, nodes.Text(": "), classes=["column-name"]))


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", _set_scripts)
    app.connect("doctree-resolved", _label_cells)
    app.add_html_math_renderer("mathml", (_inline_math, None), (_display_math, None))
