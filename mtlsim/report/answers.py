"""The question that a study asks and the few sentences that answer it, for the report and the terminal."""

from collections.abc import Iterator

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.analysis.verdicts import FAILURES
from mtlsim.plotting.naming import Names
from mtlsim.plotting.selection import leading_quantity
from mtlsim.report.presenter import presenter_of
from mtlsim.report.verdicts import cases_text, claim_summaries, last_means, tally, why_unanswered
from mtlsim.report.wording import (
    EFFECTS,
    Row,
    crossover_sentence,
    ratio_sentence,
    say,
    setting_of,
    takeover_sentence,
)

MAX_FINDINGS = 4
MAX_STATED_CLAIMS = 3  # any more are only counted


def question(results: Results) -> str:
    """What the study asks. Like the answers, it may hold mathematics."""
    leading = [summary for summary in claim_summaries(results) if summary.leading]
    if len(leading) == 1:
        (only,) = leading
        return say("question_of_claim", only.subject, only.predicate, only.cite and only.title, only.asked)
    if leading:
        return say("question_of_claims", [summary.title for summary in leading], leading[0].asked)
    if own := presenter_of(results).question():
        return own
    counts = len(results.learners), results.runs["n"].nunique()
    return say("question_of_quantity", Names(results), leading_quantity(results), *counts)


def answers(results: Results) -> list[str]:
    """The answer on each leading claim with its reason, a count of the other claims, and then `other_findings`."""
    summaries = claim_summaries(results)
    leading = [summary for summary in summaries if summary.leading]
    others = [summary for summary in summaries if not summary.leading]
    if len(leading) > MAX_STATED_CLAIMS:
        found = [tally(leading, name_failures=True)]
    else:
        found = [say("answer_in_full", summary, stated=len(leading) > 1) for summary in leading]
    if others and not results.claim_set.asked:
        found.append(tally(others, "other" if leading else "built-in", name_failures=True))
    return [*found, *other_findings(results)] or [why_unanswered(results) or say("nothing_measured")]


def other_findings(results: Results) -> list[str]:
    """What the study shows apart from its claims, the most important first."""
    if own := presenter_of(results).findings():
        return own
    names = Names(results)
    sources = (_range_over_settings, _comparison, _population_share, _inconsistent_learners, _best_learner)
    return [sentence for source in sources for sentence in source(names)][:MAX_FINDINGS]


def against_baseline(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table of comparisons that are made with the study's baseline."""
    return table[table["baseline"] == results.baseline]


def _range_over_settings(names: Names) -> Iterator[str]:
    """How the first learner fares over the axes."""
    rows = last_means(names.results)
    rows = rows[rows["learner"].isin(rows["learner"][:1])]
    if rows["mean"].nunique() > 1:
        low, high = (dict(rows.loc[place]) for place in (rows["mean"].idxmin(), rows["mean"].idxmax()))
        yield say("range_over_settings", names, low, setting_of(names, low), high, setting_of(names, high))


def _comparison(names: Names) -> Iterator[str]:
    """The first learner against the baseline: where it is better or worse, and by how much."""
    results = names.results
    crossovers, differences = (against_baseline(results, table) for table in (results.crossovers, results.differences))
    differences = differences[differences["low"].notna()]  # one replicate tells nothing apart
    if differences.empty:
        return
    learner = differences["learner"].iloc[0]
    crossovers, differences = (table[table["learner"] == learner] for table in (crossovers, differences))
    rows = crossovers.to_dict("records")
    if len(rows) == 1:
        yield crossover_sentence(names, rows[0])
    else:
        settings = {word: [setting_of(names, row) for row in rows if row[effect]] for effect, word in EFFECTS.items()}
        effects = {word: where for word, where in settings.items() if where}
        yield say("crossovers", names, rows[0], effects, len(rows), crossovers["sizes"].max() > 1)
    if row := _most_telling_ratio(results, differences[differences["ratio"] > 0]):
        yield ratio_sentence(names, row)


def _most_telling_ratio(results: Results, differences: pd.DataFrame) -> Row | None:
    """The largest gain that is sure, or else the largest loss, or else the comparison at the largest n."""
    gain_is_low = not results.main_quantity.higher_is_better
    for effect, ascending in (("helps", gain_is_low), ("hurts", not gain_is_low)):
        if len(sure := differences[differences["effect"] == effect]):
            return sure.sort_values("ratio", ascending=ascending, kind="stable").to_dict("records")[0]
    last = differences[(differences["n"] == differences["n"].max()) & (differences["ratio_high"] < float("inf"))]
    return last.to_dict("records")[0] if len(last) == 1 else None


def _population_share(names: Names) -> Iterator[str]:
    results = names.results
    rows = results.takeover[results.takeover["quantity"] == results.main_quantity.name]
    rows = rows[rows["learner"].isin(rows["learner"][:1])]
    if results.claim_set.asked:  # beside a study's own claims, it matters only once it is most of the quantity
        rows = rows[~rows["extrapolated"].astype(bool)]
    if len(rows) and results.runs["n"].nunique() > 1:
        yield takeover_sentence(names, rows.loc[rows["share"].idxmax()])


def _inconsistent_learners(names: Names) -> Iterator[str]:
    """The learners whose main quantity stops falling, unless a leading claim has said so."""
    quantity = names.results.main_quantity.name
    for summary in claim_summaries(names.results):
        if summary.claim.fallback and summary.claim.quantity == quantity and not summary.leading:
            failing = [case for case in summary.cases if case.verdict in FAILURES]
            if failing:
                yield say("inconsistent", names, quantity, cases_text(failing, summary.cases))


def _best_learner(names: Names) -> Iterator[str]:
    rows = last_means(names.results)
    if len(rows) and len(names.results.points) == 1:
        higher = names.declared(rows["quantity"].iloc[0]).higher_is_better
        best = rows.loc[rows["mean"].idxmax() if higher else rows["mean"].idxmin()]
        yield say("best_learner", names, dict(best), len(rows), higher)
