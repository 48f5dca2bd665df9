"""Choosing a study's folder, locking it, and keeping two designs from ever sharing one."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from platform import python_version

from filelock import FileLock, Timeout

from mtlsim.study.design import changes
from mtlsim.study.plan import Plan
from mtlsim.study.store import FILE_NAME, Header, Store, open_store
from mtlsim.validation import ConfigError

PACKAGES = ("mtlsim-svm", "numpy", "scipy", "scikit-learn", "numba", "pandas", "matplotlib", "cvxopt")
MOST_NAME_BYTES = 255
# A folder that has one of these, and no store, belongs to something else.
OUTPUTS = (
    "runs.csv",
    "tasks.csv",
    "summary.csv",
    "rates.csv",
    "config.yaml",
    "manifest.json",
    "report.html",
    "figures",
)


def folder_path(out: str) -> Path:
    """`out` as a path at which a folder is, or can be made."""
    folder = Path(out).expanduser()
    # The system would only say so after making the parents.
    if any(len(os.fsencode(part)) > MOST_NAME_BYTES for part in folder.parts):
        raise ConfigError(f"{folder} has a name of over {MOST_NAME_BYTES} bytes; name another with out=", "out")
    try:
        file = next((path for path in (folder, *folder.parents) if path.is_file()), None)
    except OSError as error:
        raise ConfigError(f"cannot use this folder: {error.strerror}", "out") from None
    if file:
        raise ConfigError(f"{file} is a file, not a folder; name another with out=", "out")
    return folder


def choose_folder(plan: Plan) -> Path:
    """`out`, or else the first of results/<name>, results/<name>-2, … that can take this study."""
    if plan.config.out is not None:
        folder = folder_path(plan.config.out)
        if obstacle := _obstacle(plan, folder):
            raise ConfigError(obstacle, "out")
        return folder
    choices = plan.request.choices
    name = re.sub(r"[\\/]", "-", plan.request.name or f"{choices['sweep']}-{choices['family']}")
    outs = (f"results/{name}" if k == 1 else f"results/{name}-{k}" for k in itertools.count(1))
    folders = (folder_path(out) for out in outs if not os.path.isfile(out))
    return next(folder for folder in folders if not _obstacle(plan, folder))


@contextmanager
def claim(plan: Plan, folder: Path) -> Iterator[Store]:
    """The folder's store, for this run alone, with the plan recorded in it."""
    with locked(folder), open_store(folder, create=True) as store:
        if conflict := _conflict(plan, store, folder):  # another run may have come first
            raise ConfigError(conflict, "out")
        record(plan, store)
        yield store


def record(plan: Plan, store: Store) -> None:
    """Make this plan the store's latest request."""
    store.register(_header(plan, store.header()))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases this lock when its process dies, so none goes stale."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ConfigError(f"another run is using {folder}; wait for it to end, or name another folder", "out") from None
    except PermissionError as error:
        raise ConfigError(f"cannot write to {folder}: {error.strerror}", "out") from None
    try:
        yield
    finally:
        lock.release()


def _obstacle(plan: Plan, folder: Path) -> str | None:
    if (folder / FILE_NAME).exists():
        with open_store(folder) as store:
            return _conflict(plan, store, folder)
    if taken := [name for name in OUTPUTS if (folder / name).exists()]:
        return f"{folder} is not a study folder, and its {taken[0]} would be overwritten; name another folder"
    return None


def _conflict(plan: Plan, store: Store, folder: Path) -> str | None:
    if found := next(_differences(plan, store), None):
        return (
            f"{folder} holds a different study: {found}. "
            "Name a new folder with out=, or restore the earlier value to extend this one"
        )
    return None


def _differences(plan: Plan, store: Store) -> Iterator[str]:
    """Compare at each stored point, which the new request need not list."""
    stored, axes = store.header(), list(plan.config.sweep.axes)
    if stored.meta and set(stored.meta["axes"]) != set(axes):
        yield f"sweep.axes varied {stored.meta['axes']} and now varies {axes}"
    planned, protected = {point.key: point for point in plan.points}, store.with_results()
    for key, setting in stored.settings.items():
        try:
            point = planned.get(key) or plan.point(json.loads(key))
        except ConfigError as error:
            yield f"its rows at {key} do not fit this config ({error})"
            continue
        found = [line.removeprefix("shared.") for line in changes(setting.model_dump(), point.setting.model_dump())]
        for name, spec in point.learners.items():
            if (key, name) in protected:  # a learner that has only ever failed may be mended in place
                found += changes(stored.learners[key, name].model_dump(), spec.model_dump(), f"learner.{name}")
        if found:
            yield "; ".join(found[:3]) + (f"; and {len(found) - 3} more" if found[3:] else "")


def _header(plan: Plan, stored: Header) -> Header:
    config, request = plan.config, plan.request
    versions = {"python": python_version(), **{name: _version(name) for name in PACKAGES}}
    earlier = stored.meta.get("versions", [])
    meta = {
        "title": request.name or f"{request.choices['sweep']} on {request.choices['family']}",
        "config": {key: value for key, value in plan.resolved.items() if key != "out"},
        "axes": stored.meta.get("axes", list(config.sweep.axes)),
        "analysis": config.analysis.model_dump(),
        "claims": {name: each and each.model_dump() for name, each in config.claims.items()},
        "variables": _variables(plan, stored),
        "labels": stored.meta.get("labels", {}) | plan.points[0].labels,
        "requested": {
            "points": [point.key for point in plan.points],
            "learners": list(plan.points[0].learners),
            "n": config.sweep.n,
            "replicates": config.sweep.replicates,
        },
        "versions": earlier if versions in earlier else [*earlier, versions],
    }
    learners = {(point.key, name): spec for point in plan.points for name, spec in point.learners.items()}
    return Header(meta, {point.key: point.setting for point in plan.points}, learners)


def _variables(plan: Plan, stored: Header) -> dict[str, dict[str, float]]:
    """What claimed rates need at each point, also at those that only an earlier request listed."""
    known = stored.meta.get("variables", {}) | {point.key: point.variables for point in plan.points}
    return known | {key: plan.point(json.loads(key)).variables for key in stored.settings if key not in known}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a checkout that was never installed
        return "unknown"
