"""Claims about how a quantity decays. The built-in ones are the files in conf/claims/."""

import math
from functools import cache

from mtlsim.config.files import BUILT_IN, parse_yaml
from mtlsim.formula import evaluate
from mtlsim.validation import Section, parse


class Claim(Section):
    """Without a `rate`, the claim is only that the quantity vanishes."""

    quantity: str
    rate: str | None = None
    source: str = ""
    stated: str | None = None  # the rate as its source prints it
    each_task: str | None = None  # a column of tasks.csv, of which the same is claimed for each task

    @property
    def slope(self) -> float | None:
        if self.rate is None:
            return None
        return math.log2(evaluate(self.rate, {"N": 2.0**16})) / 16

    def __str__(self) -> str:
        return f"{self.source}: {self.stated or self.rate or 'vanishes'}"


@cache
def built_in_claims() -> dict[str, Claim]:
    """By name, in the order of their files."""
    claims: dict[str, Claim] = {}
    for path in sorted((BUILT_IN / "claims").glob("*.yaml")):
        claims |= parse(dict[str, Claim], parse_yaml(path.read_text(encoding="utf-8")))
    return claims
