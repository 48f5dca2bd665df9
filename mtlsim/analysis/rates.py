"""The tables of rates along n: one row for each curve, its local slopes, and how both depend on the window."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.claim_tests import ALONG_N, FINDING_COLUMNS, ClaimSet, ClaimTest
from mtlsim.analysis.curves import Curve, slope_weights
from mtlsim.analysis.evidence import ABSENT
from mtlsim.analysis.floors import decay_models
from mtlsim.analysis.rule import SLOPE_RANGE, top_range
from mtlsim.analysis.verdicts import Judgement, describe
from mtlsim.config.claims import Claim, built_in_claims

SLOPE = ["slope", "low", "high"]
RATE_COLUMNS = [
    *SLOPE,
    *("claim", "verdict", "claimed_slope", "epsilon", "n_from", "n_to", "points", "replicates"),
    *("log_power", "log_power_low", "log_power_high", "floor", "floor_slope"),
    *("holdout_power", "holdout_log", "holdout_floor", "best_model", "slope_min", "slope_max", "stable", "reason"),
    *FINDING_COLUMNS,
]
UNCLAIMED, UNJUDGED = "unclaimed", "unjudged"
# A verdict takes milliseconds. A study has this many on single tasks, and a few for any learner and point.
MAX_JUDGED_TASKS, MIN_JUDGED_TASKS = 400, 10


def rate_tests(runs: pd.DataFrame, claim_set: ClaimSet) -> Iterator[tuple[dict[str, Any], str | None, ClaimTest]]:
    """Each curve of rates.csv: the columns that name it, the name of its claim if it has one, and its test."""
    keys, measured = [*claim_set.variables.axes, "learner"], set(runs.columns[runs.notna().any()])
    for values, group in runs.groupby(keys, sort=False):
        for quantity, name in _quantities(claim_set, values[-1]).items():
            claim = claim_set.claims[name] if name else Claim(quantity=quantity)
            if quantity in measured and (test := claim_set.prepare(claim, group)):
                yield dict(zip(keys, values, strict=True)) | {"quantity": quantity}, name, test


def rate_tables(runs: pd.DataFrame, claim_set: ClaimSet, claims: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """rates, windows and local_slopes. `claims` has the verdicts, which may rest on other directions than n."""
    keys = [*claim_set.variables.axes, "learner"]
    judged = claims[claims["along"] == "n"].to_dict("records")
    verdicts = {tuple(row[key] for key in (*keys, "claim")): row for row in judged}
    rates, windows, local = [], [], []
    for row, name, test in rate_tests(runs, claim_set) if claim_set.has_n else ():
        claim, curve = claim_set.claims[name] if name else None, test.evidence.curve
        rates.append(row | _rate(test, claim_set, claim))
        if verdict := verdicts.get((*(row[key] for key in keys), name)):
            rates[-1] |= {column: verdict[column] for column in ("verdict", "reason", "remedy")}
        for start in test.starts:
            found = test.trial(start).verdict if claim else UNCLAIMED
            windows.append(row | _slope(curve, slice(start, test.window.stop)) | {"verdict": found})
        local += [row | _slope(curve, slice(k, k + 2)) for k in range(len(curve.sizes) - 1)]
    names = [*keys, "quantity"]
    return {
        "rates": pd.DataFrame(rates, columns=[*names, *RATE_COLUMNS]),
        "windows": pd.DataFrame(windows, columns=[*names, "n_from", "n_to", *SLOPE, "verdict"]),
        "local_slopes": pd.DataFrame(local, columns=[*names, "n_from", "n_to", *SLOPE]),
    }


def task_rates(tasks: pd.DataFrame, runs: pd.DataFrame, claim_set: ClaimSet) -> pd.DataFrame:
    """The claims that are made of each task, along n. With very many tasks, only the worst ones get a verdict."""
    keys, named = [*claim_set.variables.axes, "learner"], ["task_name"] if "task_name" in tasks else []
    rows: list[dict[str, Any]] = []
    # A row that failed has no tasks of its own, and counts as a missing value of each.
    cell = [*keys, "n", "replicate"]
    every = runs[[*cell, "status"]].merge(tasks[[*keys, "task"]].drop_duplicates(), on=keys)
    tasks = every.merge(tasks, on=[*cell, "task"], how="left", indicator=True)
    tasks = tasks[(tasks["_merge"] == "both") | tasks["status"].isin(["failed", ABSENT])]
    groups = tasks.groupby(keys, sort=False) if tasks["n"].nunique() > 1 else []
    for values, group in groups:
        names = group.dropna(subset=named).drop_duplicates("task").set_index("task")[named].to_dict("index")
        for _, claim in claim_set.made_for(values[-1]):
            if claim.each_task in tasks:
                judged = max(MAX_JUDGED_TASKS // len(groups), MIN_JUDGED_TASKS)
                for task, rate in _rates_by_task(group, claim_set, claim, judged).items():
                    rows.append(dict(zip(keys, values, strict=True)) | {"task": task} | names[task] | rate)
    return pd.DataFrame(rows, columns=[*keys, "task", *RATE_COLUMNS, *named])


def _rates_by_task(rows: pd.DataFrame, claim_set: ClaimSet, claim: Claim, judged: int) -> dict[Any, dict[str, Any]]:
    """Each task's slope, and a verdict for this many: those with the largest mean at the largest n."""
    means = rows[claim.each_task].astype(float).abs().groupby([rows["task"], rows["n"]]).mean().unstack()
    means = means.dropna(how="all").dropna(how="all", axis="columns")
    if means.empty:
        return {}
    window = means.iloc[:, top_range(means.columns.to_numpy(float), SLOPE_RANGE)]
    slopes = np.log(window.where(window > 0).to_numpy()) @ slope_weights(np.log(window.columns.to_numpy(float)))
    shared = {"claim": str(claim), "verdict": UNJUDGED, "n_from": window.columns[0], "n_to": window.columns[-1]}
    rates = {task: shared | {"slope": slope} for task, slope in zip(means.index, slopes, strict=True)}
    worst = means.iloc[:, -1].sort_values(ascending=False, kind="stable").index[:judged]
    for task, own in rows[rows["task"].isin(worst)].groupby("task"):
        if test := claim_set.prepare(claim, own, column=claim.each_task):
            rates[task] = _rate(test, claim_set, claim)
    return rates


def _quantities(claim_set: ClaimSet, learner: str) -> dict[str, str | None]:
    """Each quantity that gets a row, with the name of its built-in claim, or else of the first claim on its mean."""
    leading: dict[str, str | None] = {}
    for name, claim in sorted(claim_set.made_for(learner), key=lambda item: not claim_set.is_built_in(item[0])):
        along_n = claim_set.variables.directions(claim)[:1] == [ALONG_N]
        if along_n and claim.level is None and not (claim.quantile or claim.worst_over or claim.bias):
            leading.setdefault(claim.quantity, name)
    unclaimed = [name for name, quantity in claim_set.quantities.items() if quantity.slopes]
    unclaimed += [claim.quantity for claim in built_in_claims().values()]
    if claim_set.options.quantity:
        unclaimed.append(claim_set.options.quantity)
    return leading | {name: None for name in unclaimed if name not in leading}


def _rate(test: ClaimTest, claim_set: ClaimSet, claim: Claim | None) -> dict[str, Any]:
    evidence, window = test.evidence, test.window
    curve, power = evidence.curve, evidence.curve.log_power(window)
    slopes = [curve.slope(slice(start, window.stop)).estimate for start in test.nearby_starts()]
    rate = test.row() | _slope(curve, window) | decay_models(curve, window)
    rate |= {"claim": str(claim), "epsilon": test.epsilon}
    rate |= {"slope_min": np.fmin.reduce(slopes), "slope_max": np.fmax.reduce(slopes)}
    rate |= {"log_power": power.estimate, "log_power_low": power.low, "log_power_high": power.high}
    if claim is None:
        rate |= {"claim": "none", "stable": True}
    return rate | claim_set.verdict_columns(
        test.judgement if claim else Judgement(UNCLAIMED, describe(evidence, window)), [test]
    )


def _slope(curve: Curve, window: slice) -> dict[str, float]:
    sizes, slope = curve.sizes[window], curve.slope(window)
    span = {"n_from": int(sizes[0]), "n_to": int(sizes[-1])} if len(sizes) else {"n_from": np.nan, "n_to": np.nan}
    return span | {"slope": slope.estimate, "low": slope.low, "high": slope.high}
