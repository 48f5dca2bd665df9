"""What a source of data may add to a report, or put in place of its usual parts."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.plotting.chart import Chart


class Presenter:
    """Adds nothing. A `Source` names a subclass in its `presenter`. Texts may hold mathematics."""

    CHARTS: ClassVar[Mapping[str, Callable[[Results], Chart]]] = {}  # each may raise NothingToShow

    def __init__(self, results: Results) -> None:
        self.results = results

    def question(self) -> str | None:
        """What a study without claims asks."""
        return None

    def findings(self) -> list[str]:
        """Sentences in place of the usual comparison of the learners."""
        return []

    def cautions(self) -> list[str]:
        """Further warnings."""
        return []

    def data_methods(self) -> list[str]:
        """The methods' sentences on the data, in place of those on a simulated family."""
        return []

    def comparison_methods(self) -> list[str]:
        """The methods' sentences on how learners were compared, in place of those on paired differences."""
        return []

    def csv_tables(self) -> dict[str, pd.DataFrame]:
        """Further CSV files, by name."""
        return {}

    def latex_tables(self) -> dict[str, list[list[str]]]:
        """Further tables for a reader, or others in place of the usual ones. Each has its headings first."""
        return {}

    def reproduce(self) -> str | None:
        """The command that makes the page again, if it is not `mtlsim run`."""
        return None

    def page(self, pictures: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
        """Another page's template, by its path in the package, and its content. `pictures` are the figures by name."""
        return None


def presenter_of(results: Results) -> Presenter:
    name = results.source.presenter
    return (pkgutil.resolve_name(name) if name else Presenter)(results)
