"""What a measure declares about each column that it fills."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

INTEGRATION_ERROR = "_integration_error"


@dataclass(frozen=True)
class Quantity:
    """A column of runs.csv. Its integration error, if it has one, is the column `<name>_integration_error`.

    Parameters
    ----------
    name : str
        The column's name.
    label : str
        For the axis of a figure; mathematics goes between dollar signs.
    phrase : str
        For the middle of a sentence, such as "the excess risk".
    meaning : str
        What it is, for a reader who does not know the term. It completes "The excess risk is …".
    signed : bool
        Whether it takes both signs. Its rate is then that of its absolute value, the column `abs_<name>`.
    negligible : float
        Values up to this count as zero. It suits a quantity without units, such as a probability.
    random : bool
        False if it does not depend on the sample.
    higher_is_better : bool, optional
        True means ``best="high"``, and False means ``best="low"``.
    text : bool
        True for words, which get no summary.
    by_task : bool
        Whether tasks.csv has it too.
    position : int, optional
        Its place among the leading columns, which the tables have even when they are empty.
    compared : int, optional
        Learners are compared on the measured quantity for which this is highest.
    slopes : bool
        Whether rates.csv gives its slope even if no claim names it.
    population : str, optional
        The column that holds its value when the sample is replaced by the distribution.
    floor : str, optional
        The column that holds a computed limit, below which it cannot fall at any N.
    needs : str, optional
        A key of the study without which it is not measured.
    leads_tasks : bool
        Whether it is among the leading columns of tasks.csv too, in the order of `position`.
    predicted : str, optional
        The column that holds an approximation to its mean, computed without a sample.
    replaceable : bool
        Whether a user's measure may take this built-in column's name, and so replace it.
    best : {"low", "high"} or float, optional
        Which values are good: low ones, high ones, or those near a number, such as 0.95 for a coverage. Without it,
        a learner's value is called higher or lower than another's, and never better or worse.
    """

    name: str
    label: str = ""
    phrase: str = ""
    signed: bool = False
    negligible: float = 0
    random: bool = True
    higher_is_better: bool | None = None
    text: bool = False
    by_task: bool = False
    position: int | None = None
    compared: int | None = None
    slopes: bool = False
    population: str | None = None
    floor: str | None = None
    meaning: str = ""
    needs: str | None = None
    leads_tasks: bool = False
    predicted: str | None = None
    replaceable: bool = False
    best: Literal["low", "high"] | float | None = None

    def __post_init__(self) -> None:
        best = self.best
        if best is None and self.higher_is_better is not None:
            best = "high" if self.higher_is_better else "low"
        if isinstance(best, Real) and not isinstance(best, bool) and math.isfinite(best):
            best = float(best)
        elif best not in ("low", "high", None):
            raise ValueError(f'best must be "low", "high" or a number, but is {best!r} for the quantity {self.name}')
        object.__setattr__(self, "best", best)
        object.__setattr__(self, "higher_is_better", best == "high" if isinstance(best, str) else None)

    @property
    def error(self) -> str:
        """The name of its integration error's column."""
        return self.name + INTEGRATION_ERROR

    @property
    def magnitude(self) -> str:
        """The column whose decay is measured."""
        return f"abs_{self.name}" if self.signed else self.name

    @property
    def axis_label(self) -> str:
        """Its label, or else its name in words."""
        return self.label or self.name.replace("_", " ")

    @property
    def in_words(self) -> str:
        """Its phrase, or else its name."""
        return self.phrase or self.name
