"""How often the advice on a real table is false, on tables of pure noise. `make calibrate` runs it.

The tables, splits, scores, intervals and leads are the product's own. Only the learners are stand-ins, cheap enough for
thousands of tables. Their outcome is independent of every feature, so no learner is better than another,
except that a constant may be the best.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom, norm

from calibration import heterogeneity
from mtlsim.arrays import Array
from mtlsim.measures.held_out import auc_within_tasks, mean_over_rows
from mtlsim.outcomes import BINARY, CONTINUOUS
from mtlsim.study.measuring import PerTask
from mtlsim.study.quantities import Quantity
from mtlsim.study.sampling import Sample
from mtlsim.tables.advice import against_references, leads_of
from mtlsim.tables.differences import OVERLAP, replicated_scores, shared_variance, split_differences
from mtlsim.tables.loading import load_table
from mtlsim.tables.source import split_overlap
from mtlsim.tables.spec import TableSpec
from mtlsim.tables.splits import Splitter
from mtlsim.tables.table import Table

LEVEL = 0.05
FALSE_CLAIMS = ["worse", "any pair", "any task"]


@dataclass(frozen=True)
class Case:
    """`score` is "error", "auc" (with a tenth of the rows positive), "squared" or "skewed".

    A skewed outcome is lognormal, and is scored by squared error. With a `reference`, the first learner is a constant
    and the others shrink toward it as far as the training rows suggest, so that only a claim against it is false.
    """

    tasks: int
    rows: int
    splits: int
    learners: int
    score: str = "error"
    split: str = "rows"  # or "tasks", or "time"
    reference: bool = False

    @property
    def continuous(self) -> bool:
        return self.score in ("squared", "skewed")


CASES = [
    Case(40, 4, 20, 4),
    Case(100, 12, 10, 2),
    Case(30, 8, 3, 2),
    Case(30, 8, 3, 4),
    Case(30, 8, 20, 2),
    Case(30, 8, 20, 6),
    Case(5, 40, 20, 10),
    Case(3, 200, 3, 2),
    Case(3, 200, 20, 2),
    Case(3, 200, 20, 4),
    Case(10, 30, 20, 2, "auc"),
    Case(5, 200, 10, 4, "auc"),
    Case(20, 10, 20, 2, "squared"),
    Case(5, 100, 3, 4, "squared"),
    Case(5, 100, 20, 6, "squared"),
    Case(60, 4, 20, 6, "skewed"),
    Case(5, 40, 20, 2, "skewed"),
    Case(10, 100, 20, 6, "skewed"),
    Case(60, 4, 20, 2, "squared", reference=True),
    Case(60, 4, 20, 6, "skewed", reference=True),
    Case(10, 30, 20, 2, "skewed", reference=True),
    Case(30, 8, 20, 2, reference=True),
    Case(4, 50, 20, 2, split="tasks"),
    Case(30, 20, 20, 2, split="tasks"),
    Case(30, 12, 1, 4, split="time"),
    Case(8, 60, 1, 6, "skewed", split="time"),
]


def noise_tables(case: Case, count: int, rng: np.random.Generator) -> Iterator[Table]:
    """Tables of one layout, each with new outcomes. Reading each anew would take most of the time."""
    rows = np.arange(case.tasks * case.rows)
    frame = pd.DataFrame({"task": rows % case.tasks, "x": rng.normal(size=len(rows)), "y": rng.normal(size=len(rows))})
    if not case.continuous:
        frame["y"] = frame["y"] > 0
    split: dict[str, Any] = {"hold_out_tasks": case.split == "tasks", "time": "x" if case.split == "time" else None}
    spec = TableSpec(kind="table", path=1, task="task", label="y", **split)
    layout = load_table(spec, frames=[frame])
    for _ in range(count):
        if case.continuous:
            y = rng.lognormal(size=len(rows)) - np.exp(0.5) if case.score == "skewed" else rng.normal(size=len(rows))
        else:
            y = np.where(rng.random(len(rows)) < (0.1 if case.score == "auc" else 0.5), 1, -1)
        yield replace(layout, labels=replace(layout.labels, y=y))


def predictions(case: Case, table: Table, X: Array, training: Array, held: Array) -> list[Array]:
    """Lines through the origin, fitted to each task or to all, in turn.

    Under the error rate the first two have a constant for their feature, so they give the commoner label. Under the
    squared error all are fitted to each task, since pooling would really be better.
    """
    if case.reference:
        return shrunk_predictions(table, X, training, held)
    values = []
    for learner, x in enumerate(X.T):
        if case.score == "error" and learner < 2:
            x = np.ones(len(x))
        moments = np.bincount(table.task[training], (x * table.y)[training], len(table))
        pooled = case.split == "tasks" or (learner % 2 == 1 and not case.continuous)
        slopes = np.full(len(table), moments.mean()) if pooled else moments
        values.append(slopes[table.task[held]] * x[held] / case.rows)
    if case.split == "tasks":
        values[0] = -values[0]  # or it would be the second learner again
    return values


def shrunk_predictions(table: Table, X: Array, training: Array, held: Array) -> list[Array]:
    """The mean; then the mean plus each task's level, or its slope on a feature, by James and Stein's rule."""
    mean, task = table.y[training].mean(), table.task[training]
    values, residual = [np.full(len(held), mean)], table.y[training] - mean
    for x in (np.ones(len(X)), *X.T[2:]):
        sums, squares = (np.bincount(task, each * x[training], len(table)) for each in (residual, x[training]))
        kept = max(1 - residual.var() / np.mean(sums**2 / squares), 0)
        values.append(mean + kept * (sums / (squares + 1))[table.task[held]] * x[held])
    return values


def scored_splits(case: Case, table: Table, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Each learner's score in each split, overall and by task. Each learner has a feature of its own."""
    X, found = rng.normal(size=(len(table.y), case.learners)), []
    for replicate in range(case.splits):
        training, held = table.splitter.split(rng)
        sample = Sample(X[held], table.y[held], table.task[held], table.shares, table.outcome)
        split = {"replicate": replicate, "held_out": sample.counts}
        split["split_overlap"] = split_overlap(sample.counts, table.sizes)
        for learner, values in enumerate(predictions(case, table, X, training, held)):
            name = "mean" if case.reference and not learner else f"learner {learner}"
            found.append(split | {"learner": name, "score": _score(case, values, sample)})
    return found


def _score(case: Case, values: Array, held: Sample) -> PerTask:
    if case.score == "auc":
        return auc_within_tasks(values, held)
    return mean_over_rows(held.outcome.errors(held.y, values), held)


def noise_study(case: Case, tables: int, seed: int, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs and the tasks of a study with an axis over many noise tables. `name` is the score's column."""
    rng, sizes = np.random.default_rng(seed), []
    cells: list[dict[str, Any]] = []
    for index, table in enumerate(noise_tables(case, tables, rng)):
        cells += [cell | {"table": index, "n": table.training_rows} for cell in scored_splits(case, table, rng)]
        sizes.append(pd.DataFrame([task.params for task in table.tasks]).assign(table=index, task=range(case.tasks)))
    runs = pd.DataFrame(cells, columns=["table", "learner", "n", "replicate", "split_overlap"])
    runs[name] = [cell["score"].overall for cell in cells]
    tasks = runs.loc[runs.index.repeat(case.tasks)].assign(task=np.tile(np.arange(case.tasks), len(runs)))
    tasks[name] = np.concatenate([cell["score"].values for cell in cells])
    tasks["p"] = 1 / case.tasks
    tasks["held_out"] = np.concatenate([cell["held_out"] for cell in cells])
    return runs, tasks.merge(pd.concat(sizes).rename(columns={"name": "task_name"}), on=["table", "task"])


def false_claims(case: Case, tables: int, seed: int = 0) -> dict[str, float]:
    """The share of tables with each kind of false claim, and the first learner's mean score."""
    quantity = Quantity("auc", best="high") if case.score == "auc" else Quantity("risk", best="low")
    outcome, by_time = CONTINUOUS if case.continuous else BINARY, case.split == "time"
    runs, tasks = noise_study(case, tables, seed, quantity.name)
    scores = against_references(
        replicated_scores(runs, tasks, ["table"], quantity, False, by_time), runs[OVERLAP].mean()
    )
    scale, sign = {"error": ("errors", 1), "auc": ("plain", -1)}.get(case.score, ("log", 1))
    worse = 0
    for _, own in scores.assign(value=sign * scores["value"]).groupby("table"):
        leads = leads_of(own.groupby("learner")["value"].mean().idxmin(), own, scale)
        worse += any(lead.clear and (lead.rival == "mean" or not case.reference) for lead in leads)
    found = {"worse": worse / tables, "mean score": runs.groupby("learner")[quantity.name].mean().iloc[0]}
    for name, by_task in (("any pair", False), ("any task", True)):
        pairs = split_differences(runs, tasks, ["table"], "mean", quantity, by_task, outcome, by_time)
        false = pairs.query("baseline == 'mean' and effect == 'helps'" if case.reference else "effect != 'unclear'")
        found[name] = false["table"].nunique() / tables
    return found


def called_worse(score: str, tasks: int, tables: int, seed: int = 0) -> float:
    """The share of tables of 1,000 rows on which twice the best error is called worse, among six learners.

    Each learner has a fixed loss in each row. The other four are as good as the best, so none of them leaves first.
    """
    rng, found = np.random.default_rng(seed), 0
    splitter = Splitter(np.arange(1000) % tasks, np.arange(1000), 0.25)
    for _ in range(tables):
        noise = (rng.lognormal(size=1000) - np.exp(0.5)) / 2.16 if score == "skewed" else rng.normal(size=1000)
        own = rng.normal(size=(6, 1000))
        if score == "error":  # 15% and 30%
            losses = (noise + own) / np.sqrt(2) > norm.isf([0.15] * 5 + [0.3])[:, None]
        else:
            losses = (noise + np.sqrt([0.1] * 5 + [1.2])[:, None] * own) ** 2
        values = pd.DataFrame([losses[:, splitter.split(rng)[1]].mean(axis=1) for _ in range(20)]).add_prefix(
            "learner "
        )
        scores = values.melt(var_name="learner", ignore_index=False).rename_axis("replicate").reset_index()
        scores = scores.assign(overlap=shared_variance(1 / 3, 1000 / tasks), units=1000)
        found += leads_of(values.mean().idxmin(), scores, "errors" if score == "error" else "log")[-1].clear
    return found / tables


def main(tables: int = 200, seed: int = 0) -> int:
    """Print the shares as a Markdown table. Returns 1 if any is higher than chance could make a true 5%."""
    limit, missed = binom.ppf(1 - LEVEL / len(CASES), tables, LEVEL) / tables, False
    header = ["tasks", "rows in each", "splits", "learners", "score", *FALSE_CLAIMS, "mean score"]
    print(f"False claims on {tables} noise tables of each kind (above {limit:.1%} is a miss)\n")
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for case in CASES:
        found = false_claims(case, tables, seed)
        score = f"{case.score}, by {case.split}" + ", against a constant" * case.reference
        shares = [f"{found[name]:.1%}" for name in FALSE_CLAIMS]
        cells = [case.tasks, case.rows, case.splits, case.learners, score, *shares, f"{found['mean score']:.3f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        missed |= any(found[name] > limit for name in FALSE_CLAIMS)
    for score in ("error", "squared", "skewed"):
        shares = [f"{called_worse(score, tasks, tables, seed):.0%} in {tasks} tasks" for tasks in (10, 100)]
        print(f"\nTwice the error ({score}) on 1,000 rows is called worse: {', '.join(shares)}")
    print()
    return int(missed) | heterogeneity.main(tables, seed)


if __name__ == "__main__":
    raise SystemExit(main())
