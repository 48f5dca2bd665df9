"""The error for bad input, and the strict field types that configs are built from."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

T = TypeVar("T")

MAX_NUMBER = 1e50  # products of a few such numbers still fit a float
MAX_TASKS = 100_000
MAX_DIMENSION = 5000


class ConfigError(ValueError):
    """Bad input. Nothing has been written when this is raised.

    Parameters
    ----------
    cause : str
        What is wrong.
    key : str, optional
        The config key at fault.
    file : str, optional
        Where that key was set.
    """

    def __init__(self, cause: str, key: str = "", file: str = "") -> None:
        super().__init__(cause, key, file)
        self.cause, self.key, self.file = cause, key, file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.key, self.cause) if part)

    def under(self, prefix: str) -> "ConfigError":
        """The same error, seen from an enclosing key.

        Parameters
        ----------
        prefix : str
            The enclosing key.
        """
        return ConfigError(self.cause, ".".join(part for part in (prefix, self.key) if part), self.file)


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Name this config key in any error about a value."""
    try:
        yield
    except ConfigError as error:
        raise error.under(key) from None
    except ValueError as error:
        raise ConfigError(str(error), key) from None


@contextmanager
def in_file(place: str) -> Iterator[None]:
    """Name this file, or other place, in any config error."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(error.cause, error.key, place) from None


def closest(word: object, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that is most like `word`, in any case, if one is close enough."""
    folded = {str(name).casefold(): name for name in known}
    matches = difflib.get_close_matches(str(word).casefold(), folded, 1, cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    known = sorted(map(str, known))
    match = closest(word, known)
    return f"did you mean '{match}'?" if match else f"the choices are {', '.join(known) or 'none'}"


def to_number(value: Any) -> float:
    """A finite number. Hydra hands over `-.5` as text, so text is read too."""
    try:
        if isinstance(value, bool) or not isinstance(value, Real | str):
            raise ValueError
        number = float(value)
    except (ValueError, OverflowError):
        shown = str(value).lower() if isinstance(value, bool) else repr(value)[:60]
        raise ValueError(f"must be a number, not {'nothing' if value is None else shown}") from None
    if not math.isfinite(number):
        raise ValueError(f"must be a finite number, not {'NaN' if math.isnan(number) else number}")
    if abs(number) > MAX_NUMBER:
        raise ValueError(f"{number:g} is past the limit of {MAX_NUMBER:g}")
    return number


def _to_whole(value: Any) -> int:
    number = to_number(value)
    if not number.is_integer():
        raise ValueError(f"must be a whole number, not {number}")
    return value if isinstance(value, int) else int(number)


def listed(value: Any) -> Any:
    """A list as it is, and any other value as a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Number = Annotated[float, BeforeValidator(to_number)]
Positive = Annotated[Number, Field(gt=0)]
Whole = Annotated[int, BeforeValidator(_to_whole)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0)]
Dimension = Annotated[Count, Field(le=MAX_DIMENSION)]


class Section(BaseModel):
    """A block of config: frozen, and closed to unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise ConfigError(f"unknown key; {suggest(key, cls.model_fields)}", str(key))
        return data


def parse(kind: type[T] | TypeAdapter[T], data: Any, prefix: str = "") -> T:
    """Validate `data`, turning the first complaint into a `ConfigError` at the user's own key."""
    try:
        return (kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)).validate_python(data)
    except ValidationError as error:
        raise _explain(error.errors()[0], data).under(prefix) from None


def _explain(problem: Any, data: Any) -> ConfigError:
    """One of pydantic's complaints, in our words and at the key that the user wrote."""
    key, value = _locate(problem["loc"], data)
    kind, context, given = problem["type"], problem.get("ctx", {}), problem["input"]
    if isinstance(cause := context.get("error"), ConfigError):
        return cause.under(key)
    if cause is not None:
        return ConfigError(str(cause), key)
    if kind == "missing":
        return ConfigError("this key is required", str(problem["loc"][-1])).under(key)
    if kind.startswith("union_tag"):
        return _tag_error(context, value).under(key)
    if kind in ("model_type", "model_attributes_type", "dict_type"):
        instead = "but is empty" if given is None else f"not {str(given)[:60]!r}"
        return ConfigError(f"must be a mapping of keys to values, {instead}", key)
    if kind in ("too_short", "string_too_short"):
        least = context["min_length"]
        return ConfigError("must not be empty" if least == 1 else f"must have at least {least} entries", key)
    if kind == "too_long":
        return ConfigError(f"{context['actual_length']} is past the limit of {context['max_length']:,}", key)
    if kind == "less_than_equal":
        return ConfigError(f"{given} is past the limit of {context['le']:,}", key)
    return ConfigError(f"{problem['msg'].replace('Input should', 'must')}, not {repr(given)[:60]}", key)


def _locate(location: Iterable[Any], data: Any) -> tuple[str, Any]:
    """The dotted key and the value at pydantic's location, which also holds the tag of each union that it enters."""
    path, tag_seen = [], False
    for part in location:
        if isinstance(data, Mapping) and not tag_seen and part in (data.get("kind"), data.get("rule")):
            tag_seen = True  # the next part may be a key of the same name, as in {rule: prototype, prototype: …}
        elif (isinstance(data, Mapping) and part in data) or (isinstance(data, list) and part in range(len(data))):
            data, tag_seen = data[part], False
            path.append(str(part))
    return ".".join(path), data


def _tag_error(context: Mapping[str, Any], value: Any) -> ConfigError:
    """A mapping whose `kind` or `rule` is unknown, misspelt or missing."""
    tag = context["discriminator"].strip("'")
    if "expected_tags" in context:
        choices = context["expected_tags"].replace("'", "").split(", ")
        return ConfigError(f"unknown {tag} '{context['tag']}'; {suggest(context['tag'], choices)}", tag)
    if isinstance(value, Mapping) and (typo := closest(tag, map(str, value), 0.7)):
        return ConfigError(f"unknown key; did you mean '{tag}'?", typo)
    return ConfigError("this key is required", tag)
