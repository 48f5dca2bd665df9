"""What a fitted hierarchical model says of its tasks, as tables in the user's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.arrays import Array
from mtlsim.learners.hierarchical.heterogeneity import Departures


def terms(columns: Sequence[str], scales: Array, outcome_scale: float) -> pd.DataFrame:
    """The level and each column's slope: its `term`, its `kind`, and the factor to the user's `unit`."""
    kinds = ["level", *["slope"] * len(columns)]
    return pd.DataFrame({"term": ["level", *columns], "kind": kinds, "unit": outcome_scale / np.append(1, scales)})


def effects_table(
    terms: pd.DataFrame, tasks: Array, classes: Sequence[Any], estimate: Array, se: Array
) -> pd.DataFrame:
    """A row for each latent function, term and task. The axes of `estimate` and `se` are function, task and term."""
    function, term, task = np.indices((len(estimate), len(terms), len(tasks))).reshape(3, -1)
    table = pd.DataFrame({"task": tasks[task], **{name: terms[name].to_numpy()[term] for name in ("term", "kind")}})
    for name, values in (("estimate", estimate), ("se", se)):
        table[name] = terms["unit"].to_numpy()[term] * values[function, task, term]
    return table.assign(**{"class": np.asarray(classes)[function]}) if len(estimate) > 1 else table


def heterogeneity_table(terms: pd.DataFrame, found: list[Departures], alpha: float) -> pd.DataFrame:
    """The terms that can be tested. The level has half of `alpha` and the slopes the rest, by Bonferroni's rule."""
    table = terms[["term", "kind"]].assign(
        spread=terms["unit"] * np.sqrt(np.mean([each.spread**2 for each in found], axis=0)),
        p_value=len(found) * np.fmin.reduce([each.p_value for each in found]),
    )
    table = table.dropna(ignore_index=True)
    tests = table["kind"].nunique() * table["kind"].map(table["kind"].value_counts())
    table["p_value"] = (table["p_value"] * tests).clip(upper=1)
    return table.assign(differs=table["p_value"] < alpha)
