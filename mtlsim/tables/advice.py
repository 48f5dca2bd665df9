"""Which learner to use on a real table, which others are about as good, and which are worse."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mtlsim.analysis.results import Results
from mtlsim.arrays import Array
from mtlsim.sentences import value_text
from mtlsim.study.quantities import Quantity
from mtlsim.tables.differences import OVERLAP, counts_errors, replicated_scores
from mtlsim.tables.sentences import say

LEVEL = 0.05
REFERENCES = ("mean", "majority")  # the learners that ignore the features and the tasks
ROUNDING = 1e-6  # two solvers of one problem differ by this share of their scores
CLOSE = 0.1  # a rival that is further behind, by this share of the best error, is not called about as good
MIN_TASK_ROWS = 20  # a smaller task's interval says nothing


@dataclass(frozen=True)
class Lead:
    """How far the best learner is ahead of a rival.

    Attributes
    ----------
    rival : str
        The other learner's name.
    size, low, high : float
        The lead in the score, and its 95% interval, which allows for the number of learners.
    """

    rival: str
    size: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        """Whether the rival is measurably worse: the interval lies above zero."""
        return bool(self.low > 0)

    @property
    def has_interval(self) -> bool:
        """False if there was only one split."""
        return not math.isnan(self.low)


@dataclass(frozen=True)
class Advice:
    """The outcome of a comparison at its largest training size.

    Attributes
    ----------
    best : str
        The learner with the best mean score, which is the one to use.
    score : float
        That score.
    leads : list of Lead
        Its lead over each other learner, the closest first.
    sentences : list of str
        The same for a reader, starting with the headline.
    by_log_loss : Advice or None
        If that score leaves the choice open, the comparison of the learners that give probabilities.
    task_rival : str
        The learner against which gains in single tasks are reported: a model for each task, unless that is the best.
    """

    best: str
    score: float
    leads: list[Lead]
    sentences: list[str]
    by_log_loss: "Advice | None" = None
    task_rival: str = ""

    @property
    def decided(self) -> bool:
        """Whether the best learner is measurably better than every other."""
        return all(lead.clear for lead in self.leads)


def advise(results: Results) -> Advice | None:
    """None unless a study of a table has no axes, and has scored two learners or more."""
    quantity = results.main_quantity
    if results.axes or quantity.best not in ("low", "high") or (advice := _ranking(results, quantity)) is None:
        return None
    study = _for_sentences(results, quantity, advice)
    rivals = [lead.rival for lead in advice.leads]
    rival = next(name for name in ("single", "pooled", results.baseline, rivals[0]) if name in rivals)
    family, last = results.source.setting.family, results.runs[results.runs["n"] == results.runs["n"].max()]
    rows = results.variables(results.points[0], int(last["n"].max()))["N"]

    by_log_loss, name = None, "target_log_loss" if quantity.needs else "log_loss"
    if not advice.decided and name != quantity.name and (found := _ranking(results, results.quantity(name))):
        sentence = say("by_log_loss", _for_sentences(results, results.quantity(name), found))
        by_log_loss = replace(found, sentences=[sentence])
    sentences = [
        *(say(part, study) for part in ("headline", "others", "sharing")),
        *(by_log_loss.sentences if by_log_loss else ()),
        _about_tasks(results, advice.best, rival),
        say("scope", rows=rows, splits=last["replicate"].nunique(), table=family),
    ]
    return replace(advice, sentences=[*filter(None, sentences)], by_log_loss=by_log_loss, task_rival=rival)


def leads_of(best: str, scores: pd.DataFrame, scale: str) -> list[Lead]:
    """The best learner's lead over each other, the closest first. `scores` is as `replicated_scores` gives it.

    Its `value` is lower for the better learner. The `scale` is "errors" for an error rate, "log" for a loss with heavy
    tails, and otherwise "plain". Any of k equal learners may come out best and any other worst, so the surest lead is
    tested at the level 5% / k(k − 1). A rival that is beaten then leaves, and k falls by one.
    """
    wide = scores.pivot(index="replicate", columns="learner", values="value")
    pairs = {name: wide[[best, name]].dropna().to_numpy() for name in wide if name != best}
    overlap, units = scores.groupby("learner")["overlap"].mean(), np.fmin(scores["units"].min(), np.inf)
    tests = {name: _Test.of(pair, scale, overlap[name], units) for name, pair in pairs.items() if len(pair)}
    leads, left = [], len(tests) + 1
    for name in sorted(tests, key=lambda name: -tests[name].sureness):
        leads.append(Lead(name, *tests[name].interval(LEVEL / (left * (left - 1)))))
        left -= leads[-1].clear
    return sorted(leads, key=lambda lead: lead.size)


def against_references(scores: pd.DataFrame, overlap: float) -> pd.DataFrame:
    """A lead over a constant has Nadeau and Bengio's `overlap`, and not the larger one of two learners that are equal.

    A learner that fits noise pays for it in every split, which a constant does not.
    """
    is_reference = scores["learner"].isin(REFERENCES)
    return scores.assign(overlap=scores["overlap"].mask(is_reference, scores["overlap"].clip(upper=overlap)))


@dataclass(frozen=True)
class _Test:
    """A paired t test of a lead over the score `base`. Its two `centres` and its `se` may be logarithms of ratios."""

    base: float
    size: float
    centres: tuple[float, float]
    se: float
    dof: float
    in_logs: bool

    @classmethod
    def of(cls, pairs: Array, scale: str, overlap: float, units: float) -> "_Test":
        best, rival = pairs.T
        base, size = best.mean(), rival.mean() - best.mean()
        in_logs = scale == "log" and min(best.min(), rival.min()) > 0
        gaps = np.log(rival / best) if in_logs else rival - best
        # The mean of the logarithms is the steadier, but the ratio of the means is what counts. Both must be clear.
        centres = gaps.mean(), (math.log1p(size / base) if in_logs else size)
        least = abs(size) if scale == "errors" else gaps.mean() ** 2  # a few units may all agree by chance
        variance = max(gaps.var(ddof=1) * (1 / len(gaps) + overlap), least / units) if len(gaps) > 1 else math.nan
        return cls(base, size, centres, math.sqrt(variance), min(len(gaps), units) - 1, in_logs)

    @property
    def sureness(self) -> float:
        return min(self.centres) / self.se if self.se > 0 else 0.0

    def interval(self, tail: float) -> tuple[float, float, float]:
        half = -stdtrit(self.dof, tail) * self.se + ROUNDING * (1 if self.in_logs else abs(self.base))
        ends = np.array([min(self.centres) - half, max(self.centres) + half])
        low, high = self.base * np.expm1(np.minimum(ends, 700)) if self.in_logs else ends
        return float(self.size), float(low), float(high)


def task_gains(results: Results, learner: str, rival: str) -> pd.DataFrame:
    """How far one learner is ahead of another in each task, at the largest size, with the greatest gain first.

    The columns are `task`, `task_name`, `rows`, `lead`, `low`, `high` and `effect`, as in `task_differences`.
    """
    table = results.task_differences
    rows = table[table[["learner", "baseline"]].isin([learner, rival]).all(axis=1) & (table["n"] == table["n"].max())]
    first = rows["learner"] == learner
    as_is = first == (results.task_quantity.best == "high")
    sizes = results.tasks.reindex(columns=["task", "rows"]).groupby("task")["rows"].max()
    rows = rows.assign(
        rows=rows["task"].map(sizes),
        lead=rows["difference"].where(as_is, -rows["difference"]),
        low=rows["low"].where(as_is, -rows["high"]),
        high=rows["high"].where(as_is, -rows["low"]),
        effect=rows["effect"].where(first, rows["effect"].replace({"helps": "hurts", "hurts": "helps"})),
    )
    rows.loc[rows["rows"] < MIN_TASK_ROWS, ["low", "high", "effect"]] = [np.nan, np.nan, "unclear"]
    rows = rows.sort_values("lead", ascending=False, ignore_index=True)
    return rows.reindex(columns=["task", "task_name", "rows", "lead", "low", "high", "effect"])


def score_format(score: float) -> Callable[[float], str]:
    """Writes numbers as precisely as this score deserves: three decimals, unless it is large or tiny."""
    magnitude = math.floor(math.log10(abs(score))) if score else 0
    if not -6 < magnitude < 9:
        return partial(value_text, digits=3)
    decimals = 2 - magnitude if magnitude < -2 else min(max(3 - magnitude, 0), 3)
    return lambda value: f"{value:z,.{decimals}f}".replace("-", "−")


def as_factor(quantity: Quantity, score: float) -> bool:
    """Whether a lead is told as a factor on the best learner's error, and not as a difference."""
    return quantity.best == "low" and score > 0


def _ranking(results: Results, quantity: Quantity) -> Advice | None:
    """The best learner at the largest size and its leads, without sentences. None if it has no rival."""
    last, setting = results.runs[results.runs["n"] == results.runs["n"].max()], results.source.setting
    if quantity.name not in last or last[quantity.name].isna().all():
        return None
    sign = -1 if quantity.best == "high" else 1
    found = last.groupby("learner", sort=False)[quantity.name].agg(["mean", "count"])
    means = found.loc[found["count"] == found["count"].max(), "mean"]  # one that failed may have had easier splits
    best = str((sign * means).idxmin())
    tasks = results.tasks[results.tasks["n"] == last["n"].max()]
    scores = replicated_scores(last, tasks, [], quantity, by_time=bool(setting.family.time))
    scale = "errors" if counts_errors(quantity, setting.outcome) else "log" if sign > 0 else "plain"
    scores = against_references(scores.assign(value=sign * scores["value"]), last[OVERLAP].mean())
    leads = leads_of(best, scores, scale) if len(scores) else []
    return Advice(best, float(means[best]), leads, []) if leads else None


def _for_sentences(results: Results, quantity: Quantity, advice: Advice) -> dict[str, Any]:
    error = advice.score if quantity.best == "low" else abs(1 - advice.score)
    undecided = [lead for lead in advice.leads if not lead.clear]
    close = [lead for lead in undecided if lead.size <= CLOSE * error]
    return {
        "best": advice.best,
        "score": advice.score,
        "quantity": quantity.axis_label,
        "close": close,
        "open": [lead for lead in undecided if lead not in close],
        "worse": [lead for lead in advice.leads if lead.clear],
        "leads": {lead.rival: lead for lead in advice.leads},
        "nothing_learned": any(name in REFERENCES for name in (advice.best, *(lead.rival for lead in undecided))),
        "factor": as_factor(quantity, advice.score),
        "label": results.label,
        "number": score_format(advice.score),
    }


def _about_tasks(results: Results, best: str, rival: str) -> str:
    gains = task_gains(results, best, rival)
    if gains.empty:
        return ""
    return say(
        "task_gains",
        best=results.label(best),
        rival=results.label(rival),
        tasks=len(gains),
        ahead=(gains["lead"] > 0).sum(),
        behind=(gains["lead"] < 0).sum(),
        surely_ahead=gains.loc[gains["effect"] == "helps", "task_name"].tolist(),
        surely_behind=gains.loc[gains["effect"] == "hurts", "task_name"].tolist()[::-1],
    )
