"""Declared figures. The built-in ones are in conf/figures/, in the form that a study's own `figures` take."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, StrictBool, model_validator

from mtlsim.config.claims import Names, find_axis
from mtlsim.config.files import BUILT_IN
from mtlsim.config.values import parse_yaml
from mtlsim.formula import NumberOrFormula
from mtlsim.validation import ConfigError, Count, Number, Section, listed, parse, suggest, to_number

# What a figure can tell its rows apart by, besides the axes of the sweep.
DIMENSIONS = ("quantity", "learner", "n", "task")
ENDS = {"first": min, "last": max}
WIDTHS = {"one_column": 3.25, "two_columns": 6.75}  # inches
# The keys that change how a figure looks, and not what it shows.
APPEARANCE = {"title", "caption", "xlabel", "ylabel", "xscale", "yscale", "xlim", "ylim", "size", "legend", "share_y"}


def _size(value: Any) -> str | list[float]:
    if isinstance(value, str):
        if value not in WIDTHS:
            raise ValueError(f"unknown size '{value}'; {suggest(value, WIDTHS)}")
        return value
    inches = [to_number(side) for side in listed(value)]
    if len(inches) != 2 or not all(1 <= side <= 30 for side in inches):
        raise ValueError(f"must be {' or '.join(WIDTHS)}, or [width, height] with each from 1 to 30 inches")
    return inches


def _limits(limits: list[float | None]) -> list[float | None]:
    if len(limits) != 2 or (limits[0] is not None and limits[0] == limits[1]):
        raise ValueError("must be [low, high], two different numbers of which either may be null")
    return limits


def dotted(given: Any, prefix: str = "") -> Any:
    """Nested keys become dotted ones, as in `sweep.axes`."""
    if not isinstance(given, Mapping):
        return given
    flat: dict[str, Any] = {}
    for key, value in given.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


Label = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
ScaleName = Literal["auto", "linear", "log", "symlog"]
Limits = Annotated[list[Number | None], AfterValidator(_limits)]
Values = Annotated[list[Any], BeforeValidator(listed), Field(min_length=1)]
Where = Annotated[dict[str, Values], BeforeValidator(dotted)]
Labels = Annotated[dict[str, Label], BeforeValidator(dotted)]


class Reference(Section):
    """A rate that is drawn as a guide for the eye, perhaps beside one `quantity` only."""

    rate: NumberOrFormula
    label: Label | None = None
    quantity: str | None = None


def _reference(value: Any) -> Any:
    return value if isinstance(value, Mapping) else {"rate": value}


class FigureSpec(Section):
    """What one figure shows, and how. docs/figures.md describes each key."""

    y: Names | None = None
    show: Literal["mean", "difference", "ratio", "slope", "box", "qq"] = "mean"
    x: str | None = None
    lines: Names | None = None
    panels: Names | None = None
    where: Where = Field(default={})
    rates: Annotated[list[Annotated[Reference, BeforeValidator(_reference)]], BeforeValidator(listed)] = Field(
        default=[]
    )
    levels: dict[str, NumberOrFormula] = Field(default={})
    claims: StrictBool = True
    population: StrictBool | None = None
    bands: StrictBool = True
    title: Label | None = None
    caption: Label | None = None
    xlabel: Label | None = None
    ylabel: Label | None = None
    labels: Labels = Field(default={})
    xscale: ScaleName = "auto"
    yscale: ScaleName = "auto"
    xlim: Limits | None = None
    ylim: Limits | None = None
    share_y: StrictBool = True
    size: Annotated[Any, PlainValidator(_size)] | None = None
    columns: Annotated[Count, Field(le=12)] | None = None
    legend: Literal["below", "inside", "none"] = "below"

    @model_validator(mode="after")
    def _drawable(self) -> Self:
        for key, scale, limits in (("xlim", self.xscale, self.xlim), ("ylim", self.yscale, self.ylim)):
            if scale == "log" and any(limit is not None and limit <= 0 for limit in limits or ()):
                raise ConfigError("must be positive on a log scale", key)
        if self.show in ("difference", "slope", "qq") and self.yscale == "log":
            raise ConfigError(f"show: {self.show} has negative values; use symlog or linear", "yscale")
        if self.show == "qq" and self.x:
            raise ConfigError("is the normal quantile in a QQ plot; use lines or panels", "x")
        if self.show == "box" and (self.xlim or self.xscale != "auto"):
            raise ConfigError("has no effect, since boxes stand evenly apart", "xlim" if self.xlim else "xscale")
        if self.show != "mean" and self.rates:
            raise ConfigError("go with show: mean", "rates")
        if len(self.lines or ()) > 2:
            raise ConfigError("can tell at most two things apart, by colour and by dashes", "lines")
        return self

    def given(self) -> dict[str, Any]:
        """The keys that were set, as plain values."""
        return self.model_dump(exclude_unset=True)

    def changing(self, base: "FigureSpec | None") -> "FigureSpec":
        """Another declaration, with the keys that this one sets changed."""
        return base.model_copy(update={key: getattr(self, key) for key in self.model_fields_set}) if base else self

    def over(self, base: "FigureSpec | None") -> "FigureSpec":
        """The built-in figure of the same name with this one's keys changed, unless this one says what to plot."""
        if base is None or self.model_fields_set & {"y", "show"}:
            return self
        # A dimension that this one places leaves the place that it had.
        placed = {self.x, *(self.lines or ()), *(self.panels or ())}
        kept = {"x": None if base.x in placed else base.x}
        return self.changing(
            base.model_copy(update=kept | {"lines": [n for n in base.lines or () if n not in placed] or None})
        )


def file_names(declared: dict[str, Any]) -> dict[str, Any]:
    """Refuse the name of a figure or a table that could not be that of its own file."""
    folded: dict[str, str] = {}
    for name in declared:
        if not re.fullmatch(r"\w[\w-]{0,59}", name):
            raise ConfigError("names a file, so it takes up to 60 letters, digits, _ and -", name)
        if (other := folded.setdefault(name.casefold(), name)) != name:
            raise ConfigError(f"would be the same file as '{other}' on some systems", name)
    return declared


Figures = Annotated[
    dict[str, FigureSpec | None],
    BeforeValidator(lambda figures: {} if figures is None else figures),
    AfterValidator(file_names),
]


@cache
def built_in_figures() -> dict[str, FigureSpec]:
    """By name, in the order of their files."""
    figures: dict[str, FigureSpec] = {}
    for path in sorted((BUILT_IN / "figures").glob("*.yaml")):
        figures |= parse(dict[str, FigureSpec], parse_yaml(path.read_text(encoding="utf-8")))
    return figures


def find_dimension(name: str, axes: list[str]) -> str:
    """The column that a figure means by a name. An axis may go by the last parts of its key."""
    found = name if name in DIMENSIONS else find_axis("n" if name in ("N", "sweep.n") else name, axes)
    if found is None:
        hint = suggest(name, [*DIMENSIONS, *axes])
        raise ConfigError(f"'{name}' is not n, learner, task, quantity or one of sweep.axes; {hint}")
    return found
