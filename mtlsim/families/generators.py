"""Lists of tasks, written out or generated from a count and a rule."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, PlainValidator, Tag, model_validator

from mtlsim.arrays import Array
from mtlsim.validation import MAX_TASKS, ConfigError, Count, Section, Seed, at_key, suggest, to_number


def _numeric(value: Any) -> float | list[float]:
    return [to_number(entry) for entry in value] if isinstance(value, list) else to_number(value)


def _spread(value: Any) -> float | dict[str, float]:
    spread = {key: to_number(sd) for key, sd in value.items()} if isinstance(value, dict) else to_number(value)
    if min(spread.values() if isinstance(spread, dict) else [spread], default=0) < 0:
        raise ValueError("must not be negative")
    return spread


Parameters = dict[str, Annotated[Any, PlainValidator(_numeric)]]


class _Rule(Section):
    count: Annotated[Count, Field(le=MAX_TASKS)]
    outliers: list[dict[str, Any]] = Field(default=[])

    def generate(self) -> list[dict[str, Array]]:
        raise NotImplementedError


class Spaced(_Rule):
    """Evenly spaced from `first`, to `last` or by `step`."""

    rule: Literal["spaced"]
    first: Parameters
    last: Parameters | None = None
    step: Parameters | None = None

    @model_validator(mode="after")
    def _one_end(self) -> Self:
        if (self.last is None) == (self.step is None):
            raise ConfigError("give exactly one of `last` and `step`; set the other to null")
        end = "step" if self.last is None else "last"
        for key, value in getattr(self, end).items():
            if key not in self.first:
                raise ConfigError(f"is not in `first`; {suggest(key, self.first)}", f"{end}.{key}")
            if np.shape(value) != np.shape(self.first[key]):
                raise ConfigError("must have as many entries as in `first`", f"{end}.{key}")
        return self

    def generate(self) -> list[dict[str, Array]]:
        steps = self.step or {
            key: np.subtract(last, self.first[key]) / max(self.count - 1, 1) for key, last in (self.last or {}).items()
        }
        return [
            {key: np.add(first, np.multiply(t, steps.get(key, 0))) for key, first in self.first.items()}
            for t in range(self.count)
        ]


class _Scattered(_Rule):
    """Normal scatter around centres. The draws are fixed by `seed`, and a larger count only adds tasks."""

    spread: Annotated[Any, PlainValidator(_spread)]
    seed: Seed = 0

    def _around(self, centres: list[dict[str, Any]]) -> list[dict[str, Array]]:
        known = {key for centre in centres for key in centre}
        spread = self.spread if isinstance(self.spread, dict) else dict.fromkeys(known, self.spread)
        for key in spread.keys() - known:
            raise ConfigError(f"is not a parameter of the tasks; {suggest(key, known)}", f"spread.{key}")
        rng = np.random.default_rng(self.seed)
        return [
            {
                key: value + spread.get(key, 0) * rng.standard_normal(np.shape(value))
                for key, value in sorted(centres[t % len(centres)].items())
            }
            for t in range(self.count)
        ]


class Prototype(_Scattered):
    rule: Literal["prototype"]
    prototype: Parameters

    def generate(self) -> list[dict[str, Array]]:
        return self._around([self.prototype])


class Clusters(_Scattered):
    """Tasks are dealt to the centres in turn."""

    rule: Literal["clusters"]
    centres: Annotated[list[Parameters], Field(min_length=1)]

    def generate(self) -> list[dict[str, Array]]:
        return self._around(self.centres)


Tasks = Annotated[
    Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_TASKS), Tag("<list>")]
    | Annotated[Spaced | Prototype | Clusters, Field(discriminator="rule"), Tag("<rule>")],
    Discriminator(lambda value: "<rule>" if isinstance(value, dict | _Rule) else "<list>"),
]


def expand(tasks: list[dict[str, Any]] | _Rule) -> list[tuple[str, dict[str, Any]]]:
    """Each task's settings, with the config key to blame for them."""
    if isinstance(tasks, list):
        return [(f"tasks.{t}", task) for t, task in enumerate(tasks)]
    if tasks.count + len(tasks.outliers) > MAX_TASKS:
        raise ConfigError(f"with the outliers, this is past the limit of {MAX_TASKS:,} tasks", "tasks.count")
    with at_key("tasks"):
        generated = [{key: np.asarray(value).tolist() for key, value in task.items()} for task in tasks.generate()]
    outliers = [(f"tasks.outliers.{k}", task) for k, task in enumerate(tasks.outliers)]
    return [("tasks", task) for task in generated] + outliers
