"""Paired differences between learners. Learners share each sample, so pairing removes most of the noise."""

import itertools

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import t_quantile
from mtlsim.analysis.tables import learner_rank

NEGLIGIBLE = 1e-9  # two solvers of one problem differ by this much
COLUMNS = ["difference", "se", "low", "high", "replicates", "effect"]


def paired_differences(
    table: pd.DataFrame, axes: list[str], within: list[str], baseline: str, quantity: str
) -> pd.DataFrame:
    """learner − baseline for each pair of learners, with a 95% t interval. Negative means that the learner wins.

    The named baseline comes second in all of its pairs.
    """
    keys = [*axes, *within]
    measured = table.dropna(subset=quantity)
    risks = {name: group.set_index([*keys, "replicate"])[quantity] for name, group in measured.groupby("learner")}
    names = sorted(risks, key=lambda name: (name == baseline, learner_rank(name)))
    parts = []
    for first, second in itertools.combinations(names, 2):
        difference = (risks[first] - risks[second].reindex(risks[first].index)).dropna()
        part = difference.groupby(keys, sort=False).agg(difference="mean", se="sem", replicates="count")
        half = t_quantile(part["replicates"].to_numpy()) * part["se"]
        part = part.assign(
            low=part["difference"] - half, high=part["difference"] + half, learner=first, baseline=second
        )
        effect = np.select([part["high"] < -NEGLIGIBLE, part["low"] > NEGLIGIBLE], ["helps", "hurts"], "unclear")
        parts.append(part.assign(effect=effect).reset_index())
    columns = [*axes, "learner", "baseline", *within, *COLUMNS]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def crossovers(differences: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """For each pair, the N from which the learner no longer helps measurably, and from which it always hurts."""
    keys, rows = [*axes, "learner", "baseline"], []
    for key, group in differences.groupby(keys, sort=False):
        sizes, effects = group["n"].tolist(), group["effect"].tolist()
        helped = [k for k, effect in enumerate(effects) if effect == "helps"]
        unhurt = [k for k, effect in enumerate(effects) if effect != "hurts"]
        beyond = [*sizes, None]
        helps_until = sizes[helped[-1]] if helped else None
        rows.append((*key, helps_until, beyond[max(helped, default=-1) + 1], beyond[max(unhurt, default=-1) + 1]))
    sizes_named = ["helps_until", "no_help_from", "hurts_from"]
    return pd.DataFrame(rows, columns=[*keys, *sizes_named]).astype(dict.fromkeys(sizes_named, "Int64"))
