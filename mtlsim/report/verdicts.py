"""What the terminal and the page say of each claim."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mtlsim.analysis.claims import beyond_the_design
from mtlsim.analysis.evidence import MIN_REPLICATES
from mtlsim.analysis.levels import CONFIDENCE
from mtlsim.analysis.rates import UNCLAIMED
from mtlsim.analysis.results import Results
from mtlsim.analysis.rule import BEND_RANGE, FLOOR_SHARE, MIN_POINTS, SLOPE_RANGE
from mtlsim.analysis.verdicts import AGREEMENTS, FAILURES
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import literal, span, typeset
from mtlsim.report.wording import FILTERS, Row, learner_label, setting_of, slope_text
from mtlsim.sentences import Sentences

say = Sentences("mtlsim.report", "templates/verdicts.jinja", **FILTERS)

# The gravest first.
OUTCOMES = {**dict.fromkeys(FAILURES, "fails"), "inconclusive": "open", "compatible": "agrees", "zero": "agrees"}
MEANINGS = {
    "slower": "the quantity falls more slowly than claimed over this range, or grows",
    "faster": "the quantity falls faster than a lower bound or an exact rate allows",
    "plateau": "the quantity levels off above zero, but is claimed to tend to zero",
    "below": "the mean is below the claimed level, by more than the tolerance",
    "above": "the mean is above the claimed level, by more than the tolerance",
    "inconclusive": "these data neither support nor refute the claim",
    "zero": "the quantity is zero at the largest sizes, so any upper bound holds there",
    "compatible": "the data agree with the claim over this range, which does not prove it",
    UNCLAIMED: "a slope was measured, but nothing is claimed of it",
}


@dataclass(frozen=True)
class Case:
    """A claim's verdict for one learner and setting, from a row of claims.csv. Its texts may hold mathematics."""

    names: Names
    row: Row
    subject: str  # the quantity, as the claim speaks of it

    @property
    def verdict(self) -> str:
        return str(self.row["verdict"])

    @property
    def learner(self) -> str:
        return self.names.learner(self.row["learner"])

    @property
    def setting(self) -> str:
        return setting_of(self.names, self.held)

    @property
    def slope(self) -> str:
        """What stands beside the verdict: the deciding curve's slope, or the mean for a claim of a level."""
        deciding, along = self.names.results.deciding_row(self.row), ""
        if deciding["along"] != self.row["along"]:
            diagonal = deciding["along"] not in ("n", *self.names.results.axes)
            along = "a diagonal" if diagonal else self.names.dimension(deciding["variable"], short=True)
        estimate = say("mean", self.row) if pd.notna(self.row["mean"]) else slope_text(deciding)
        return say("estimate", estimate, along, self.row["unconverged"])

    @property
    def over(self) -> str:
        """The range of that slope."""
        deciding = self.names.results.deciding_row(self.row)
        if pd.isna(deciding.get("from")) or (deciding["along"] == "n" and not self.names.results.has_n):
            return ""
        return f"{self.names.dimension(deciding['variable'], short=True)} = {span(deciding['from'], deciding['to'])}"

    @property
    def reason(self) -> str:
        # A reason for agreeing describes this row's curve. Any other names the setting of the curve that it describes.
        learner = learner_label(self.names, self.row if self.verdict in AGREEMENTS else self.held)
        return say("reason", learner, self.subject, literal(self.row["reason"]))

    @property
    def held(self) -> Row:
        """The claim's name, the learner and the axes that the claim does not sweep, as a part of the row."""
        claim_set = self.names.results.claim_set
        keys = claim_set.case_keys(claim_set.claims[self.row["claim"]])
        return {key: self.row[key] for key in ("claim", "along", *keys)}


class ClaimSummary:
    """One claim: what it says, and what the data say of it in all its cases. Its texts may hold mathematics."""

    def __init__(self, names: Names, name: str, rows: list[Row], title: str, leading: bool) -> None:
        self.names, self.name, self.title, self.leading = names, name, title, leading
        self.claim_set, self.claim = names.results.claim_set, names.results.declared_claims[name]
        self.asked, self.cite = name in self.claim_set.asked, self.claim.cite
        self.source = literal(self.claim.source)  # which several claims may share, unlike the title
        subject = self._subject([])
        # A claim in several variables has one verdict, which claims.csv repeats for each of its curves along n.
        keys = self.claim_set.case_keys(self.claim)
        last_rows = {tuple(row[key] for key in keys): row for row in rows}
        self.cases = [Case(names, row, subject) for row in last_rows.values()]
        # The gravest case speaks for the claim. Among equals, the last setting is the one furthest into the limit.
        gravity = list(OUTCOMES)
        self.verdict = min((case.verdict for case in self.cases), key=gravity.index)
        gravest = [case for case in self.cases if case.verdict == self.verdict]
        self.case = [case for case in gravest if case.row["learner"] == gravest[0].row["learner"]][-1]

    def _subject(self, learners: list[str]) -> str:
        worst_axes = [self.names.dimension(axis, short=True) for axis in self.claim_set.worst_axes(self.claim)]
        return say("subject", self.names, self.claim, worst_axes, learners)

    @property
    def subject(self) -> str:
        """The quantity, and whose it is if the claim is not made for every learner."""
        learners = list(dict.fromkeys(case.learner for case in self.cases))
        return self._subject(learners if len(learners) < len(self.names.results.learners) else [])

    @property
    def predicate(self) -> str:
        """What is claimed of the subject."""
        if self.claim.level is not None:
            return say("level_predicate", self.claim, self.names.size if self.claim_set.has_n else "")
        growing = [
            self.names.dimension(each.variable, short=True) for each in self.claim_set.variables.directions(self.claim)
        ]
        return say("predicate", self.claim, typeset(self.claim.rate_text), len(self._constants), growing or ["n"])

    @property
    def statement(self) -> str:
        """The claim, as a sentence."""
        return say("statement", self.subject, self.predicate, self.claim, typeset(self.claim.rate_text))

    @property
    def outcomes(self) -> dict[str, str]:
        """For each outcome that occurs, the gravest first, the cases that have it."""
        found = {}
        for outcome in dict.fromkeys(OUTCOMES.values()):
            if cases := [case for case in self.cases if OUTCOMES[case.verdict] == outcome]:
                found[outcome] = cases_text(cases, self.cases)
        return found

    @property
    def answer(self) -> str:
        """Such as "It fails for Pooled; it agrees with the data for Multi-task."."""
        return say("answer", "It", self.outcomes, self.limits)

    @property
    def limits(self) -> str:
        """What limits the answer: tasks that were drawn once, and learners whose fits did not converge."""
        unconverged = dict.fromkeys(case.learner for case in self.cases if case.row["unconverged"])
        return say("limits", self.claim_set.fixed_tasks, list(unconverged))

    def in_full(self, stated: bool) -> str:
        """The answer and its reason, as sentences that name the claim and, if `stated`, say what it is."""
        return say("answer_in_full", self, stated)

    @property
    def reason(self) -> str:
        """Why the gravest case has its verdict."""
        return self.case.reason

    @property
    def row(self) -> Row:
        """The row of the curve that gave that case its verdict."""
        return self.names.results.deciding_row(self.case.row)

    @cached_property
    def _constants(self) -> pd.DataFrame:
        table = self.names.results.constants
        for key in ("claim", *self.claim_set.case_keys(self.claim)):
            table = table[table[key] == self.case.row[key]]
        return table

    @property
    def fitted(self) -> str:
        """The rate with that case's fitted constants, as a sentence. Empty if there are none."""
        if self._constants.empty:
            return ""
        terms = list(zip(self._constants["term"].map(typeset), self._constants["constant"], strict=True))
        return say("fitted", learner_label(self.names, self.case.held), terms)


def claim_summaries(results: Results) -> list[ClaimSummary]:
    """A summary of each claim that the design can judge, with the leading ones first, and then the failures."""
    names, declared = Names(results), results.declared_claims
    judged = results.claims[~beyond_the_design(results.claims)]
    rows: dict[str, list[Row]] = {}
    for row in judged.to_dict("records"):
        rows.setdefault(row["claim"], []).append(row)
    sources = Counter(declared[name].source for name in rows)
    summaries = []
    for name, own in rows.items():
        claim = declared[name]
        title = literal(claim.source)
        if sources[claim.source] > 1:
            title += f" ({names.phrase(claim.quantity) if name not in results.claim_set.asked else literal(name)})"
        summaries.append(ClaimSummary(names, name, own, title, name in results.leading_claims))
    gravity = list(OUTCOMES)
    return sorted(summaries, key=lambda each: (0, 0) if each.leading else (1, gravity.index(each.verdict)))


def tally(summaries: list[ClaimSummary], whose: str = "", name_failures: bool = False) -> str:
    """How many claims agree with the data, remain open and fail. A claim counts under its gravest verdict."""
    outcomes = Counter(OUTCOMES[summary.verdict] for summary in summaries)
    counts = {outcome: outcomes[outcome] for outcome in ("agrees", "open", "fails") if outcomes[outcome]}
    failing = [summary.title for summary in summaries if name_failures and summary.verdict in FAILURES]
    return say("tally", len(summaries), counts, failing, whose) if summaries else ""


def cases_text(cases: list[Case], among: list[Case]) -> str:
    """Some of a claim's cases, named as briefly as will do, such as "for Pooled in every setting"."""
    learners = [case.learner for case in cases]
    settings = [case.setting for case in cases] if len(cases) <= 3 else []
    named = set(learners)
    every_setting = len(cases) == sum(case.learner in named for case in among)
    return say("cases", learners, settings, len(cases), len(among), len(named), every_setting)


def why_unanswered(results: Results) -> str:
    """What the design lacks, if it lacks anything."""
    lacking = beyond_the_design(results.claims)
    rows = results.claims[lacking]
    if rows.empty:
        return ""
    short = list(rows.loc[rows["remedy"] == "values", "variable"])
    along = Names(results).dimension(short[0], short=True) if short and short[0] != "n" else ""
    few = rows["replicates"].between(1, MIN_REPLICATES - 1).any()
    points, replicates = MIN_POINTS if short else 0, MIN_REPLICATES if few else 0
    return say("unjudged", rows["claim"].nunique(), lacking.all(), points, along, replicates)


def verdict_methods(results: Results) -> list[str]:
    """The sentences of a paper's methods on how the claims were judged. They may hold mathematics."""
    judged, sweep = results.claims[~beyond_the_design(results.claims)], results.header.meta["config"].get("sweep", {})
    rates, levels = judged[judged["level"].isna()], judged[judged["level"].notna()]
    size, sentences = Names(results).size, []
    if len(rates):
        claims = [results.declared_claims[name] for name in rates["claim"].unique()]
        windows = bool(results.options.window or any(claim.window for claim in claims))
        sentences.append(say("method_of_slopes", size, SLOPE_RANGE, BEND_RANGE, windows))
        sentences.append(say("method_of_rates", results.options.epsilon, FLOOR_SHARE))
    if len(results.directions):
        sentences.append(say("method_of_directions"))
    if len(levels):
        sentences.append(say("method_of_levels", size, CONFIDENCE, bool((levels["points"] > 1).any())))
    if sweep.get("until_settled") or sweep.get("precision"):
        counts = sorted(results.wanted.values())
        sentences.append(say("method_of_looks", sweep.get("until_settled"), sweep.get("precision"), counts))
    return re.split(r"(?<=\.) (?=[A-Z])", " ".join(sentences)) if sentences else []
