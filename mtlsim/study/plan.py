"""A validated study: its points, learners and cells. Making a plan writes nothing."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any

from mtlsim.config.checks import at_point, check
from mtlsim.config.compose import Request
from mtlsim.config.schema import StudyConfig
from mtlsim.store.design import Setting, Shape
from mtlsim.study.cell import Cell
from mtlsim.study.learners import definitions
from mtlsim.study.learners.estimators import find_class
from mtlsim.study.outlook import outlook_cells
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.study.point import Point
from mtlsim.study.preflight.outputs import RequestedOutputs
from mtlsim.study.sources import source_of
from mtlsim.validation import at_key, parse

SHARED = {"kernel", "lambda1", "lambda2", "coupling", "graph", "solver", "tol"}
PICTURED_POINTS = 12  # learned functions are stored for drawing at this many points of the axes


class Plan:
    """`frames` are the DataFrames that a script passed as tables, which the request names by their numbers."""

    def __init__(self, request: Request, frames: Sequence[Any] = ()) -> None:
        self.request = request
        self.config = check(request)  # what no axis may change is the same at every point
        self.supplies = WorkerPayloads(request.files.folders, frames)
        self._sizes: list[int] = []  # the first point's source decides them for all
        self._checked: set[str] = set()  # the families that have passed their checks
        self._shapes: dict[str, dict[int, Shape]] = {}  # points that differ only in hyperparameters share them
        with request.with_error_source():
            axes = self.config.sweep.axes
            combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
            self.points = [self.point(values) for values in combinations]
            self.resolved = request.compose(combinations[0])
            self.config = self._completed(parse(StudyConfig, self.resolved), self.points[0].setting)
            self.questions = RequestedOutputs(self.config, self.points, request.files, self.supplies)

    @property
    def cells(self) -> int:
        return len(self.points) * len(self.config.sweep.n) * self.config.sweep.replicates

    def with_replicates(self, replicates: int) -> "Plan":
        """The same plan with another number of replicates. The config that it records stays as it was written."""
        plan = copy(self)
        sweep = self.config.sweep.model_copy(update={"replicates": replicates})
        plan.config = self.config.model_copy(update={"sweep": sweep})
        return plan

    @property
    def outlook_cells(self) -> int:
        return sum(1 for _ in outlook_cells(self.points, self.config.sweep, {}))

    def saved_config(self) -> dict[str, Any]:
        """The config that gives this study again."""
        return {key: value for key, value in self.request.saved().items() if key != "accept_edits"}

    def point(self, values: Mapping[str, Any]) -> Point:
        with at_point(values):
            return self._point(dict(values))

    def pending(self, done: Mapping[tuple[str, int, int], set[str]]) -> Iterator[Cell]:
        """The cells that lack a learner, smallest N first within each point."""
        sweep, measures = self.config.sweep, self.config.measures
        for index, point in enumerate(self.points):
            key, setting = point.key, point.setting
            code = {**point.code, **{path: self.supplies.code(path) for path in measures.values()}}
            drawable = index < PICTURED_POINTS and point.source.drawable
            for n, replicate in itertools.product(sweep.n, range(sweep.replicates)):
                stored = done.get((key, n, replicate), ())
                if missing := {name: spec for name, spec in point.learners.items() if name not in stored}:
                    yield Cell(key, n, replicate, setting, missing, code, drawable and replicate == 0, measures)
        yield from outlook_cells(self.points, self.config.sweep, done)

    def _completed(self, config: StudyConfig, setting: Setting) -> StudyConfig:
        """The config with what the source decides: the default loss, and the sizes that a table can supply."""
        sweep = config.sweep.model_copy(update={"n": self._sizes})
        return config.model_copy(update={"loss": setting.loss, "sweep": sweep})

    def _point(self, values: dict[str, Any]) -> Point:
        config, files = parse(StudyConfig, self.request.compose(values)), self.request.files
        setting, code = source_of(_setting(config)).load(self.supplies)
        source = source_of(setting)
        self._sizes = self._sizes or source.sizes(config.sweep.n, code)
        if (key := setting.model_dump_json(exclude={"shared"})) not in self._shapes:
            self._shapes[key] = {n: source.checked_shape(n, code, self._checked) for n in self._sizes}
        shapes, outcome = self._shapes[key], source.outcome(self._sizes[-1], code)
        setting = setting.model_copy(update={"outcome_name": outcome.name, "loss": outcome.checked_loss(config.loss)})
        config = self._completed(config, setting)

        names = [setting.names(n, shape) for n, shape in shapes.items()]
        sections = definitions.sections(config, files, outcome)
        specs = {
            name: definitions.define(name, section, config, names, files, outcome, source.knows_truth)
            for name, section in sections.items()
        }
        for name, spec in specs.items():
            with at_key(f"learner.{name}.estimator"):
                code[spec.estimator] = self.supplies.code(spec.estimator, find_class)
                code |= {path: self.supplies.code(path) for path in spec.nested_paths()}
        labels = {name: section.label or name for name, section in sections.items()}
        return Point(values, setting, specs, labels, shapes, code)


def _setting(config: StudyConfig) -> Setting:
    return Setting(
        family=config.family,
        frequencies=config.frequencies,
        seed=config.seed,
        train=config.sweep.train,
        resolution=config.integration.resolution,
        shared=config.model_dump(include=SHARED),
        variables=config.vars,
        sizes=config.sizes,
        target=config.target,
    )
