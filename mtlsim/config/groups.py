"""Having Hydra compose the groups' files, and its own settings."""

import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError

from mtlsim.config.changes import Change, blame, is_whole_family, leaves, set_values
from mtlsim.config.files import ConfigFiles, is_hydra_key
from mtlsim.config.interpolation import explained
from mtlsim.config.overrides import hydra_argument
from mtlsim.config.study_file import SELF, entry_name, is_choice, names_file
from mtlsim.config.values import plain
from mtlsim.validation import ConfigError, listed

VERSION_BASE = "1.3"
PRIMARY = "mtlsim_request"  # the name of the defaults list in Hydra's config store
_LOCK = threading.RLock()
_OF_BUILT_IN_FILES: dict[str, "Composed"] = {}


@dataclass(frozen=True)
class Composed:
    """What Hydra composed. `contents` has the keys of the files that each entry of the defaults list brought in."""

    data: dict[str, Any]
    settings: dict[str, Any]  # Hydra's own
    choices: dict[str, str]
    contents: dict[str, list[Change]]


def primary_config(files: ConfigFiles, defaults: Sequence[Change], settings: dict[str, Any]) -> dict[str, Any]:
    """The config from which Hydra starts: a defaults list, and where to look for its files."""
    in_order = sorted(defaults, key=lambda entry: entry.key.startswith("override "))  # as Hydra demands
    entries = [{entry.key: entry.value} if entry.key else entry.value for entry in in_order]
    return {"defaults": [SELF, *entries], "hydra": settings | {"searchpath": [f"file://{f}" for f in files.folders]}}


@contextmanager
def own_hydra(primary: dict[str, Any]) -> Iterator[None]:
    """Room for a new Hydra instance that starts from this config. The program's own is put back afterwards."""
    with _LOCK:
        instance, settings, version, job = GlobalHydra(), HydraConfig(), VersionBase(), JobRuntime()
        earlier = (instance.hydra, settings.cfg, version.version_base, job.get("name"))
        instance.clear()
        try:
            ConfigStore.instance().store(PRIMARY, primary)
            yield
        finally:
            instance.hydra, settings.cfg, version.version_base, name = earlier
            job.set("name", name)


def compose(
    files: ConfigFiles, defaults: Sequence[Change], settings: dict[str, Any], overrides: Sequence[Change] = ()
) -> Composed:
    """The files of a defaults list, after the overrides that choose files or change Hydra's settings."""
    chosen = {entry_name(entry): entry for entry in (*defaults, *overrides)}
    # Our reader refuses a file that is too large, and says more of one that is missing or damaged.
    place = ""
    for key, entry in chosen.items():
        is_ours = entry.key and not (is_hydra_key(key) or entry.key.startswith("optional ") or "${" in str(entry.value))
        for name in filter(names_file, listed(entry.value) if is_ours else ()):
            file = files.read(key.partition("@")[0], str(name), entry.place)
            if file.hides_header and "@" not in key:
                raise ConfigError("move `# @package` to the first line, and save it as plain UTF-8", "", file.place)
            place = place if file.built_in else file.place
    primary, arguments = primary_config(files, defaults, settings), [hydra_argument(each) for each in overrides]
    # Composing takes a tenth of a second, and the built-in files cannot change.
    groups = [key.partition("@")[0] if entry.key else "" for key, entry in chosen.items()]
    is_built_in = not any(os.path.isdir(folder / group) for folder in files.folders[:-1] for group in groups)
    key = repr((primary["defaults"], settings, arguments))
    if is_built_in and key in _OF_BUILT_IN_FILES:
        return _OF_BUILT_IN_FILES[key]
    with _explained(files, place), own_hydra(primary):
        hydra.initialize(None, "mtlsim", version_base=VERSION_BASE)
        data = plain(OmegaConf.to_container(hydra.compose(PRIMARY, arguments, return_hydra_config=True)))
        settings = data.pop("hydra")
        if is_built_in:
            contents = {group: [Change("", {group: value})] for group, value in data.items()}
        else:
            listing = GlobalHydra.instance().config_loader().compute_defaults_list(PRIMARY, arguments, RunMode.RUN)
            contents = _contents(files, listing.defaults, chosen)
            _require_same_meaning(data, [change for changes in contents.values() for change in changes])
    composed = Composed(
        data, settings, {g: name for g, name in settings["runtime"]["choices"].items() if name}, contents
    )
    if is_built_in:
        _OF_BUILT_IN_FILES[key] = composed
    return composed


def _contents(files: ConfigFiles, merged: Sequence[Any], entries: Collection[str]) -> dict[str, list[Change]]:
    """The keys of the files in Hydra's final defaults list. Those of a built-in file have no place to be blamed."""
    by_path = {each.config_path: each for each in merged}
    contents: dict[str, list[Change]] = {}
    for each in merged:
        group, _, name = each.config_path.rpartition("/")
        if each.primary or is_hydra_key(group):
            continue
        top = each
        while top.parent != PRIMARY and top.parent in by_path:
            top = by_path[top.parent]
        file = files.read(group, name)
        value = file.content
        for part in reversed(each.package.split(".") if each.package else []):
            value = {part: value}
        folder = top.config_path.rpartition("/")[0]
        entry = next((key for key in (top.config_path, f"{folder}@{top.package}") if key in entries), folder)
        changes = contents.setdefault(entry, [])
        if group != "family" and is_whole_family("family", value.get("family")):
            changes.append(Change("family", None))
        changes.append(Change("", value, "" if file.built_in else file.place))
    return contents


def _require_same_meaning(data: dict[str, Any], contents: Sequence[Change]) -> None:
    """Refuse a file that a study file's rules would read in another way, since either reading may be the one meant."""
    users = [change for change in contents if change.place]
    for key, value in data.items():
        if "." in str(key) or is_choice(Change(key, value)):
            cause = "in a group's file, Hydra takes nested keys, and chooses other files only under `defaults`"
            raise ConfigError(cause, key, blame(users, key))
    ours = dict(leaves(set_values({}, contents)))
    for key, value in leaves(data):
        if key not in ours:
            remedy = "extend no file, or in an experiment's `defaults` write `override /family: null` or the like"
            cause = f"Hydra would keep this key of an earlier file, although a new kind replaces that; {remedy}"
            raise ConfigError(cause, key, blame(users, key))
        if repr(value) != repr(ours[key]) and ours[key] != "???":
            cause = f'Hydra reads this as {value!r:.60}; write numbers plainly, as -0.5 or 10, and quote "no" or "on"'
            raise ConfigError(cause, key, blame(users, key))


@contextmanager
def _explained(files: ConfigFiles, place: str) -> Iterator[None]:
    """Turn Hydra's complaints into ours. `place` is the last of the user's files that were chosen."""
    try:
        yield
    except ConfigError:
        raise
    except GrammarParseError as error:
        raise explained(error, place) from None
    except RecursionError:
        cause = "files cannot extend each other in a circle; to extend a built-in file, give yours another name"
        raise ConfigError(cause, "defaults", place) from None
    except Exception as error:  # those of OmegaConf and of its YAML reader come through too
        if isinstance(error, MissingConfigException) and not is_hydra_key(path := str(error.missing_cfg_file)):
            files.read(*path.rpartition("/")[::2], f"{place}: defaults".lstrip(": "))
        cause = " ".join(f"{error} {error.__cause__ or ''}".split())[:250]
        remedy = "; to put a list in place of a mapping, extend no file" if "Cannot merge" in cause else ""
        raise ConfigError(f"Hydra cannot compose this: {cause}{remedy}", "", place) from None
