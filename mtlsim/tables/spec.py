"""The config of `kind: table`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mtlsim.validation import ConfigError, Count, Number, Section, listed

# YAML reads a column named 2020, or the label 1, as a number.
Name = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
NameList = Annotated[list[Name], BeforeValidator(listed)]
Character = Annotated[str, Field(min_length=1, max_length=1)]
_flags = ContextVar("flags", default=False)


def option(key: str) -> str:
    """A key of a table, as a message names it: as a flag of `mtlsim compare` if that is what the user ran."""
    return as_flag(key) if _flags.get() else f"`{key}`"


def as_flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


@contextmanager
def naming_flags() -> Iterator[None]:
    token = _flags.set(True)
    try:
        yield
    finally:
        _flags.reset(token)


class TableSpec(Section):
    """Real data, scored on held-out rows. docs/tables.md explains each key.

    `path` names a file. A study that is given DataFrames from Python records their numbers there instead, from 1.
    """

    kind: Literal["table"]
    path: Annotated[str, Field(min_length=1)] | int
    task: Name
    label: Name
    outcome: Literal["binary", "multiclass", "continuous"] | None = None
    positive: NameList = Field(default=[])
    weight: Name | None = None
    drop: NameList = Field(default=[])
    categories: NameList = Field(default=[])
    missing: NameList = Field(default=[])
    na_task: bool = False
    separator: Character | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'"] | None = None
    sheet: Name | None = None
    held_out: Annotated[Number, Field(ge=0.05, le=0.9)] = 0.25
    hold_out_tasks: bool = False
    time: Name | None = None
    components: Annotated[Count, Field(le=4000)] | None = None
    score: Literal["risk", "auc", "log_loss"] = "risk"

    redraw: ClassVar[bool] = False
    random_tasks: ClassVar[bool] = False
    # These may change when a study is extended. The score affects no fit, and the table's digest covers the rest.
    READING_KEYS: ClassVar[frozenset[str]] = frozenset(
        {"path", "sheet", "separator", "decimal", "thousands", "missing", "na_task", "outcome", "positive", "score"}
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.task == self.label:
            raise ConfigError("is the task's column too; name two different columns", "label")
        if self.weight in (self.task, self.label):
            raise ConfigError("is the column of the task or the label; name another", "weight")
        for name in {self.task, self.label} & set(self.drop):
            raise ConfigError(f"cannot drop '{name}', which holds the task or the label", "drop")
        if self.positive and self.outcome not in (None, "binary"):
            raise ConfigError(f"is for a binary outcome, but {option('outcome')} is {self.outcome}", "positive")
        if self.time in (self.task, self.label):
            raise ConfigError("is the column of the task or the label; name another", "time")
        if self.time and self.hold_out_tasks:
            raise ConfigError(
                f"asks about later rows, and {option('hold_out_tasks')} about new tasks; choose one", "time"
            )
        if self.thousands == self.decimal_mark:
            raise ConfigError("is the decimal mark too", "thousands")
        return self

    @property
    def decimal_mark(self) -> str:
        """The one that was given, or else the one that `thousands` implies."""
        return self.decimal or ("," if self.thousands == "." else ".")

    @property
    def file_name(self) -> str:
        """What a message calls the table."""
        return self.path if isinstance(self.path, str) else "the DataFrame"

    def variables_used(self) -> set[str]:
        """A table has no formulas."""
        return set()

    def code_paths(self) -> list[str]:
        """A table runs none of the user's code."""
        return []
