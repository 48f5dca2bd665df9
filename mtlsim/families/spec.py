"""What the config of every kind of family provides."""

import pkgutil
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, StrictBool, TypeAdapter, model_validator

from mtlsim.families.scope import Names, evaluate_parameters, free_names, names_in
from mtlsim.families.task import LabelNoise, Task
from mtlsim.formula import CONSTANTS, NumberOrFormula, evaluate, number_or_formula
from mtlsim.validation import ConfigError, Section, at_key, closest, parse

Finder = Callable[[str], Any]
_NOISE: TypeAdapter[float] = TypeAdapter(LabelNoise)


@dataclass(frozen=True)
class Context:
    """What tasks are built from, apart from the spec."""

    names: Names  # the study's variables, and the family's shared parameters, which hide them
    params: Names  # those parameters alone
    draw: int | None
    find: Finder

    def with_dimension(self, dim: int) -> "Context":
        """The context in which `d` is the dimension."""
        return replace(self, names={**self.names, "d": float(dim)})


def task_generator(seed: int, draw: int | None) -> np.random.Generator:
    """The source of a family's random tasks: its seed alone or, under `redraw`, its seed and the replicate's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=() if draw is None else (draw,)))


class FamilySection(Section):
    """The base of every kind of family. Parsing one needs neither the study's variables nor the user's code."""

    READING_KEYS: ClassVar[frozenset[str]] = frozenset()  # keys that may change when a study is extended

    params: dict[str, NumberOrFormula] = Field(default={})
    redraw: StrictBool | None = None  # None until it is known whether the tasks are random and have a seed

    @property
    def random_tasks(self) -> bool:
        """Whether a random rule gives the tasks. That holds at a spread of 0 too, so that a sweep may include it."""
        raise NotImplementedError

    @property
    def fixed_draw(self) -> bool:
        """Whether the tasks are random but the same in every replicate, so that conclusions hold for those alone."""
        return self.random_tasks and not self.redraw

    def settled(self, variables: Names | None = None, find: Finder | None = None) -> Self:
        """The spec with `redraw` decided, where only the user's code can show whether the tasks are random."""
        return self

    def variables_used(self) -> set[str]:
        """The names in the family's formulas that must come from the study."""
        return free_names(self.params, self._names()) - CONSTANTS.keys()

    def code_paths(self) -> list[str]:
        """The dotted paths of the user's code that the family runs."""
        return []

    def build(self, variables: Names | None = None, draw: int | None = None, find: Finder | None = None) -> list[Task]:
        """The tasks, given the study's variables.

        Under `redraw`, `draw` is one replicate's seed. `find` gives the user's object at a dotted path, by default
        with a plain import.
        """
        return self._build(self._context(variables, draw, find))

    def check(self, variables: Names | None = None, find: Finder | None = None) -> None:
        """Raise a `ConfigError` for what parsing cannot show, such as an unknown name or η outside [0, 1]."""
        self._check(self._context(variables, None, find))

    @model_validator(mode="after")
    def _decide_redraw(self) -> Self:
        """Random tasks are redrawn unless a seed fixes them. The decision is stored with the spec."""
        if self.code_paths():
            return self
        if self.redraw is None:
            return self.model_copy(update={"redraw": self.random_tasks and not self._has_seed()})
        if self.redraw and not self.random_tasks:
            raise ConfigError(
                "these tasks are listed or evenly spaced, so there is nothing to draw again; "
                "give them a random `rule`, or set redraw to false",
                "redraw",
            )
        return self

    def _has_seed(self) -> bool:
        """Whether the user gave the rule for the tasks a seed."""
        return any(isinstance(part, Section) and "seed" in part.model_fields_set for _, part in self)

    def _context(self, variables: Names | None, draw: int | None, find: Finder | None) -> Context:
        with at_key("params"):
            params = evaluate_parameters(self.params, variables or {})
        return Context({**(variables or {}), **params}, params, draw, find or pkgutil.resolve_name)

    def _check_unused_params(self) -> None:
        check_unused(dict.fromkeys(self.params, "params"), self._names() | names_in(self.params))

    def _names(self) -> set[str]:
        """The names that formulas take from `params` or from the study."""
        raise NotImplementedError

    def _build(self, context: Context) -> list[Task]:
        raise NotImplementedError

    def _check(self, context: Context) -> None:
        raise NotImplementedError


def probed_tasks(count: int, most: int) -> list[int]:
    """The tasks that a check tries: all, or `most` evenly spaced ones. The others are checked as they are used."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def label_noise_at(given: Any, names: Names) -> float:
    """The value of a `label_noise`, which may be a formula."""
    return parse(_NOISE, evaluate(number_or_formula(given), names))


def check_unused(given: Mapping[str, str], used: set[str], other_keys: Iterable[str] = ()) -> None:
    """Refuse an unused parameter that looks misspelt, and warn of any other. `given` has each one's config key."""
    for name in sorted(given.keys() - used):
        key = f"{given[name]}.{name}"
        if meant := closest(name, [*used, *other_keys], 0.62 if "noise" in name else 0.75):
            raise ConfigError(f"no formula uses this parameter; did you mean '{meant}'?", key)
        warnings.warn(f"family.{key}: no formula uses this parameter", stacklevel=2)
