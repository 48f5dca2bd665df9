"""Everything known about a study, as tables."""

import json
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.claims import ClaimTables, beyond_the_design
from mtlsim.analysis.comparisons import among_all, crossovers, paired_differences, standings
from mtlsim.analysis.evidence import ABSENT, COMPONENTS
from mtlsim.analysis.measurements import FIT_SECONDS, Measurements
from mtlsim.analysis.population_share import takeover_table
from mtlsim.analysis.rates import rate_tables, task_rates
from mtlsim.analysis.tables import CELL, axis_values, learner_rank, point_rank
from mtlsim.config.claims import Grid, axis_variables
from mtlsim.study.quantities import Quantity

# The first four are always written, and the others when they have rows.
TABLES = (
    *("runs", "tasks", "summary", "rates", "claims", "task_rates", "local_slopes", "windows"),
    *("differences", "task_differences", "crossovers", "takeover", "orders", "outlook", "timings"),
    *("directions", "constants", "collapse", "estimates", "performance"),
)


class Results(Measurements):
    """The measurements, with verdicts and comparisons. Each name in TABLES is a DataFrame, made when first used."""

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
