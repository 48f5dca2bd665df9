"""How much memory this process may use."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# The files that hold a group's limits, by the type of its file system. Above memory.high, a job all but stops.
LIMIT_FILES = {"cgroup2": ("memory.max", "memory.high"), "cgroup": ("memory.limit_in_bytes",)}


def available_memory() -> float:
    """Free memory in bytes, within the limit of a container or a batch job."""
    return min(float(psutil.virtual_memory().available), cgroup_limit())


def cgroup_limit(root: Path = Path("/")) -> float:
    """The tightest limit on this process's control group or its parents, in either version; infinite if none."""
    limits = [math.inf]
    with suppress(OSError):  # not Linux
        for file in _limit_files(root):
            with suppress(OSError, ValueError):  # no limit at this level, or it is "max"
                limits.append(float(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    groups = {}
    for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in (root / "proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        top, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        if kind in groups and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container mounts only its own part of the tree.
            own = groups[kind].relative_to(top) if groups[kind].is_relative_to(top) else PurePosixPath()
            for level in (own, *own.parents):
                yield from (root / mount.lstrip("/") / level / name for name in LIMIT_FILES[kind])
