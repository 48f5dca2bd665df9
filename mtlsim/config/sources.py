"""What the key `family` may hold. Each kind's code is loaded when a study names it."""

import pkgutil
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from mtlsim.validation import ConfigError, Section, parse, suggest

_KNOWN_DISTRIBUTION = ("mtlsim.families:FamilySpec", "mtlsim.study.family_source:FamilySource")
# For each kind, the schema of its config and the `Source` that draws its data.
KINDS = {
    **dict.fromkeys(("posterior", "regression", "gaussian_mixture", "linear", "python"), _KNOWN_DISTRIBUTION),
    "function": ("mtlsim.families.function:FunctionSpec", "mtlsim.study.function_source:FunctionSource"),
    "table": ("mtlsim.tables.spec:TableSpec", "mtlsim.tables.source:TableSource"),
}


@cache
def source_class(kind: str) -> Any:
    return pkgutil.resolve_name(KINDS[kind][1])


@cache
def _schema(path: str) -> TypeAdapter[Any]:
    return TypeAdapter(pkgutil.resolve_name(path))


def _spec(given: Any) -> Any:
    if isinstance(given, Section):
        return given
    if not isinstance(given, Mapping) or "kind" not in given:
        return parse(_schema(_KNOWN_DISTRIBUTION[0]), given)  # which says what is missing or misspelt
    if (kind := str(given["kind"])) not in KINDS:
        raise ConfigError(f"unknown kind '{kind}'; {suggest(kind, KINDS)}", "kind")
    return parse(_schema(KINDS[kind][0]), given)


SourceSpec = Annotated[Any, BeforeValidator(_spec)]
