"""Users' functions get what they name, and see nothing else."""

import inspect
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from mtlsim.validation import ConfigError, suggest

ORACLE_ARGUMENTS = {"truth", "test"}


@lru_cache(maxsize=256)
def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def name_of(function: Any) -> str:
    """What a message calls a function or a class. A `functools.partial` has the name of its function."""
    name = getattr(getattr(function, "func", function), "__qualname__", type(function).__name__)
    return name.rpartition("<locals>.")[2]


def takes(function: Any, name: str) -> bool:
    """Whether it accepts this keyword, by name or through `**`."""
    accepted = parameters_of(function)
    return name in accepted or any(each.kind is each.VAR_KEYWORD for each in accepted.values())


def check_parameter_names(function: Any, params: Collection[str]) -> None:
    """Refuse a parameter that a function or a class does not take. `step__name` is one of an inner estimator."""
    for key in params:
        if not (takes(function, key) or (inspect.isclass(function) and (key == "_args_" or "__" in key))):
            cause = f"{name_of(function)} has no such parameter; {suggest(key, parameters_of(function))}"
            raise ConfigError(cause, key)


def named_arguments(function: Any, known: Collection[str], skip: int = 0) -> list[str]:
    """Those of the `known` names that a function takes, after its first `skip` arguments. It may need no other."""
    named = []
    for name, each in list(parameters_of(function).items())[skip:]:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if name in known:
            named.append(name)
        elif each.default is each.empty:
            cause = f"takes `{name}`, which neither the study nor `params` supplies; {suggest(name, known)}"
            raise ConfigError(f"{name_of(function)} {cause}")
    return named
