"""A study file, with the study files that it extends and the groups' files that they choose."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mtlsim.config.changes import Change, set_values
from mtlsim.config.files import BUILT_IN, GROUPS, ConfigFiles, File, is_hydra_key, read_file
from mtlsim.validation import ConfigError, listed

# A saved config starts from nothing, and carries the files that its axes choose among.
STANDALONE, GROUP_FILES = "standalone", "group_files"
SELF = "_self_"
ROOT = BUILT_IN / "config.yaml"


class StudyFile:
    """What the jobs of one command share.

    `given` stands in for the file. Without either, the user's own config.yaml is used if `default_study`.
    `layers` is the defaults list, with each study file in its place. Any other entry is a change, from the group's key
    as Hydra takes it to the chosen file's name.
    """

    def __init__(
        self,
        folders: Sequence[str | Path] = (),
        config_name: str | None = None,
        config_path: str | None = None,
        given: File | None = None,
        default_study: bool = True,
    ) -> None:
        self.path = Path(config_name) if config_name and os.path.isfile(config_name) else None
        self.name = Path(config_name).stem if config_name else None
        folders = [*folders, *([self.path.parent] if self.path else [])]
        self.files = ConfigFiles(folders, config_path)
        self.file = given or self._read(config_name, default_study)
        self.standalone = self.file.content.get(STANDALONE, False)
        self.carried = self.file.content.get(GROUP_FILES, {})
        if not (isinstance(self.standalone, bool) and isinstance(self.carried, dict)):
            raise ConfigError(f"`{STANDALONE}` and `{GROUP_FILES}` must stay as mtlsim saved them", "", self.file.place)

        self.layers: dict[str, File | Change] = {}
        if self.standalone:
            self.layers = {group: Change(group, None) for group in GROUPS}
        else:
            self._add(read_file(ROOT))
        self._add(self.file)
        files = [layer for layer in self.layers.values() if isinstance(layer, File)]
        own = [Change(str(key), value) for file in files for key, value in file.content.items()]
        self.hydra = set_values({}, [change for change in own if is_hydra_key(change.key)]).get("hydra") or {}
        if not isinstance(self.hydra, dict):
            raise ConfigError("must be a mapping of Hydra's settings", "hydra", self.file.place)
        if searched := self.hydra.get("searchpath"):
            self.files.folders[-1:] = ConfigFiles(listed(searched), str(BUILT_IN)).folders
        self.pinned: dict[Any, Any] = {}  # the clock and the environment, as they were first read

    def note(self) -> str:
        """What to add to an error that may come from the config.yaml of another Hydra program."""
        if self.name or not self.file.path:
            return ""
        place, remedy = self.file.place, "add --config-path pkg://mtlsim.conf"
        return f" ({place} is the default study file; if it belongs to another program, {remedy})"

    def _read(self, config_name: str | None, default_study: bool) -> File:
        if self.path:
            return read_file(self.path.resolve())
        if config_name and os.sep in config_name and not self.files.find("", config_name):
            raise ConfigError("no such file", "", config_name)
        file = self._named(config_name or "config") if config_name or default_study else read_file(ROOT)
        return File("", {}) if file.path == ROOT else file

    def _named(self, name: str, place: str = "") -> File:
        found = self.files.find("", name)
        return read_file(found[0]) if found else self.files.read("", name, place)

    def _add(self, file: File, extenders: Sequence[File] = ()) -> None:
        if file in extenders:
            raise ConfigError("files cannot extend each other in a circle", "defaults", file.place)
        for entry in file.defaults if SELF in file.defaults else [*file.defaults, SELF]:
            if isinstance(entry, dict):
                for key, name in entry.items():
                    self._choose(Change(str(key), name, file.place), is_last=file.place in self.layers)
            elif entry == SELF:
                for change in changes_in(file):
                    if is_choice(change):
                        self._choose(change, is_last=False)
                self.layers[file.place] = file
            elif not isinstance(entry, str):
                raise ConfigError(f"must list names of config files, not {entry}", "defaults", file.place)
            else:
                self._include(entry, file, extenders)

    def _include(self, entry: str, file: File, extenders: Sequence[File]) -> None:
        name = entry.removeprefix("/").removesuffix("@_here_")
        other = None if "/" in name or "@" in name else self._named(name, file.place)
        if other is None or other.package not in (None, "_global_"):
            self._choose(Change("", entry, file.place), is_last=True)
        elif name != "config" or other.path not in (ROOT, file.path):
            self._add(other, [*extenders, file])
        elif file.place in self.layers:
            raise ConfigError(f"the built-in config comes first, so list it before {SELF}", "defaults", file.place)

    def _choose(self, choice: Change, is_last: bool) -> None:
        """A group that is listed again keeps its place, unless it follows `_self_` and so is to win over that file."""
        group = entry_name(choice)
        name = str(choice.value).removesuffix(".yaml") if names_file(choice.value) else choice.value
        key = group if choice.key and group in self.layers else choice.key
        if is_last and not choice.key.startswith("override "):
            self.layers.pop(group, None)
        self.layers[group] = Change(key, name, choice.place)


def changes_in(file: File) -> Iterator[Change]:
    """A study file's keys, which may be dotted."""
    for key, value in file.content.items():
        if key not in (STANDALONE, GROUP_FILES):
            yield Change(str(key), value, file.place)


def entry_name(entry: Change) -> str:
    """The group that an entry of a defaults list is about, or else the file that it names."""
    return (entry.key.rpartition(" ")[2] or entry.value.partition("@")[0]).lstrip("+/")


def is_choice(change: Change) -> bool:
    """Whether a change names a file of a built-in group."""
    return change.key in GROUPS and names_file(change.value)


def names_file(value: Any) -> bool:
    """Whether a group's value is the name of a file, and not a mapping that changes or defines it."""
    return isinstance(value, str | int) and not isinstance(value, bool)
