"""Why Chen and Gao's Lemma 5 fails, and what that leaves of their Theorem 4, in a study's own numbers."""

import numpy as np

from mtlsim.analysis.results import Results
from mtlsim.analysis.verdicts import FAILURES
from mtlsim.plotting.selection import FREQUENCY_LEMMA, lemmas, matching
from mtlsim.report.verdicts import claim_summaries
from mtlsim.report.wording import say

TERMS = {"penalty": "population_penalty", "F": "abs_frequency_error", "D": "regularization_error"}


def frequency_lemma(results: Results) -> list[str]:
    """Two sentences on the gravest case of Lemma 5, if that fails. They conclude only what the data allow."""
    if FREQUENCY_LEMMA not in lemmas(results):
        return []
    case = next(summary.case for summary in claim_summaries(results) if summary.name == FREQUENCY_LEMMA)
    if case.verdict not in FAILURES:
        return []
    runs = matching(results.runs, {key: case.row[key] for key in ("learner", *results.axes)})
    means = runs.groupby("n")[list(TERMS.values())].mean().set_axis(list(TERMS), axis=1)
    means = means[(means > 0).all(axis=1)].loc[case.row["from"] : case.row["to"]]
    if len(means) < 2:
        return []
    slopes = dict(zip(TERMS, np.polyfit(np.log(means.index), np.log(means), 1)[0], strict=True))
    first, last = ({"n": means.index[end], **means.iloc[end].to_dict()} for end in (0, -1))
    return [say("why_lemma_5_fails", first, last, slopes), say("what_is_left_of_theorem_4", last, slopes)]
