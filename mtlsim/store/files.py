"""Writing files, so that a reader never sees half of one and a user never loses one.

New files are written in a scratch folder, and then moved into place. A ledger lists the name and digest of each file
that mtlsim wrote, and only a file that still matches its entry is ever replaced or removed.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import BaseFileLock, FileLock

from mtlsim.validation import ConfigError

LEDGER, LOCK, SCRATCH = ".mtlsim-files", ".mtlsim-lock", ".mtlsim.part"
# Timings differ from run to run. Only this file's first line is hashed, so that equal studies have equal ledgers.
KNOWN_BY_HEADING = "timings.csv"

NO_LOCKS = "lies on a file system without locks; use a folder on another, such as a local disk"

Ledger = set[tuple[str, str]]  # names and digests


def refuse_obstacles(folder: Path, names: Collection[str]) -> None:
    """Raise ConfigError unless these files can be written without replacing one that mtlsim did not write."""
    ledger = _read_ledger(folder)
    for path in (folder / name for name in names):
        if os.path.lexists(path.parent) and not path.parent.is_dir():
            raise ConfigError("is not a folder; move it, or use another folder", file=str(path.parent))
        if os.path.lexists(path) and not _is_ours(folder, path, ledger):
            edited = any(folder / name == path for name, _ in ledger)
            cause = "has changed since mtlsim wrote it" if edited else "was not written by mtlsim"
            remedy = "move it, or use another folder"
            if not ledger and (folder / "study.sqlite").exists():
                remedy = f"the folder has no {LEDGER} to tell by, so work on a copy of study.sqlite in an empty folder"
            raise ConfigError(f"{cause}, and would be overwritten; {remedy}", file=str(path))
    for place in {folder, *((folder / name).parent for name in names)}:
        if place.is_dir() and not os.access(place, os.W_OK):
            raise ConfigError("is read-only; make it writable, or use another folder", file=str(place))


def acquire(lock: BaseFileLock) -> None:
    """Take a lock, and make its folder if need be. The system releases it if this process dies."""
    folder = Path(lock.lock_file).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except PermissionError as error:
        raise ConfigError(f"cannot be written to: {error.strerror}", file=str(folder)) from None
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", errno.ENOSYS) in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise ConfigError(NO_LOCKS, file=str(folder)) from None
        raise


class OutputFolder:
    """Locks a folder for writing, and makes it if need be. Entering refuses a user's file under any of `names`."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.folder, self.names = folder, list(names)
        self._lock, self._scratch = FileLock(folder / LOCK), folder / SCRATCH

    def __enter__(self) -> Self:
        refuse_obstacles(self.folder, self.names)
        acquire(self._lock)
        self._clear_scratch()  # left by a command that was killed
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._clear_scratch()
        finally:
            self._lock.release()

    def is_ours(self, name: str) -> bool:
        """Whether a file is there, as mtlsim wrote it."""
        return _is_ours(self.folder, self.folder / name, _read_ledger(self.folder))

    def adopt(self, name: str) -> None:
        """Let mtlsim replace a file as it stands."""
        self._record(_read_ledger(self.folder) | {(name, _digest(self.folder / name))})
        self._clear_scratch()

    @contextmanager
    def replacing(self, outdated: Iterable[str] = ()) -> Iterator[Path]:
        """An empty folder to write in, whose files then move into place. Ours that match `outdated` go."""
        self._scratch.mkdir()
        yield self._scratch
        written = [path for path in sorted(self._scratch.rglob("*")) if path.is_file()]
        new = {path.relative_to(self._scratch).as_posix(): _digest(path) for path in written}
        refuse_obstacles(self.folder, new)
        earlier = _read_ledger(self.folder)
        # List both versions first, so that after a kill at any moment the next command recognises every file.
        self._record(earlier | set(new.items()))
        for pattern in outdated:
            self._remove(pattern, earlier)
        for name in new:
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.move(self._scratch / name, self.folder / name)
        kept = {(name, digest) for name, digest in earlier if name not in new and (self.folder / name).exists()}
        self._record(kept | set(new.items()))
        self._clear_scratch()

    def _record(self, ledger: Ledger) -> None:
        """Replace the ledger."""
        self._scratch.mkdir(exist_ok=True)
        with (self._scratch / LEDGER).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{digest}  {name}\n" for name, digest in sorted(ledger))
            file.flush()
            os.fsync(file.fileno())
        (self._scratch / LEDGER).replace(self.folder / LEDGER)

    def _remove(self, pattern: str, ledger: Ledger) -> None:
        for path in sorted(self.folder.glob(pattern)):
            if _is_ours(self.folder, path, ledger):
                path.unlink()
                if path.parent != self.folder:
                    with suppress(OSError):  # remove the subfolder if it is now empty
                        path.parent.rmdir()

    def _clear_scratch(self) -> None:
        if self._scratch.exists():
            shutil.rmtree(self._scratch)


def _read_ledger(folder: Path) -> Ledger:
    if not (folder / LEDGER).exists():
        return set()
    lines = (folder / LEDGER).read_text(encoding="utf-8", errors="replace").splitlines()
    return {(name, digest) for digest, _, name in (line.partition("  ") for line in lines)}


def _is_ours(folder: Path, path: Path, ledger: Ledger) -> bool:
    name = path.relative_to(folder).as_posix()
    listed = {digest for known, digest in ledger if known == name}
    return bool(listed) and path.is_file() and not path.is_symlink() and _digest(path) in listed


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        if path.name == KNOWN_BY_HEADING:
            return hashlib.sha256(file.readline()).hexdigest()
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table without its index, and with its text safe in a spreadsheet."""
    texts = {name: table[name].map(_inert) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    table.assign(**texts).to_csv(path, index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
