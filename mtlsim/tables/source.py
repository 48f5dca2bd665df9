"""A user's table as a study's source: which sizes it allows, and each replicate's training and held-out rows."""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.arrays import Array
from mtlsim.config.allotment import target_tasks
from mtlsim.config.files import BUILT_IN, parse_yaml
from mtlsim.families.frequencies import Linear
from mtlsim.outcomes import Outcome
from mtlsim.store.design import Code, Setting, Shape
from mtlsim.store.streams import Stream, generator
from mtlsim.study.payloads import WorkerPayloads, take_frames
from mtlsim.study.quantities import Quantity
from mtlsim.study.sampling import Sample
from mtlsim.study.sources import Source
from mtlsim.tables.differences import OVERLAP, shared_variance, split_differences
from mtlsim.tables.loading import load_table
from mtlsim.tables.spec import TableSpec
from mtlsim.tables.table import Table
from mtlsim.usercode import unpack
from mtlsim.validation import ConfigError, at_key


class TableSource(Source):
    """Real rows, on which a fit is scored by holding some out."""

    scoring = "held_out"
    independent = False
    presenter = "mtlsim.tables.presenter.TablePresenter"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.score = self.spec.score
        self.files = [self.spec.path] if isinstance(self.spec.path, str) else []

    def shared_variance(self, runs: pd.DataFrame) -> pd.Series | float:
        if self.spec.time:  # the splits are all the same, so they say nothing of the error
            return np.nan
        return shared_variance(runs[OVERLAP]) if OVERLAP in runs else 0.0

    def differences(self, results: Any, quantity: Quantity, by_task: bool) -> pd.DataFrame:
        study = results.runs, results.tasks, results.axes, results.baseline
        return split_differences(*study, quantity, by_task, self.setting.outcome, bool(self.spec.time))

    def load(self, payloads: WorkerPayloads) -> tuple[Setting, dict[str, bytes]]:
        if (key := self.spec.model_dump_json()) not in payloads.data:
            payloads.data[key] = packed_table(self.spec, payloads.folders, payloads.frames)
        digest, packed = payloads.data[key]
        return self.setting.model_copy(update={"data": digest}), {digest: packed}

    def reload(self, folders: Sequence[Path], table: Any = None) -> dict[str, bytes]:
        frames: list[Any] = []
        path = take_frames(self.spec.path if table is None else table, frames)
        spec = self.spec.model_copy(update={"path": path if isinstance(path, int) else str(path)})
        digest, packed = packed_table(spec, folders, frames)
        if digest != self.setting.data:
            raise ConfigError(
                "its data have changed since this study was run, or this release reads them differently",
                file=spec.file_name,
            )
        return {digest: packed}

    def sizes(self, wanted: list[int], code: Code) -> list[int]:
        sweeps = (parse_yaml(path.read_text(encoding="utf-8")) for path in (BUILT_IN / "sweep").glob("*.yaml"))
        most = table_in(code, self.setting).training_rows
        if self.setting.sizes is not None or wanted[-1] <= most or all(wanted != sweep["n"] for sweep in sweeps):
            return wanted
        return [*(n for n in wanted if n < 0.75 * most), most]

    def checked_shape(self, n: int, code: Code, checked: set[str]) -> Shape:
        setting, table = self.setting, table_in(code, self.setting)
        if not setting.train:
            raise ConfigError("a table has no known population, so its learners must be trained", "sweep.train")
        if not isinstance(setting.frequencies, Linear):  # the default
            raise ConfigError("has no effect, since a table's rows give each task its share", "frequencies")
        shape, available = setting.shape(n, len(table), table.dim), table.splitter.training_sizes()
        if setting.sizes is None and n > table.training_rows:
            cause = (
                f"{n:,} is more than the {table.training_rows:,} of its {len(table.y):,} rows that a split trains on"
            )
            raise ConfigError(cause, "sweep.n")
        if setting.sizes is not None:
            if table.spec.hold_out_tasks:
                raise ConfigError("cannot be met when whole tasks are held out", "sizes")
            counts = setting.counts(n, len(table), table.dim)
            for t in np.flatnonzero(counts > available):
                cause = f"asks for {counts[t]:,} rows of task {t} ({table.names[t]}), which has {available[t]:,}"
                raise ConfigError(f"{cause} to train on", "sizes")
        if setting.target is not None:
            target_tasks(setting.target, setting.names(n, shape))
        return shape

    def outcome(self, n: int, code: Code) -> Outcome:
        return table_in(code, self.setting).outcome

    def draw(self, n: int, replicate: int, code: Code, sampled: bool = True, bin_width: float | None = None) -> Sample:
        table = table_in(code, self.setting)
        sample, held_out = draw_split(self.setting, n, replicate, table)
        tasks = [task.params for task in table.tasks]
        columns: dict[str, Any] = {"task_name": table.names, OVERLAP: split_overlap(held_out.counts, table.sizes)}
        columns |= {key: [task[key] for task in tasks] for key in ("rows", "minority_rows") if key in tasks[0]}
        return replace(sample, held_out=held_out, origin=table, columns=columns)


def split_overlap(held_out: Array, rows: Array) -> float:
    """What a split holds out over what it leaves: counted in rows or, if it holds out whole tasks, in tasks."""
    if ((held_out == 0) | (held_out == rows)).all():
        return float((held_out > 0).sum() / (held_out == 0).sum())
    return float(held_out.sum() / (rows - held_out).sum())


def packed_table(spec: TableSpec, folders: Sequence[Path], frames: Sequence[Any] = ()) -> tuple[str, bytes]:
    """The table's digest, and the table as workers receive it: they may not see its file."""
    with at_key("family"):
        table = load_table(spec, folders, frames)
    return table.digest, pickle.dumps(table)


def table_in(code: Code, setting: Setting) -> Table:
    return unpack(code[str(setting.data)])


def draw_split(setting: Setting, n: int, replicate: int, table: Table) -> tuple[Sample, Sample]:
    """The training sample, nested in n, and the held-out rows, which are the same at every n."""
    rng = generator(setting.seed, replicate, Stream.POINTS)
    pool, held = table.splitter.split(rng)
    if setting.sizes is None:
        training = pool[:n]
    else:
        task = table.task[pool]
        rank = pd.Series(task).groupby(task).cumcount().to_numpy()
        training = pool[rank < setting.counts(n, len(table), table.dim)[task]]
    encoder = table.encoder(len(training), int(rng.integers(2**31))).fit(table.rows.iloc[training])

    centre = 0
    if not table.outcome.has_classes:  # the ridge learners have no intercept
        centre = np.average(table.y[training], weights=table.weights_of(training))

    def sample(rows: Array) -> Sample:
        X, y = np.ascontiguousarray(encoder.transform(table.rows.iloc[rows]), float), table.y[rows] - centre
        weight, groups, classes = table.weights_of(rows), table.groups_of(rows), len(table.labels.classes)
        return Sample(X, y, table.task[rows], table.shares, table.outcome, weight, groups, classes)

    return sample(training), sample(held)
