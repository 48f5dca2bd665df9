"""Comparisons of learners. They share each sample, so pairing removes most of the noise."""

import itertools
import math

import numpy as np
import pandas as pd

from mtlsim.analysis.curves import Curve, expanded_level, skewed_t, t_quantile
from mtlsim.analysis.evidence import MIN_REPLICATES
from mtlsim.analysis.tables import learner_rank
from mtlsim.arrays import Array
from mtlsim.study.quantities import Quantity

NEGLIGIBLE = 1e-6  # two solvers of one problem differ by this share of their means
BATCH = 200_000  # rows of pairs that are worked on at once: pandas is slow on small tables, and large ones cost memory
COLUMNS = ["difference", "se", "low", "high", "replicates", "effect"]
ADDED_COLUMNS = ["quantity", "pointwise_low", "pointwise_high", "ratio", "ratio_low", "ratio_high"]
MATCHING_COLUMNS = ["matching_n", "matching_n_low", "matching_n_high"]
CROSSOVER_SIZES = ["helps_until", "no_help_from", "hurts_from", "helps_first", "hurts_first", "hurts_until"]
CROSSOVER_COUNTS = ["sizes", "helps", "hurts"]


def paired_differences(
    table: pd.DataFrame, axes: list[str], within: list[str], baseline: str, quantity: Quantity, multiplicity: int = 1
) -> pd.DataFrame:
    """learner − baseline and learner / baseline, for each pair of learners. The baseline comes second in its pairs.

    At each combination of `axes`, a pair's 95% intervals hold over all values of the columns `within` at once, and
    over `multiplicity` such pairs. Only `within` = ["n"] gets the matching sizes.
    """
    measured = table[[*axes, *within, "learner", "replicate"]].assign(value=table[quantity.name].astype(float))
    binary = bool(measured["value"].dropna().isin([0, 1]).all())
    units = measured.groupby([*axes, *within, "learner"])["value"].transform("count") if binary else np.inf
    measured = measured.assign(overlap=0.0, units=units, multiplicity=multiplicity)
    return all_pairs(measured, axes, within, baseline, quantity, binary)


def all_pairs(
    measured: pd.DataFrame,
    axes: list[str],
    within: list[str],
    baseline: str,
    quantity: Quantity,
    counts_errors: bool = False,
) -> pd.DataFrame:
    """`measured` has each replicate's `value`, with the `overlap`, `units` and `multiplicity` of its interval.

    A mean's variance is 1/R + `overlap` times a replicate's. A value rests on this many independent `units`, and with
    `counts_errors` each of them scores 0 or 1.
    """
    measured = measured.dropna(subset="value")
    names = sorted(measured["learner"].unique(), key=lambda name: (name == baseline, learner_rank(name)))
    rows, cell, parts = dict(list(measured.groupby("learner"))), [*axes, *within, "replicate"], []
    bases = {name: own[[*cell, "value"]].rename(columns={"value": "base"}) for name, own in rows.items()}
    together, matching = ["learner", "baseline", *axes], MATCHING_COLUMNS if within == ["n"] else []
    couples, step = list(itertools.combinations(names, 2)), max(BATCH * len(names) // max(len(measured), 1), 1)
    for start in range(0, len(couples), step):
        batch = couples[start : start + step]
        pairs = pd.concat([rows[one].merge(bases[other], on=cell).assign(baseline=other) for one, other in batch])
        if pairs.empty:
            continue
        part = _intervals(pairs, together, [*together, *within], quantity, counts_errors).reset_index()
        if matching and quantity.best in ("low", "high") and part["n"].nunique() > 1:
            lines = pairs.groupby(together, sort=False)
            found = [(*key, *row) for key, line in lines for row in _matching_sizes(line, quantity.best == "high")]
            part = part.merge(pd.DataFrame(found, columns=[*together, "n", *matching]), "left", [*together, "n"])
        parts.append(part.assign(quantity=quantity.name))
    columns = [*axes, "learner", "baseline", *within, *COLUMNS, *ADDED_COLUMNS, *matching]
    return pd.concat(parts, ignore_index=True).reindex(columns=columns) if parts else pd.DataFrame(columns=columns)


def _intervals(
    pairs: pd.DataFrame, axes: list[str], keys: list[str], quantity: Quantity, counts_errors: bool
) -> pd.DataFrame:
    """Paired t intervals, each alone and with Bonferroni's correction, and the effect that they show."""
    groups = pairs.assign(difference=pairs["value"] - pairs["base"]).groupby(keys, sort=False)
    means = groups[["value", "base", "overlap", "multiplicity"]].mean()
    units = groups["units"].min().fillna(np.inf)
    part = pd.DataFrame({"difference": means["value"] - means["base"], "replicates": groups.size()})
    variances = groups[["value", "base", "difference"]].var().mul(1 / part["replicates"] + means["overlap"], axis=0)
    # A few units may all agree by chance. If the learners are equal, a unit's difference has mean 0, so its variance
    # is at least the observed difference squared, or its size if each is −1, 0 or 1, as in McNemar's test.
    least = part["difference"].abs() if counts_errors else part["difference"] ** 2
    variances["difference"] = np.maximum(variances["difference"], least / units)

    together = part.groupby(axes, sort=False)["replicates"].transform("size").to_numpy()
    independent = np.minimum(part["replicates"], units).to_numpy()
    each, all_at_once = t_quantile(independent), t_quantile(independent, together * means["multiplicity"].to_numpy())
    part["se"] = np.sqrt(variances["difference"])
    # Far out in the tail, skew would spoil t. Values of 0 or 1, and a table's splits, have their own allowance.
    skewness = groups["difference"].skew().where(np.isinf(units) & (means["overlap"] == 0), 0)
    down, up = skewed_t(all_at_once, skewness.to_numpy(), part["replicates"].to_numpy())
    for name, quantile in {"low": -down, "high": up, "pointwise_low": -each, "pointwise_high": each}.items():
        part[name] = part["difference"] + (quantile * part["se"]).mask(np.isinf(part["difference"]), 0)
    lower, upper = (_ratios(means, variances.mul(quantile**2, axis=0)) for quantile in (down, up))
    effects = _effects(part, means, variances.mul(all_at_once**2, axis=0), quantity)
    return part.assign(effect=effects).join(lower.assign(ratio_high=upper["ratio_high"]))


def _effects(part: pd.DataFrame, means: pd.DataFrame, margins: pd.DataFrame, quantity: Quantity) -> Array:
    """helps or hurts if the quantity says what is best, and otherwise lower or higher; or else unclear."""
    scale = means[["value", "base"]].abs().min(axis=1)
    rounding = np.maximum(NEGLIGIBLE * scale, quantity.negligible)
    sign = (part["low"] > rounding).astype(int) - (part["high"] < -rounding).astype(int)
    if quantity.best is None:
        return np.array(["lower", "unclear", "higher"])[sign + 1]
    if not isinstance(quantity.best, str):
        # The lower mean is the nearer to a number when their midpoint is above it, so that must be sure too.
        beyond = means["value"] + means["base"] - 2 * quantity.best
        sure = np.isinf(beyond) | (beyond**2 > 2 * (margins["value"] + margins["base"]) - margins["difference"])
        sign *= np.sign(beyond).where(sure, 0).astype(int)
    return np.array(["helps", "unclear", "hurts"])[(-sign if quantity.best == "high" else sign) + 1]


def standings(
    summary: pd.DataFrame, differences: pd.DataFrame, axes: list[str], quantity: Quantity, unranked: list[str]
) -> pd.DataFrame:
    """The summary, with which learner is `best` in each cell, and which are `tied`: not surely worse than it.

    A learner with only survivors' values, or with too few beside the others', is neither.
    """
    cell = [*axes, "n"]
    enough = summary["replicates"] >= summary.groupby(cell)["replicates"].transform("max").clip(upper=MIN_REPLICATES)
    ranked = enough & ~summary["survivors"] & ~summary["learner"].isin(unranked) & (quantity.best is not None)
    means = summary["mean"].where(ranked)
    loss = {"low": means, "high": -means}[quantity.best] if isinstance(quantity.best, str) else means
    if isinstance(quantity.best, float):
        loss = (means - quantity.best).abs()
    best = loss.where(loss < np.inf).groupby([summary[key] for key in cell]).rank(method="first") == 1
    leaders = summary[cell].join(summary[best].set_index(cell)["learner"], on=cell)["learner"]
    beaten = set(_keys(differences[differences["effect"] == "hurts"], [*cell, "learner", "baseline"]))
    beaten |= set(_keys(differences[differences["effect"] == "helps"], [*cell, "baseline", "learner"]))
    worse = [key in beaten for key in _keys(summary.assign(leader=leaders), [*cell, "learner", "leader"])]
    return summary.assign(best=best, tied=ranked & leaders.notna() & ~np.array(worse, bool))


def among_all(table: pd.DataFrame, axes: list[str], quantity: Quantity) -> pd.DataFrame:
    """Differences whose intervals hold for all pairs of learners at once, so also for whichever turns out best."""
    pairs = max(math.comb(table.dropna(subset=quantity.name)["learner"].nunique(), 2), 1)
    return paired_differences(table, [*axes, "n"], [], "", quantity, pairs)


def _keys(table: pd.DataFrame, columns: list[str]) -> list[tuple[object, ...]]:
    return list(table[columns].itertuples(index=False, name=None))


def _ratios(means: pd.DataFrame, margins: pd.DataFrame) -> pd.DataFrame:
    """Fieller's interval: each r for which value − r · base may have mean 0. It excludes 1 when the difference does 0.

    `margins` are the squared half-widths of the means' intervals.
    """
    value, base = means["value"], means["base"]
    # The interval is where a·r² − 2b·r + c ≤ 0.
    a, c = base**2 - margins["base"], value**2 - margins["value"]
    b = value * base - (margins["value"] + margins["base"] - margins["difference"]) / 2
    larger = b + np.sqrt((b**2 - a * c).clip(lower=0))
    # A mean that may be zero leaves the ratio open on that side.
    ratios = {
        "ratio": value / base,
        "ratio_low": (c / larger).mask(c <= 0, 0),
        "ratio_high": (larger / a).mask(a <= 0, np.inf),
    }
    return pd.DataFrame(ratios).where((base > 0) & (value >= 0), axis=0)


def _matching_sizes(pairs: pd.DataFrame, higher_is_better: bool) -> list[tuple[float, ...]]:
    """For one pair and setting: each n, and the n at which the baseline is as good as the learner is there."""
    sizes, column = np.unique(pairs["n"].to_numpy(), return_inverse=True)
    row = np.unique(pairs["replicate"].to_numpy(), return_inverse=True)[1]
    values, wide = pairs[["value", "base"]].to_numpy(float), np.full((2, row.max() + 1, len(sizes)), np.nan)
    if len(sizes) < 2 or not ((values >= 0) & (values < np.inf)).all():
        return []
    wide[:, row, column] = values.T
    learner, baseline = Curve(sizes, wide[0]), Curve(sizes, wide[1])
    replicates = learner.replicates(slice(None))
    inflation = np.sqrt(1 + replicates * np.bincount(column, pairs["overlap"].to_numpy(float)) / learner.counts)

    def errors(curve: Curve) -> Array:
        """On a scale on which less is better: the measured curve, and then each resample of it."""
        logs = np.log(np.maximum(np.vstack([curve.means, curve.resampled]), np.finfo(float).tiny))
        logs = logs[0] + inflation * (logs - logs[0])
        return -logs if higher_is_better else logs

    reached = _first_reached(np.log(sizes), errors(baseline), errors(learner))
    limits = np.full((2, len(sizes)), np.nan)
    if replicates >= 2:
        level = expanded_level(0.975, replicates)
        limits = np.quantile(reached[1:], [1 - level, level], axis=0, method="nearest")
    found = np.vstack([reached[0], limits])
    return list(zip(sizes, *np.exp(np.where(np.isfinite(found) & learner.positive, found, np.nan)), strict=True))


def _first_reached(x: Array, curves: Array, levels: Array) -> Array:
    """For each row and level, where the row's broken line first falls to it; ∓inf if before or after the grid."""
    reached = curves[:, None, :] <= levels[:, :, None]
    after = reached.argmax(axis=2)
    before = np.maximum(after - 1, 0)
    high, low = np.take_along_axis(curves, before, axis=1), np.take_along_axis(curves, after, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = x[before] + (x[after] - x[before]) * (high - levels) / (high - low)
    return np.select([~reached.any(axis=2), low == levels, after == 0], [np.inf, x[after], -np.inf], between)


def crossovers(differences: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """For each pair of learners, at how many sizes and over which the first measurably helps or hurts."""
    keys, rows = [*axes, "learner", "baseline"], []
    for key, unsorted in differences.groupby(keys, sort=False):
        group = unsorted.sort_values("n")
        sizes, effects = group["n"], group["effect"]
        helped, hurt, unhurt = sizes[effects == "helps"], sizes[effects == "hurts"], sizes[effects != "hurts"]
        row = {
            "helps_first": helped.min(),
            "helps_until": helped.max(),
            "no_help_from": sizes[sizes > max(helped, default=0)].min(),
            "hurts_first": hurt.min(),
            "hurts_until": hurt.max(),
            "hurts_from": sizes[sizes > max(unhurt, default=0)].min(),
            "sizes": len(sizes),
            "helps": len(helped),
            "hurts": len(hurt),
            "last_effect": effects.iloc[-1],
        }
        rows.append(dict(zip(keys, key, strict=True)) | row)
    table = pd.DataFrame(rows, columns=[*keys, *CROSSOVER_SIZES, *CROSSOVER_COUNTS, "last_effect"])
    return table.astype(dict.fromkeys(CROSSOVER_SIZES, "Int64"))
