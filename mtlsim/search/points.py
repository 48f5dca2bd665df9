"""The study that a search runs. Each point is one of its settings, so its store resumes the search after a kill."""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.changes import Delete
from mtlsim.config.checks import check
from mtlsim.config.claims import all_claims
from mtlsim.config.compose import Request
from mtlsim.config.schema import NOT_AXES, SETTING
from mtlsim.search.spec import SearchSpec
from mtlsim.simulation import compute, prepare
from mtlsim.store.database import Store
from mtlsim.study.measuring import built_in_measures
from mtlsim.study.plan import Plan
from mtlsim.validation import ConfigError, parse, suggest

Values = dict[str, Any]  # of the searched keys, at one point
SWITCHES = ("population", "decomposition", "interaction")  # config keys, each named for the measure that it turns on
FIXED_REPLICATES = {"sweep.until_settled": False, "sweep.precision": None, "sweep.max_n": None}


def setting_name(values: Values) -> str:
    return "at_" + hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


class Points:
    """A request, cut down to the learners and sizes that its search reads."""

    def __init__(self, request: Request) -> None:
        self.request, self.config = request, check(request)
        if self.config.search is None:
            raise ConfigError("is required, as in search: {over: {lambda1: [0.1, 10]}}", "search")
        self.spec = spec = parse(SearchSpec, self.config.search, "search")
        claims = all_claims(self.config.claims, self.config.target is not None)
        if spec.claim is not None and spec.claim not in claims:
            raise ConfigError(f"unknown claim '{spec.claim}'; {suggest(spec.claim, claims)}", "search.claim")
        self._follows_curves = spec.claim is not None and claims[spec.claim].level is None
        self._refuse_clashes()
        self.learner = self._learner()
        self._changes: dict[str, Any] = FIXED_REPLICATES | {
            "learners": [self.learner, *([spec.relative_to] if spec.relative_to else [])],
            "analysis.baseline": spec.relative_to or self.learner,
            "sweep.outlook": None,
        }
        # What the study asks of other learners and sizes is left to the study file that the search writes.
        self._changes |= {f"claims.{name}": None for name in claims if name != spec.claim}
        self._changes |= {key: Delete() for key in ("figures", "tables") if getattr(self.config, key)}
        self._changes |= dict.fromkeys(self._unread_measures(), False)
        self.centre = {name: key.value(0.5) for name, key in spec.over.items()}
        self.extremes = [self.centre | {name: value} for name, key in spec.over.items() for value in key.extremes()]
        sweep = self.plan([self.centre], 1).config.sweep
        self.sizes = sweep.n if self._follows_curves else sweep.n[-1:]
        if sweep.has_n:
            self._changes["sweep.n"] = self.sizes
        else:  # so that the files which the search writes hold no sizes either
            self.request = request.changed({"sweep.n": None})
        self.cells_per_replicate = len(self.sizes) * math.prod(map(len, self.config.sweep.axes.values()))

    def plan(self, points: Sequence[Values], replicates: int) -> Plan:
        settings = {setting_name(values): values for values in points}
        try:
            return Plan(
                self.request.changed(self._changes | {"sweep.settings": settings, "sweep.replicates": replicates})
            )
        except ConfigError as error:
            cause = error.cause
            for name, values in settings.items():
                cause = cause.replace(f"{SETTING}={name}", ", ".join(f"{key}={value}" for key, value in values.items()))
            if error.key in self.spec.over and "whole number" in cause:
                cause += "; add `whole: true` to its range, as in {low: 2, high: 8, whole: true}"
            raise ConfigError(cause, error.key, error.file) from None

    def results(self, points: Sequence[Values], replicates: int, store: Store) -> Results:
        """The first replicates of these points alone, so that a resumed search sees what the first attempt saw."""
        plan = self.plan(points, replicates)
        keys, learners = {point.key for point in plan.points}, plan.config.learners

        def read() -> Results:
            rows = [row for row in store.rows() if row.point in keys and 0 <= row.replicate < replicates]
            return Results(store.header(), [row for row in rows if row.learner in learners and row.n in self.sizes])

        return compute(plan, store, prepare(plan, store), False, read)

    def refuse_idle_keys(self, plan: Plan) -> None:
        """A key that changes nothing would still get a worst value. `plan` has the `extremes`."""
        designs = {
            point.values[SETTING]: (point.setting.model_dump(exclude={"shared"}), point.learners)
            for point in plan.points
        }
        for name, key in self.spec.over.items():
            first, *others = (designs[setting_name(self.centre | {name: value})] for value in key.extremes())
            if all(other == first for other in others):
                raise ConfigError("changes neither the data nor a searched learner", f"search.over.{name}")

    def _unread_measures(self) -> list[str]:
        """The switches of the costly measures that have no part in the searched quantity."""
        if self.spec.claim or self.config.measures or not self.config.sweep.train:
            return []
        quantity = self.spec.quantity or self.config.analysis.quantity or ""
        costly = [each for each in built_in_measures("integration") if each.name in SWITCHES]
        return [
            each.name
            for each in costly
            if not any(quantity.startswith(of.name) or quantity == of.magnitude for of in each.quantities)
        ]

    def _refuse_clashes(self) -> None:
        for name in self.spec.over:
            if name.split(".")[0] in (*NOT_AXES, "seed", "n"):
                size = "; to search over the size, use one of `vars` in `sizes` or in your generator"
                raise ConfigError(
                    f"cannot be searched{size if name in ('n', 'sweep.n') else ''}", f"search.over.{name}"
                )
            if name.startswith("vars.") and name.removeprefix("vars.") not in self.config.vars:
                known = [f"vars.{each}" for each in self.config.vars]
                raise ConfigError(f"is not one of the study's `vars`; {suggest(name, known)}", f"search.over.{name}")
        sweep = self.config.sweep
        if sweep.settings or (sweep.axes and not self._follows_curves):
            cause = "cannot be combined with a search; list these values under search.over, as choices"
            raise ConfigError(cause, "sweep.settings" if sweep.settings else "sweep.axes")
        for key in ("shard", "dry_run"):
            if getattr(self.config, key):
                raise ConfigError("cannot be combined with a search, whose size is search.budget", key)

    def _learner(self) -> str:
        spec, names = self.spec, self.config.learners
        for key, name in (("learner", spec.learner), ("relative_to", spec.relative_to)):
            if name is not None and name not in names:
                raise ConfigError(f"'{name}' is not among `learners`; {suggest(name, names)}", f"search.{key}")
        others = [name for name in names if name != spec.relative_to and spec.learner in (None, name)]
        if len(others) != 1:
            choices = [name for name in names if name != spec.relative_to]
            raise ConfigError(f"must name one of {', '.join(choices) or 'two learners'}", "search.learner")
        return others[0]
