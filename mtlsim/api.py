"""Studies from Python: `run_study`, `load_study` and `merge_studies`."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import TypeAdapter

from mtlsim.analysis.results import Results
from mtlsim.config.compose import request_from_python
from mtlsim.config.figures import FigureSpec
from mtlsim.config.files import ConfigFiles
from mtlsim.config.schema import Sweep
from mtlsim.config.values import plain
from mtlsim.execution.parallel import forked_workers
from mtlsim.report.output import report_files, study_files, write_description, write_results, write_rows
from mtlsim.simulation import compute, prepare, resources_for
from mtlsim.store.agreement import differences, in_words
from mtlsim.store.database import FILE_NAME, Store, memory_store, open_store
from mtlsim.store.design import point_key
from mtlsim.store.files import OutputFolder, refuse_obstacles
from mtlsim.store.rows import Row
from mtlsim.study.cell import Replay, replay_cell
from mtlsim.study.folder import choose_folder, claim, folder_path
from mtlsim.study.identity import conflict, record
from mtlsim.study.payloads import WorkerPayloads, take_frames
from mtlsim.study.plan import Plan
from mtlsim.study.preflight.probe import confirm_quantities
from mtlsim.study.preflight.resources import Budget, cores_wanted
from mtlsim.study.recheck import program_digest, stored_cell
from mtlsim.study.shards import first_difference, merged_header, read_parts
from mtlsim.study.sources import source_of
from mtlsim.validation import ConfigError, Seed, listed, parse, suggest

if TYPE_CHECKING:  # matplotlib is slow to import, and a study without a report never needs it
    from matplotlib.figure import Figure

Folders = str | Path | Sequence[str | Path]


class Study(Results):
    """A stored study, as it was when opened. Its tables are DataFrames named like their files.

    Parameters
    ----------
    folder : str or Path
        The folder that holds `study.sqlite`.

    Attributes
    ----------
    folder : Path or None
        Where it is stored. A study that was run with ``out=False`` has None.
    runs : DataFrame
        Everything measured, for each learner, n and replicate.
    tasks : DataFrame
        The same for each task.
    orders : DataFrame
        Each order's bound and error, for a curriculum learner with `all_orders`.
    timings : DataFrame
        The seconds that each row took.
    axes, learners : list of str
        The keys of the axes, each a column of every table, and the learners' names.
    points : list of str
        Each combination of the axes' values, as JSON.
    """

    def __init__(self, folder: str | Path) -> None:
        with open_store(Path(folder).expanduser()) as store:
            if not store.header().meta:
                raise ConfigError("this study was stopped before it began; run its command again", file=str(folder))
            self._read(store, {})

    @classmethod
    def _of(cls, plan: Plan, store: Store) -> "Study":
        """The study that a plan has just run, which can replay the functions that a script passed."""
        study = cls.__new__(cls)
        study._read(store, {path: each for path, each in plan.supplies.functions.items() if "@" in path})
        return study

    def _read(self, store: Store, functions: Mapping[str, Any]) -> None:
        self.folder: Any = store.folder and store.folder.absolute()
        self._functions = functions
        rows = store.rows()  # before the header, which a running study writes first
        super().__init__(store.header(), rows, store.pictures())

    @property
    def succeeded(self) -> bool:
        """Whether the latest request, or its shard, is complete, with every fit converged, measured and checked."""
        if not self.header.meta.get("shard"):
            return super().succeeded
        runs = self.requested_runs
        sound = (runs["status"] == "ok") & (runs["violations"] == "")
        return self.header.meta["finished"] and not self.failed_measures and bool(sound.all())

    def figures(self) -> dict[str, "Figure"]:
        """Every figure, newly drawn. pyplot does not know of them.

        Returns
        -------
        dict
            A matplotlib Figure for each name.
        """
        from mtlsim.plotting.gallery import gallery
        from mtlsim.plotting.render import render

        return {name: render(chart) for name, chart in gallery(self).charts.items()}

    def figure(self, name: str, **changes: Any) -> "Figure":
        """One figure, newly drawn in the current matplotlib style, for further changes. Nothing is written.

        Parameters
        ----------
        name : str
            That of its files in `figures/`.
        **changes
            Keys of a declaration under `figures`, such as ``size="one_column"``. With a new name they declare a
            new figure.
        """
        from mtlsim.plotting.gallery import named_chart
        from mtlsim.plotting.render import render

        return render(named_chart(self, name, parse(FigureSpec, plain(changes)) if changes else None))

    def table(self, name: str = "main", **changes: Any) -> pd.DataFrame:
        """A declared table's means, standard errors and marks, as in `tables/NAME.csv`. Nothing is written.

        Parameters
        ----------
        name : str, default="main"
            That of its files in `tables/`.
        **changes
            Keys of a declaration under `tables`, such as ``values="fit_seconds"``. With a new name they declare a
            new table.
        """
        from mtlsim.report.declared import named_table

        return named_table(self, name, plain(changes)).numbers

    def replay(
        self,
        learner: str,
        n: int,
        replicate: int,
        at: Mapping[str, Any] | None = None,
        config_dir: Folders = (),
        table: pd.DataFrame | str | Path | None = None,
    ) -> Replay:
        """Compute one cell again, alone, and warn if its row differs from the stored one. Nothing is written.

        Parameters
        ----------
        learner : str
            Its name in the study.
        n, replicate : int
            The value from `sweep.n`, and the replicate's number from 0.
        at : mapping, optional
            The value of each axis, by its key.
        config_dir : str, Path or list of those, optional
            Further folders in which to look for your modules.
        table : DataFrame, str or Path, optional
            The data of a study that was run on a DataFrame, or on a file that has moved.

        Returns
        -------
        Replay
            The cell's sample, fitted model and row.
        """
        at = plain(at or {})
        point = next((key for key in self.header.settings if json.loads(key) == json.loads(point_key(at))), None)
        if point is None:
            raise ConfigError(f"this study has no point {at}; its first is {next(iter(self.header.settings))}")
        learners = [name for key, name in self.header.learners if key == point]
        if learner not in learners:
            raise ConfigError(f"this study has no learner '{learner}'; {suggest(learner, learners)}", "learner")
        meta, setting = self.header.meta, self.header.settings[point]
        # The user's modules are looked for where the run found them, too, since a replay may start anywhere.
        earlier = [(self.folder / folder).resolve() for folder in meta.get("folders", ())]
        payloads = WorkerPayloads([*ConfigFiles(listed(config_dir)).folders, *earlier], functions=self._functions)
        source = source_of(setting)
        code = source.reload(payloads.folders, table) if setting.data else source.load(payloads)[1]
        measures = {name: meta["measures"][name]["path"] for name in meta["requested"].get("measures", ())}
        size = parse(Sweep, {"n": n, "train": setting.train}).n[0]
        replicate = parse(TypeAdapter(Seed), replicate, "replicate")
        cell = stored_cell(self.header, (point, size, replicate, learner), code, measures, payloads)
        replay = replay_cell(cell, learner)
        for row in self.at(self.runs, point, learner=learner, n=size, replicate=replicate).to_dict("records"):
            stored = {name: row[name] for name in replay.row if pd.notna(row.get(name))}
            found = differences(Row(learner, stored), Row(learner, replay.row), meta.get("program") == program_digest())
            if row["status"] == "failed":
                found = {"status": ("failed", replay.row["status"])}
            if words := in_words(found):
                warnings.warn(f"this replay differs from the stored row: {'; '.join(words[:3])}", stacklevel=2)
                return replace(replay, differences=words)
        return replay


def load_study(folder: str | Path) -> Study:
    """Open a study, finished or not. Nothing is written.

    Parameters
    ----------
    folder : str or Path
        The folder that holds `study.sqlite`.

    Returns
    -------
    Study
    """
    return Study(folder)


def run_study(
    *overrides: str | Sequence[str] | Mapping[str, Any],
    config_dir: Folders = (),
    config_name: str | Path | None = None,
    progress: bool = True,
    **values: Any,
) -> Study:
    """Run a study, or what is missing of it, as `mtlsim run` does.

    Parameters
    ----------
    *overrides : str, list of str or mapping
        Config, as ``key=value`` strings or as mappings. Later ones win.
    config_dir : str, Path or list of those, optional
        Further folders of config files and of your modules.
    config_name : str or Path, optional
        A study file.
    progress : bool, default=True
        Whether to show a progress bar.
    **values
        Config keys, such as ``kernel={"gamma": 4}``. They win over `overrides`. With ``out=False`` the study
        stays in memory, and nothing is written.

    Returns
    -------
    Study

    Raises
    ------
    ConfigError
        For bad input, before anything is written.

    Examples
    --------
    >>> from mtlsim import run_study
    >>> study = run_study("sweep.n=[32,64]", "sweep.replicates=3", learners=["single"], n_jobs=1, report=False)
    >>> study.runs["n"].tolist()
    [32, 32, 32, 64, 64, 64]
    """
    frames: list[Any] = []
    arguments = take_frames([*overrides, values], frames)  # in which each dict is a copy
    outs = [given for given in arguments if isinstance(given, dict) and "out" in given]
    in_memory = bool(outs) and outs[-1]["out"] is False
    for given in outs:
        given["out"] = None if given["out"] is False else given["out"]
    plan = Plan(request_from_python(arguments, listed(config_dir), config_name), frames)
    if plan.config.dry_run:
        raise ConfigError("is for the command line, which prints the estimate", "dry_run")
    if not in_memory:
        return execute(plan, progress)
    store = memory_store()
    return compute(plan, store, prepare(plan, store), progress, partial(Study._of, plan, store))


def merge_studies(folders: Folders, out: str | Path, allow_missing: bool = False) -> Study:
    """Join the parts of a study that were run with `shard`, as `mtlsim merge` does. The parts are only read.

    Parameters
    ----------
    folders : str, Path or list of those
        The parts' folders, or folders that hold them.
    out : str or Path
        The folder of the whole study, which gets the same tables and report as one run.
    allow_missing : bool, default=False
        Whether to merge although parts are missing or unfinished. Running the study in `out` then computes the rest.

    Returns
    -------
    Study

    Raises
    ------
    ConfigError
        If parts are missing or belong to different studies, before anything is written.
    """
    out = folder_path(str(out))
    paths = [Path(folder).expanduser() for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    if inside := next((path for path in paths if out.resolve().is_relative_to(path.resolve())), None):
        raise ConfigError(f"must lie outside {inside}, which is one of the inputs", "--out")
    parts = read_parts(paths, allow_missing)
    header = merged_header(parts, out)
    report = header.meta["config"].get("report") is not False
    if (out / FILE_NAME).exists():
        with open_store(out) as store:
            stored = store.header()
        if stored.meta.get("shard"):
            raise ConfigError(f"{out} holds a part; name another folder", "--out")
        if stored.meta and (difference := first_difference(stored, header)):
            raise ConfigError(f"{out} holds a different study: {difference}. Name another folder", "--out")
    refuse_obstacles(out, study_files(header.meta["config"], report=False))
    with claim(out) as store:
        store.register(header)
        for folder in parts:
            with open_store(folder, read_only=True) as part:
                store.add_from(part)
        return redraw(out, report)


def preflight(plan: Plan) -> tuple[Budget, Path]:
    """Choose a plan's workers and folder, or raise ConfigError if it cannot run. Nothing is written."""
    with plan.request.with_error_source():
        resources, folder = resources_for(plan), choose_folder(plan, partial(_refuse_obstacles, plan))
        confirm_quantities(plan, folder)
    return resources, folder


def execute(plan: Plan, progress: bool) -> Study:
    """Run what is missing of a plan, and write its folder."""
    resources, folder = preflight(plan)
    workers, was_new = resources.workers, not (folder / FILE_NAME).exists()
    with claim(folder) as store:
        store.is_rechecked = not was_new
        if cause := conflict(plan, store, folder):  # another run may have come first
            raise ConfigError(cause, "out")
        record(plan, store)
        with OutputFolder(folder, []) as output:
            if _is_rerun_from(folder, plan):
                output.adopt("config.yaml")
            write_description(output, store.header())
        study = compute(plan, store, workers, progress, partial(Study._of, plan, store))
        with OutputFolder(folder, []) as output, forked_workers():
            if plan.config.shard is not None:
                write_rows(output, study)
            else:
                write_results(output, study, plan.config.report, workers)
    return study


def redraw(folder: str | Path, report: bool = True) -> Study:
    """Write a stored study's tables again and, with `report`, its figures and report."""
    from mtlsim.plotting.catalogue import catalogue

    folder = Path(folder).expanduser()
    with open_store(folder):  # refuses what is not a study, before anything is made there
        pass
    with OutputFolder(folder, []) as output, forked_workers():
        study = Study(folder)  # read only now, or older rows could replace what a run has just written
        refuse_obstacles(folder, study_files({}, report=False) + (report_files(catalogue(study)) if report else []))
        n_jobs = study.header.meta["config"].get("n_jobs")  # as it was written, so perhaps an interpolation
        workers = min(cores_wanted(n_jobs if isinstance(n_jobs, int) else 1), cores_wanted(-1))
        write_results(output, study, report, workers)
    return study


def _refuse_obstacles(plan: Plan, folder: Path) -> None:
    names = study_files(plan.resolved, plan.config.report)
    if _is_rerun_from(folder, plan):
        names.remove("config.yaml")
    refuse_obstacles(folder, names)


def _is_rerun_from(folder: Path, plan: Plan) -> bool:
    """Whether the study file is the folder's own config.yaml, which a user may edit to extend the study."""
    saved, given = folder / "config.yaml", plan.request.path
    return given is not None and saved.exists() and saved.samefile(given) and (folder / FILE_NAME).exists()
