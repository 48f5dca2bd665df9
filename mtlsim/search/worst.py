"""Finding the worst point, and measuring it again on replicates that the search never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from mtlsim.analysis.results import Results
from mtlsim.arrays import Array
from mtlsim.config.schema import SETTING
from mtlsim.search.aims import Aim, Slope, aim_of
from mtlsim.search.points import Points, Values, setting_name
from mtlsim.search.rounds import Place, Trials, explore
from mtlsim.store.database import Store, memory_store
from mtlsim.validation import ConfigError, at_key

FRESH_SHARE, LEAST_FRESH = 0.2, 20  # of the budget, and in replicates
LEAST_POINTS = 20


@dataclass
class Found:
    """The point, as values and as a place, with what its fresh replicates gave."""

    values: Values
    place: Place
    measured: dict[str, Any]
    results: Results


class Searcher:
    """Making one checks the search, and writes nothing."""

    def __init__(self, points: Points) -> None:
        self.points, self.over = points, points.spec.over
        self.fresh_seed = points.config.seed + 1
        self.extremes = points.plan([points.centre, *points.extremes], 1)
        if not self.extremes.points[0].source.independent:
            raise ConfigError("cannot be searched, since a table has no fresh replicates", "family.kind")
        points.refuse_idle_keys(self.extremes)
        self.aim = self._aim()
        settings = [point.setting for point in self.extremes.points]
        self.random = self.aim.quantity.random or any(
            each.family.redraw or each.frequencies.kind == "dirichlet" for each in settings
        )
        self.least = 1 if not self.random else 5 if isinstance(self.aim, Slope) else 2
        replicates = points.spec.budget // points.cells_per_replicate
        self.fresh = max(int(FRESH_SHARE * replicates), LEAST_FRESH) if self.random else 1
        if replicates < (needed := LEAST_POINTS * self.least + (LEAST_FRESH if self.random else 1)):
            raise ConfigError(f"must be at least {needed * points.cells_per_replicate:,} cells", "search.budget")
        self.allowance = replicates - self.fresh
        self.trials = Trials(list(self.over.values()), self.aim.badness)
        self.failed: dict[Place, float] = {}  # the share of a place's rows that have no finite value

    def run(self, store: Store, progress: bool) -> Found:
        with tqdm(total=self.points.spec.budget, unit="cell", disable=not progress) as bar:

            def score(places: list[Place], replicates: int) -> Array:
                added = sum(replicates - self.trials.replicates.get(place, 0) for place in places)
                scores = self._scores(places, replicates, store)
                bar.update(added * self.points.cells_per_replicate)
                return scores

            explore(self.trials, score, self.allowance, self.least, self.random, self.points.config.seed)
            found = self._confirmed(store)
            bar.update(bar.total - bar.n)
        return found

    def values_at(self, place: Place) -> Values:
        return {name: key.value(u) for (name, key), u in zip(self.over.items(), place, strict=True)}

    def _aim(self) -> Aim:
        """One cell shows what the quantity is. Where the learner fails in it, the ends of the ranges are tried too."""
        points, store = self.points, memory_store()
        pilot = points.results([points.centre], 1, store)
        if (pilot.runs["status"] == "failed").any():
            pilot = points.results([points.centre, *points.extremes], 1, store)
        if (pilot.runs["status"] == "failed").all():
            cause = f"fails at the centre and at the ends of the ranges: {pilot.runs['message'].iloc[0]}"
            raise ConfigError(cause, f"learner.{points.learner}")
        with at_key("search"):
            return aim_of(points.spec, points.learner, pilot)

    def _failures(self, results: Results) -> pd.DataFrame:
        """The rows that failed or have no finite value, with the `share` of its setting's replicates that they make."""
        runs, name = results.runs, self.aim.quantity.name
        lost = runs["status"] == "failed"
        if name in runs or not results.has(name):  # a fit's time is in another table, and is always there
            lost |= ~np.isfinite(runs.reindex(columns=[name])[name].astype(float))
        counts = runs[lost].groupby(SETTING)["replicate"].transform("nunique")
        return runs[lost].assign(share=counts / runs["replicate"].nunique())

    def _scores(self, places: list[Place], replicates: int, store: Store) -> Array:
        values = [self.values_at(place) for place in places]
        results, names = self.points.results(values, replicates, store), [setting_name(each) for each in values]
        failed = self._failures(results).groupby(SETTING)["share"].first().reindex(names, fill_value=0.0)
        self.failed |= dict(zip(places, failed, strict=True))
        if (failed > 0).all():
            return np.full(len(places), np.nan)
        with at_key("search"):
            return self.aim.scores(results).reindex(names).mask(failed > 0).to_numpy(float)

    def _confirmed(self, store: Store) -> Found:
        """A failure is worse than any value, if fresh replicates repeat it. If not, the worst value is the answer."""
        suspects = [worst] if (worst := self.trials.worst()) else []
        if any(self.failed.values()):
            suspects.insert(0, max(self.failed, key=lambda place: (self.failed[place], self.trials.replicates[place])))
        if not suspects:
            raise ConfigError(f"has no slope for {self.aim.learner} at any point that was tried", "search.claim")
        for place in suspects:
            values, replicates = self.values_at(place), max(self.fresh // len(suspects), 1)
            results = self.points.results([values | {"seed": self.fresh_seed}], replicates, store)
            if len(failures := self._failures(results)):
                break
        measured: dict[str, Any] = {"learner": self.aim.learner, "quantity": self.aim.quantity.name}
        measured |= dict.fromkeys(["value", "low", "high"], np.nan) | {"replicates": replicates, "failed": 0}
        if len(failures):
            first = failures.iloc[0]
            measured |= {"learner": first["learner"], "failed": failures["replicate"].nunique(), "finding": "fails"}
            measured["reason"] = first["message"] or f"its {self.aim.quantity.name} is not a finite number"
        else:
            measured |= self.aim.measured(results)
        edges = {name: key.edge(values[name]) for name, key in self.over.items()}
        measured["at_edge"] = ", ".join(name for name, edge in edges.items() if edge)
        return Found(values, place, measured, results)
