"""Dividing a study's cells into parts that run on their own, and merging the stores of those parts."""

import heapq
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from mtlsim.store.database import FILE_NAME, Header, open_store
from mtlsim.store.design import changes
from mtlsim.store.rows import OUTLOOK
from mtlsim.study.cell import Cell
from mtlsim.study.plan import Plan
from mtlsim.validation import ConfigError

TASK_COST = 1000  # scoring one task takes about as long as fitting this many numbers
LISTED_PARTS = 50  # in a message


def pending_cells(plan: Plan, done: Mapping[tuple[str, int, int], set[str]]) -> list[Cell]:
    """The cells that lack a learner, among those of the plan's shard if it names one."""
    if plan.config.shard is None:
        return list(plan.pending(done))
    own = _cells_of_part(plan, *plan.config.shard)
    return [cell for cell in plan.pending(done) if (cell.point, cell.n, cell.replicate) in own]


def _cells_of_part(plan: Plan, part: int, parts: int) -> set[tuple[str, int, int]]:
    """Each cell, from the costliest down, goes to the part with the least work so far.

    Equal cells are thus dealt out in turn, so the rough costs matter only for the few that are left over.
    """
    shapes = {point.key: point.shapes for point in plan.points}

    def cost(cell: Cell) -> int:
        if cell.replicate == OUTLOOK:
            return TASK_COST
        shape = shapes[cell.point][cell.n]
        return shape.T * TASK_COST + (shape.N * shape.d if cell.setting.train else 0)

    cells = sorted(plan.pending({}), key=cost, reverse=True)
    loads = [(0, index) for index in range(min(parts, len(cells)))]
    own = set()
    for cell in cells:
        load, lightest = loads[0]
        heapq.heapreplace(loads, (load + cost(cell), lightest))
        if lightest == part:
            own.add((cell.point, cell.n, cell.replicate))
    return own


def read_parts(folders: Sequence[Path], allow_missing: bool) -> dict[Path, Header]:
    """The header of each part, in order, once they are known to make up one study."""
    headers, faults = {}, []
    for folder in _part_folders(folders):
        with open_store(folder, read_only=True) as store:
            header = store.header()
        if not header.meta:
            faults.append(f"{folder} was stopped before it began")
        elif not header.meta.get("shard"):
            raise ConfigError("is not a part of a study: it was not run with `shard`", file=str(folder))
        else:
            headers[folder] = header
    if not headers:
        raise ConfigError(faults[0] if faults else "name the folders of the parts")
    headers = dict(sorted(headers.items(), key=lambda item: item[1].meta["shard"]))
    first = next(iter(headers))
    parts = headers[first].meta["shard"][1]
    by_part: dict[int, Path] = {}
    for folder, header in headers.items():
        part, of = header.meta["shard"]
        if difference := first_difference(headers[first], header):
            raise ConfigError(f"is a part of a different study from {first}: {difference}", file=str(folder))
        if of != parts:
            raise ConfigError(f"is one of {of} parts, but {first} is one of {parts}", file=str(folder))
        if by_part.setdefault(part, folder) != folder:
            raise ConfigError(f"holds part {part}, and so does {by_part[part]}; name only one", file=str(folder))
    if missing := list(islice((str(part) for part in range(parts) if part not in by_part), LISTED_PARTS)):
        more = f" and {rest:,} more" if (rest := parts - len(by_part) - len(missing)) else ""
        faults.append(f"of the parts 0 to {parts - 1}, these are missing: {', '.join(missing)}{more}")
    if unfinished := [f"{part} ({folder})" for part, folder in by_part.items() if not headers[folder].meta["finished"]]:
        faults.append(f"these parts are unfinished: {', '.join(unfinished)}")
    if faults and not allow_missing:
        raise ConfigError(f"{'; '.join(faults)}. Run them, or merge what there is with --allow-missing")
    return headers


def _part_folders(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder of folders stands for the studies in it. A launcher's logs beside the parts are passed over."""
    for path in {path.resolve(): path for path in paths}.values():
        inside = [] if (path / FILE_NAME).exists() else sorted(path.glob(f"*/{FILE_NAME}"))
        if inside:
            yield from (file.parent for file in inside)
        elif not (path.is_file() and len(paths) > 1):
            yield path


def first_difference(one: Header, other: Header) -> str | None:
    """A difference in what two studies compute, in words, if there is one."""
    return next(changes(_computation(one), _computation(other)), None)


def _computation(header: Header) -> dict[str, Any]:
    meta = header.meta
    found: dict[str, Any] = {"sweep": {"axes": sorted(meta["axes"]), **meta["requested"]}}
    for point, setting in header.settings.items():
        ignored: Any = {"family": set(setting.family.READING_KEYS)}
        found[point.strip("{}")] = setting.model_dump(exclude=ignored)
    for (point, name), spec in header.learners.items():
        found[point.strip("{}")][f"learner.{name}"] = spec.model_dump()
    return found | {"measures": meta.get("measures"), "the digest of your code": meta.get("code")}


def merged_header(headers: Mapping[Path, Header], out: Path) -> Header:
    """The header that one run of the whole study would have written."""
    folder, first = next(iter(headers.items()))
    versions = []
    for each in (each for header in headers.values() for each in header.meta["versions"]):
        if each not in versions:
            versions.append(each)
    config = first.meta["config"] | {"shard": None, "out": str(out)}
    meta: dict[str, Any] = first.meta | {"shard": None, "finished": False, "config": config, "versions": versions}
    if len({header.meta.get("program") for header in headers.values()}) > 1:
        meta["program"] = None  # so that rows are computed again before they are reused
    if "folders" in meta:  # of the user's code, relative to the study's
        meta["folders"] = [os.path.relpath((folder / each).resolve(), out.resolve()) for each in meta["folders"]]
    return Header(meta, first.settings, first.learners)
