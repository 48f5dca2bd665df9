"""Everything that a stored row depends on, apart from N and the replicate. Two of these are never mixed."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import Field, TypeAdapter

from mtlsim.families import Family, FamilySpec
from mtlsim.families.frequencies import FrequencySpec
from mtlsim.validation import Section

_FAMILY: TypeAdapter[FamilySpec] = TypeAdapter(FamilySpec)


class Setting(Section):
    """Where the data come from, and the top-level hyperparameters that all built-in learners start from."""

    family: FamilySpec
    frequencies: FrequencySpec
    seed: int
    train: bool
    resolution: float
    shared: dict[str, Any]

    @property
    def scoring(self) -> str:
        """How a fit is scored, which decides the measures that apply."""
        return "integration"

    def build(self) -> Family:
        """The family, with integration rules that each process computes once."""
        return _family(self.family.model_dump_json(), self.resolution)


@lru_cache(maxsize=2)
def _family(spec: str, resolution: float) -> Family:
    return Family(_FAMILY.validate_json(spec), resolution)


class Learner(Section):
    """How one learner is fitted and measured. `candidates` are the parameter sets to cross-validate."""

    estimator: str
    fit: str
    params: dict[str, Any]
    candidates: list[dict[str, Any]] = Field(default=[])
    folds: int | None = None
    decomposition: bool = False
    interaction: bool = False
    all_orders: bool = False
    delta: float | None = None


def point_key(point: Mapping[str, Any]) -> str:
    """One combination of axis values, as the store names it."""
    return json.dumps(point, sort_keys=True)


def changes(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Each difference between two plain values, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys([*old, *new]):
            yield from changes(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{key}.{index}")
    elif old != new:
        was, now = (json.dumps(value, ensure_ascii=False)[:80] for value in (old, new))
        yield f"{key} was {was} and is now {now}"
