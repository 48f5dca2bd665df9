"""Where a study's data come from. `config/sources.py` names the source of each kind of family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtlsim.config.sources import source_class
from mtlsim.outcomes import Outcome
from mtlsim.store.design import Code, Learner, Setting, Shape
from mtlsim.study.measuring import built_in_measures, quantities_of
from mtlsim.study.quantities import Quantity
from mtlsim.study.sampling import Sample

if TYPE_CHECKING:
    import pandas as pd

    from mtlsim.study.payloads import WorkerPayloads


class Source(ABC):
    """Draws each cell's data, and says how a fit is scored. `code` is what `load` gave, as workers receive it."""

    scoring: str  # how a fit is scored: by "integration" against a `Family`, or on "held_out" rows
    independent = True  # whether replicates are. A table's splits share rows.
    score: str | None = None  # the quantity on which learners are compared, if the source names one
    files: Sequence[str] = ()  # the data files that are needed to run the study again
    presenter: str | None = None  # the dotted name of a class that adds to the report

    def __init__(self, setting: Setting) -> None:
        self.setting, self.spec = setting, setting.family

    def quantities(self) -> dict[str, Quantity]:
        """The built-in quantities by name, with the risk called what it is for this outcome."""
        found, outcome = quantities_of(built_in_measures(self.scoring)), self.setting.outcome
        if self.scoring == "held_out":
            for name, label in (("risk", outcome.risk_name), ("target_risk", f"target's {outcome.risk_name}")):
                found[name] = replace(found[name], label=label, phrase=f"the {label}")
        return found

    def shared_variance(self, runs: "pd.DataFrame") -> "pd.Series | float":
        """What each row shares with the others: a mean of R has the variance of one replicate times 1/R + this."""
        return 0.0

    def differences(self, results: Any, quantity: Quantity, by_task: bool) -> "pd.DataFrame | None":
        """The comparisons of learners, or None if plain paired differences are valid."""
        return None

    @property
    def uses_n(self) -> bool:
        """Whether the data depend on `sweep.n`."""
        return self.setting.sizes is None or "n" in self.setting.variables_used()

    @property
    def drawable(self) -> bool:
        """Whether one picture of the true tasks holds at every n, and can be drawn without the user's code."""
        return False

    @abstractmethod
    def load(self, payloads: "WorkerPayloads") -> tuple[Setting, dict[str, bytes]]:
        """The setting with what only loading shows, such as a table's digest; and the `code` for its cells."""

    def reload(self, folders: Sequence[Path], table: Any = None) -> dict[str, bytes]:
        """The `code` for replaying a cell, if the setting has `data`. `table` stands in for a file that has moved."""
        raise NotImplementedError

    def settled(self, n: int, code: Code) -> Setting:
        """The setting with what only running the user's code at one n shows."""
        return self.setting

    def sizes(self, wanted: list[int], code: Code) -> list[int]:
        """The values of `sweep.n`, cut to what the source can supply if they are a built-in sweep's."""
        return wanted

    @abstractmethod
    def checked_shape(self, n: int, code: Code, checked: set[str]) -> Shape:
        """The study's shape at one n, if its data can be drawn. `checked` remembers what has passed already."""

    @abstractmethod
    def outcome(self, n: int, code: Code) -> Outcome:
        """The type of y."""

    @abstractmethod
    def draw(self, n: int, replicate: int, code: Code, sampled: bool = True, bin_width: float | None = None) -> Sample:
        """One cell's data. A cell about the population is not `sampled`, and gets only each task's count."""

    def bin_width(self, n: int, replicate: int, code: Code, learner: Learner) -> float | None:
        """The width within which `draw` may merge points for this learner, or None if it needs every row."""
        return None


def source_of(setting: Setting) -> Source:
    return source_class(setting.family.kind)(setting)
