"""Every config key, with its type and limits."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, StrictBool, TypeAdapter, model_validator

from mtlsim.config.claims import Claim
from mtlsim.config.figures import Figures
from mtlsim.config.sources import SourceSpec
from mtlsim.config.tables import Tables
from mtlsim.config.values import canonical, unnested
from mtlsim.config.variables import Measures, Sizes, Target, Variables
from mtlsim.families.frequencies import FrequencySpec
from mtlsim.formula import NumberOrFormula
from mtlsim.validation import ConfigError, Count, Number, Positive, Section, Seed, Whole, listed, parse, suggest

MAX_SAMPLE = 10**8
MAX_POPULATION = 10**12
MAX_CELLS = 2_000_000
MAX_POINTS = 10_000
# These say how a study runs or is shown, and not what it computes.
NOT_AXES = (
    *("sweep", "learners", "out", "n_jobs", "time_limit", "backend", "report", "dry_run", "accept_edits"),
    *("analysis", "claims", "figures", "tables", "search", "measures", "shard"),
)
SETTING = "setting"  # the axis whose values are the names under `sweep.settings`


def _positive(value: float | str) -> float | str:
    if not isinstance(value, str) and value <= 0:
        raise ValueError(f"must be positive, not {value:g}")
    return value


def _distinct(axis: str, values: list[Any]) -> list[Any]:
    """An axis without repeats. 1 and 1.0 are one point, which keeps the type that it was written with."""
    kept: dict[str, Any] = {}
    for value in values:
        first = kept.setdefault(repr(canonical(value)), value)
        if axis.startswith("learner.") and repr(first) != repr(value):
            raise ConfigError(f"{first} and {value} would be one point in the tables; make them two learners", axis)
    return list(kept.values())


def _axes(axes: Any) -> Any:
    """Each axis as a list without repeats."""
    if not isinstance(axes, dict):
        return {} if axes is None else axes
    for key in axes:
        if key.split(".")[0] in NOT_AXES:
            raise ConfigError("cannot be an axis; use --multirun to vary it", key)
    return {key: _distinct(key, listed(values)) for key, values in axes.items()}


def _setting(values: Any) -> Any:
    for key in values if isinstance(values, dict) else ():
        if str(key).split(".")[0] in (*NOT_AXES, "n"):
            hint = "; give each setting's size by a variable, such as vars.rows" if key in ("n", "sweep.n") else ""
            raise ConfigError(f"is the same for the whole study, so no setting can change it{hint}", str(key))
    return {} if values is None else values


Hyperparameter = Annotated[NumberOrFormula, AfterValidator(_positive)]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
Grid = Annotated[list[Any], BeforeValidator(listed), Field(min_length=1)]
_SHARES: TypeAdapter[list[float]] = TypeAdapter(
    Annotated[list[Annotated[Number, Field(ge=0, le=1)]], Field(min_length=1)]
)


class Sweep(Section):
    """Without `n`, a study has the one nominal size 1, and `has_n` is false. `settings` adds the axis `setting`."""

    n: Annotated[
        list[Count],
        BeforeValidator(listed),
        Field(min_length=1),
        AfterValidator(lambda sizes: sorted(set(sizes))),
    ] = Field(default=[1])
    replicates: Count = 30
    axes: Annotated[dict[str, Grid], BeforeValidator(_axes)] = Field(default={})
    settings: dict[Text, Annotated[dict[str, Any], BeforeValidator(_setting)]] = Field(default={})
    train: StrictBool = True
    precision: Positive | None = None
    until_settled: StrictBool = False
    max_replicates: Count = 1000
    max_n: Count | None = None
    outlook: Annotated[Count, Field(le=MAX_POPULATION)] | None = 10**10

    @model_validator(mode="before")
    @classmethod
    def _settings_as_axis(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {key: value for key, value in data.items() if value is not None or key not in ("n", "settings")}
        settings, axes = data.get("settings"), data.get("axes") or {}
        if settings and isinstance(settings, dict) and isinstance(axes, dict):
            return data | {"axes": {SETTING: list(map(str, settings))} | axes}
        return data

    @model_validator(mode="after")
    def _settings_exist(self) -> Self:
        for name in self.axes.get(SETTING, ()):
            if not isinstance(name, str) or name not in self.settings:
                cause = f"sweep.settings has no '{name}'; {suggest(name, self.settings)}"
                raise ConfigError(cause, f"axes.{SETTING}")
        return self

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        limit = MAX_SAMPLE if self.train else MAX_POPULATION
        if self.max_n and self.max_n > limit:
            raise ConfigError(f"{self.max_n:.3g} is past the limit of {limit:,}", "max_n")
        if self.n[-1] > limit:
            memory = f"; its sample alone needs {self.n[-1] * 24 / 1e9:,.0f} GB of memory or more" if self.train else ""
            raise ConfigError(f"N = {self.n[-1]:.3g} is past the limit of {limit:,}{memory}", "n")
        points = math.prod(map(len, self.axes.values()))
        if points > MAX_POINTS:
            raise ConfigError(f"{points:,} combinations are past the limit of {MAX_POINTS:,}", "axes")
        if (cells := points * len(self.n) * self.replicates) > MAX_CELLS:
            raise ConfigError(f"the study would have {cells:,} cells, past the limit of {MAX_CELLS:,}", "replicates")
        return self

    @property
    def has_n(self) -> bool:
        return "n" in self.model_fields_set

    @property
    def replicate_cap(self) -> int:
        """The most replicates that `precision` may ask for."""
        return min(self.max_replicates, MAX_CELLS // (math.prod(map(len, self.axes.values())) * len(self.n)))


def _name_or_call(names: Any) -> PlainValidator:
    def validate(value: Any) -> Any:
        if isinstance(value, dict) and "_target_" in value:
            return value
        return parse(names, value)

    return PlainValidator(validate)


def _call_as_name(data: Any) -> Any:
    """A kernel's section from a bare name, or from a `_target_` and its arguments, which take the name's place."""
    if isinstance(data, str):
        return {"name": data}
    if not (isinstance(data, dict) and "_target_" in data):
        return data
    call = {key: value for key, value in data.items() if key not in ("name", "constant")}
    return {key: data[key] for key in ("gamma", "constant") if key in data} | {"name": call}


class KernelSection(Section):
    """`name` is that of a built-in kernel, or the `_target_` mapping of any other."""

    name: Annotated[Any, _name_or_call(Literal["rbf", "linear"])]
    gamma: Hyperparameter = 2.0
    constant: Annotated[Number, Field(ge=0)] = 0.0


class TaskKernelSection(Section):
    """The kernel of each task's own part. `gamma` and `constant` are those of `kernel` unless given."""

    name: Annotated[Any, _name_or_call(Literal["rbf", "linear", "constant"])]
    gamma: Hyperparameter | None = None
    constant: Annotated[Number, Field(ge=0)] | None = None


def _shares(given: Any) -> Any:
    if given is None or given == "auto":
        return given
    return parse(_SHARES, listed(given))


class Tuning(Section):
    folds: Annotated[Whole, Field(ge=2, le=1000)] | None
    scales: Annotated[list[Positive], BeforeValidator(listed), Field(min_length=1)]
    shares: Annotated[Any, PlainValidator(_shares)] = "auto"


class Integration(Section):
    resolution: Annotated[Number, Field(ge=0.25, le=64)]


class Analysis(Section):
    window: Annotated[list[Count], Field(min_length=2, max_length=2), AfterValidator(sorted)] | None = None
    epsilon: Annotated[Number, Field(ge=0, lt=0.25)] = 0.1
    baseline: Text = "single"
    quantity: Text | None = None


class Backend(Section):
    name: Literal["local", "dask"]
    address: str | None = None
    fork: StrictBool = True

    @model_validator(mode="after")
    def _address_needs_dask(self) -> Self:
        if self.address and self.name != "dask":
            raise ConfigError("needs backend=dask", "address")
        return self


class LearnerSection(Section):
    estimator: str
    label: Text | None = None
    fit: Literal["per_task", "pooled", "with_task", "target_only"] | None = None
    params: dict[str, Any] = Field(default={})
    tune: dict[str, Grid] = Field(default={})
    all_orders: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _from_target(cls, data: Any) -> Any:
        return unnested(data, cls.model_fields)


def _workers(count: int) -> int:
    if count == 0:
        raise ValueError("must be a number of workers, or -1 for every core, not 0")
    return count


def _part_exists(shard: list[int]) -> list[int]:
    part, parts = shard
    if not 0 <= part < parts:
        raise ValueError(f"is [part, parts], with parts counted from 0, so {part} cannot be one of {parts}")
    return shard


Shard = Annotated[list[Whole], Field(min_length=2, max_length=2), AfterValidator(_part_exists)]


class StudyConfig(Section):
    family: SourceSpec
    frequencies: FrequencySpec
    vars: Variables = Field(default={})
    sizes: Sizes = None
    target: Target = None
    measures: Measures = Field(default={})
    sweep: Sweep
    backend: Backend
    loss: Literal["hinge", "logistic", "squared"] | None = None  # None leaves it to the outcome
    kernel: Annotated[KernelSection, BeforeValidator(_call_as_name)]
    task_kernel: Annotated[TaskKernelSection | None, BeforeValidator(_call_as_name)] = None
    lambda1: Hyperparameter
    lambda2: Hyperparameter
    coupling: Literal["eq5", "eq7"]
    graph: list[list[Number]] | None
    solver: Literal["auto", "lowrank", "dual", "cvxopt"]
    tol: Annotated[Positive, Field(lt=1)]
    tuning: Tuning
    learners: Annotated[
        list[Text],
        BeforeValidator(listed),
        Field(min_length=1),
        AfterValidator(lambda names: [*dict.fromkeys(names)]),
    ]
    learner: dict[str, Any]
    risks: StrictBool = True
    population: StrictBool = True
    decomposition: StrictBool
    interaction: StrictBool
    delta: Annotated[Positive, Field(lt=1)]
    integration: Integration
    analysis: Analysis
    claims: Annotated[dict[Text, Claim | None], BeforeValidator(lambda claims: claims or {})]
    figures: Figures = Field(default={})
    tables: Tables = Field(default={})
    search: dict[str, Any] | None = None  # `mtlsim search` checks it
    seed: Seed
    n_jobs: Annotated[Whole, AfterValidator(_workers)]
    time_limit: Positive | None = None
    shard: Shard | None = None
    out: Annotated[Text, Field(min_length=1)] | None
    report: StrictBool
    dry_run: StrictBool
    accept_edits: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _learner_is_not_a_choice(cls, data: Any) -> Any:
        if isinstance(name := data.get("learner"), str | list):
            raise ConfigError(f"holds definitions; to choose learners, write learners={listed(name)}", "learner")
        return data
