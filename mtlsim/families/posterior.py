"""Families given by a marginal and a formula for η."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter

from mtlsim.arrays import Array
from mtlsim.families.generators import Tasks, expand
from mtlsim.families.marginals import Marginal, MarginalSpec
from mtlsim.families.task import Chart, LabelNoise, Task
from mtlsim.formula import Formula, NumberOrFormula, evaluate, formula, number_or_formula
from mtlsim.validation import ConfigError, Number, Section, at_key, closest, parse

PROBE_POINTS = 2**14
SMALLEST_SUPPORT = 1e-3  # of the marginal's mass; below it, sampling and integration are unreliable
OWN_KEYS = ("marginal", "eta", "support", "label_noise")
_PARAMETERS: TypeAdapter[dict[str, float]] = TypeAdapter(dict[str, Number])
_MARGINAL: TypeAdapter[MarginalSpec] = TypeAdapter(MarginalSpec)
_NOISE: TypeAdapter[float] = TypeAdapter(LabelNoise)


@dataclass(frozen=True)
class PosteriorTask(Task):
    marginal: Marginal
    eta: Formula
    support: Formula | None
    parameters: Mapping[str, float]
    label_noise: float
    dim: int

    def _evaluate(self, parsed: Formula, X: Array) -> Array:
        coordinates = {f"x{k + 1}": X[:, k] for k in range(self.dim)}
        return np.broadcast_to(parsed({**self.parameters, **coordinates}), len(X))

    def clean_posterior(self, X: Array) -> Array:
        return self._evaluate(self.eta, X)

    def inside(self, X: Array) -> Array:
        return np.ones(len(X), bool) if self.support is None else self._evaluate(self.support, X) > 0

    def draw(self, u: Array) -> tuple[Array, Array]:
        X = self.marginal.quantile(u[:, :-1])
        inside = self.inside(X)
        return X[inside], u[inside, -1] < self.checked_posterior(X[inside])

    def charts(self) -> list[Chart]:
        def chart(s: Array) -> tuple[Array, Array]:
            X, mass = self.marginal.chart(s)
            return X, mass * self.inside(X)

        return [chart]

    def window(self) -> Array:
        return self.marginal.window


class PosteriorFamily(Section):
    kind: Literal["posterior"]
    marginal: MarginalSpec
    eta: NumberOrFormula
    support: NumberOrFormula | None = None
    label_noise: NumberOrFormula = 0.0
    params: dict[str, Number] = Field(default={})
    tasks: Tasks

    def build(self) -> list[Task]:
        entries = expand(self.tasks)
        tasks = [self._task(key, own) for key, own in entries]
        for (key, _), task in zip(entries, tasks, strict=True):
            if task.dim != tasks[0].dim:
                raise ConfigError(
                    f"has {task.dim} dimensions, but the first task has {tasks[0].dim}", f"{key}.marginal"
                )
        return list(tasks)

    def check(self) -> None:
        """Look for what only evaluation shows: idle parameters, an empty support, η outside [0, 1]."""
        entries, tasks = expand(self.tasks), self.build()
        used = set().union(*(_names([self._setting(own, key) for key in OWN_KEYS]) for _, own in entries))
        given = {name: key for key, own in [("params", self.params), *entries[::-1]] for name in own}
        for name in sorted(given.keys() - used - set(OWN_KEYS)):
            key = f"{given[name]}.{name}"
            if meant := closest(name, [*used, *OWN_KEYS], 0.62 if "noise" in name else 0.75):
                raise ConfigError(f"no formula uses this parameter; did you mean '{meant}'?", key)
            warnings.warn(f"family.{key}: no formula uses this parameter", stacklevel=2)
        dim = tasks[0].dim
        u = np.random.default_rng(0).random((min(PROBE_POINTS, 2**21 // dim), dim + 1))
        # Faults often sit at the edge of a box, where random points seldom fall.
        u[:256] = np.clip(3 * u[:256] - 1, 1e-11, 1 - 1e-11)
        for t, ((key, own), task) in enumerate(zip(entries, tasks, strict=True)):
            try:
                task.draw(u[:256])
                share = len(task.draw(u[256:])[0]) / len(u[256:])
                if share < SMALLEST_SUPPORT:
                    cause = "the support is empty" if share == 0 else "the support holds under 0.1% of the mass"
                    raise ConfigError(f"{cause}; it must hold on more of the marginal", "support")
            except ConfigError as error:
                named = ConfigError(f"in task {t}, {error.cause}", error.key)
                raise (named.under(key) if error.key in own else named) from None

    def _setting(self, own: dict[str, Any], key: str) -> Any:
        """A task's own value for a key, or else the family's. A marginal of the same kind is amended."""
        shared = self.marginal.model_dump() if key == "marginal" else getattr(self, key)
        value = own.get(key, shared)
        if key == "marginal" and isinstance(value, dict) and value.get("kind", shared["kind"]) == shared["kind"]:
            return shared | value
        return value

    def _task(self, key: str, own: dict[str, Any]) -> PosteriorTask:
        @contextmanager
        def setting(name: str) -> Iterator[Any]:
            with at_key(f"{key}.{name}" if name in own else name):
                yield self._setting(own, name)

        parameters = self.params | parse(_PARAMETERS, {k: v for k, v in own.items() if k not in OWN_KEYS}, key)
        for name in parameters:
            if re.fullmatch(r"x\d+", name):
                raise ConfigError("is the name of a coordinate", f"{key if name in own else 'params'}.{name}")
        with setting("marginal") as value:
            marginal = parse(_MARGINAL, value).build(parameters)
        dim = marginal.window.shape[1]
        formulas: dict[str, Any] = {"support": None}
        for name in ("eta", "support"):
            with setting(name) as value:
                if value is not None or name == "eta":
                    formulas[name] = formula(str(value))
                    formulas[name].require([*parameters, *(f"x{k + 1}" for k in range(dim))])
        with setting("label_noise") as value:
            noise = parse(_NOISE, evaluate(number_or_formula(value), parameters))
        return PosteriorTask(marginal, formulas["eta"], formulas["support"], parameters, noise, dim)


def _names(value: Any) -> set[str]:
    """The variables of every formula inside a config value."""
    if isinstance(value, dict):
        return _names([entry for key, entry in value.items() if key not in ("kind", "cov")])
    if isinstance(value, list):
        return set().union(*map(_names, value))
    return formula(value).names if isinstance(value, str) else set()
