"""Which learner to use on a real table, by how much it wins and in which tasks, or that the data cannot tell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtlsim.analysis.comparisons import NEGLIGIBLE
from mtlsim.analysis.curves import t_quantile
from mtlsim.analysis.results import Results

NAMED_TASKS = 3


@dataclass(frozen=True)
class Lead:
    """How far the best learner is ahead of a rival, with a 95% interval that holds for all rivals at once.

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
        The same for a reader.
    """

    best: str
    score: float
    leads: list[Lead]
    sentences: list[str]

    @property
    def decided(self) -> bool:
        """Whether the best learner is measurably better than every other."""
        return all(lead.clear for lead in self.leads)


def advise(results: Results) -> Advice | None:
    """None unless the study is of one table, without axes, and has scored two learners or more."""
    quantity = results.main_quantity
    if results.scoring != "held_out" or results.axes or not results.has(quantity.name):
        return None
    summary = results.summary[results.summary["quantity"] == quantity.name]
    n = int(summary["n"].max())
    means = summary[summary["n"] == n].set_index("learner")["mean"]
    if len(means) < 2:
        return None
    sign = 1 if quantity.higher_is_better else -1
    best = str((sign * means).idxmax())
    pairs = _against(results.differences, best, n, sign)
    margins = t_quantile(pairs["replicates"].to_numpy(), len(pairs)) * pairs["se"]
    rows = zip(pairs["rival"], pairs["lead"], margins, strict=True)
    leads = sorted((Lead(rival, lead, lead - half, lead + half) for rival, lead, half in rows), key=lambda x: x.size)
    sentences = [_outcome(results, best, float(means[best]), leads)]
    # Beating the worst learner alone, often a plain reference, says little about any task.
    if beaten := [lead for lead in leads[:-1] or leads if lead.clear]:
        sentences += _tasks(results, best, beaten[0].rival, n, sign)
    rows_used = results.variables(results.points[0], n)["N"]
    splits = int(pairs["replicates"].min()) if len(pairs) else 0
    sentences.append(f"This is for {rows_used:,.0f} training rows, over {splits} random split{'s' * (splits != 1)}.")
    return Advice(best, float(means[best]), leads, sentences)


def _against(differences: pd.DataFrame, best: str, n: int, sign: int) -> pd.DataFrame:
    """The best learner's pairs at one size, turned so that a positive `lead` is in its favour."""
    rows = differences[(differences["n"] == n) & (differences[["learner", "baseline"]] == best).any(axis=1)]
    first = rows["learner"] == best
    lead = sign * rows["difference"].where(first, -rows["difference"])
    return rows.assign(rival=rows["baseline"].where(first, rows["learner"]), lead=lead)


def _outcome(results: Results, best: str, score: float, leads: list[Lead]) -> str:
    name, quantity = results.label(best), results.main_quantity.axis_label

    def over(lead: Lead) -> str:
        interval = "" if np.isnan(lead.low) else f" (95% interval {lead.low:.3f} to {lead.high:.3f})"
        return f"{results.label(lead.rival)} by {lead.size:.3f}{interval}"

    tied, beaten = [lead for lead in leads if not lead.clear], [lead for lead in leads if lead.clear]
    if beaten and not tied:
        others = ", and the others by more" if beaten[1:] else ""
        return f"Use {name}: its {quantity} is {score:.3f}, which beats {over(beaten[0])}{others}."
    rivals = _listed([results.label(lead.rival) for lead in tied], "or")
    found = f"The data cannot tell {name} from {rivals}: its {quantity} is {score:.3f}"
    found += f", ahead of {over(tied[0])}." if tied else "."
    return found + (f" It does beat {over(beaten[0])}." if beaten else "")


def _tasks(results: Results, best: str, rival: str, n: int, sign: int) -> list[str]:
    rows = _against(results.task_differences, best, n, sign).query("rival == @rival")
    if rows.empty:
        return []
    names = results.tasks.dropna(subset="task_name").groupby("task")["task_name"].first()
    rows = rows.sort_values("lead", ascending=False).assign(name=lambda table: table["task"].map(names))
    margins = t_quantile(rows["replicates"].to_numpy(), len(rows)) * rows["se"]
    ahead, surely, behind = (
        rows["lead"] > NEGLIGIBLE,
        rows["lead"] > margins + NEGLIGIBLE,
        rows["lead"] < -margins - NEGLIGIBLE,
    )
    found = f"Against {results.label(rival)}, it is ahead in {ahead.sum():,} of {len(rows):,} tasks"
    if surely.any():
        found += f", measurably in {_named(rows[surely])}"
    elif ahead.any():
        found += f", most in {_named(rows[ahead].head(NAMED_TASKS))}, though no one task has the rows to show it"
    return [found + (f"; it is measurably behind in {_named(rows[behind])}." if behind.any() else ".")]


def _named(rows: pd.DataFrame) -> str:
    names = [f"“{name}”" for name in rows["name"].head(NAMED_TASKS)]
    return _listed(names + [f"{len(rows) - NAMED_TASKS:,} more"] * (len(rows) > NAMED_TASKS), "and")


def _listed(words: list[str], joint: str) -> str:
    return f" {joint} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
