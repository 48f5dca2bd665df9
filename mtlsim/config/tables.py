"""Declared tables: means with their standard errors, laid out as a paper has them."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from mtlsim.config.claims import Names
from mtlsim.config.figures import Labels, Where, file_names
from mtlsim.validation import Count, Section

# With an estimate called effect, a table's `values` may be effect_bias and so on. Each has its heading here.
MEASURES = {
    "bias": "bias",
    "empirical_se": "empirical SE",
    "model_se": "model SE",
    "mse": "MSE",
    "rmse": "RMSE",
    "coverage": "coverage",
    "width": "width",
    "power": "power",
}


class TableSpec(Section):
    """What one table shows. docs/figures.md describes each key, and whatever is left out follows the study."""

    values: Names | None = None
    rows: Names | None = None
    columns: Names | None = None
    where: Where = Field(default={})
    labels: Labels = Field(default={})
    digits: Annotated[Count, Field(le=12)] | None = None
    mark_best: StrictBool = True
    caption: str | None = None

    def given(self) -> dict[str, Any]:
        """The keys that were set, as plain values."""
        return self.model_dump(exclude_unset=True)


Tables = Annotated[
    dict[str, TableSpec | None],
    BeforeValidator(lambda tables: {} if tables is None else tables),
    AfterValidator(file_names),
]
