"""Run a study, or what is missing of it. For example: mtlsim run sweep=n_grid family=massart"""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from mtlsim.cli import Arguments, config_parser
from mtlsim.collector import fast_imports
from mtlsim.config.files import shown
from mtlsim.config.values import as_yaml
from mtlsim.validation import ConfigError

if TYPE_CHECKING:
    from mtlsim.config.compose import Request
    from mtlsim.study.plan import Plan

INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
MAX_FOLDER_NAME = 120


def main(arguments: Arguments = None) -> int:
    parser = config_parser("run", __doc__, arguments)
    parser.add_argument("--dry-run", action="store_true", help="print the cells, time and memory, and stop")
    parser.add_argument("--multirun", "-m", action="store_true", help="one study for each value in key=a,b")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="print the composed config, and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, work out the interpolations too")
    parser.add_argument("--package", "-p", metavar="KEY", help="with --cfg, print only this part")
    parser.add_argument("--info", "-i", nargs="?", const="all", choices=INFO, help="print how Hydra composes it")
    parser.add_argument("--hydra-help", action="store_true", help="print Hydra's own options and groups")
    options = parser.parse_intermixed_args(arguments)

    # Each step imports what it needs, so that help and bad input do not wait for the solvers.
    with fast_imports():
        from mtlsim.cli.hydra_app import launch, requests_of, require_launcher_used, show

    requests = requests_of(options)
    if flags := _hydra_flags(options):
        show(requests[0], flags)
        return 0
    if options.cfg:
        print("---\n".join(_config_text(request, options) for request in requests), end="")
        return 0

    with fast_imports():
        from mtlsim.config.checks import check

    for request in requests:
        require_launcher_used(request)
        check(request)

    with fast_imports():
        from mtlsim.api import preflight
        from mtlsim.study.plan import Plan

    plans = [Plan(request) for request in requests]
    subfolders = _subfolders(plans)
    plans = [_in_subfolder(plan, subfolder) for plan, subfolder in zip(plans, subfolders, strict=True)]
    dry_run = options.dry_run or all(plan.config.dry_run for plan in plans)
    is_launched = not dry_run and any(request.merged.uses_hydra for request in requests)
    # Every job is checked before the first one starts.
    folders = [preflight(plan)[1] for plan in plans] if len(plans) > 1 or is_launched else []
    if is_launched:
        finished = launch(requests, partial(_run_job, subfolders))
        if len(set(folders)) > 1:  # a launcher may keep what its jobs print to itself
            parent = Path(os.path.commonpath([folder.absolute() for folder in folders]))
            print(f"The results of the {len(folders)} jobs are under {shown(parent)}")
        return 0 if finished else 1
    succeeded = [_run(plan, dry_run) for plan in plans]
    return 0 if all(succeeded) else 1


def _hydra_flags(options: argparse.Namespace) -> list[str]:
    """The options that ask Hydra itself to print something."""
    if options.hydra_help:
        return ["--hydra-help"]
    if options.info:
        return ["--info", options.info]
    if options.cfg in ("hydra", "all"):
        package = ["--package", options.package] if options.package else []
        return ["--cfg", options.cfg, *package, *(["--resolve"] if options.resolve else [])]
    return []


def _config_text(request: "Request", options: argparse.Namespace) -> str:
    with request.with_error_source():
        config = request.compose() if options.resolve else request.saved() | {"out": request.value("out")}
    for part in options.package.split(".") if options.package not in (None, "_global_") else ():
        if not isinstance(config, dict) or part not in config:
            raise ConfigError(f"the config has no key {options.package}", "--package")
        config = config[part]
    return as_yaml(config).removesuffix("...\n")


def _run(plan: "Plan", dry_run: bool) -> bool:
    from mtlsim.api import execute
    from mtlsim.report.terminal import closing_words

    if dry_run or plan.config.dry_run:
        _dry_run(plan)
        return True
    study = execute(plan, progress=True)
    print(closing_words(study, shown(study.folder), plan.config.report))
    return study.succeeded


def _run_job(subfolders: Sequence[str], request: "Request") -> bool:
    """One job, in whichever process Hydra's launcher has started for it."""
    from mtlsim.study.plan import Plan

    return _run(_in_subfolder(Plan(request), subfolders[request.job or 0]), dry_run=False)


def _subfolders(plans: Sequence["Plan"]) -> list[str]:
    """Jobs that would share a folder each get a subfolder, named for the values that vary."""
    jobs = [plan.request.typed for plan in plans]
    varying = [k for k, first in enumerate(jobs[0]) if any(repr(job[k]) != repr(first) for job in jobs)]
    names = [
        quote(",".join(f"{job[k].key}={job[k].value}".replace(", ", ",") for k in varying), safe="=,[]") for job in jobs
    ]
    if any(len(os.fsencode(name)) > MAX_FOLDER_NAME for name in names):
        names = [str(number) for number in range(len(jobs))]
    # Without `out`, each job takes the next free folder, which jobs that start together cannot do.
    in_turn = plans[0].request.choices.get("hydra/launcher", "basic") == "basic"
    outs = [plan.config.out for plan in plans]
    is_shared = [outs.count(out) > 1 and not (out is None and in_turn) for out in outs]
    return [name if shared else "" for name, shared in zip(names, is_shared, strict=True)]


def _in_subfolder(plan: "Plan", subfolder: str) -> "Plan":
    if subfolder:
        out = plan.config.out or Path("results", plan.request.name or "multirun")
        plan.config = plan.config.model_copy(update={"out": str(Path(out, subfolder))})
    return plan


def _dry_run(plan: "Plan") -> None:
    from mtlsim.api import preflight
    from mtlsim.store.database import FILE_NAME, open_store
    from mtlsim.store.rows import OUTLOOK
    from mtlsim.study.preflight.estimate import estimated_time
    from mtlsim.study.shards import pending_cells

    room, folder = preflight(plan)
    done = {}
    if (folder / FILE_NAME).exists():
        with open_store(folder) as store:
            done = store.done(plan.config.measures)
    cells, sweep = [cell for cell in pending_cells(plan, done) if cell.replicate != OUTLOOK], plan.config.sweep
    learners = len(plan.points[0].learners)
    print(f"{plan.cells:,} cells: {len(plan.points)} point(s) × {len(sweep.n)} sizes × {sweep.replicates} replicates.")
    print(f"With {learners} learner(s), that is {plan.cells * learners:,} rows. {len(cells):,} cells are left to run.")
    print(f"Estimated time: {estimated_time(plan, cells, room.workers)}.")
    print(f"Estimated memory: about {room.worker_bytes / 1e9:.1f} GB for each of {room.workers} worker(s).")
    print(f"Results would go to {folder}. Nothing was written.")
