"""Claims about how a quantity behaves as N, or another axis, grows. The built-in ones are in conf/claims/."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from mtlsim.config.files import BUILT_IN
from mtlsim.config.values import parse_yaml
from mtlsim.formula import NumberOrFormula, formula
from mtlsim.validation import ConfigError, Number, Positive, Section, listed, parse

Names = Annotated[list[Annotated[str, BeforeValidator(str)]], BeforeValidator(listed), Field(min_length=1)]


class Claim(Section):
    """What is claimed of one quantity. docs/claims.md describes each key."""

    quantity: str
    rate: NumberOrFormula | None = None
    bound: Literal["upper", "lower", "exact"] = "upper"
    along: Annotated[str, AfterValidator(lambda name: "n" if name in ("N", "sweep.n") else name)] | None = None
    worst_over: Names | None = None
    quantile: Annotated[Positive, Field(lt=1)] | None = None
    window: Annotated[list[Positive], Field(min_length=2, max_length=2), AfterValidator(sorted)] | None = None
    learners: Names | None = None
    estimators: Names | None = None
    losses: Names | None = None
    fallback: StrictBool = False
    source: Annotated[str, BeforeValidator(str)] = ""
    stated: str | None = None
    cite: str | None = None
    assumes: str | None = None
    each_task: str | None = None
    bias: StrictBool = False
    level: Number | None = None
    tolerance: Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _level_is_exact(cls, data: Any) -> Any:
        return {"bound": "exact"} | data if isinstance(data, dict) and data.get("level") is not None else data

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.bias and self.quantile:
            raise ConfigError("a bias is a mean, so it has no quantile", "quantile")
        if self.level is None:
            if self.tolerance is not None:
                raise ConfigError("is for a claim of a level; that of a rate is analysis.epsilon", "tolerance")
            if self.rate is None and self.bound != "upper":
                raise ConfigError(f"a claim with bound: {self.bound} needs a rate or a level", "rate")
            return self
        for key in ("rate", "along", "quantile", "each_task", "bias"):
            if getattr(self, key) not in (None, False):
                raise ConfigError("is for a claim of a rate, and this claim has a level", key)
        if self.tolerance is None and not 0 < self.level < 1:
            raise ConfigError("is required, unless the level is a share between 0 and 1", "tolerance")
        return self

    @property
    def level_tolerance(self) -> float:
        """By how much a mean may miss the level. For a share, the default is a fifth of its distance from 0 or 1."""
        level = self.level or 0
        return self.tolerance or round(min(level, 1 - level) / 5, 12)

    @property
    def rate_text(self) -> str:
        """The rate or the level, for a reader."""
        if self.level is not None:
            return self.stated or f"{self.level:g}"
        return self.stated or (f"{self.rate:g}" if isinstance(self.rate, float) else self.rate) or "vanishes"

    @property
    def variables(self) -> set[str]:
        """The names that the rate uses."""
        return formula(self.rate).names if isinstance(self.rate, str) else set()

    def covers(self, learner: str, estimator: str, loss: str) -> bool:
        """Whether it is made for the learner with this name, estimator and loss, leaving `fallback` aside."""
        choices = ((learner, self.learners), (estimator, self.estimators), (loss, self.losses))
        return all(allowed is None or value in allowed for value, allowed in choices)

    def __str__(self) -> str:
        relation = {"upper": "", "lower": "at least ", "exact": "exactly "}[self.bound]
        return f"{self.source}: {relation}{self.rate_text}".removeprefix(": ")


@cache
def built_in_claims() -> dict[str, Claim]:
    """By name, in the order of their files."""
    claims: dict[str, Claim] = {}
    for path in sorted((BUILT_IN / "claims").glob("*.yaml")):
        claims |= parse(dict[str, Claim], parse_yaml(path.read_text(encoding="utf-8")))
    return claims


def all_claims(own: Mapping[str, Claim | None], target: bool = False) -> dict[str, Claim]:
    """A study's own claims, and then the built-in ones. An own claim replaces one of its name, and None drops it."""
    named = {name: each.model_copy(update={"source": each.source or name}) for name, each in own.items() if each}
    built_in = {name: each for name, each in built_in_claims().items() if name not in own}
    return named | (_on_the_target(built_in) if target else built_in)


def _on_the_target(claims: dict[str, Claim]) -> dict[str, Claim]:
    """With a target, only its risk matters. Other tasks may keep a fixed sample, so theirs need not vanish."""
    moved = {}
    for name, claim in claims.items():
        if claim.quantity == "excess_risk":
            moved[name] = claim.model_copy(update={"quantity": "target_excess_risk", "each_task": "excess_risk"})
        elif claim.quantity != "worst_task_excess_risk":
            moved[name] = claim
    return moved


def axis_variables(values: Mapping[str, Any]) -> dict[str, float]:
    """The values of the numeric axes, each under the last part of its key, unless two keys end alike."""
    short = {axis: axis.rpartition(".")[2] for axis in values}
    counts = Counter(short.values())
    numeric = {axis: value for axis, value in values.items() if type(value) in (int, float)}
    return {short[axis]: float(value) for axis, value in numeric.items() if counts[short[axis]] == 1}


def find_axis(name: str | None, axes: Sequence[str]) -> str | None:
    """The key of the axis with this name, which may be the last parts of that key. No name means n."""
    if name is None or name == "n":
        return "n"
    if name in axes:
        return name
    matches = [axis for axis in axes if axis.endswith(f".{name}")]
    return matches[0] if len(matches) == 1 else None


@dataclass(frozen=True)
class Direction:
    """A way through a study's grid, along which a slope is fitted."""

    keys: tuple[str, ...] = ("n",)  # the columns that grow: one, or several on a diagonal
    variable: str = "n"  # the slope is fitted against this variable, or this axis


@dataclass(frozen=True)
class Grid:
    """The variables that a rate may use, in each cell. The keys of `cells` hold the axes' values, and then n."""

    axes: Sequence[str] = ()
    cells: Mapping[tuple[Any, ...], Mapping[str, float]] = field(default_factory=dict)

    def at(self, row: Mapping[str, Any]) -> dict[str, float]:
        """The variables' values for a row of a table."""
        n = row["n"]
        return {"n": n, "N": n, **self.cells.get((*(row[axis] for axis in self.axes), n), {})}

    @cached_property
    def changes(self) -> dict[str, set[str]]:
        """For each axis and for n, the variables that change when it alone does."""
        found: dict[str, set[str]] = {}
        for place, key in enumerate([*self.axes, "n"]):
            found[key] = set()
            first_of_line: dict[tuple[Any, ...], Mapping[str, float]] = {}
            for cell, variables in self.cells.items():
                first = first_of_line.setdefault(cell[:place] + cell[place + 1 :], variables)
                found[key].update(name for name, value in variables.items() if first.get(name, value) != value)
        return found

    @cached_property
    def numeric_axes(self) -> list[str]:
        """The axes whose values are all numbers."""
        return [axis for k, axis in enumerate(self.axes) if all(type(cell[k]) in (int, float) for cell in self.cells)]

    @cached_property
    def sizes_by_axis(self) -> dict[str, str]:
        """For each axis whose values are those of T or of d, that name."""
        return {
            axis: size
            for place, axis in enumerate(self.axes)
            for size in ("T", "d")
            if size in self.changes[axis] and all(cell[place] == known[size] for cell, known in self.cells.items())
        }

    def direction(self, along: str) -> Direction | None:
        """The direction that a claim names: an axis, n, or the first of those that changes a variable such as T."""
        if axis := find_axis(along, self.axes):
            return Direction((axis,), axis)
        keys = [key for key in (*self.numeric_axes, "n") if along in self.changes[key]]
        return Direction((keys[0],), along) if keys else None

    def directions(self, claim: Claim) -> list[Direction]:
        """The directions along which a claim is judged, without their diagonals."""
        if claim.along:
            direction = self.direction(claim.along)
            return [direction] if direction else []
        found = []
        # N grows with n already. A variable in an exponent picks one theorem of a family, each with its own constant.
        swept = claim.variables - {"n", "N"}
        if swept:
            swept -= formula(claim.rate).exponent_names
            for axis in self.numeric_axes:
                if names := swept & self.changes[axis]:
                    sizes = sorted(names & {"T", "d"})
                    found.append(Direction((axis,), sizes[0] if sizes else axis))
        return found if found and not self.changes["n"] else [Direction(), *found]
