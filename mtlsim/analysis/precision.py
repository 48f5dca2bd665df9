"""How many replicates a study needs, under `sweep.precision` and `sweep.until_settled`."""

import math
import warnings

import pandas as pd

from mtlsim.analysis.claims import ClaimTables
from mtlsim.analysis.rates import rate_tables
from mtlsim.analysis.results import Results
from mtlsim.config.schema import Sweep

# Stopping as soon as an interval looks narrow favours samples whose spread is small by chance. Looking first at this
# many replicates, and then seldom, keeps the intervals' coverage.
FIRST_LOOK = 20
MIN_GROWTH = 1.5
MAX_GROWTH = 4


def next_request(results: Results, sweep: Sweep) -> dict[tuple[str, str, int], int]:
    """The replicates to have next, for each point, learner and n that needs more. Empty when the study is done."""
    more = more_replicates(results, sweep.model_copy(update={"replicates": max(results.wanted.values())}))
    return dict.fromkeys(results.wanted, more) if more else {}


def more_replicates(results: Results, sweep: Sweep) -> int | None:
    """How many replicates to have next, or None to stop. Warns if it is `sweep.max_replicates` that stops the study.

    Only the rows that `sweep` asks for count, so that a study takes the same steps whether or not it was interrupted.
    """
    if sweep.precision is None and not sweep.until_settled:
        return None
    runs, claim_set = results.requested_runs, results.claim_set
    claims = ClaimTables(runs, claim_set).claims
    wanted, shortfalls = sweep.replicates, []
    if sweep.precision is not None:
        slopes = [rate_tables(runs, claim_set, claims)["rates"], claims]
        # A quantity that is zero has no slope to narrow.
        widths = [(table["high"] - table["low"])[table["verdict"] != "zero"].dropna() for table in slopes]
        width = float(max((each.max() for each in widths if len(each)), default=0))
        wanted = next_replicates(sweep.replicates, width, sweep.precision, sweep.replicate_cap)
        if width > sweep.precision:
            shortfalls.append(
                f"sweep.precision={sweep.precision:g} was not reached: with {sweep.replicates:,} replicates, the "
                f"widest interval of a slope is {width:.3g} wide"
            )
    if sweep.until_settled and (waiting := waiting_for_replicates(claims)):
        wanted = max(wanted, doubled(sweep.replicates, sweep.replicate_cap))
        shortfalls.append(f"sweep.until_settled left {', '.join(waiting)} open, with {sweep.replicates:,} replicates")
    if wanted > sweep.replicates:
        return wanted
    for shortfall in shortfalls:
        warnings.warn(f"{shortfall}; raise sweep.max_replicates", stacklevel=2)
    return None


def waiting_for_replicates(claims: pd.DataFrame) -> list[str]:
    """The names of the study's own claims that are open somewhere for want of replicates."""
    return list(claims.loc[claims["asked"].astype(bool) & (claims["remedy"] == "replicates"), "claim"].unique())


def doubled(replicates: int, cap: int) -> int:
    """How many replicates to have at the next look, while a claim is open."""
    return min(max(2 * replicates, FIRST_LOOK), cap)


def next_replicates(replicates: int, width: float, precision: float, cap: int) -> int:
    """How many replicates to have at the next look, given the widest interval. The same number means stop."""
    if replicates < FIRST_LOOK:
        wanted = FIRST_LOOK
    elif width <= precision:
        wanted = replicates
    else:
        growth = 1.1 * (width / precision) ** 2  # a little more than 1/√R needs, so that the next look is the last
        wanted = math.ceil(replicates * min(max(growth, MIN_GROWTH), MAX_GROWTH))
    return max(replicates, min(wanted, cap))
