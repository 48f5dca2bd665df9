"""Everything that a stored row depends on, apart from N and the replicate. A folder holds one design only."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, TypeAdapter

from mtlsim.arrays import Array
from mtlsim.config.allotment import names_in, task_sizes
from mtlsim.config.nested import targets
from mtlsim.config.sources import SourceSpec
from mtlsim.config.values import canonical, from_json, to_json
from mtlsim.config.variables import Sizes, Target
from mtlsim.families import Family, FamilySpec
from mtlsim.families.frequencies import FrequencySpec
from mtlsim.outcomes import OUTCOMES, Outcome
from mtlsim.store.streams import Stream, generator
from mtlsim.usercode import unpack
from mtlsim.validation import Section

Code = Mapping[str, bytes]  # pickled classes and functions by dotted path, and tables by digest
NO_CODE: Code = MappingProxyType({})
_FAMILY: TypeAdapter[FamilySpec] = TypeAdapter(FamilySpec)
_NOT_SET = object()
Params = Annotated[dict[str, Any], BeforeValidator(from_json), PlainSerializer(to_json, when_used="json")]


def has_user_code(code: Code) -> bool:
    """Whether any of it comes from outside mtlsim and scikit-learn."""
    return any("." in path and not path.startswith(("sklearn.", "mtlsim.")) for path in code)


@dataclass(frozen=True)
class Shape:
    """The total number of points, the number of tasks and the dimension, at one value of `sweep.n`."""

    N: int
    T: int
    d: int


class Setting(Section):
    """Where the data come from, and the top-level hyperparameters that all built-in learners start from."""

    family: SourceSpec
    frequencies: FrequencySpec
    seed: int
    train: bool
    resolution: float
    shared: dict[str, Any]
    variables: dict[str, int | float] = Field(default={})
    sizes: Sizes = None
    target: Target = None
    data: str | None = None  # the digest of a table's values
    outcome_name: str = "binary"
    loss: str = "hinge"
    arguments: list[str] = Field(default=[])  # those that a generator takes from the study

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.outcome_name]

    @property
    def moving(self) -> bool:
        """Whether the tasks change with the size of the sample."""
        return bool(self.family.variables_used() & {"n", "N"})

    def variables_used(self) -> set[str]:
        """The names on which the data depend."""
        return self.family.variables_used() | names_in(self.sizes) | names_in(self.target) | set(self.arguments)

    def build(self, n: int | None = None, replicate: int = 0, code: Code = NO_CODE) -> Family:
        """One replicate's tasks at one n, which only a `moving` family needs. Each process keeps the latest two."""
        if n is None:
            return self.tasks_at({}, replicate, code)
        family = self.tasks_at({"n": n, "N": n}, replicate, code)
        if self.sizes is not None and "N" in _variables_used(self.family.model_dump_json()):
            family = self.tasks_at({"n": n, "N": self.shape(n, len(family), family.dim).N}, replicate, code)
        return family

    def counts(self, n: int, tasks: int, dim: int) -> Array:
        """Each task's number of points, under `sizes`."""
        return task_sizes(self.sizes, {**self.variables, "n": float(n), "T": float(tasks), "d": float(dim)})

    def shape(self, n: int, tasks: int, dim: int) -> Shape:
        return Shape(n if self.sizes is None else int(self.counts(n, tasks, dim).sum()), tasks, dim)

    def names(self, n: int, shape: Shape) -> dict[str, float]:
        """What a formula may use at one n."""
        return {**self.variables, "n": float(n), "N": float(shape.N), "T": float(shape.T), "d": float(shape.d)}

    def tasks_at(self, size: dict[str, int], replicate: int, code: Code) -> Family:
        """The family, with these values of n and N."""
        spec = self.family.model_dump_json()
        used = _variables_used(spec)
        variables = tuple((name, float(value)) for name, value in {**self.variables, **size}.items() if name in used)
        draw = int(generator(self.seed, replicate, Stream.FAMILY).integers(2**63)) if self.family.redraw else None
        own_code = tuple((path, code[path]) for path in self.family.code_paths() if path in code)
        return _built(spec, self.resolution, variables, draw, own_code)


@lru_cache(maxsize=16)
def _variables_used(spec: str) -> set[str]:
    return _FAMILY.validate_json(spec).variables_used()


@lru_cache(maxsize=2)
def _built(
    spec: str,
    resolution: float,
    variables: tuple[tuple[str, float], ...],
    draw: int | None,
    code: tuple[tuple[str, bytes], ...],
) -> Family:
    find = (lambda path: unpack(dict(code)[path])) if code else None
    return Family(_FAMILY.validate_json(spec), resolution, dict(variables), draw, find)


class Learner(Section):
    """How one learner is fitted and measured. `candidates` are the parameter sets to cross-validate."""

    model_config = ConfigDict(ser_json_inf_nan="constants")  # C = ∞ is not null

    estimator: str
    fit: str
    params: Params
    candidates: list[Params] = Field(default=[])
    folds: int | None = None
    search_tol: float | None = None  # a gap at which the folds' fits may stop
    decomposition: bool = False
    interaction: bool = False
    all_orders: bool = False
    delta: float | None = None
    risks: bool = True
    population: bool = True  # whether its population curve and floor are wanted
    loss: str = "hinge"  # the loss that it minimises or, for an outside learner, the study's
    base: str | None = None  # the built-in learner whose abilities a class named by its path declares
    function: bool = False  # whether `estimator` names a plain function, and not a class
    oracle: bool = False  # whether it is given the truth

    def nested_paths(self) -> list[str]:
        """The dotted paths of the estimators and functions among its parameters."""
        return [path for _, path in targets([self.params, self.candidates])]

    def code_paths(self) -> list[str]:
        """The dotted paths of all that it runs. A built-in learner's name is none."""
        return [path for path in (self.estimator, *self.nested_paths()) if "." in path]


def point_key(point: Mapping[str, Any]) -> str:
    """One combination of axis values, as the store names it."""
    values = {axis: canonical(value) for axis, value in point.items()}
    return json.dumps(json.loads(json.dumps(values)), sort_keys=True)  # keys sort as the text that they become


def changes(old: Any, new: Any, key: str = "", typed: Callable[[str], bool] = lambda key: False) -> Iterator[str]:
    """Each difference between two plain values, in words. At a key that is `typed`, 1 and 1.0 differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys([*old, *new]):
            yield from changes(old.get(name, _NOT_SET), new.get(name, _NOT_SET), f"{key}.{name}".lstrip("."), typed)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from changes(before, after, f"{key}.{index}", typed)
    elif repr(old) != repr(new) and (old != new or typed(key)):
        was, now = ("not set" if each is _NOT_SET else json.dumps(each, ensure_ascii=False)[:80] for each in (old, new))
        yield f"{key} was {was} and is now {now}"
