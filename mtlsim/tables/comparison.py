"""Should these tasks share? A study of several learners on a table, with advice and the best one's pipeline."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from sklearn.pipeline import Pipeline

from mtlsim.api import Study, execute, preflight, redraw
from mtlsim.config.compose import request_from_python
from mtlsim.outcomes import BINARY
from mtlsim.store.database import Header
from mtlsim.store.files import OutputFolder, refuse_obstacles
from mtlsim.study.folder import claim
from mtlsim.study.payloads import take_frames
from mtlsim.study.plan import Plan
from mtlsim.tables.advice import Advice, advise
from mtlsim.tables.findings import FINDINGS_TABLES, MODEL_FILE, Findings, as_meta, describe
from mtlsim.tables.lineup import Candidate, candidates
from mtlsim.tables.loading import load_table
from mtlsim.tables.spec import TableSpec
from mtlsim.tables.table import Table
from mtlsim.validation import ConfigError, listed, parse, suggest

RARE = 0.2  # with a rarer class than this, always giving the other answer is hard to beat on errors alone
SMALL_ROWS = 5000  # a larger table gets fewer splits, since each says more


@dataclass(frozen=True)
class Comparison:
    """What `compare_table` found.

    Attributes
    ----------
    study : Study
        Its tables and figures.
    advice : Advice
        The best learner, its leads, and the `sentences` that say so.
    pipeline : Pipeline
        The best learner with its preprocessing, fitted to all rows. It takes a DataFrame with the table's columns.
    model_file : Path
        Where that is saved.
    findings : Findings
        How the table was read, and how its tasks differ.
    """

    study: Study
    advice: Advice
    pipeline: Pipeline
    model_file: Path
    findings: Findings | None = None


def compare_table(
    table: str | Path | pd.DataFrame,
    task: str,
    label: str,
    *,
    out: str | Path | None = None,
    learners: Sequence[str] | None = None,
    score: str | None = None,
    splits: int | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    report: bool = True,
    progress: bool = True,
    **reading: Any,
) -> Comparison:
    """Compare a model for each task, one for all, and several that share, as `mtlsim compare` does.

    Parameters
    ----------
    table : str, Path or DataFrame
        A CSV or Excel file, or the rows themselves in a pandas or polars DataFrame.
    task, label : str
        The columns that hold each row's task and its outcome.
    out : str or Path, optional
        The study's folder; by default, results/ and the file's name.
    learners : list of str, optional
        Some of "single", "pooled", "shared", "hierarchical", "boosting", and the reference "majority" or "mean".
        By default, all. A single one is compared with the reference.
    score : {"risk", "auc", "log_loss"}, optional
        By default the AUC if one of two classes has under a fifth of the rows, and otherwise the risk: the error
        rate, or the mean squared error.
    splits : int, optional
        The number of random splits: 20 by default, and 10 above 5,000 rows. With `time` there is one.
    seed, n_jobs, report, progress
        As for `run_study`.
    **reading
        Other keys of `kind: table`, such as `drop`, `outcome`, `positive`, `weight`, `hold_out_tasks` and `time`.

    Returns
    -------
    Comparison
    """
    frames: list[Any] = []
    path = take_frames(table, frames)
    if not frames and not isinstance(table, str | Path):
        raise ConfigError(f"the table must be a file's path or a DataFrame, not a {type(table).__name__}")
    family = {"kind": "table", "path": path if frames else str(path), "task": task, "label": label} | reading
    rows = load_table(parse(TableSpec, family), frames=frames)
    family["score"] = score or _default_score(rows)
    available = candidates(rows, family["score"])
    chosen = _chosen(available, learners, rows)

    config = {
        "family": _as_written(family),
        "learners": list(chosen),
        "learner": {name: candidate.definition(rows) for name, candidate in chosen.items()},
        "sweep": {"n": _sizes(rows), "replicates": _default_splits(rows) if splits is None else splits},
        "seed": seed,
        "n_jobs": n_jobs,
        "report": report,
    }
    request = request_from_python([config, {"out": str(out) if out else None}], [], None, default_study=False)
    request.name = "table" if frames else re.sub(r"(\.\w{1,4})+$", "", Path(path).name)
    if learners is not None:  # the advice covers every learner in a folder
        request.name = "-".join([request.name, *chosen])
    with warnings.catch_warnings(action="ignore"):  # reading the table again would repeat its notes
        plan = Plan(request, frames)
    folder = preflight(plan)[1]
    refuse_obstacles(folder, [MODEL_FILE, *(f"{name}.csv" for name in FINDINGS_TABLES)])
    plan.config = plan.config.model_copy(update={"report": False})  # the page waits for the findings
    study = execute(plan, progress)

    advice = advise(study)
    if advice is None:
        raise _why_no_advice(study)
    if advice.best not in available:
        raise ConfigError(f"the best learner in {folder} is '{advice.best}', which compare cannot save", "out")
    pipeline = available[advice.best].fitted_pipeline(rows, seed)
    findings = describe(rows, advice.best)
    _save(study.folder, pipeline, findings)
    study = redraw(study.folder, report)
    return Comparison(study, advice, pipeline, folder / MODEL_FILE, findings)


def _as_written(value: Any) -> Any:
    """A config would take ${...} in a column's name for an interpolation."""
    if isinstance(value, dict):
        return {key: _as_written(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(entry) for entry in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _default_score(table: Table) -> str:
    if table.outcome is not BINARY:
        return "risk"
    rare = min((table.y > 0).mean(), (table.y < 0).mean()) < RARE
    rankable = any(task.params["minority_rows"] for task in table.tasks)
    return "auc" if rare and rankable else "risk"


def _default_splits(table: Table) -> int:
    if table.spec.time:
        return 1
    return 20 if len(table.y) <= SMALL_ROWS else 10


def _sizes(table: Table) -> list[int]:
    """All the training rows, and a quarter and a sixteenth of them if that leaves each task a few."""
    most = table.training_rows
    return [*(n for n in (most // 16, most // 4) if n >= max(2 * len(table), 20)), most]


def _chosen(available: dict[str, Candidate], names: Sequence[str] | None, table: Table) -> dict[str, Candidate]:
    if names is None and table.spec.components:  # the others need the table's own features
        names = [name for name in available if name not in ("hierarchical", "boosting")]
    wanted = set(available if names is None else listed(names))
    for name in sorted(wanted - set(available)):
        raise ConfigError(f"there is no learner '{name}' for this table; {suggest(name, available)}", "learners")
    if len(wanted) == 1:
        wanted.add(list(available)[-1])
    if len(wanted) < 2:
        raise ConfigError("must name a learner to compare with the reference", "learners")
    return {name: candidate for name, candidate in available.items() if name in wanted}


def _why_no_advice(study: Study) -> ConfigError:
    failed = study.runs[study.runs["status"] == "failed"]
    if len(failed):
        first = failed.iloc[0]
        cause = f"{len(failed):,} fits failed, which leaves nothing to compare. {study.label(first['learner'])} gave"
        return ConfigError(f"{cause} {first['message']}")
    cause = "no task has both classes among its held-out rows, so there is no AUC; compare on the score 'risk'"
    return ConfigError(cause, "score")


def _save(folder: Path, pipeline: Pipeline, findings: Findings) -> None:
    with claim(folder) as store:
        with OutputFolder(folder, [MODEL_FILE]) as output, output.replacing() as scratch:
            joblib.dump(pipeline, scratch / MODEL_FILE)
        store.register(Header(as_meta(findings), {}, {}))
