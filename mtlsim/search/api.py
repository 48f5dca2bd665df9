"""Searches from Python: `run_search`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from mtlsim.config.compose import Request, request_from_python
from mtlsim.search import output
from mtlsim.search.points import Points
from mtlsim.search.worst import Found, Searcher
from mtlsim.store.database import memory_store
from mtlsim.store.files import refuse_obstacles
from mtlsim.study.folder import choose_folder, claim
from mtlsim.validation import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Search:
    """A finished search, as `run_search` returns it. Printing it gives its answer in words.

    Attributes
    ----------
    worst : DataFrame
        One row: the worst point's keys, and its `value`, `low` and `high` from fresh replicates.
    points : DataFrame
        Every point tried, as in search.csv.
    config : dict
        An ordinary study of the worst point, as in worst.yaml.
    folder : Path or None
        Where its files are.
    """

    def __init__(self, searcher: Searcher, found: Found, folder: Path | None) -> None:
        self._searcher, self._found, self.folder = searcher, found, folder
        self.worst = pd.DataFrame([found.values | found.measured])
        self.points = output.points_table(searcher)
        self.config = output.worst_study(searcher, found)

    def __str__(self) -> str:
        return "\n".join(output.answer(self._searcher, self._found))

    def figure(self) -> "Figure":
        """The searched value along each key, newly drawn."""
        from mtlsim.plotting.render import render

        return render(output.chart(self._searcher, self._found))


def run_search(
    *overrides: str | Sequence[str] | Mapping[str, Any],
    config_dir: str | Path | Sequence[str | Path] = (),
    config_name: str | Path | None = None,
    progress: bool = True,
    **values: Any,
) -> Search:
    """Find where a learner does worst, as `mtlsim search` does. The config key `search` says what to look for.

    Parameters
    ----------
    *overrides, config_dir, config_name, progress, **values
        As for `run_study`. With ``out=False``, nothing is written.

    Returns
    -------
    Search
    """
    in_memory = values.get("out") is False
    arguments = [*overrides, values | {"out": None} if in_memory else values]
    return search(request_from_python(arguments, listed(config_dir), config_name), progress, in_memory)


def search(request: Request, progress: bool, in_memory: bool = False) -> Search:
    # The folder gets a name of its own, so that the same file can be run as an ordinary study too.
    request.name = f"{request.name or request.choices['family']}-search"
    with request.with_error_source():
        searcher = Searcher(Points(request))
        names = output.TABLE_FILES + (output.REPORT_FILES if searcher.points.config.report else [])
        folder = None if in_memory else choose_folder(searcher.extremes, partial(refuse_obstacles, names=names))
        with nullcontext(memory_store()) if folder is None else claim(folder) as store:
            found = searcher.run(store, progress)
            result = Search(searcher, found, folder)
            if folder is not None:
                output.write_files(folder, searcher, found, result.worst)
    return result
