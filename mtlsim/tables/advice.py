"""Which learner to use on a real table, by how much it wins and in which tasks, or that the data cannot tell."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mtlsim.analysis.comparisons import NEGLIGIBLE
from mtlsim.analysis.results import Results
from mtlsim.study.quantities import Quantity
from mtlsim.tables.sentences import say


@dataclass(frozen=True)
class Lead:
    """How far the best learner is ahead of a rival, with the 95% interval that `differences` has for the pair.

    Attributes
    ----------
    rival : str
        The other learner's name.
    size, low, high : float
        The lead in the score, and its interval.
    """

    rival: str
    size: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        """Whether the interval lies above zero."""
        return bool(self.low > NEGLIGIBLE)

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
        The learner with the best mean score.
    score : float
        That score.
    leads : list of Lead
        Its lead over each other learner, the closest first.
    sentences : list of str
        The same for a reader, starting with the headline.
    by_log_loss : Advice or None
        If that score leaves the choice open, the comparison of the learners that give probabilities.
    task_rival : str
        The learner against which gains in single tasks are reported.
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
    """None unless the study is of one table, without axes, and has scored two learners or more."""
    quantity = results.main_quantity
    if results.source.knows_truth or results.axes or not results.has(quantity.name):
        return None
    ranked = _ranked(results, quantity, results.differences)
    if ranked is None:
        return None
    best, score, leads = ranked
    sentences = [say("headline", quantity=quantity.axis_label, **_for_sentence(results, *ranked))]
    rival = _task_rival(leads, results.baseline)
    sentences += _about_tasks(results, best, rival)

    by_log_loss = None if all(lead.clear for lead in leads) else _by_log_loss(results)
    if by_log_loss:
        sentences += by_log_loss.sentences

    last = results.runs[results.runs["n"] == results.runs["n"].max()].dropna(subset=quantity.name)
    rows = results.variables(results.points[0], int(results.runs["n"].max()))["N"]
    new_tasks = getattr(results.header.settings[results.points[0]].family, "hold_out_tasks", False)
    sentences.append(say("scope", rows=rows, splits=last["replicate"].nunique(), new_tasks=new_tasks))
    return Advice(best, score, leads, sentences, by_log_loss, rival)


def leads_of(best: str, differences: pd.DataFrame, higher_is_better: bool) -> list[Lead]:
    """A learner's lead over each other one at the largest size, the closest first."""
    rows = _against(differences, best, higher_is_better).sort_values("lead", kind="stable")
    return [Lead(*row) for row in rows[["rival", "lead", "low", "high"]].itertuples(index=False)]


def task_gains(results: Results, learner: str, rival: str) -> pd.DataFrame:
    """How far one learner is ahead of another in each task, at the largest size, with the greatest gain first.

    The columns are `task`, `task_name`, `lead`, `low`, `high` and `effect`, which agree with `task_differences`.
    """
    rows = _against(results.task_differences, learner, results.task_quantity.higher_is_better)
    rows = rows[rows["rival"] == rival].sort_values("lead", ascending=False, ignore_index=True)
    return rows.reindex(columns=["task", "task_name", "lead", "low", "high", "effect"])


def score_format(score: float) -> Callable[[float], str]:
    """Writes numbers as precisely as this score deserves: three decimals, unless it is large or tiny."""
    magnitude = math.floor(math.log10(abs(score))) if score else 0
    decimals = 2 - magnitude if magnitude < -2 else min(max(3 - magnitude, 0), 3)
    return lambda value: f"{value:z,.{decimals}f}".replace("-", "−")


def _task_rival(leads: list[Lead], baseline: str) -> str:
    """The closest learner that is clearly beaten; or else the study's baseline, or the closest of all."""
    # Beating the worst learner alone, often a plain reference, says little about any task.
    beaten = [lead.rival for lead in leads[:-1] if lead.clear]
    rivals = [lead.rival for lead in leads]
    if beaten:
        return beaten[0]
    return baseline if baseline in rivals else rivals[0]


def _by_log_loss(results: Results) -> Advice | None:
    """Probabilities may tell learners apart where their labels cannot."""
    name = "target_log_loss" if results.main_quantity.needs else "log_loss"
    if name == results.main_quantity.name or not results.has(name):
        return None
    ranked = _ranked(results, results.quantity(name), results.compare(name))
    if ranked is None:
        return None
    return Advice(*ranked, [say("by_log_loss", **_for_sentence(results, *ranked))])


def _ranked(results: Results, quantity: Quantity, differences: pd.DataFrame) -> tuple[str, float, list[Lead]] | None:
    """The best learner at the largest size, its mean score and its leads. None if it has no rival."""
    last = results.runs[results.runs["n"] == results.runs["n"].max()]
    scores = last.groupby("learner", sort=False)[quantity.name].agg(["mean", "count"])
    if not scores["count"].any():
        return None
    means = scores.loc[scores["count"] == scores["count"].max(), "mean"]  # one that failed may have had easier splits
    best = str(means.idxmax() if quantity.higher_is_better else means.idxmin())
    leads = leads_of(best, differences[differences["n"] == last["n"].max()], quantity.higher_is_better)
    return (best, float(means[best]), leads) if leads else None


def _against(differences: pd.DataFrame, learner: str, higher_is_better: bool) -> pd.DataFrame:
    """A learner's pairs at the largest size, turned so that a positive `lead` is in its favour."""
    involved = (differences["learner"] == learner) | (differences["baseline"] == learner)
    rows = differences[involved & (differences["n"] == differences["n"].max())]
    first = rows["learner"] == learner
    as_is = first == higher_is_better
    return rows.assign(
        rival=rows["baseline"].where(first, rows["learner"]),
        lead=rows["difference"].where(as_is, -rows["difference"]),
        low=rows["low"].where(as_is, -rows["high"]),
        high=rows["high"].where(as_is, -rows["low"]),
        effect=rows["effect"].where(first, rows["effect"].replace({"helps": "hurts", "hurts": "helps"})),
    )


def _for_sentence(results: Results, best: str, score: float, leads: list[Lead]) -> dict[str, Any]:
    return {
        "best": best,
        "score": score,
        "tied": [lead for lead in leads if not lead.clear],
        "beaten": [lead for lead in leads if lead.clear],
        "label": results.label,
        "number": score_format(score),
    }


def _about_tasks(results: Results, best: str, rival: str) -> list[str]:
    gains = task_gains(results, best, rival)
    if gains.empty:
        return []
    names = gains["task_name"]
    sentence = say(
        "task_gains",
        rival=results.label(rival),
        tasks=len(gains),
        ahead=names[gains["lead"] > NEGLIGIBLE].tolist(),
        level=(gains["lead"].abs() <= NEGLIGIBLE).sum(),
        surely_ahead=names[gains["effect"] == "helps"].tolist(),
        surely_behind=names[gains["effect"] == "hurts"].tolist()[::-1],
    )
    return [sentence]
