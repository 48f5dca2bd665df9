"""Sentences from Jinja templates. Each macro of a template is one sentence, or a part of one."""

import math
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

RAISED = dict(zip("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", strict=True))


def value_text(value: float, digits: int = 2) -> str:
    """A number in ordinary characters, such as 65,536, 0.0049 or 2×10⁻⁵."""
    is_whole = float(value).is_integer()
    if not math.isfinite(value):
        text = f"{value}".replace("inf", "∞")
    elif is_whole and (abs(value) < 1e6 or (abs(value) < 1e9 and float(f"{value:.2g}") != value)):
        text = f"{value + 0:,.0f}"
    elif 1e-3 <= abs(value) < 1e6:
        text = f"{float(f'{value:.{digits}g}'):,.15g}"
    else:
        mantissa, power = f"{value:.{digits - 1}e}".split("e")
        factor = {1.0: "", -1.0: "-"}.get(float(mantissa), f"{float(mantissa):g}×")
        text = f"{factor}10{''.join(RAISED[sign] for sign in str(int(power)))}"
    return text.replace("-", "−")


def decimals(value: float) -> str:
    """A slope or a power, to two decimal places."""
    return f"{round(value, 2) + 0:.2f}".replace("-", "−")


class Sentences:
    """Calls a template's macros by name. Line breaks in the template are only for its reader."""

    def __init__(self, package: str, template: str, **filters: Any) -> None:
        self.package, self.template = package, template
        self.filters = {"value": value_text, "decimals": decimals, "percent": "{:.0%}".format, **filters}

    def __call__(self, macro: str, /, *arguments: Any, **named: Any) -> str:
        return " ".join(getattr(_macros(self), macro)(*arguments, **named).split())


@cache
def _macros(sentences: Sentences) -> Any:
    # The result is text, and whoever puts it on a page escapes it there.
    environment = Environment(loader=PackageLoader(sentences.package, "."), undefined=StrictUndefined, optimized=False)
    environment.filters |= sentences.filters
    return environment.get_template(sentences.template).module
