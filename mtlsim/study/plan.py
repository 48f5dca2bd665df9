"""A validated study: its points, learners and cells. Making a plan writes nothing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from mtlsim.config.checks import at_point, check
from mtlsim.config.compose import Request
from mtlsim.config.schema import SETTING, StudyConfig, Sweep
from mtlsim.config.values import from_json
from mtlsim.store.design import Setting, Shape
from mtlsim.study.cell import Cell
from mtlsim.study.learners.definitions import Definer
from mtlsim.study.outlook import outlook_cells
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.study.point import Point
from mtlsim.study.preflight.outputs import RequestedOutputs
from mtlsim.study.sources import source_of
from mtlsim.validation import ConfigError, at_key, parse

SHARED = {"kernel", "lambda1", "lambda2", "coupling", "graph", "solver", "tol"}
PICTURED_POINTS = 12  # learned functions are stored for drawing at this many points of the axes


class _Loaded(NamedTuple):
    """A point whose source has read its code or data."""

    values: dict[str, Any]
    config: StudyConfig
    setting: Setting
    code: dict[str, bytes]


class Plan:
    """`frames` are the DataFrames that a script passed as tables, which the request names by their numbers."""

    def __init__(self, request: Request, frames: Sequence[Any] = ()) -> None:
        self.request = request
        self.config = check(request)  # what no axis may change is the same at every point
        self.supplies = WorkerPayloads(request.files.folders, frames, request.functions)
        # The replicates that an adaptive study has asked for beyond its grid, by point, learner and n.
        self.added: dict[tuple[str, str, int], int] = {}
        self._checked: set[str] = set()  # the families that have passed their checks
        self._shapes: dict[tuple[str, int], Shape] = {}  # points that differ only in hyperparameters share them
        with request.with_error_source():
            axes = self.config.sweep.axes
            combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
            loaded = [self._load(values, values) for values in combinations]
            self.config = self.config.model_copy(update={"sweep": self._sweep(loaded)})
            self.points = [self._point(each, self.config.sweep.n) for each in loaded]
            self.resolved = request.compose(combinations[0])
            self.config = self.config.model_copy(update={"loss": self.points[0].setting.loss})
            self.questions = RequestedOutputs(self.config, self.points, request.files, self.supplies)

    @property
    def cells(self) -> int:
        """The number in the grid, without any that were added."""
        return len(self.points) * len(self.config.sweep.n) * self.config.sweep.replicates

    @property
    def widest(self) -> "Plan":
        """This plan with the largest size that it may come to, which is thereby checked."""
        sweep = self.config.sweep
        if not sweep.max_n or sweep.max_n <= sweep.n[-1]:
            return self
        try:
            plan = self._with_sizes({point.key: [sweep.max_n] for point in self.points})
        except ConfigError as error:
            raise ConfigError(f"cannot be reached: {error}", "sweep.max_n") from None
        plan.config = self.config.model_copy(update={"sweep": sweep.model_copy(update={"n": [*sweep.n, sweep.max_n]})})
        return plan

    def with_added(self, more: Mapping[tuple[str, str, int], int]) -> "Plan":
        """The same plan with more replicates, perhaps at new sizes. The config stays as it was written."""
        sizes = defaultdict(list)
        for point, _, n in more:
            sizes[point].append(n)
        plan = self._with_sizes(sizes)
        plan.added = self.added | dict(more)
        return plan

    def saved_config(self) -> dict[str, Any]:
        """The config that gives this study again."""
        config = {key: value for key, value in self.request.saved().items() if key != "accept_edits"}
        return config if self.config.sweep.has_n else config | {"sweep": config["sweep"] | {"n": None}}

    def point(self, values: dict[str, Any], settings: Mapping[str, Any]) -> Point:
        """A point that the plan may leave out. `settings` defines, in JSON, any setting that its sweep lacks."""
        changes = dict(values)
        if SETTING in values and values[SETTING] not in self.config.sweep.settings:
            changes = from_json(settings[changes.pop(SETTING)]) | changes
        return self._point(self._load(values, changes), self.config.sweep.n)

    def pending(self, done: Mapping[tuple[str, int, int], set[str]]) -> Iterator[Cell]:
        """The cells that lack a learner, smallest N first within each point."""
        sweep, measures = self.config.sweep, self.config.measures
        for index, point in enumerate(self.points):
            key, setting = point.key, point.setting
            code = {**point.code, **{path: self.supplies.code(path) for path in measures.values()}}
            drawable = index < PICTURED_POINTS and point.source.drawable
            for n in sorted(point.shapes):
                in_grid = sweep.replicates if n in sweep.n else 0
                counts = {name: self.added.get((key, name, n), in_grid) for name in point.learners}
                for replicate in range(max(counts.values())):
                    stored = done.get((key, n, replicate), ())
                    wanted = [name for name, count in counts.items() if replicate < count and name not in stored]
                    if missing := {name: point.learners[name] for name in wanted}:
                        yield Cell(key, n, replicate, setting, missing, code, drawable and replicate == 0, measures)
        yield from outlook_cells(self.points, sweep, done)

    def _load(self, values: dict[str, Any], changes: dict[str, Any]) -> _Loaded:
        with at_point(values):
            config = parse(StudyConfig, self.request.compose(changes))
            return _Loaded(values, config, *source_of(_setting(config)).load(self.supplies))

    def _sweep(self, loaded: list[_Loaded]) -> Sweep:
        """The sweep with the sizes that the source can supply, or with none if nothing depends on them."""
        sweep, first = self.config.sweep, loaded[0]
        if self.config.shard is not None and (sweep.precision is not None or sweep.until_settled):
            key = "sweep.until_settled" if sweep.until_settled else "sweep.precision"
            raise ConfigError(
                "cannot be used with `shard`; turn it off for the parts, and on once they are merged", key
            )
        if any(source_of(each.setting).uses_n or _learners_use_n(each.config) for each in loaded):
            if not sweep.has_n:
                raise ConfigError("is needed, since the data or a learner depend on n", "sweep.n")
            return sweep.model_copy(update={"n": source_of(first.setting).sizes(sweep.n, first.code)})
        if self.request.is_default("sweep.n"):
            sweep = parse(Sweep, self.request.value("sweep") | {"n": None}, "sweep")
        if len(sweep.n) > 1 or sweep.max_n:
            cause = "has no effect, since neither the data nor a learner depend on n; use n there, or remove this key"
            raise ConfigError(cause, "sweep.max_n" if sweep.max_n else "sweep.n")
        return sweep

    def _point(self, loaded: _Loaded, sizes: Sequence[int]) -> Point:
        values, config, setting, code = loaded
        code = dict(code)
        with at_point(values):
            setting = source_of(setting).settled(sizes[0], code)
            source = source_of(setting)
            design = setting.model_dump_json(exclude={"shared"})
            for n in sizes:
                if (design, n) not in self._shapes:
                    self._shapes[design, n] = source.checked_shape(n, code, self._checked)
            shapes, outcome = {n: self._shapes[design, n] for n in sizes}, source.outcome(sizes[-1], code)
            loss = outcome.checked_loss(config.loss)
            setting = setting.model_copy(update={"outcome_name": outcome.name, "loss": loss})
            config = config.model_copy(update={"loss": loss, "sweep": self.config.sweep})

            names = [setting.names(n, shape) for n, shape in shapes.items()]
            definer = Definer(config, outcome, names, self.supplies, source.scoring == "integration")
            specs, labels = definer.learners()
            for name, spec in specs.items():
                with at_key(f"learner.{name}.estimator"):
                    code |= {path: self.supplies.code(path) for path in spec.code_paths()}
        return Point(values, setting, specs, labels, shapes, code)

    def _with_sizes(self, sizes: Mapping[str, Sequence[int]]) -> "Plan":
        """A copy in which each point has been checked at these sizes too."""
        plan = copy(self)
        plan.points = []
        for point in self.points:
            if new := sorted(set(sizes.get(point.key, ())) - point.shapes.keys()):
                shapes = self._point(self._load(point.values, point.values), new).shapes
                point = replace(point, shapes=point.shapes | shapes)
            plan.points.append(point)
        return plan


def _learners_use_n(config: StudyConfig) -> bool:
    own = [config.learner.get(name) for name in config.learners]
    return _mentions_n([config.model_dump(include={"kernel", "task_kernel", "lambda1", "lambda2"}), own])


def _mentions_n(value: Any) -> bool:
    if isinstance(value, dict):
        value = [entry for key, entry in value.items() if key not in ("label", "estimator", "_target_")]
    return any(map(_mentions_n, value)) if isinstance(value, list) else "n" in re.findall(r"\w+", str(value))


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
