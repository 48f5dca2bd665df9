"""How good estimates are: bias, standard errors, coverage and power, each with its Monte Carlo error."""

import numpy as np
import pandas as pd

KEYS = ["learner", "n", "estimand", "component"]
ESTIMATE_COLUMNS = ["estimand", "component", "estimate", "truth", "se", "low", "high", "level"]


def performance_table(estimates: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """A row for each estimand, component, learner, setting and measure that the estimates allow."""
    keys = [*axes, *KEYS]
    estimate, truth, se, low, high = (
        estimates[name].astype(float).where(estimates["estimate"].notna()) for name in ESTIMATE_COLUMNS[2:7]
    )
    has_interval = low.notna() & high.notna()
    terms = {
        "error": estimate - truth,
        "spread": estimate - truth.fillna(0),  # the truth may be unknown, or differ between replicates
        "squared": (estimate - truth) ** 2,
        "variance": se**2,
        "covered": ((low <= truth) & (truth <= high)).astype(float).where(has_interval & truth.notna()),
        "width": high - low,
        "rejected": ((low > 0) | (high < 0)).astype(float).where(has_interval),
    }
    groups = estimates[keys].join(pd.DataFrame(terms).add_prefix("_")).groupby(keys, sort=False)
    mean, sd, count = (
        each.rename(columns=lambda name: name[1:]) for each in (groups.mean(), groups.std(), groups.count())
    )
    error = sd / np.sqrt(count)

    def plain(term: str) -> tuple[pd.Series, ...]:
        return mean[term], error[term], count[term]

    def root(term: str) -> tuple[pd.Series, ...]:
        return np.sqrt(mean[term]), error[term] / (2 * np.sqrt(mean[term])), count[term]

    def share(term: str) -> tuple[pd.Series, ...]:
        return mean[term], np.sqrt(mean[term] * (1 - mean[term]) / count[term]), count[term]

    measures = {
        "bias": plain("error"),
        "empirical_se": (sd["spread"], sd["spread"] / (2 * (count["spread"] - 1)) ** 0.5, count["spread"]),
        "model_se": root("variance"),
        "mse": plain("squared"),
        "rmse": root("squared"),
        "coverage": share("covered"),
        "width": plain("width"),
        "power": share("rejected"),
    }
    table = mean.index.repeat(len(measures)).to_frame(index=False).assign(measure=[*measures] * len(mean))
    for place, column in enumerate(("value", "se", "replicates")):
        table[column] = np.column_stack([found[place] for found in measures.values()]).ravel()
    return table[table["replicates"] > 0].reset_index(drop=True)
