"""A validated study: its points, learners and cells. Making a plan writes nothing."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mtlsim.config.claims import axis_variables
from mtlsim.config.compose import Request
from mtlsim.config.schema import StudyConfig, Sweep
from mtlsim.study import learners
from mtlsim.study.cell import Cell
from mtlsim.study.claim_checks import Vocabulary, check_names, check_rate
from mtlsim.study.design import Learner, Setting, point_key
from mtlsim.study.estimators import find_class
from mtlsim.study.kinds import built_in_kinds
from mtlsim.study.measuring import built_in_measures, quantities_of
from mtlsim.usercode import pack
from mtlsim.validation import ConfigError, at_key, parse, suggest

SHARED = {"kernel", "lambda1", "lambda2", "coupling", "graph", "solver", "tol"}
PICTURED_POINTS = 12  # learned functions are stored for drawing at this many points of the axes


@dataclass(frozen=True)
class Point:
    """One combination of axis values, with the design there."""

    values: dict[str, Any]
    setting: Setting
    learners: dict[str, Learner]
    labels: dict[str, str]
    tasks: int
    dim: int

    @property
    def key(self) -> str:
        return point_key(self.values)

    @property
    def variables(self) -> dict[str, float]:
        """The variables of a claimed rate that do not change with n."""
        return axis_variables(self.values) | {"T": self.tasks, "d": self.dim}


class Plan:
    def __init__(self, request: Request) -> None:
        self.request = request
        self._checked: set[str] = set()
        with request.blaming():
            self.resolved = request.compose()
            axes = parse(Sweep, self.resolved.get("sweep"), "sweep").axes
            combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
            self.points = [self.point(values) for values in combinations]
            # What no axis may change is the same at every point.
            self.config = parse(StudyConfig, request.compose(combinations[0]))
            self._check_analysis()
            self._check_claims()

    @property
    def cells(self) -> int:
        return len(self.points) * len(self.config.sweep.n) * self.config.sweep.replicates

    def with_replicates(self, replicates: int) -> "Plan":
        """The same plan with another number of replicates. The config that it records stays as it was written."""
        plan = copy.copy(self)
        sweep = self.config.sweep.model_copy(update={"replicates": replicates})
        plan.config = self.config.model_copy(update={"sweep": sweep})
        return plan

    def point(self, values: Mapping[str, Any]) -> Point:
        try:
            return self._point(dict(values))
        except ConfigError as error:
            if axis := next((key for key in values if f"{key}.".startswith(f"{error.key}.")), None):
                raise ConfigError(error.cause, f"sweep.axes.{axis}", error.file) from None
            raise ConfigError(f"{error.cause}{f' (at {values})' if values else ''}", error.key, error.file) from None

    def pending(self, done: Mapping[tuple[str, int, int], set[str]]) -> Iterator[Cell]:
        """The cells that lack a learner, smallest N first within each point."""
        packed = cache(lambda name: pack(name, find_class(name, self.request.files.folders)))
        sweep = self.config.sweep
        for index, point in enumerate(self.points):
            key, classes = (
                point.key,
                {spec.estimator: packed(spec.estimator) for spec in point.learners.values()},
            )
            for n, replicate in itertools.product(sweep.n, range(sweep.replicates)):
                stored = done.get((key, n, replicate), ())
                if missing := {name: spec for name, spec in point.learners.items() if name not in stored}:
                    pictured = replicate == 0 and index < PICTURED_POINTS
                    yield Cell(key, n, replicate, point.setting, missing, classes, pictured)

    def _point(self, values: dict[str, Any]) -> Point:
        config, files = parse(StudyConfig, self.request.compose(values)), self.request.files
        setting = Setting(
            family=config.family,
            frequencies=config.frequencies,
            seed=config.seed,
            train=config.sweep.train,
            resolution=config.integration.resolution,
            shared=config.model_dump(include=SHARED),
        )
        with at_key("family"):
            if (family_key := config.family.model_dump_json()) not in self._checked:
                config.family.check()
                self._checked.add(family_key)
            family = setting.build()
        with at_key("frequencies"):
            config.frequencies.probabilities(len(family), np.random.default_rng(0))
        sections = learners.sections(config, files)
        specs = {name: learners.define(name, section, config, family, files) for name, section in sections.items()}
        labels = {name: section.label or name for name, section in sections.items()}
        return Point(values, setting, specs, labels, len(family), family.dim)

    def _check_analysis(self) -> None:
        baseline, known = (
            self.config.analysis.baseline,
            [*self.request.files.choices("learner"), *self.config.learner],
        )
        if baseline not in known:
            raise ConfigError(f"no learner named '{baseline}'; {suggest(baseline, known)}", "analysis.baseline")

    def _check_claims(self) -> None:
        config, first = self.config, self.points[0]
        quantities = quantities_of(built_in_measures(first.setting.scoring)).values()
        known = Vocabulary(
            quantities={name for each in quantities if not each.text for name in (each.name, each.magnitude)},
            learners={*self.request.files.choices("learner"), *config.learner},
            estimators={*built_in_kinds(), *(spec.estimator for spec in first.learners.values())},
            axes=config.sweep.axes,
        )
        for name, claim in config.claims.items():
            with at_key(f"claims.{name}"):
                if claim is not None:
                    check_names(claim, known)
                    cells = itertools.product(self.points, config.sweep.n)
                    check_rate(claim, ((point.values, point.variables | {"n": n, "N": n}) for point, n in cells))
