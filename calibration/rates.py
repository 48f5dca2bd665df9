"""How often verdicts on claimed rates are right, wrong or open, with fixed replicates and under until_settled."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import binom

from calibration.curves import BEYOND_THE_GRID, FRESH_KINDS, POWER_KINDS, TUNING_KINDS, Kind, Known, as_runs
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.precision import doubled, next_size, next_step
from mtlsim.analysis.verdicts import FAILURES, Judgement
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis, Sweep

FIRST, CAP = 30, Sweep(n=[1]).max_replicates
FIXED = (FIRST, 120, CAP)
REACH = 64  # sweep.max_n, over the grid's largest size


def outcome(verdict: str, true: bool) -> str:
    """right, wrong or open."""
    return "open" if verdict == "inconclusive" else "right" if (verdict in FAILURES) != true else "wrong"


def one_study(known: Known, rng: np.random.Generator) -> dict[str, str | int]:
    """The outcome with each fixed number of replicates, until settled, and until settled with sweep.max_n."""
    sizes = [*known.sizes]
    while size := next_size(sizes, REACH * known.sizes[-1]):
        sizes.append(size)
    values, claim = known.statistic(rng, CAP, np.array(sizes)), Claim(quantity="risk", rate=known.rate, **known.keys)
    judgements: dict[tuple[int, int], Judgement] = {}

    def judge(replicates: int, count: int) -> Judgement:
        if (replicates, count) not in judgements:
            runs = as_runs(values[:replicates, :count], sizes=np.array(sizes[:count]))
            test = ClaimSet(Analysis()).prepare(claim, runs)
            assert test is not None
            judgements[replicates, count] = test.judgement
        return judgements[replicates, count]

    found: dict[str, str | int] = {
        str(each): outcome(judge(each, len(known.sizes)).verdict, known.true) for each in FIXED
    }
    for name, most in (("settled", len(known.sizes)), ("extended", len(sizes))):
        replicates, count = FIRST, len(known.sizes)
        while step := next_step(judge(replicates, count), replicates, CAP, count < most):
            replicates, count = (doubled(replicates, CAP), count) if step == "replicates" else (replicates, count + 1)
        found |= {name: outcome(judge(replicates, count).verdict, known.true), f"{name} replicates": replicates}
    return found


def outcomes(kind: Kind, studies: int, seed: int = 0) -> pd.DataFrame:
    """A row for each study."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame([one_study(kind(rng), rng) for _ in range(studies)])


def main(studies: int, seed: int, workers: int) -> bool:
    """Print the table, and return whether every target was met, as far as this many studies can tell."""
    kinds, met = POWER_KINDS | TUNING_KINDS | FRESH_KINDS | BEYOND_THE_GRID, True
    fixed = " | ".join(f"{each:,} replicates" for each in FIXED)
    print(f"\n| Right / wrong, in % | {fixed} | Until settled | its median replicates | With `max_n` |")
    print("|---" * (len(FIXED) + 4) + "|")
    jobs = (delayed(outcomes)(kind, studies, seed + k) for k, kind in enumerate(kinds.values()))
    for name, table in zip(kinds, Parallel(workers, return_as="generator")(jobs), strict=True):
        verdicts = table[[*map(str, FIXED), "settled", "extended"]]
        right, wrong = ((verdicts == each).mean() for each in ("right", "wrong"))
        missed = name not in BEYOND_THE_GRID and wrong.max() * studies > binom.ppf(0.95, studies, 0.05)
        missed |= name in POWER_KINDS and right["settled"] * studies < binom.ppf(0.05, studies, 0.85)
        cells = [f"{100 * right[key]:.0f} / {100 * wrong[key]:.1f}" for key in verdicts]
        cells.insert(-1, f"{table['settled replicates'].quantile(0.5, interpolation='higher'):,}")
        print(f"| {name}{' (missed)' if missed else ''} | {' | '.join(cells)} |", flush=True)
        met &= not missed
    return met
