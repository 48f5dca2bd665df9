"""What a study asks of its rows: measures, claims, figures, tables and a baseline, checked before any cell runs."""

import json
from functools import cached_property
from typing import Any

from mtlsim.config.claims import Grid, axis_variables
from mtlsim.config.figures import built_in_figures
from mtlsim.config.files import ConfigFiles
from mtlsim.config.schema import StudyConfig
from mtlsim.config.tables import MEASURES
from mtlsim.study.learners.types import LEARNER_TYPES
from mtlsim.study.measuring import Measure, quantities_of
from mtlsim.study.own_measures import as_measure, taken_columns
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.study.point import Point
from mtlsim.study.preflight.claims import Vocabulary, check_claim
from mtlsim.study.preflight.figures import Outline, check_figure, check_table, named_quantities
from mtlsim.study.quantities import Quantity
from mtlsim.usercode import unpack
from mtlsim.validation import ConfigError, at_key, suggest


class RequestedOutputs:
    """Checks them on construction, and raises `ConfigError` for one that the study could not give.

    `unconfirmed` holds the quantities that only a user's function could give, each with the key that names it.
    """

    def __init__(self, config: StudyConfig, points: list[Point], files: ConfigFiles, payloads: WorkerPayloads) -> None:
        self.config, self.points, self.files = config, points, files
        self._has_functions = any(spec.function for spec in points[0].learners.values())
        self.unconfirmed: dict[str, str] = {}
        self.measures = {name: self._measure(name, path, payloads) for name, path in config.measures.items()}
        self._check_analysis()
        self._check_claims()
        self._check_figures_and_tables()

    @cached_property
    def _declared(self) -> dict[str, Quantity]:
        return self.points[0].source.quantities() | quantities_of(self.measures.values())

    @cached_property
    def quantities(self) -> set[str]:
        """The numeric columns that this study is known to have before it runs."""
        numeric = [quantity for quantity in self._declared.values() if not quantity.text]
        return {"fit_seconds", *(name for each in numeric for name in (each.name, each.magnitude, each.error))}

    def _require_quantity(self, name: str, key: str) -> None:
        """Refuse, at this config key, a quantity that no measure gives."""
        undeclared = [own for own, measure in self.measures.items() if not measure.quantities]
        needed = self._declared[name].needs if name in self._declared else None
        if needed and all(getattr(point.setting, needed) is None for point in self.points):
            raise ConfigError(f"{name} is measured only in a study that sets `{needed}`", key)
        if name in self.quantities or name in undeclared:
            return
        if not (undeclared or self._has_functions):
            raise ConfigError(f"unknown quantity '{name}'; {suggest(name, self.quantities)}", key)
        self.unconfirmed.setdefault(name, key)

    def _measure(self, name: str, path: str, payloads: WorkerPayloads) -> Measure:
        with at_key(f"measures.{name}"):
            measure = as_measure(name, unpack(payloads.code(path)))
            taken = taken_columns(self.points[0].source.scoring, self.config.sweep.axes)
            for column in [quantity.name for quantity in measure.quantities] or [name]:
                if column in taken:
                    raise ConfigError(f"the column {column} exists already; choose another name")
            if measure.needs_sample and not self.config.sweep.train:
                raise ConfigError("needs a fit, and this sweep trains nothing")
        return measure

    def _check_analysis(self) -> None:
        baseline, known = (
            self.config.analysis.baseline,
            [*self.files.choices("learner"), *self.config.learner],
        )
        if baseline not in known:
            raise ConfigError(f"no learner named '{baseline}'; {suggest(baseline, known)}", "analysis.baseline")
        if self.config.analysis.quantity:
            self._require_quantity(self.config.analysis.quantity, "analysis.quantity")

    def _check_figures_and_tables(self) -> None:
        config = self.config
        figures = {name: spec for name, spec in config.figures.items() if spec}
        tables = {name: spec for name, spec in config.tables.items() if spec}
        if not (figures or tables):
            return
        outline = Outline(
            axes=config.sweep.axes,
            sizes=config.sweep.n,
            tasks=max(point.tasks for point in self.points),
            learners=config.learners,
            known_learners={*self.files.choices("learner"), *config.learner},
            quantities={*self.quantities, *self.measures},
            overall_only={name for name, each in self.points[0].source.quantities().items() if not each.by_task},
            variables=[axis_variables(at.values) | at.variables(n) for at in self.points for n in config.sweep.n],
        )
        for name, spec in figures.items():
            for quantity, key in named_quantities(spec):
                self._require_quantity(quantity, f"figures.{name}.{key}")
            with at_key(f"figures.{name}"):
                check_figure(spec.over(built_in_figures().get(name)), outline)
        for name, table in tables.items():
            for quantity in table.values or ():
                # Only the rows show an estimate's measures, such as effect_bias. A table warns if it finds none.
                if not (quantity.endswith(tuple(MEASURES)) and (self.measures or self._has_functions)):
                    self._require_quantity(quantity, f"tables.{name}.values")
            with at_key(f"tables.{name}"):
                check_table(table, outline)

    def _check_claims(self) -> None:
        config, first = self.config, self.points[0]
        claims = {name: claim for name, claim in config.claims.items() if claim}
        if not claims:
            return
        cells = {
            (*map(_hashable, point.values.values()), n): axis_variables(point.values) | point.variables(n)
            for point in self.points
            for n in config.sweep.n
        }
        known = Vocabulary(
            learners={*self.files.choices("learner"), *config.learner},
            estimators={*LEARNER_TYPES, *(spec.estimator for spec in first.learners.values())},
            axes=config.sweep.axes,
            grid=Grid(list(first.values), cells),
        )
        for name, claim in claims.items():
            self._require_quantity(claim.quantity, f"claims.{name}.quantity")
            if claim.each_task:
                self._require_quantity(claim.each_task, f"claims.{name}.each_task")
            with at_key(f"claims.{name}"):
                check_claim(claim, known)


def _hashable(value: Any) -> Any:
    return value if type(value) in (int, float, str) else json.dumps(value)
