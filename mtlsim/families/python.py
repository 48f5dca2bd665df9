"""Families written in Python, for what YAML cannot say. docs/families.md lists what the user's class must have."""

import copy
import itertools
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, create_model, model_validator

from mtlsim.families.python_tasks import Layout, PythonRegressionTask, PythonTask, close, reporting_errors
from mtlsim.families.scope import Names, OrFormula, names_in
from mtlsim.families.spec import Context, FamilySection, Finder, label_noise_at, probed_tasks, task_generator
from mtlsim.families.task import (
    LabelNoise,
    Task,
)
from mtlsim.validation import MAX_TASKS, ConfigError, Seed, at_key

PROBED_TASKS = 50
OTHER_ARGUMENTS = "text, lists and other arguments go under `options`"


def _dotted(path: str) -> str:
    if "." not in path or not all(part.isidentifier() for part in path.split(".")):
        raise ValueError(f"must be a module and a class, such as my_families.Spirals, not {path!r}")
    return path


def _storable(option: Any) -> Any:
    """Workers and later runs read the options from JSON, and must get what the check got."""
    with suppress(TypeError, ValueError):
        if json.loads(json.dumps(option, allow_nan=False)) == option:
            return option
    raise ValueError("must be made of finite numbers, text, lists and mappings with text keys")


if TYPE_CHECKING:
    _WithClass = FamilySection
else:  # a class body cannot declare a field named `class`
    _CLASS = {"class": (Annotated[str, AfterValidator(_dotted)], ...)}
    _WithClass = create_model("_WithClass", __base__=FamilySection, __module__=__name__, **_CLASS)


class PythonFamily(_WithClass):
    """`kind: python`. Its keys are in docs/families.md."""

    kind: Literal["python"]
    options: dict[str, Annotated[Any, AfterValidator(_storable)]] = Field(default={})
    label_noise: OrFormula[LabelNoise] = 0.0
    seed: Seed | None = None

    @property
    def path(self) -> str:
        """The dotted path of the user's class."""
        return getattr(self, "class")

    @property
    def random_tasks(self) -> bool:
        return bool(self.redraw) or self.seed is not None

    def settled(self, variables: Names | None = None, find: Finder | None = None) -> Self:
        rng = task_generator(0, None)
        self._own_tasks(self._context(variables, None, find), rng)
        spawned = getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)
        if rng.bit_generator.state == task_generator(0, None).bit_generator.state and not spawned:
            if self.redraw:
                raise ConfigError(f"{self.path} does not use the rng, so there is nothing to draw again", "redraw")
            return self.model_copy(update={"redraw": False, "seed": None})
        if self.redraw or (self.redraw is None and self.seed is None):
            return self.model_copy(update={"redraw": True})
        return self.model_copy(update={"redraw": False, "seed": self.seed or 0})

    def code_paths(self) -> list[str]:
        return [self.path]

    @model_validator(mode="before")
    @classmethod
    def _params_are_numbers(cls, data: Any) -> Any:
        params = data.get("params") if isinstance(data, Mapping) else None
        for name, given in params.items() if isinstance(params, Mapping) else ():
            if isinstance(given, list | dict | bool):
                raise ConfigError(f"must be a number or a formula; {OTHER_ARGUMENTS}", f"params.{name}")
        return data

    def _context(self, variables: Names | None, draw: int | None, find: Finder | None) -> Context:
        try:
            return super()._context(variables, draw, find)
        except ConfigError as error:  # a word that was meant as text reads as an unknown name
            raise ConfigError(f"{error.cause} ({OTHER_ARGUMENTS})", error.key) from None

    def _names(self) -> set[str]:
        return names_in(self.label_noise)

    def _build(self, context: Context) -> list[Task]:
        return [*self._tasks(context, context.draw)]

    def _check(self, context: Context) -> None:
        """Try the user's code, and check that all its randomness comes from the generators that it is given."""
        first, again = (
            [tasks[t].probe() for t in probed_tasks(len(tasks), PROBED_TASKS)]
            for tasks in (self._tasks(context, None), self._tasks(context, None))
        )
        if len(first) != len(again) or not all(map(close, first, again)):
            cause = "gave different tasks for one seed; it must draw only from the rng that `tasks` is given"
            raise ConfigError(f"{self.path} {cause}", "class")

    def _tasks(self, context: Context, draw: int | None) -> list[PythonTask]:
        with at_key("label_noise"):
            noise = label_noise_at(self.label_noise, context.names)
        given = self._own_tasks(context, task_generator(self.seed or 0, draw))
        layout = None
        if draw is not None:
            names, params = tuple(context.names.items()), tuple(context.params.items())
            layout = _common_layout(self.model_dump_json(), names, params, context.find(self.path))
        tasks = []
        for t, own in enumerate(given):
            continuous = callable(getattr(own, "mean", None)) and not hasattr(own, "eta")
            kind = PythonRegressionTask if continuous else PythonTask
            tasks.append(kind(own, f"task {t} of {self.path}", context.params, noise, layout))
        for task in tasks:
            if task.dim != tasks[0].dim:
                raise ConfigError(f"{task.name} has {task.dim} dimensions, but the first has {tasks[0].dim}", "class")
            if task.outcome is not tasks[0].outcome:
                raise ConfigError(f"{self.path}: either all tasks have eta(X), or all have mean(X)", "class")
            if task.transforms != tasks[0].transforms:
                raise ConfigError(f"{self.path}: either all tasks have transform(U), or none", "class")
        return tasks

    def _own_tasks(self, context: Context, rng: np.random.Generator) -> list[Any]:
        for name in self.options.keys() & self.params.keys():
            raise ConfigError("is in `params` too", f"options.{name}")
        try:
            kind = context.find(self.path)
        except ConfigError as error:
            raise ConfigError(error.cause, "class") from None
        except Exception as error:
            raise ConfigError(f"cannot import {self.path}: {type(error).__name__}: {error}", "class") from None
        if not (isinstance(kind, type) and hasattr(kind, "tasks")):
            raise ConfigError(f"{self.path} must be a class with a method tasks(rng)", "class")
        # A count or a dimension must arrive as an int, and formulas give floats.
        numbers = {name: int(x) if x % 1 == 0 and abs(x) < 2**31 else x for name, x in context.params.items()}
        with reporting_errors(f"{self.path}({', '.join(f'{name}=…' for name in [*numbers, *self.options])})"):
            family = kind(**numbers, **copy.deepcopy(self.options))
        with reporting_errors(f"{self.path}.tasks(rng)"):
            given = family.tasks(rng)
            tasks = list(itertools.islice(given, MAX_TASKS + 1)) if isinstance(given, Iterable) else None
        if tasks is None:
            raise ConfigError(f"{self.path}.tasks must return a list of tasks, not {repr(given)[:60]}", "class")
        if not 1 <= len(tasks) <= MAX_TASKS:
            count = "more" if tasks else "none"
            raise ConfigError(f"{self.path}.tasks must return 1 to {MAX_TASKS:,} tasks, but returned {count}", "class")
        return tasks


@lru_cache(maxsize=16)
def _common_layout(spec: str, names: tuple[Any, ...], params: tuple[Any, ...], kind: type) -> Layout:
    """The layout of tasks that are redrawn, found once, since each call of a sampler may factorise a covariance."""
    context = Context(dict(names), dict(params), None, lambda path: kind)
    tasks = PythonFamily.model_validate_json(spec)._tasks(context, None)
    return tasks[0].dim, all(task.row_by_row for task in tasks)
