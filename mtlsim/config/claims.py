"""Claims about how a quantity behaves as N, or another axis, grows. The built-in ones are in conf/claims/."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from mtlsim.config.files import BUILT_IN
from mtlsim.config.values import parse_yaml
from mtlsim.formula import NumberOrFormula
from mtlsim.validation import ConfigError, Positive, Section, listed, parse

Names = Annotated[list[Annotated[str, BeforeValidator(str)]], BeforeValidator(listed), Field(min_length=1)]


class Claim(Section):
    """What is claimed of one quantity.

    Parameters
    ----------
    quantity : str
        A column of runs.csv.
    rate : str or float, optional
        A formula in the study's variables. Without one, the claim is that the quantity vanishes.
    bound : {"upper", "lower", "exact"}
        Which way the rate bounds the quantity, up to a constant.
    along : str
        "n", or the key of a numeric axis.
    window : list of two floats, optional
        The first and last value of `along` that count.
    learners, estimators : list of str, optional
        It is made only for the learners of these names, or for those with these estimators.
    fallback : bool
        It is made only for learners that no other built-in claim on the quantity covers.
    source, stated : str, optional
        Where it comes from, and its rate as printed there.
    cite : str, optional
        The paper that `source` is in, for the report.
    each_task : str, optional
        A column of tasks.csv, of which the same is claimed for each task.
    """

    quantity: str
    rate: NumberOrFormula | None = None
    bound: Literal["upper", "lower", "exact"] = "upper"
    along: Annotated[str, AfterValidator(lambda name: "n" if name in ("N", "sweep.n") else name)] = "n"
    window: Annotated[list[Positive], Field(min_length=2, max_length=2), AfterValidator(sorted)] | None = None
    learners: Names | None = None
    estimators: Names | None = None
    fallback: StrictBool = False
    source: Annotated[str, BeforeValidator(str)] = ""
    stated: str | None = None
    cite: str | None = None
    each_task: str | None = None

    @model_validator(mode="after")
    def _bound_needs_rate(self) -> Self:
        if self.rate is None and self.bound != "upper":
            raise ConfigError(f"a claim with bound: {self.bound} needs a rate", "rate")
        return self

    @property
    def rate_text(self) -> str:
        """The rate for a reader."""
        return self.stated or (f"{self.rate:g}" if isinstance(self.rate, float) else self.rate) or "vanishes"

    def covers(self, learner: str, estimator: str) -> bool:
        """Whether it is made for the learner with this name and estimator, leaving `fallback` aside."""
        return learner in (self.learners or [learner]) and estimator in (self.estimators or [estimator])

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


def all_claims(own: Mapping[str, Claim | None]) -> dict[str, Claim]:
    """A study's own claims, and then the built-in ones.

    Parameters
    ----------
    own : mapping
        The study's `claims`. An entry replaces the built-in claim of its name, and None drops it.
    """
    named = {name: each.model_copy(update={"source": each.source or name}) for name, each in own.items() if each}
    return named | {name: each for name, each in built_in_claims().items() if name not in own}


def axis_variables(values: Mapping[str, Any]) -> dict[str, float]:
    """The numeric axes under the last part of their keys, unless two end alike.

    Parameters
    ----------
    values : mapping
        The value of each axis, by its dotted key.
    """
    short = {axis: axis.rpartition(".")[2] for axis in values}
    counts = Counter(short.values())
    numeric = {axis: value for axis, value in values.items() if type(value) in (int, float)}
    return {short[axis]: float(value) for axis, value in numeric.items() if counts[short[axis]] == 1}


def find_axis(along: str, axes: list[str]) -> str | None:
    """The axis that a claim runs along, which may be named by the last parts of its key.

    Parameters
    ----------
    along : str
        As the claim gives it.
    axes : list of str
        The study's axes.
    """
    if along == "n" or along in axes:
        return along
    matches = [axis for axis in axes if axis.endswith(f".{along}")]
    return matches[0] if len(matches) == 1 else None
