"""What the key `family` may hold: a family with known Bayes rules, or a table."""

from typing import Annotated

from pydantic import Field

from mtlsim.families import FamilySpec
from mtlsim.tables.spec import TableSpec

SourceSpec = Annotated[FamilySpec | TableSpec, Field(discriminator="kind")]
