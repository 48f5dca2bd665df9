"""The config of `kind: function`: a user's generator of data."""

import re
from typing import Any, ClassVar, Literal

from pydantic import Field

from mtlsim.validation import Section


class FunctionSpec(Section):
    """`generate` is the function's dotted path. docs/functions.md says what it takes and returns."""

    kind: Literal["function"]
    generate: str
    params: dict[str, Any] = Field(default={})
    outcome: Literal["binary", "multiclass", "continuous"] | None = None

    redraw: ClassVar[bool] = True  # every replicate calls the function again
    READING_KEYS: ClassVar[frozenset[str]] = frozenset()

    def variables_used(self) -> set[str]:
        """The words of its parameters, some of which may be the study's variables."""
        return {word for value in self.params.values() if isinstance(value, str) for word in re.findall(r"\w+", value)}

    def code_paths(self) -> list[str]:
        return [self.generate]
