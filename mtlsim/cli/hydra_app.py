"""The jobs of a command line, and running them as a Hydra app when they use its launchers or other settings."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import HydraException
from omegaconf import DictConfig

from mtlsim.config.changes import Change, Delete
from mtlsim.config.compose import Request
from mtlsim.config.groups import PRIMARY, VERSION_BASE, own_hydra, primary_config
from mtlsim.config.interpolation import is_read
from mtlsim.config.layers import defaults_of, for_hydra
from mtlsim.config.overrides import hydra_argument, parse_overrides, written
from mtlsim.config.study_file import StudyFile
from mtlsim.config.values import as_yaml, merge
from mtlsim.validation import ConfigError, listed

LAUNCHER = "hydra/launcher"


class JobFailed(Exception):
    """Some rows of a job's study failed. The job has said which."""


def requests_of(options: argparse.Namespace) -> list[Request]:
    """One request for each job. A file may ask for a multirun, and list its values, under `hydra`."""
    study, arguments = StudyFile(options.config_dir, options.config_name, options.config_path), options.overrides
    may_sweep = options.multirun or "hydra.mode=MULTIRUN" in arguments or bool(study.hydra)
    jobs = parse_overrides(arguments, may_sweep, study.files)
    # Hydra takes its own settings from the overrides that are not swept.
    shared = [pair for k, pair in enumerate(jobs[0]) if all(repr(job[k]) == repr(pair) for job in jobs)]
    choices = [pair for pair in shared if for_hydra(study, Change(*pair))]
    master = Request(jobs[0], study=study) if len(jobs) == 1 else Request(choices, study=study)
    settings = master.merged.settings
    if master.choices.get("hydra/sweeper", "basic") != "basic":
        raise ConfigError("a study has no single value to optimise, so only the basic one works", "hydra/sweeper")
    if not (options.multirun or "MULTIRUN" in str(settings.get("mode"))):
        return [master if len(jobs) == 1 else Request(parse_overrides(arguments)[0], study=study)]

    given = {_key(argument) for argument in arguments}
    params = (settings.get("sweeper", {}).get("params") or {}).items()
    arguments = [*(f"{key}={values}" for key, values in params if _key(key) not in given), *arguments]
    jobs = parse_overrides(arguments, True, study.files)
    requests = [Request(job, study=study, job=number) for number, job in enumerate(jobs)]
    if any(request.merged.settings.get("launcher") != settings.get("launcher") for request in requests):
        cause = "Hydra ignores a launcher that a swept file sets; set it on the command line, or in the study file"
        raise ConfigError(cause, LAUNCHER)
    return requests


def show(request: Request, flags: list[str]) -> None:
    """Let Hydra print what `--info` and the like ask for."""
    _run_app([request], flags, print)


def launch(requests: Sequence[Request], run: Callable[[Request], bool]) -> bool:
    """Run each request as a job of Hydra's, and say whether all succeeded."""
    is_multirun = requests[0].job is not None
    # The values of `hydra.sweeper.params` are among the overrides already.
    flags = ["hydra.sweeper.params=null", "--multirun"] if is_multirun else []
    try:
        _run_app(requests, flags, partial(_job, requests, run))
    except JobFailed:
        return False
    return True


def require_launcher_used(request: Request) -> None:
    if request.job is None and request.choices.get(LAUNCHER, "basic") != "basic":
        raise ConfigError(f"Hydra uses a launcher only with --multirun; to run here, write {LAUNCHER}=basic", LAUNCHER)


def _job(requests: Sequence[Request], run: Callable[[Request], bool], _: DictConfig) -> None:
    """Hydra's config lacks the study file, so the job runs its own request, and records that in Hydra's folder."""
    settings = HydraConfig.get()
    request = requests[0] if requests[0].job is None else requests[settings.job.num]
    with chdir(settings.runtime.cwd):  # the user's paths start there, whatever `hydra.job.chdir` says
        if settings.output_subdir is not None:
            record = Path(settings.runtime.output_dir, settings.output_subdir, "config.yaml")
            record.write_text(as_yaml(request.saved()), encoding="utf-8")
        if not run(request):
            raise JobFailed


def _run_app(requests: Sequence[Request], flags: list[str], task: Callable[[DictConfig], None]) -> None:
    study = requests[0].study

    def mtlsim(config: DictConfig) -> None:
        task(config)

    # Hydra's settings may read the study's keys, as `hydra.run.dir=runs/${seed}` does.
    data, settings = requests[0].merged.data, requests[0].merged.settings
    values = {key: value for key, value in data.items() if is_read(key, settings)}
    own = merge({"job": {"name": "mtlsim"}}, study.hydra)
    primary = values | primary_config(study.files, defaults_of(study), own)
    with own_hydra(primary), _command_line([*_arguments(requests), *flags]):
        try:
            hydra.main(None, PRIMARY, VERSION_BASE)(mtlsim)()
        except HydraException as error:
            raise ConfigError(" ".join(str(error).split())) from None


def _arguments(requests: Sequence[Request]) -> list[str]:
    """The overrides from which Hydra's sweeper makes the same jobs, in the same order."""
    arguments: dict[str, str] = {}
    swept = set()
    for position, changes in enumerate(zip(*(request.overrides for request in requests), strict=True)):
        passed = [_passed(requests[0].study, change) for change in {repr(c): c for c in changes}.values()]
        key = passed[0].key if passed[0] else ""
        # Hydra's sweeper keeps one override for each key, so a later one must not displace a sweep.
        if all(each and each.key == key for each in passed) and key not in swept:
            first, *others = filter(None, passed)
            arguments.pop(key, None)
            arguments[key] = ",".join([hydra_argument(first), *(written(each.value) for each in others)])
            swept |= {key} if others else set()
        elif len(passed) > 1:  # Hydra sweeps over the values' numbers in their place
            arguments[str(position)] = f"+override_{position}=range({len(passed)})"
    return list(arguments.values())


def _passed(study: StudyFile, change: Change) -> Change | None:
    """An override for Hydra's sweeper and records, unless Hydra might refuse it or take it for a group."""
    if choice := for_hydra(study, change):
        return choice
    key = change.key.lstrip("+")
    is_folder = any(os.path.isdir(folder / key) for folder in study.files.folders)
    is_nested = any(isinstance(entry, dict | Delete) for entry in listed(change.value))
    if is_folder or is_nested or "${" in repr(change.value) or not re.fullmatch(r"[\w.]+", key, re.ASCII):
        return None
    return Change(f"++{key}", change.value)


@contextmanager
def _command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads its arguments from `sys.argv`, and takes over logging. Its errors are to come back to us."""
    from unittest.mock import patch  # slow to import, and most commands never come here

    root = logging.getLogger()
    earlier = (sys.argv, root.handlers[:], root.level)
    sys.argv = ["mtlsim", *arguments]
    try:
        # From Python 3.14, argparse would refuse one of Hydra 1.3's help texts, which is not a string.
        with env_override({"HYDRA_FULL_ERROR": "1"}), patch.object(argparse.ArgumentParser, "_check_help", create=True):
            yield
    finally:
        sys.argv, root.handlers, level = earlier
        root.setLevel(level)


def _key(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")
