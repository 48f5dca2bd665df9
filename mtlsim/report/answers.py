"""The question that a study asks and the few sentences that answer it, for the report and the terminal."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.analysis.verdicts import FAILURES
from mtlsim.plotting.naming import EFFECTS, Names
from mtlsim.plotting.notation import number, stretches
from mtlsim.plotting.selection import leading_quantity, lemmas, matching
from mtlsim.report.presenter import presenter_of
from mtlsim.report.verdicts import cases_text, claim_summaries, tally
from mtlsim.report.wording import Row, learner_label, place_of, say, setting_of

MAX_STATED_CLAIMS = 3  # any more are only counted
MAX_COMPARED = 12  # learners that get a sentence


def question(results: Results) -> str:
    """What the study asks. Like the answers, it may hold mathematics."""
    leading = [summary for summary in claim_summaries(results) if summary.leading]
    if len(leading) == 1:
        (only,) = leading
        return say("question_of_claim", only.subject, only.predicate, only.cite and only.title, only.asked)
    if leading:
        return say("question_of_claims", [summary.title for summary in leading], leading[0].asked)
    counts = len(results.learners), results.runs["n"].nunique()
    usual = say("question_of_quantity", Names(results), leading_quantity(results), *counts)
    return presenter_of(results).question() or usual


def answers(results: Results) -> list[str]:
    """The answer on each leading claim with its reason, a count of the other claims, and the chief other findings."""
    summaries = claim_summaries(results)
    leading = [summary for summary in summaries if summary.leading]
    if len(leading) > MAX_STATED_CLAIMS:
        found = [tally(leading, name_failures=True)]
    else:
        found = [summary.in_full(stated=len(leading) > 1) for summary in leading]
    if lemmas(results):
        found.append(tally([summary for summary in summaries if not summary.leading], "other", name_failures=True))
    compared = comparisons(results)[: 1 if leading else 4]
    found += presenter_of(results).findings() or [*compared, *other_findings(results)]
    return found if found or results.has(leading_quantity(results)) else [say("nothing_measured")]


def comparisons(results: Results) -> list[str]:
    """For each learner, where it surely differs from the baseline, and by how much at the most."""
    names, table = Names(results), against_baseline(results, results.differences)
    table = table[table["low"].notna() | (table["effect"] == "incomplete")]  # one replicate tells nothing apart
    # Where every fit of a learner, or of the baseline, has failed, the differences have no row at all.
    cell, runs = [*results.axes, "n"], results.runs
    failed = runs.loc[runs["status"] == "failed", [*cell, "learner"]]
    for_all = (
        failed.loc[failed["learner"] == results.baseline, cell]
        .drop_duplicates()
        .merge(runs[[*cell, "learner"]].drop_duplicates())
    )
    gaps = pd.concat([failed, for_all]).query("learner != @results.baseline").assign(effect="incomplete")
    table = pd.concat([table, gaps]).drop_duplicates([*cell, "learner"], ignore_index=True) if len(gaps) else table
    sentences = []
    for learner, rows in itertools.islice(table.groupby("learner", sort=False), MAX_COMPARED):
        found = [
            {"word": EFFECTS[effect], "where": _where(names, rows, effect), **_largest(names, sure)}
            for effect, sure in rows[rows["effect"].isin(EFFECTS)].groupby("effect", sort=False)
        ]
        incomplete = _where(names, rows, "incomplete") if "incomplete" in set(rows["effect"]) else None
        unclear = rows[rows["effect"] == "unclear"]
        # A gain without a sure loss, or the reverse, is set beside the widest gap that goes the other way.
        signs = np.sign(rows["difference"])
        other_way = unclear[~signs[unclear.index].isin([0, np.nan, *signs[rows["effect"].isin(EFFECTS)]])]
        widest = _largest(names, other_way) if len(other_way) else None
        sentences.append(say("comparison", names, learner, found, len(unclear), incomplete, widest))
    return sentences


def other_findings(results: Results) -> list[str]:
    """What the study shows apart from its claims and comparisons, the most important first."""
    sources = (_best_learner, _population_share, _inconsistent_learners)
    return [sentence for source in sources for sentence in source(Names(results))]


def against_baseline(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table of comparisons that are made with the study's baseline."""
    return table[table["baseline"] == results.baseline]


def _largest(names: Names, rows: pd.DataFrame) -> dict[str, Any]:
    """The amount and the `place` of the largest of these differences."""
    as_ratios = all(_has_ratio(names, row) for row in rows.to_dict("records"))
    row = rows.loc[(np.log(rows["ratio"]) if as_ratios else rows["difference"]).abs().idxmax()].to_dict()
    return {"place": place_of(names, row), "count": len(rows), **_amount(names, row)}


def _where(names: Names, rows: pd.DataFrame, effect: str) -> str:
    """The settings in which a learner has an effect or, if there is only one, the sizes."""
    sure, axes = rows[rows["effect"] == effect], names.results.axes
    if axes and (total := len(rows.drop_duplicates(axes))) > 1:
        if len(sure) == 1:
            return f"at {place_of(names, sure.iloc[0].to_dict())}"
        settings = list(dict.fromkeys(setting_of(names, row) for row in sure.to_dict("records")))
        return say("settings", names, settings, total, len(sure) < len(rows.merge(sure[axes].drop_duplicates())))
    return f"at {names.size} = {stretches(set(sure['n']), sorted(rows['n']))}" if names.has_n else ""


def _has_ratio(names: Names, row: Row) -> bool:
    """A ratio says little of a quantity whose best value is a number, such as a bias or a coverage."""
    is_nearness = isinstance(names.results.quantity(row["quantity"]).best, float)
    return not is_nearness and 0 < row["ratio"] < np.inf and row["ratio_high"] < np.inf


def _amount(names: Names, row: Row) -> dict[str, Any]:
    """A row of the differences, as a factor or else as a difference, with the size at which the baseline matches."""
    is_ratio = _has_ratio(names, row)
    values = [row[key] for key in (("ratio", "ratio_low", "ratio_high") if is_ratio else ("difference", "low", "high"))]
    places = 3 if any(0 < abs(value - 1) < 0.005 for value in values) else 2  # an end near 1 must show its side
    texts = [f"{value:.{places}f}" if is_ratio and 0.1 <= value < 10 else number(value, 2) for value in values]
    is_matched = pd.notna(row.get("matching_n")) and row["effect"] == "helps"
    matching_size = float(f"{row['matching_n']:.2g}") if is_matched else None
    return {"is_ratio": is_ratio, "values": texts[: 1 if np.isinf(values[0]) else 3], "matching_size": matching_size}


def _best_learner(names: Names) -> Iterator[str]:
    """In a study with one setting, at the largest n that most learners were given."""
    results, quantity = names.results, leading_quantity(names.results)
    if len(results.points) > 1 or not results.has(quantity):
        return
    rows, runs = results.standings(quantity), results.runs
    size = runs.drop_duplicates(["learner", "n"])["n"].mode().max()
    rows, failed = rows[rows["n"] == size], runs.loc[(runs["n"] == size) & (runs["status"] == "failed"), "learner"]
    unranked = [*map(names.learner, dict.fromkeys([*failed, *rows["learner"][rows["survivors"]]]))]
    leaders = rows[rows["best"]] if len(rows) > 1 else rows[~rows["survivors"]]
    for row in leaders.to_dict("records"):
        tied = [*map(names.learner, rows["learner"][rows["tied"] & ~rows["best"]])]
        yield say("best_learner", names, row, place_of(names, row), len(rows), tied, unranked)


def _population_share(names: Names) -> Iterator[str]:
    results = names.results
    rows = results.takeover[results.takeover["quantity"] == results.main_quantity.name]
    rows = rows[rows["learner"].isin(rows["learner"][:1])]
    if results.claim_set.asked:  # beside a study's own claims, it matters only once it is most of the quantity
        rows = rows[~rows["extrapolated"].astype(bool)]
    if rows.empty or results.runs["n"].nunique() < 2:
        return
    row, column = rows.loc[rows["share"].idxmax()], results.main_quantity.population
    yield say("takeover", names, learner_label(names, row), row.dropna().to_dict())
    beyond = matching(results.outlook, {key: row[key] for key in ("learner", *results.axes)})
    if column in beyond and len(curve := beyond.set_index("n")[column].dropna()) > 1:
        yield say("outlook", names, curve.index[0], curve.iloc[0], curve.index[-1], curve.iloc[-1])


def _inconsistent_learners(names: Names) -> Iterator[str]:
    """The learners whose main quantity stops falling, unless a leading claim has said so."""
    quantity = names.results.main_quantity.name
    for summary in claim_summaries(names.results):
        if summary.claim.fallback and summary.claim.quantity == quantity and not summary.leading:
            failing = [case for case in summary.cases if case.verdict in FAILURES]
            if failing:
                yield say("inconsistent", names, quantity, cases_text(failing, summary.cases))
