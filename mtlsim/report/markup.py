"""The report's templates, and text with mathematics as HTML. Browsers set MathML themselves, with no script."""

import html
import itertools
from collections.abc import Callable
from functools import cache, lru_cache
from xml.etree.ElementTree import tostring

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

from mtlsim.plotting.notation import capital, counted, joined, literal, number, pieces, plain, span, stretches

# TeX can also ask for links and styles, which a label has no business with.
ATTRIBUTES = {"mathvariant", "stretchy", "fence", "accent", "width", "linethickness"}


@cache
def templates() -> Environment:
    """The report's templates, with filters for numbers and lists. Those of HTML escape what they are given."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("mtlsim.report"), PackageLoader("mtlsim", ".")]),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        optimized=False,  # a template is rendered once, so folding its constants would not pay
    )
    environment.filters |= {
        each.__name__: each for each in (capital, counted, joined, literal, number, plain, span, stretches)
    }
    return environment


def marked_up(text: str, words: Callable[[str], str] = str) -> Markup:
    """Safe HTML for a text whose mathematics stands between dollar signs. `words` may add markup to the rest."""
    parts = (
        _mathml(part) if is_mathematics else words(part.replace(" = ", "\xa0=\xa0"))
        for part, is_mathematics in pieces(text)
    )
    return Markup("").join(parts)  # which escapes whatever is not markup


@lru_cache(maxsize=1024)
def _mathml(tex: str) -> Markup:
    if len(tex) == 1 and tex.isalpha():  # a line may break after a formula, and should not after "N" in "N = 32"
        return Markup("<i>{}</i>").format(tex)
    try:
        root = convert_to_element(tex)
    except Exception:  # its errors share no class of their own
        return Markup("<code>{}</code>").format(tex)
    for element in root.iter():
        element.attrib = {name: value for name, value in element.attrib.items() if name in ATTRIBUTES}
        element.text = element.text and html.unescape(element.text)
        if element.tag == "mo" and element.text in ("/", "|", "×"):  # tight, as TeX sets them
            element.attrib |= {"lspace": "0", "rspace": "0", "stretchy": "false"}
    for before, element in itertools.pairwise(root.iter()):
        if (before.text, element.text) == ("(", "−"):  # a sign, and no subtraction
            element.attrib["form"] = "prefix"
    return Markup(tostring(root, encoding="unicode"))
