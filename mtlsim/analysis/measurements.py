"""What a study measured, as tables, before anything is judged or compared."""

import itertools
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from mtlsim.analysis.performance import performance_table
from mtlsim.analysis.tables import CELL, axis_values, build_tables, in_table_order, summarise
from mtlsim.config.claims import Claim, all_claims
from mtlsim.config.schema import Analysis
from mtlsim.store.database import Header
from mtlsim.store.design import Shape
from mtlsim.store.rows import OUTLOOK, StoredRow
from mtlsim.study.own_measures import own_quantities
from mtlsim.study.quantities import Quantity
from mtlsim.study.sources import source_of
from mtlsim.validation import ConfigError, parse, suggest

FIT_SECONDS = Quantity("fit_seconds", "CPU seconds of the fit", "the CPU time of the fit", best="low")


class Measurements:
    """A study's design and rows, with their summaries."""

    def __init__(self, header: Header, rows: Sequence[StoredRow], pictures: Mapping[Any, bytes] | None = None) -> None:
        self.header, self.pictures, meta = header, pictures or {}, header.meta
        self._known: dict[tuple[Any, ...], pd.DataFrame] = {}  # tables that pages ask for again and again
        self.axes: list[str] = meta["axes"]
        self.options = Analysis(**meta["analysis"])
        setting = self.header.settings[meta["requested"]["points"][0]]
        self.source = source_of(setting)
        self.has_n = meta["config"].get("sweep", {}).get("n", ()) is not None
        self.scoring = self.source.scoring
        self._own = own_quantities(meta, rows)
        self.quantities = self.source.quantities() | self._own
        own_claims = parse(dict[str, Claim | None], meta.get("claims", {}))
        self._asked = {name for name, claim in own_claims.items() if claim}
        self.declared_claims = all_claims(own_claims, target=setting.target is not None)
        rows = in_table_order(rows, self.axes, meta)
        self._outlook_rows = [row for row in rows if row.replicate == OUTLOOK]
        rows = [row for row in rows if row.replicate != OUTLOOK]
        self.points = list(dict.fromkeys(row.point for row in rows))
        self.learners = list(dict.fromkeys(row.learner for row in rows))
        self._oracles = [name for (_, name), spec in header.learners.items() if spec.oracle]

        asked = meta["requested"]
        # The replicates that the latest request asks for, by point, learner and n.
        grid = itertools.product(asked["points"], asked["learners"], asked["n"])
        self.wanted: dict[tuple[str, str, int], int] = dict.fromkeys(grid, asked["replicates"])
        self.wanted |= {(point, learner, n): count for point, learner, n, count in asked.get("added", ())}
        self.requested = sum(self.wanted.values())
        tables = build_tables(rows, self.axes, self.quantities)
        self.runs, self.tasks, self.orders, self.estimates, self.timings = tables.values()
        wanted = [row.replicate < self.wanted.get((row.point, row.learner, row.n), 0) for row in rows]
        self.requested_runs = self.runs.loc[pd.Series(wanted, dtype=bool)]
        measured = [json.loads(text) for text in {row.measured for row in itertools.compress(rows, wanted)}]
        self.failed_measures = [
            name for name in asked.get("measures", ()) if any(each.get(name) is None for each in measured)
        ]

    @property
    def complete(self) -> bool:
        """Whether every row of the latest request is there. Some may have failed; see `succeeded`."""
        return len(self.requested_runs) == self.requested

    @property
    def succeeded(self) -> bool:
        """Whether the latest request is complete, with every fit converged, measured and checked."""
        runs = self.requested_runs
        return (
            self.complete
            and not self.failed_measures
            and bool(((runs["status"] == "ok") & (runs["violations"] == "")).all())
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The mean and standard error of each quantity, for each learner and n."""
        return self._widened(summarise(self.runs, self.axes))

    def _widened(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Replicates that share their rows, as a table's splits do, have an error that more of them cannot remove."""
        if self.source.independent:
            return summary
        keys = [*self.axes, "learner", "n"]
        shared = self.runs[keys].assign(shared=self.source.shared_variance(self.runs)).groupby(keys)["shared"].mean()
        factor = 1 + summary["replicates"] * summary[keys].join(shared, on=keys)["shared"]
        return summary.assign(se=summary["se"] * factor**0.5)

    def values(self, quantity: str, by_task: bool = False) -> pd.DataFrame:
        """One quantity in each replicate, beside the columns that name its row.

        Parameters
        ----------
        quantity : str
            A column of `runs`, or `fit_seconds`.
        by_task : bool
            Whether to take it from `tasks`.
        """
        table = self.tasks if by_task else self.timings if quantity == FIT_SECONDS.name else self.runs
        keys = [*self.axes, *CELL, *(["task"] if by_task else [])]
        if quantity not in table:
            known = table.select_dtypes("number").columns.difference(keys)
            raise ConfigError(f"this study has no quantity '{quantity}'; {suggest(quantity, known)}")
        return table[[*keys, quantity]]

    def summarise(self, quantity: str, by_task: bool = False) -> pd.DataFrame:
        """A table like `summary` for one quantity. `survivors` marks a mean that lacks replicates which failed.

        Parameters
        ----------
        quantity, by_task
            As for `values`.
        """
        if (key := ("summary", quantity, by_task)) not in self._known:
            keys = [*self.axes, *(["task"] if by_task else [])]
            summary = self._widened(summarise(self.values(quantity, by_task), keys))
            self._known[key] = summary.assign(survivors=self._survivors(summary, "learner", quantity))
        return self._known[key].copy()

    def _survivors(self, table: pd.DataFrame, learner: str, quantity: str) -> pd.Series:
        """For each row of a table, whether the learner that it names has a replicate there without a value."""
        lost = self.runs[quantity].isna() if self.has(quantity) and quantity in self.runs else False
        cells = self.runs.loc[(self.runs["status"] == "failed") | lost, [*self.axes, "learner", "n"]]
        found = pd.MultiIndex.from_frame(table[[*self.axes, learner, "n"]]).isin(pd.MultiIndex.from_frame(cells))
        return pd.Series(found, table.index)

    @cached_property
    def performance(self) -> pd.DataFrame:
        """The bias, standard errors, squared error, coverage, width and power of each `Estimate`.

        `survivors` marks a measure that lacks some replicates, since their fits failed or gave no value.
        """
        table, keys = performance_table(self.estimates, self.axes), [*self.axes, "learner", "n"]
        rows = table[keys].join(self.runs.groupby(keys).size().rename("rows"), on=keys)["rows"]
        return table.assign(survivors=table["replicates"] < rows)

    def quantity(self, name: str) -> Quantity:
        """What is declared of a column. One that no measure declares has the defaults.

        Parameters
        ----------
        name : str
            The column's name.
        """
        return self.quantities.get(name) or (FIT_SECONDS if name == FIT_SECONDS.name else Quantity(name))

    @cached_property
    def outlook(self) -> pd.DataFrame:
        """What can be computed without a sample, at each power of ten beyond the last sampled N."""
        table = build_tables(self._outlook_rows, self.axes, self.quantities)["runs"]
        table = table.drop(columns=["replicate", "replay"])
        return table.loc[:, (table.notna() & (table != "")).any() | table.columns.isin([*self.axes, "learner", "n"])]

    def variables(self, point: str, n: int) -> dict[str, float]:
        """The study's variables, with n, N, T and d, at one point of the axes and one value of `sweep.n`.

        Parameters
        ----------
        point : str
            One of `points`.
        n : int
            The value from `sweep.n`.
        """
        setting, shapes = self.header.settings[point], self.header.meta.get("shapes", {}).get(point)
        if not shapes:  # format 1, whose families are built in
            family = setting.build()
            return setting.names(n, Shape(n, len(family), family.dim))
        if str(n) in shapes:
            return setting.names(n, Shape(**shapes[str(n)]))
        last = Shape(**shapes[max(shapes, key=int)])
        return setting.names(n, setting.shape(n, last.T, last.d))

    def label(self, learner: str) -> str:
        """A learner's name in figures and sentences.

        Parameters
        ----------
        learner : str
            Its name in the study.
        """
        return self.header.meta["labels"].get(learner, learner)

    def at(self, table: pd.DataFrame, point: str, **equal: Any) -> pd.DataFrame:
        """The rows of a table at one point of the axes, and with these further column values.

        Parameters
        ----------
        table : DataFrame
            One of the study's tables.
        point : str
            One of `points`.
        **equal
            A value for each further column, such as ``learner="single"``.
        """
        for column, value in [*zip(self.axes, axis_values(point, self.axes), strict=True), *equal.items()]:
            table = table[table[column] == value]
        return table

    def has(self, quantity: str) -> bool:
        """Whether any row has a value of a quantity.

        Parameters
        ----------
        quantity : str
            A column's name.
        """
        table = self.timings if quantity == FIT_SECONDS.name else self.runs
        return quantity in table and bool(table[quantity].notna().any())
