"""Choosing and locking a study's folder. A folder holds the results of one design only."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mtlsim.store.database import FILE_NAME, Store, open_store
from mtlsim.store.files import acquire
from mtlsim.study.identity import conflict
from mtlsim.study.plan import Plan
from mtlsim.validation import ConfigError

MAX_NAME_BYTES = 255
LOCK = ".lock"


def folder_path(out: str) -> Path:
    """`out` as a path at which a folder is, or can be made."""
    folder = Path(out).expanduser()
    # The system would report this only after the parent folders were made.
    if any(len(os.fsencode(part)) > MAX_NAME_BYTES for part in folder.parts):
        raise ConfigError(f"{folder} has a name of over {MAX_NAME_BYTES} bytes; name another", "out")
    try:
        file = next((path for path in (folder, *folder.parents) if path.is_file()), None)
    except OSError as error:
        raise ConfigError(f"cannot use this folder: {error.strerror}", "out") from None
    if file:
        raise ConfigError(f"{file} is a file, not a folder; name another", "out")
    return folder


def choose_folder(plan: Plan, refuse_obstacles: Callable[[Path], None]) -> Path:
    """`out`, or else the first of results/<name>, results/<name>-2, … that can take this study.

    `refuse_obstacles` raises ConfigError if a folder has a file in the way.
    """
    if plan.config.out is not None:
        folder = folder_path(plan.config.out)
        _require_writable(folder)
        if cause := _conflict_in(plan, folder):
            raise ConfigError(cause, "out")
        refuse_obstacles(folder)
        return folder
    choices = plan.request.choices
    name = re.sub(r"[\\/]", "-", plan.request.name or f"{choices['sweep']}-{choices['family']}")
    if plan.config.shard is not None:
        name += "-part-{}-of-{}".format(*plan.config.shard)
    outs = (f"results/{name}" if k == 1 else f"results/{name}-{k}" for k in itertools.count(1))
    folders = (folder_path(out) for out in outs if not os.path.isfile(out))
    while True:
        if not _conflict_in(plan, folder := next(folders)):
            try:
                _require_writable(folder)
                refuse_obstacles(folder)
                return folder
            except ConfigError:
                if (folder / FILE_NAME).exists():  # choosing another folder would compute the study again
                    raise


@contextmanager
def claim(folder: Path) -> Iterator[Store]:
    """Keep other runs out of the folder, and open its store, which is made if need be."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        acquire(lock)
    except Timeout:
        raise ConfigError(f"another run is using {folder}; wait for it to end, or name another folder", "out") from None
    try:
        with open_store(folder, create=True) as store:
            yield store
    finally:
        lock.release()


def _conflict_in(plan: Plan, folder: Path) -> str | None:
    if not os.path.lexists(folder / FILE_NAME):
        return None
    with open_store(folder) as store:
        return conflict(plan, store, folder)


def _require_writable(folder: Path) -> None:
    store, lock = folder / FILE_NAME, folder / LOCK
    # The administrator may write anywhere, but a store that is marked read-only is meant to stay as it is.
    if store.exists() and not (os.access(store, os.W_OK) and store.stat().st_mode & 0o222):
        raise ConfigError("is read-only; make it writable, or extend a copy of the folder", file=str(store))
    if lock.is_symlink() or lock.is_dir() or (lock.exists() and lock.stat().st_size and not store.exists()):
        raise ConfigError("was not written by mtlsim, which needs the name; use another folder", file=str(lock))
