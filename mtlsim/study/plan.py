"""A validated study: its points, learners and cells. Making a plan writes nothing."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mtlsim.config.checks import at_point, check
from mtlsim.config.claims import axis_variables
from mtlsim.config.compose import Request
from mtlsim.config.figures import built_in_figures
from mtlsim.config.schema import StudyConfig
from mtlsim.families import Family
from mtlsim.families.frequencies import Dirichlet
from mtlsim.study import learners
from mtlsim.study.cell import Cell
from mtlsim.study.claim_checks import Vocabulary, check_names, check_rate
from mtlsim.study.design import Code, Learner, Setting, Shape, point_key
from mtlsim.study.estimators import find_class
from mtlsim.study.figure_checks import Outline, check_figure, named_quantities
from mtlsim.study.kinds import built_in_kinds, kind_of
from mtlsim.study.measuring import Measure, built_in_measures, quantities_of
from mtlsim.study.own_measures import as_measure, taken_columns
from mtlsim.study.quantities import Quantity
from mtlsim.study.rows import OUTLOOK
from mtlsim.study.shapes import checked_shape
from mtlsim.study.table_source import checked_table_shape, packed_table, sizes_within, table_in
from mtlsim.tables.spec import TableSpec
from mtlsim.usercode import find, fingerprint, pack, unpack
from mtlsim.validation import ConfigError, at_key, parse, suggest

SHARED = {"kernel", "lambda1", "lambda2", "coupling", "graph", "solver", "tol"}
PICTURED_POINTS = 12  # learned functions are stored for drawing at this many points of the axes
OUTLOOK_POINTS = 6  # and population curves go on beyond the last sampled N at this many
OUTLOOK_SIZES = 3  # if there are this many sizes, and so a curve to carry on


@dataclass(frozen=True)
class Point:
    """One combination of axis values, with the design there. `tasks` and `dim` are those at the largest n."""

    values: dict[str, Any]
    setting: Setting
    learners: dict[str, Learner]
    labels: dict[str, str]
    shapes: dict[int, Shape]
    code: Code

    @property
    def key(self) -> str:
        return point_key(self.values)

    @property
    def tasks(self) -> int:
        return self.shapes[max(self.shapes)].T

    @property
    def dim(self) -> int:
        return self.shapes[max(self.shapes)].d

    def variables(self, n: int) -> dict[str, float]:
        """What a formula may use at one value of `sweep.n`."""
        return self.setting.names(n, self.shapes[n])

    def family(self) -> Family:
        """The first replicate's tasks at the largest n."""
        return self.setting.build(max(self.shapes), 0, self.code)


class Plan:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.config = check(request)  # what no axis may change is the same at every point
        self.fingerprints: dict[str, dict[str, str]] = {}  # of the user's code, by dotted path
        self.unconfirmed: dict[str, str] = {}  # quantities that a user's measure may give, each with the key that asks
        self._code: dict[str, bytes] = {}
        self._tables: dict[str, tuple[str, bytes]] = {}
        self._table_sizes: list[int] = []
        self._checked: set[str] = set()
        self._kept: dict[str, Any] = {}  # values that a stored study holds on to
        with request.blaming():
            axes = self.config.sweep.axes
            combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
            self.points = [self.point(values) for values in combinations]
            self.config = self._config(combinations[0])
            self.resolved = request.compose(combinations[0])
            self.measures = {name: self._measure(name, path) for name, path in self.config.measures.items()}
            self._check_analysis()
            self._check_claims()
            self._check_figures()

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
        return sum(1 for _ in self._outlook({}))

    @cached_property
    def _declared(self) -> dict[str, Quantity]:
        return quantities_of([*built_in_measures(self.points[0].setting.scoring), *self.measures.values()])

    @cached_property
    def quantities(self) -> set[str]:
        """The numeric columns that this study is known to have before it runs."""
        numeric = [quantity for quantity in self._declared.values() if not quantity.text]
        return {name for each in numeric for name in (each.name, each.magnitude, each.error)}

    def require_quantity(self, name: str, key: str) -> None:
        """Refuse, at this config key, a quantity that no measure gives."""
        undeclared = [own for own, measure in self.measures.items() if not measure.quantities]
        needed = self._declared[name].needs if name in self._declared else None
        if needed and all(getattr(point.setting, needed) is None for point in self.points):
            raise ConfigError(f"{name} is measured only in a study that sets `{needed}`", key)
        if name in self.quantities or name in undeclared:
            return
        if not undeclared:
            raise ConfigError(f"unknown quantity '{name}'; {suggest(name, self.quantities)}", key)
        self.unconfirmed.setdefault(name, key)

    def continuing(self, meta: Mapping[str, Any]) -> "Plan":
        """This plan, for a stored study. One that was tuned at a fixed share goes on that way."""
        stored = meta.get("config", {}).get("tuning", {})
        if stored.get("folds") is None or stored.get("shares") is not None or self.config.tuning.shares != "auto":
            return self
        plan = copy(self)
        plan._kept = {"tuning.shares": None}
        plan.points = [plan.point(point.values) for point in self.points]
        return plan

    def saved_config(self) -> dict[str, Any]:
        """The config that gives this study again."""
        config = {key: value for key, value in self.request.saved().items() if key != "accept_edits"}
        return config | ({"tuning": config["tuning"] | {"shares": None}} if self._kept else {})

    def point(self, values: Mapping[str, Any]) -> Point:
        with at_point(values):
            return self._point(dict(values))

    def pending(self, done: Mapping[tuple[str, int, int], set[str]]) -> Iterator[Cell]:
        """The cells that lack a learner, smallest N first within each point."""
        sweep, measures = self.config.sweep, self.config.measures
        for index, point in enumerate(self.points):
            key, setting = point.key, point.setting
            code = {**point.code, **{path: self._code[path] for path in measures.values()}}
            # A picture is set against one Bayes rule, which is drawn without the user's code.
            drawable = index < PICTURED_POINTS and not (setting.moving or setting.family.code_paths() or setting.data)
            for n, replicate in itertools.product(sweep.n, range(sweep.replicates)):
                stored = done.get((key, n, replicate), ())
                if missing := {name: spec for name, spec in point.learners.items() if name not in stored}:
                    yield Cell(key, n, replicate, setting, missing, code, drawable and replicate == 0, measures)
        yield from self._outlook(done)

    def _outlook(self, done: Mapping[tuple[str, int, int], set[str]]) -> Iterator[Cell]:
        """A cell at each power of ten beyond the last sampled N, where all replicates share one population."""
        sweep = self.config.sweep
        if not sweep.train or sweep.outlook is None or len(sweep.n) < OUTLOOK_SIZES:
            return
        sizes = [10**power for power in range(13) if sweep.n[-1] < 10**power <= sweep.outlook]
        for point in self.points[:OUTLOOK_POINTS]:
            setting = point.setting
            one_population = not setting.family.redraw and not isinstance(setting.frequencies, Dirichlet)
            same_tasks = len({(shape.T, shape.d) for shape in point.shapes.values()}) == 1
            if not (one_population and same_tasks and any(each.outlook for each in built_in_measures(setting.scoring))):
                continue
            able = {
                name: spec
                for name, spec in point.learners.items()
                if kind_of(spec.estimator).population and not spec.candidates
            }
            for n in sizes:
                stored = done.get((point.key, n, OUTLOOK), ())
                if missing := {name: spec for name, spec in able.items() if name not in stored}:
                    yield Cell(point.key, n, OUTLOOK, setting, missing, dict(point.code))

    def _config(self, values: dict[str, Any]) -> StudyConfig:
        config = parse(StudyConfig, self.request.compose(values | self._kept))
        if not isinstance(config.family, TableSpec) or config.sizes is not None:
            return config
        if not self._table_sizes:  # the first point's table decides, since all points share their sizes
            self._table_sizes = sizes_within(config.sweep.n, unpack(self._table(config.family)[1]))
        return config.model_copy(update={"sweep": config.sweep.model_copy(update={"n": self._table_sizes})})

    def _table(self, spec: TableSpec) -> tuple[str, bytes]:
        """A file is read once."""
        if (key := spec.model_dump_json()) not in self._tables:
            self._tables[key] = packed_table(spec, self.request.files.folders)
        return self._tables[key]

    def _point(self, values: dict[str, Any]) -> Point:
        config, files = self._config(values), self.request.files
        setting = Setting(
            family=config.family,
            frequencies=config.frequencies,
            seed=config.seed,
            train=config.sweep.train,
            resolution=config.integration.resolution,
            shared=config.model_dump(include=SHARED),
            variables=config.vars,
            sizes=config.sizes,
            target=config.target,
            data=self._table(config.family)[0] if isinstance(config.family, TableSpec) else None,
        )
        with at_key("family.class"):
            code = {path: self._packed(path, find) for path in config.family.code_paths()}
        if not isinstance(config.family, TableSpec):
            shapes = {n: checked_shape(setting, n, code, self._checked) for n in config.sweep.n}
        else:
            code.update([self._table(config.family)])
            shapes = {n: checked_table_shape(setting, n, table_in(code, setting)) for n in config.sweep.n}
        names = [setting.names(n, shape) for n, shape in shapes.items()]
        sections = learners.sections(config, files)
        specs = {name: learners.define(name, section, config, names, files) for name, section in sections.items()}
        for name, spec in specs.items():
            with at_key(f"learner.{name}.estimator"):
                code[spec.estimator] = self._packed(spec.estimator, find_class)
                code |= {path: self._packed(path, find) for path in spec.nested_paths()}
        labels = {name: section.label or name for name, section in sections.items()}
        return Point(values, setting, specs, labels, shapes, code)

    def _measure(self, name: str, path: str) -> Measure:
        with at_key(f"measures.{name}"):
            measure = as_measure(name, unpack(self._packed(path, find)))
            taken = taken_columns(self.points[0].setting.scoring, self.config.sweep.axes)
            for column in [quantity.name for quantity in measure.quantities] or [name]:
                if column in taken:
                    raise ConfigError(f"the column {column} exists already; choose another name")
            if measure.needs_sample and not self.config.sweep.train:
                raise ConfigError("needs a fit, and this sweep trains nothing")
        return measure

    def _packed(self, path: str, finder: Callable[[str, Sequence[Path]], Any]) -> bytes:
        """Code as workers receive it. It is taken once, so every cell runs what was fingerprinted."""
        if path not in self._code:
            found = finder(path, self.request.files.folders)
            self._code[path] = pack(path, found)
            if digests := fingerprint(path, found):
                self.fingerprints[path] = digests
        return self._code[path]

    def _check_analysis(self) -> None:
        baseline, known = (
            self.config.analysis.baseline,
            [*self.request.files.choices("learner"), *self.config.learner],
        )
        if baseline not in known:
            raise ConfigError(f"no learner named '{baseline}'; {suggest(baseline, known)}", "analysis.baseline")

    def _check_figures(self) -> None:
        config = self.config
        if not (figures := {name: spec for name, spec in config.figures.items() if spec}):
            return
        outline = Outline(
            axes=config.sweep.axes,
            sizes=config.sweep.n,
            tasks=max(point.tasks for point in self.points),
            learners=config.learners,
            known_learners={*self.request.files.choices("learner"), *config.learner},
            quantities={*self.quantities, *self.measures},
            overall_only={
                each.name
                for each in quantities_of(built_in_measures(self.points[0].setting.scoring)).values()
                if not each.by_task
            },
            variables=[axis_variables(at.values) | at.variables(n) for at in self.points for n in config.sweep.n],
        )
        for name, spec in figures.items():
            for quantity, key in named_quantities(spec):
                self.require_quantity(quantity, f"figures.{name}.{key}")
            with at_key(f"figures.{name}"):
                check_figure(spec.over(built_in_figures().get(name)), outline)

    def _check_claims(self) -> None:
        config, first = self.config, self.points[0]
        known = Vocabulary(
            learners={*self.request.files.choices("learner"), *config.learner},
            estimators={*built_in_kinds(), *(spec.estimator for spec in first.learners.values())},
            axes=config.sweep.axes,
        )
        for name, claim in config.claims.items():
            if claim is None:
                continue
            self.require_quantity(claim.quantity, f"claims.{name}.quantity")
            if claim.each_task:
                self.require_quantity(claim.each_task, f"claims.{name}.each_task")
            with at_key(f"claims.{name}"):
                check_names(claim, known)
                cells = itertools.product(self.points, config.sweep.n)
                check_rate(claim, ((at.values, axis_variables(at.values) | at.variables(n)) for at, n in cells))
