"""Everything known about a study, as tables."""

import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.claims import ClaimTables, beyond_the_design
from mtlsim.analysis.comparisons import among_all, crossovers, paired_differences, standings
from mtlsim.analysis.evidence import ABSENT, COMPONENTS
from mtlsim.analysis.performance import performance_table
from mtlsim.analysis.population_share import takeover_table
from mtlsim.analysis.rates import rate_tables, task_rates
from mtlsim.analysis.tables import CELL, axis_values, build_tables, in_table_order, learner_rank, point_rank, summarise
from mtlsim.config.claims import Claim, Grid, all_claims, axis_variables
from mtlsim.config.schema import Analysis
from mtlsim.store.database import Header
from mtlsim.store.design import Shape
from mtlsim.store.rows import OUTLOOK, StoredRow
from mtlsim.study.own_measures import own_quantities
from mtlsim.study.quantities import Quantity
from mtlsim.study.sources import source_of
from mtlsim.validation import ConfigError, parse, suggest

# The first four are always written, and the others when they have rows.
TABLES = (
    *("runs", "tasks", "summary", "rates", "claims", "task_rates", "local_slopes", "windows"),
    *("differences", "task_differences", "crossovers", "takeover", "orders", "outlook", "timings"),
    *("directions", "constants", "collapse", "estimates", "performance"),
)
FIT_SECONDS = Quantity("fit_seconds", "CPU seconds of the fit", "the CPU time of the fit", best="low")


class Results:
    """A study's design and rows. Each name in TABLES is a DataFrame, computed when first used."""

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

    def standings(self, quantity: str, learners: Collection[str] | None = None) -> pd.DataFrame:
        """`summarise`, with the `best` learner in each setting and n, and those `tied` with it, itself included.

        Nothing is ranked unless the quantity says what is best. An oracle is never ranked.

        Parameters
        ----------
        quantity : str
            As for `values`.
        learners : list of str, optional
            Those that take part; by default, all.
        """
        declared, chosen = self.quantity(quantity), frozenset(self.learners if learners is None else learners)
        if (key := ("standings", quantity, chosen)) not in self._known:
            tables = self.summarise(quantity), self.values(quantity)
            summary, values = (each[each["learner"].isin(chosen)].reset_index(drop=True) for each in tables)
            differences = among_all(values, self.axes, declared) if self.source.independent else self.compare(quantity)
            self._known[key] = standings(summary, differences, self.axes, declared, self._oracles)
        return self._known[key].copy()

    @cached_property
    def performance(self) -> pd.DataFrame:
        """The bias, standard errors, squared error, coverage, width and power of each `Estimate`.

        `survivors` marks a measure that lacks some replicates, since their fits failed or gave no value.
        """
        table, keys = performance_table(self.estimates, self.axes), [*self.axes, "learner", "n"]
        rows = table[keys].join(self.runs.groupby(keys).size().rename("rows"), on=keys)["rows"]
        return table.assign(survivors=table["replicates"] < rows)

    @cached_property
    def claim_set(self) -> ClaimSet:
        """The study's claims, ready to be applied to its tables."""
        sizes, points = self._judged["n"].unique().tolist(), {*self.points, *(key[0] for key in self.wanted)}
        by_cell = {
            (*axis_values(point, self.axes), n): axis_variables(json.loads(point)) | self.variables(point, n)
            for point in sorted(points, key=lambda point: point_rank(point, self.axes))
            for n in sizes
        }
        specs = {learner: spec for (_, learner), spec in self.header.learners.items()}
        return ClaimSet(
            self.options,
            self.declared_claims,
            self.quantities,
            estimators={learner: spec.base or spec.estimator for learner, spec in specs.items()},
            variables=Grid(self.axes, by_cell),
            size_name="N" if all(names["n"] == names["N"] for names in by_cell.values()) else "n",
            asked=self._asked,
            fixed_tasks=any(getattr(each.family, "fixed_draw", False) for each in self.header.settings.values()),
            has_n=self.has_n,
            losses={learner: spec.loss for learner, spec in specs.items()},
            shared_variance=float(pd.Series(self.source.shared_variance(self.runs)).max()),
        )

    def judged_rows(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Rows of `runs` as claims read them, with a row for each size that was asked for and has none.

        Parameters
        ----------
        runs : DataFrame
            All of `runs`, or a part.
        """
        cell = [*self.axes, *CELL]
        for name in {claim.quantity for claim in self.declared_claims.values() if claim.bias}:
            own = self.estimates[self.estimates["estimand"] == name.removesuffix("_error")]
            if name.endswith("_error") and (own["component"] != "").any():
                errors = own[cell].assign(error=own["estimate"] - own["truth"]).groupby(cell)["error"].agg(list)
                runs = runs.join(errors.rename(name + COMPONENTS), on=cell)
        present = set(runs[cell[:-1]].itertuples(index=False, name=None))
        asked = ((*axis_values(point, self.axes), learner, n) for point, learner, n in self.wanted)
        absent = pd.DataFrame([(*key, 0, ABSENT) for key in asked if key not in present], columns=[*cell, "status"])
        return pd.concat([runs, absent], ignore_index=True) if len(absent) and len(runs) else runs

    @cached_property
    def _judged(self) -> pd.DataFrame:
        return self.judged_rows(self.runs)

    @cached_property
    def _claim_tables(self) -> ClaimTables:
        return ClaimTables(self._judged, self.claim_set)

    @property
    def claims(self) -> pd.DataFrame:
        """The verdict on each claim, with its slope and reason, for each learner."""
        return self._claim_tables.claims

    @cached_property
    def leading_claims(self) -> list[str]:
        """The names of the claims that the study is about: its own, or else a paper's on its main quantity."""
        judged = list(self.claims.loc[~beyond_the_design(self.claims), "claim"].unique())
        if self._asked:
            return [name for name in judged if name in self._asked]
        return [name for name in judged if name in self.main_claims and not self.declared_claims[name].fallback]

    @property
    def main_claims(self) -> list[str]:
        """The names of the claims on the main quantity. A study without samples is about all the error terms."""
        main = self.main_quantity.name
        everything = not (self.options.quantity or self.has(main))
        return [name for name, claim in self.declared_claims.items() if everything or claim.quantity == main]

    @property
    def directions(self) -> pd.DataFrame:
        """For claims in several swept variables, the verdict along each variable and each diagonal of the grid."""
        return self._claim_tables.directions

    @property
    def constants(self) -> pd.DataFrame:
        """The fitted constant of each term, for each of the study's own claims that has a rate."""
        return self._claim_tables.constants

    @property
    def collapse(self) -> pd.DataFrame:
        """The measured value beside the fitted rate in each cell, for each of the study's own claims."""
        return self._claim_tables.collapse

    def deciding_row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The row of `directions` that gave a claim its verdict, or the claim's own row if no other direction did.

        Parameters
        ----------
        row : mapping
            A row of `claims`.
        """
        return self._claim_tables.deciding_row(row)

    def claim_curve(self, row: Mapping[str, Any]) -> pd.DataFrame:
        """The curve on which a claim was judged: `x`, `measured` with `low` and `high`, `fitted` and `in_window`.

        Parameters
        ----------
        row : mapping
            A row of `claims` or `directions`.
        """
        return self._claim_tables.curve(row)

    def claimed_curve(self, row: Mapping[str, Any]) -> pd.DataFrame:
        """The columns `x` and `rate`: a claim's rate, with its fitted constants. Empty if it names no rate.

        Parameters
        ----------
        row : mapping
            A row of `claims` or `directions`.
        """
        return self.claim_curve(row)[["x", "fitted"]].rename(columns={"fitted": "rate"}).dropna()

    @cached_property
    def takeover(self) -> pd.DataFrame:
        """The N from which each learner's population curve is at least half of its risk."""
        return takeover_table(self.runs, self.outlook, self.axes, self.quantities.values())

    @cached_property
    def _rate_tables(self) -> dict[str, pd.DataFrame]:
        return rate_tables(self._judged, self.claim_set, self.claims)

    @property
    def rates(self) -> pd.DataFrame:
        """The slope of each quantity against n, with its interval and verdict, for each learner."""
        return self._rate_tables["rates"]

    @property
    def local_slopes(self) -> pd.DataFrame:
        """The slopes between neighbouring sizes."""
        return self._rate_tables["local_slopes"]

    @property
    def windows(self) -> pd.DataFrame:
        """The slopes from every size to the largest."""
        return self._rate_tables["windows"]

    @cached_property
    def task_rates(self) -> pd.DataFrame:
        """Slopes and verdicts for each task on its own."""
        return task_rates(self.tasks, self._judged, self.claim_set)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired differences and ratios between learners in `main_quantity`, at each n."""
        return self.compare(self.main_quantity.name)

    @cached_property
    def task_differences(self) -> pd.DataFrame:
        """The paired differences for each task on its own."""
        return self.compare(self.task_quantity.name, by_task=True)

    def compare(self, quantity: str, by_task: bool = False) -> pd.DataFrame:
        """A table like `differences`, for any quantity.

        Parameters
        ----------
        quantity : str
            A column of `runs`, or with `by_task` of `tasks`.
        by_task : bool
            Whether to compare each task on its own.
        """
        values, declared = self.values(quantity, by_task), self.quantity(quantity)
        table = None if declared is FIT_SECONDS else self.source.differences(self, declared, by_task)
        if table is None:
            table = paired_differences(values, self.axes, ["n", "task"] if by_task else ["n"], self.baseline, declared)
        incomplete = self._survivors(table, "learner", quantity) | self._survivors(table, "baseline", quantity)
        return table.assign(effect=table["effect"].mask(incomplete, "incomplete"))

    @cached_property
    def crossovers(self) -> pd.DataFrame:
        """The sizes at which one learner is measurably better or worse than another."""
        return crossovers(self.differences, self.axes)

    @property
    def baseline(self) -> str:
        """The learner that others are compared with: the configured one if it took part, or else the last by name."""
        last = max(self.learners, key=lambda name: (name not in self._oracles, learner_rank(name)), default="")
        return self.options.baseline if self.options.baseline in self.learners else last

    @property
    def main_quantity(self) -> Quantity:
        """What the comparisons, figures and summary are about: `analysis.quantity`, or else the study's risk."""
        if self.options.quantity and self.has(self.options.quantity):
            return self.quantity(self.options.quantity)
        chosen = self._leading_quantity(self.runs)
        if score := self.source.score:  # a table names its score
            return self.quantity(f"target_{score}" if chosen.needs else score)
        return chosen

    @property
    def task_quantity(self) -> Quantity:
        """The quantity on which learners are compared in each task."""
        name = (self.options.quantity or "").removeprefix("target_").removeprefix("worst_task_")
        if name in self.tasks and self.tasks[name].notna().any():
            return self.quantity(name)
        if self.source.score:
            return self.quantity(self.source.score)
        return self._leading_quantity(self.tasks)

    def _leading_quantity(self, table: pd.DataFrame) -> Quantity:
        """Of those that were measured, the one that ranks highest, or else the user's first that says what is best."""
        ranked = [each for each in self.quantities.values() if each.compared is not None and each.name in table]
        ranked.sort(key=lambda each: each.compared or 0, reverse=True)
        own = [each for each in self._own.values() if each.name in table and not each.text]
        own.sort(key=lambda each: (each.best not in ("low", "high"), each.best is None))
        measured = [each for each in (*ranked, *own) if table[each.name].notna().any()]
        return [*measured, *ranked, Quantity("risk")][0]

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
