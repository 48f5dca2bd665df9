"""The config of `kind: table`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mtlsim.validation import ConfigError, Count, Number, Section, listed

# YAML reads a column named 2020, or the label 1, as a number.
Name = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
NameList = Annotated[list[Name], BeforeValidator(listed)]


class TableSpec(Section):
    """Real data, scored on held-out rows.

    Parameters
    ----------
    path : str
        A CSV file, looked for in the working folder and then in the config folders.
    task, label : str
        The columns that hold each row's task and its class. The others are features.
    drop, categories : list of str
        Columns to leave out, and columns to read as categories whatever they hold.
    missing : list of str
        Further spellings of a missing value.
    separator, decimal : str
        The character between fields, by default the one in the header, and the decimal mark.
    held_out : float
        The share of each task's rows that a split keeps for scoring.
    components : int, optional
        Replace the features by this many Nyström features of the Gaussian kernel, for linear learners.
    score : {"risk", "auc"}
        The quantity on which learners are compared.
    """

    kind: Literal["table"]
    path: Annotated[str, Field(min_length=1)]
    task: Name
    label: Name
    drop: NameList = Field(default=[])
    categories: NameList = Field(default=[])
    missing: NameList = Field(default=[])
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] = "."
    held_out: Annotated[Number, Field(ge=0.05, le=0.9)] = 0.25
    components: Annotated[Count, Field(le=4000)] | None = None
    score: Literal["risk", "auc"] = "risk"

    redraw: ClassVar[bool] = False
    random_tasks: ClassVar[bool] = False

    @model_validator(mode="after")
    def _distinct_columns(self) -> Self:
        if self.task == self.label:
            raise ConfigError("is the task's column too; name two different columns", "label")
        for name in {self.task, self.label} & set(self.drop):
            raise ConfigError(f"cannot drop '{name}', which holds the task or the label", "drop")
        return self

    def variables_used(self) -> set[str]:
        """A table has no formulas."""
        return set()

    def code_paths(self) -> list[str]:
        """A table runs none of the user's code."""
        return []
