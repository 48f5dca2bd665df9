"""How often verdicts on claimed levels are wrong, where the truth is at the very edge of the tolerance."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import binom

from calibration.rates import CAP, FIRST, outcome
from mtlsim.analysis.levels import LevelTest
from mtlsim.analysis.precision import doubled
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim

COVERS = Claim(quantity="value", level=0.95, bound="lower", tolerance=0.01)
SIZE = Claim(quantity="value", level=0.05, bound="upper", tolerance=0.01)
AT_MOST_ONE = Claim(quantity="value", level=1, bound="upper", tolerance=0.1)
Draw = Callable[[np.random.Generator], Array]
CASES: dict[str, tuple[Claim, Draw, bool]] = {
    "coverage 0.94, claimed 0.95 − 0.01": (COVERS, lambda rng: rng.random(CAP) < 0.94, True),
    "coverage 0.939": (COVERS, lambda rng: rng.random(CAP) < 0.939, False),
    "coverage 0.90": (COVERS, lambda rng: rng.random(CAP) < 0.9, False),
    "coverage 0.97": (COVERS, lambda rng: rng.random(CAP) < 0.97, True),
    "coverage 0.939 of ten dependent components": (
        COVERS,
        lambda rng: rng.binomial(10, rng.beta(0.939 * 4, 0.061 * 4, CAP)) / 10,
        False,
    ),
    "size 0.061, claimed 0.05 + 0.01": (SIZE, lambda rng: rng.random(CAP) < 0.061, False),
    "a χ² mean of 1.101, claimed 1 + 0.1": (AT_MOST_ONE, lambda rng: 1.101 * rng.chisquare(1, CAP), False),
    "a χ² mean of 1.099": (AT_MOST_ONE, lambda rng: 1.099 * rng.chisquare(1, CAP), True),
}


def one_study(claim: Claim, values: Array) -> tuple[str, str]:
    """The verdict at the first look, and under until_settled."""
    rows, replicates, verdicts = pd.DataFrame({"value": values}), FIRST, []
    while True:
        verdicts.append(LevelTest(claim, [({"n": 1}, "", rows[:replicates])]).judgement.verdict)
        if verdicts[-1] != "inconclusive" or replicates == CAP:
            return verdicts[0], verdicts[-1]
        replicates = doubled(replicates, CAP)


def outcomes(name: str, studies: int, seed: int = 0) -> Array:
    """A row for each study, with its two outcomes."""
    (claim, draw, true), rng = CASES[name], np.random.default_rng(seed)
    return np.array([[outcome(each, true) for each in one_study(claim, draw(rng))] for _ in range(studies)])


def main(studies: int, seed: int) -> bool:
    """Print the table, and return whether every target was met."""
    met = True
    print(f"\n| Right / wrong, in % | {FIRST} replicates | Until settled |\n|---|---|---|")
    for name in CASES:
        found = outcomes(name, studies, seed)
        right, wrong = ((found == each).mean(axis=0) for each in ("right", "wrong"))
        missed = wrong.max() * studies > binom.ppf(0.95, studies, 0.05)
        cells = [f"{100 * good:.0f} / {100 * bad:.1f}" for good, bad in zip(right, wrong, strict=True)]
        print(f"| {name}{' (missed)' if missed else ''} | {' | '.join(cells)} |", flush=True)
        met &= not missed
    return met
