"""The keys that name things for a study: its variables, the sizes of its tasks, its target and its measures."""

import keyword
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from mtlsim.formula import CONSTANTS, NumberOrFormula, evaluate, formula, number_or_formula
from mtlsim.validation import ConfigError, Seed, at_key, listed, parse

RESERVED = {
    "n": "the value from sweep.n",
    "N": "the total number of points",
    "T": "the number of tasks",
    "t": "a task's number",
    "d": "the dimension",
    **dict.fromkeys(CONSTANTS, "a constant"),
}


def _valid_names(entries: dict[str, Any]) -> dict[str, Any]:
    for name in entries:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ConfigError("a name has only letters, digits and _, and is no word of Python such as lambda", name)
    return entries


def _evaluated(variables: dict[str, Any]) -> dict[str, float]:
    """A variable may be a formula in those above it. An integer stays one, since a learner may tell 1 from 1.0."""
    values: dict[str, float] = {}
    for name, value in variables.items():
        if meaning := RESERVED.get(name) or (re.fullmatch(r"x\d+", name) and "a coordinate"):
            raise ConfigError(f"{name} is already {meaning}; choose another name", name)
        with at_key(name):
            given = number_or_formula(value)
            for used in sorted(formula(given).names - {*values, *CONSTANTS}) if isinstance(given, str) else ():
                if used in RESERVED:
                    cause = f"a variable is one number at every size and for every task, so it cannot use {used}"
                    raise ConfigError(f"{cause}; write this formula where the variable is used")
                if used in variables:
                    raise ConfigError(f"a variable may use only those above it, and {used} is not")
            values[name] = value if type(value) is int else evaluate(given, values)
    return values


def _sizes(given: Any) -> Any:
    if not isinstance(given, list):
        return None if given is None else number_or_formula(given)
    return parse(list[NumberOrFormula], given)


def _target(given: Any) -> Any:
    if given is None:
        return None
    if isinstance(given, str) and isinstance(number_or_formula(given), str):
        return given
    return sorted(set(parse(list[Seed], listed(given))))


def _or_empty(given: Any) -> Any:
    return {} if given is None else given


Variables = Annotated[
    dict[str, Any], BeforeValidator(_or_empty), AfterValidator(_valid_names), AfterValidator(_evaluated)
]
Measures = Annotated[dict[str, str], BeforeValidator(_or_empty), AfterValidator(_valid_names)]
Sizes = Annotated[Any, PlainValidator(_sizes)]
Target = Annotated[Any, PlainValidator(_target)]
Names = Mapping[str, float]
