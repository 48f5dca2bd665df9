"""The config key `search`: the ranges to search, and what to make worst."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from mtlsim.validation import ConfigError, Count, Number, Section

MAX_KEYS = 12
STEPS = 1000  # along a range; rounding to these keeps the values short enough to read and to type


def _from_list(given: Any) -> Any:
    """Two numbers are a range, and any other list holds choices."""
    if not isinstance(given, list | tuple):
        return given
    if len(given) == 2 and all(type(value) in (int, float) for value in given):
        return {"low": given[0], "high": given[1]}
    return {"choices": given}


class Key(Section):
    """The values that one config key may take, each with its place between 0 and 1."""

    low: Number = math.nan
    high: Number = math.nan
    log: StrictBool = False
    whole: StrictBool = False
    choices: Annotated[list[Any], Field(min_length=2, max_length=STEPS)] | None = None

    @model_validator(mode="after")
    def _is_range_or_choices(self) -> Self:
        if self.choices is not None:
            if self.model_fields_set != {"choices"}:
                raise ValueError("takes a range or `choices`, not both")
        elif not self.low < self.high:
            raise ValueError("needs a range whose `low` is below its `high`, such as [0, 1], or a list of choices")
        elif self.log and self.low <= 0:
            raise ConfigError(f"must be positive on a logarithmic scale, not {self.low:g}", "low")
        elif self.whole and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError("a range of whole numbers must begin and end at whole numbers")
        return self

    def value(self, place: float) -> Any:
        if self.choices is not None:
            return self.choices[min(int(place * len(self.choices)), len(self.choices) - 1)]
        low, high = self._ends()
        scaled = low + place * (high - low)
        value = math.exp(scaled) if self.log else scaled
        step = (high - low) * (value if self.log else 1) / STEPS
        rounded = round(value, 0 if self.whole else -math.floor(math.log10(step)))
        return (int if self.whole else float)(min(max(rounded, self.low), self.high))

    def place(self, value: Any) -> float:
        if self.choices is not None:
            return (self.choices.index(value) + 0.5) / len(self.choices)
        low, high = self._ends()
        return ((math.log(value) if self.log else value) - low) / (high - low)

    def extremes(self) -> list[Any]:
        """The ends of the range, or every choice."""
        return self.choices or [self.value(0), self.value(1)]

    def edge(self, value: Any) -> str:
        """The end of the range, "low" or "high", that a value is within 5% of. Empty for any other value."""
        if self.choices is not None:
            return ""
        place = self.place(value)
        return (
            "low" if place <= self.place(self.low) + 0.05 else "high" if place >= self.place(self.high) - 0.05 else ""
        )

    def _ends(self) -> tuple[float, float]:
        margin = 0.5 if self.whole else 0  # so that the first and last whole numbers get a full share of the range
        low, high = self.low - margin, self.high + margin
        return (math.log(low), math.log(high)) if self.log else (low, high)


def _dotted(over: Any, prefix: str = "") -> Any:
    """Nested keys, as `search.over.vars.gap=[0,1]` gives them, become dotted ones."""
    if not isinstance(over, dict):
        return over
    flat: dict[str, Any] = {}
    for key, given in over.items():
        if isinstance(given, dict) and any(isinstance(value, dict | list) for value in given.values()):
            flat |= {prefix + key: given} if "choices" in given else _dotted(given, f"{prefix}{key}.")
        elif given is not None:
            flat[prefix + key] = given
    return flat


class SearchSpec(Section):
    over: Annotated[
        dict[str, Annotated[Key, BeforeValidator(_from_list)]],
        BeforeValidator(_dotted),
        Field(min_length=1, max_length=MAX_KEYS),
    ]
    quantity: str | None = None
    claim: str | None = None
    learner: str | None = None
    relative_to: str | None = None
    level: Number | None = None
    worst: Literal["high", "low"] | None = None
    budget: Annotated[Count, Field(le=10**6)] = 2000

    @model_validator(mode="after")
    def _has_one_aim(self) -> Self:
        given = {key for key, value in self if value is not None}
        clashes = [("claim", other) for other in ("quantity", "relative_to", "level", "worst")]
        for first, second in [*clashes, ("level", "relative_to")]:
            if {first, second} <= given:
                raise ConfigError(f"cannot be combined with `{first}`; remove one of them", second)
        return self
