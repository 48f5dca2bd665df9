"""What the user asked for: the config at each point of the sweep's axes, and the config that a study saves."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mtlsim.config.changes import OVERRIDES, Change, blame, defines, leaves, names_file, set_values, sets, within
from mtlsim.config.composition import Composer, Composition
from mtlsim.config.files import GROUPS, ConfigFiles, File
from mtlsim.config.hydra_source import GROUP_FILES, STANDALONE
from mtlsim.config.interpolation import as_text, explained, is_read, pin, resolve
from mtlsim.config.objects import named
from mtlsim.config.overrides import COMMAND_LINE, Override, parse_overrides
from mtlsim.config.values import check_size, plain, to_json
from mtlsim.validation import ConfigError, at_key, listed

PYTHON = "run_study"


class Request:
    """One study's config, from which that of any point of the sweep's axes follows.

    Later sources win: the built-in config.yaml, the chosen files, the study file, the overrides, and the axes.
    `place` is what an error calls the overrides. The jobs of a multirun share a `composer`, which stands in for
    `folders` and `config_name`, and each has its number as `job`.
    """

    def __init__(
        self,
        overrides: Sequence[Override] = (),
        folders: Sequence[str | Path] = (),
        config_name: str | None = None,
        place: str = COMMAND_LINE,
        composer: Composer | None = None,
        job: int | None = None,
    ) -> None:
        self.composer = composer or Composer(folders, config_name)
        self.files, self.path, self.name = self.composer.files, self.composer.path, self.composer.name
        self.standalone = self.composer.standalone
        self.job = job
        self.functions: dict[str, Any] = {}
        self._given = [Change(str(key), value, place, OVERRIDES) for key, value in overrides]
        self.overrides = [replace(change, key=change.key.lstrip("+")) for change in self._given]
        self._compositions: dict[str, Composition] = {}
        self._trees: dict[str, dict[str, Any]] = {}
        self._pinned: dict[str, Any] = {}
        self.composition = self._composition({})
        self.choices, self.changes = self.composition.choices, self.composition.changes
        self._latest = (self.composition.data, self.changes)

    def compose(self, point: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The plain config, with these axis values set and interpolations resolved."""
        point = dict(point or {})
        if "setting" in point:
            settings = {str(name): each for name, each in self.value("sweep")["settings"].items()}
            point = {**(settings[point.pop("setting")] or {}), **point}
        names = {key: point.pop(key) for key, value in list(point.items()) if self.is_choice(key, value)}
        # Outer keys go first, so that one axis can vary a part of what another sets.
        keys = sorted(point, key=lambda key: key.count("."))
        data = set_values(self._tree(names), [Change(key, as_text(point[key]), "") for key in keys])
        self._latest = (data, self._latest[1])
        # A key of the user's own, such as a group's, is no mistake if an interpolation reads it.
        helpers = [key for key in self._own_keys(data) if is_read(key, data)]
        return {key: value for key, value in resolve(data).items() if key not in helpers}

    def saved(self) -> dict[str, Any]:
        """The config for config.yaml, ready for JSON. It gives this study again, whatever files are then around."""
        data, carried = dict(self._tree({})), {}
        for group, values in self.axes().items():
            names = [value for value in values if self.is_choice(group, value)]
            keys = self.keys_set_by(group, names)
            for name in names:
                tree = self._tree({group: name})
                carried[f"{group}/{name}"] = {key: tree[key] for key in keys if key in tree}
            if len(names) == len(values):
                data = {key: value for key, value in data.items() if key not in keys}
        data.pop("out", None)
        return to_json({STANDALONE: True, **data, **({GROUP_FILES: carried} if carried else {})})

    @classmethod
    def from_values(cls, values: Mapping[str, Any], folders: Sequence[str | Path] = ()) -> "Request":
        """The request for a whole config, defaults included."""
        return request_from_python([{**values, STANDALONE: True}], folders, None)

    def changed(self, values: Mapping[str, Any]) -> "Request":
        """The same request with these further overrides."""
        given = [(change.key, change.value) for change in self._given]
        request = Request([*given, *values.items()], composer=self.composer, job=self.job)
        request.functions = self.functions
        return request

    def is_default(self, key: str) -> bool:
        """Whether only built-in files set this key."""
        return all(change.built_in for change in self.changes if sets(change, key))

    def value(self, key: str) -> Any:
        """One top-level key, before any axis is set."""
        return resolve(self._tree({}), key)

    def axes(self) -> dict[str, list[Any]]:
        """The values along each axis, as they were written."""
        sweep = self.value("sweep")
        axes = sweep.get("axes") if isinstance(sweep, dict) else None
        return {key: listed(values) for key, values in axes.items()} if isinstance(axes, dict) else {}

    def is_choice(self, key: str, value: Any) -> bool:
        """Whether `key=value` names a file of a group, which may be one of the user's own."""
        return names_file(value) and self.composer.chooses(Change(key, value, ""))

    def keys_set_by(self, group: str, names: Sequence[Any]) -> list[str]:
        """The top-level keys that these files of a group set, which `# @package _global_` widens."""
        changes = [c for name in names for c in self._composition({group: name}).changes if c.group == group]
        keys = (key for change in changes for key, _ in leaves(change.value, change.key))
        return list(dict.fromkeys(key.partition(".")[0] for key in keys))

    def name_of(self, group: str) -> str:
        """The chosen file's name or, if the group is written out in its place, that of the study file."""
        written = any(defines(change, group) and change.group != group for change in self.changes)
        return (self.name or group) if written else self.choices[group]

    def content(self, group: str) -> Any:
        """What the file chosen for a group holds."""
        return set_values({}, [change for change in self.changes if change.group == group]).get(group)

    def enter_job(self) -> None:
        """Read `${hydra:…}` again, from the job that Hydra has launched."""
        self._trees = {}
        self._pinned = {call: value for call, value in self._pinned.items() if "hydra:" not in call}

    @contextmanager
    def with_error_source(self) -> Iterator[None]:
        """Add to any config error the place where its key was set."""
        try:
            yield
        except ConfigError as error:
            data, changes = self._latest
            cause = error.cause
            if error.key in self._own_keys(data) and not any(within(c.key, error.key) for c in self.overrides):
                cause += self.composer.default_study_note()
            raise ConfigError(cause, error.key, error.file or blame(changes, data, error.key)) from None

    def _own_keys(self, data: dict[str, Any]) -> list[str]:
        """The top-level keys that mtlsim does not define."""
        return [key for key in data if key not in self.composer.root.content and key not in GROUPS]

    def _composition(self, names: Mapping[str, Any]) -> Composition:
        key = repr(sorted(names.items()))
        if key not in self._compositions:
            # A group that is in no defaults list needs Hydra's `+`.
            choices = {group if group in self.choices else f"+{group}": name for group, name in names.items()}
            self._compositions[key] = self.composer.compose(self._given, choices)
        return self._compositions[key]

    def _tree(self, names: Mapping[str, Any]) -> dict[str, Any]:
        """The config before interpolation, with the files that an axis chooses and with the clock stopped."""
        key, composition = repr(sorted(names.items())), self._composition(names)
        self._latest = (composition.data, composition.changes)
        if key not in self._trees:
            with _hydra_settings(self.composition.settings, self.job):
                self._trees[key] = pin(composition.data, self._pinned, self.composer.clock)
        return self._trees[key]


@contextmanager
def _hydra_settings(config: DictConfig | None, job: int | None) -> Iterator[None]:
    """Let `${hydra:…}` read what it will in the job. A job that Hydra is running has its own settings already."""
    if config is None or HydraConfig.initialized():
        yield
        return
    config = deepcopy(config)
    settings = config.hydra
    try:
        if job is not None:
            settings.job.num, settings.job.id = job, str(job)
        folder = settings.run.dir if job is None else os.path.join(settings.sweep.dir, str(settings.sweep.subdir))
    except OmegaConfBaseException as error:
        raise explained(error) from None
    settings.runtime.output_dir = os.path.abspath(folder)
    HydraConfig.instance().set_config(config)
    try:
        yield
    finally:
        HydraConfig.instance().cfg = None


def request_from_python(
    arguments: Sequence[Any], folders: Sequence[str | Path], config_name: Any, default_study: bool = True
) -> Request:
    """The request that `run_study` was given, as `key=value` strings, lists of them, and mappings.

    Without `default_study`, the user's own conf/config.yaml is not read.
    """
    study = None
    functions: dict[str, Any] = {}
    arguments = [named(given, functions) if type(given) is dict else given for given in arguments]
    overrides: list[Override] = []
    for given in arguments:
        if not isinstance(given, Mapping):
            overrides += parse_overrides(listed(given), place=PYTHON)[0]
        elif isinstance(given, DictConfig) and {"family", "sweep"} <= set(given) and not (study or config_name):
            folders = [*folders, *_folders_of_app()]
            study = File(PYTHON, _plain_entries(_entries_of(given)), _choices_of_app(ConfigFiles(folders)))
        elif STANDALONE in given:
            study = File(PYTHON, _plain_entries(given))
        else:
            overrides += _plain_entries(_entries_of(given) if isinstance(given, DictConfig) else given).items()
    name = str(config_name) if config_name else None
    request = Request(overrides, place=PYTHON, composer=Composer(folders, name, None, study, default_study))
    request.functions = functions
    return request


def _plain_entries(given: Mapping[Any, Any]) -> dict[str, Any]:
    entries = {}
    for key, value in given.items():
        try:
            with at_key(str(key)):
                check_size(value)
                entries[str(key)] = plain(value)
        except ConfigError as error:
            raise ConfigError(error.cause, error.key, PYTHON) from None
    return entries


def _entries_of(config: DictConfig) -> dict[str, Any]:
    """A config that Hydra composed. Interpolations that stay inside it are kept, so that they follow an axis."""
    try:
        written, entries = plain(OmegaConf.to_container(config)), plain(OmegaConf.to_container(config, resolve=True))
    except OmegaConfBaseException as error:
        raise explained(error, PYTHON) from None
    entries.pop("hydra", None)
    for key, value in entries.items():
        entries[key] = as_text(value)
        with suppress(ConfigError):
            if resolve(written, key) == value:
                entries[key] = written[key]
    return entries


def _folders_of_app() -> list[str]:
    """The config folders of the user's running Hydra app, where its learners' files and modules may be."""
    sources = HydraConfig.get().runtime.config_sources if HydraConfig.initialized() else []
    return [source.path for source in sources if source.schema == "file" and os.path.isdir(source.path)]


def _choices_of_app(files: ConfigFiles) -> list[dict[str, str]]:
    """The files that the user's running Hydra app chose, which name the study's folder and its report."""
    choices = HydraConfig.get().runtime.choices if HydraConfig.initialized() else {}
    return [{group: choices[group]} for group in GROUPS if choices.get(group) and files.find(group, choices[group])]
