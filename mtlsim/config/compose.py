"""What the user asked for: the config at each point of the sweep's axes, and the config that a study saves."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mtlsim.config.changes import SETTINGS, Change, blame, set_values, sets, within
from mtlsim.config.files import GROUPS, ConfigFiles, File
from mtlsim.config.interpolation import escaped, explained, is_read, pin, resolve
from mtlsim.config.layers import Merged, chooses, merged
from mtlsim.config.objects import named
from mtlsim.config.overrides import COMMAND_LINE, Override, parse_overrides
from mtlsim.config.schema import SETTING, StudyConfig, Sweep
from mtlsim.config.study_file import GROUP_FILES, STANDALONE, StudyFile, names_file
from mtlsim.config.values import check_size, merge, plain, to_json
from mtlsim.validation import ConfigError, at_key, in_file, listed, parse

PYTHON = "run_study"


class Request:
    """One study's config, from which that of any point of the sweep's axes follows.

    `place` is what an error calls the overrides. The jobs of a multirun share a `study`, which stands in for `folders`
    and `config_name`, and each has its number as `job`.
    """

    def __init__(
        self,
        overrides: Sequence[Override] = (),
        folders: Sequence[str | Path] = (),
        config_name: str | None = None,
        place: str = COMMAND_LINE,
        study: StudyFile | None = None,
        job: int | None = None,
    ) -> None:
        self.study = study or StudyFile(folders, config_name)
        self.files, self.path, self.name, self.job = self.study.files, self.study.path, self.study.name, job
        self.overrides = [Change(str(key), value, place) for key, value in overrides]
        self.typed = [Change(change.key.lstrip("+"), change.value, place) for change in self.overrides]
        self.functions: dict[str, Any] = {}  # those that a script passed, by the names that the config gives them
        self.merged = merged(self.study, self.overrides)
        self.choices = self.merged.choices
        self._variants: dict[str, Merged] = {"[]": self.merged}
        self._trees: dict[tuple[str, bool], dict[str, Any]] = {}
        self._latest = self.merged.changes  # behind the config that was composed last, for an error to be blamed on
        self._settings_place = blame(self.merged.changes, SETTINGS)

    def changed(self, values: Mapping[str, Any]) -> "Request":
        """The same request with further overrides of our own, which may leave some of the user's with no effect."""
        given = [*((change.key, change.value) for change in self.overrides), *values.items()]
        place = self.overrides[0].place if self.overrides else COMMAND_LINE
        request = Request(given, place=place, study=self.study, job=self.job)
        request.name, request.functions, request.typed = self.name, self.functions, []
        return request

    def compose(self, point: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The plain config, with these values of dotted keys set and interpolations resolved."""
        changes = [change for key, value in (point or {}).items() for change in self.changes_at(key, value)]
        tree = self._tree({change.key: change.value for change in changes if self.is_choice(change)})
        # Outer keys go first, so that one axis can vary a part of what another sets.
        values = sorted((c for c in changes if not self.is_choice(c)), key=lambda change: change.key.count("."))
        self._latest = [*self._latest, *(change for change in values if change.place)]
        if SETTING in (point or {}):  # one setting has no use for the others, which may be thousands
            tree = tree | {"sweep": tree["sweep"] | {"axes": {}, "settings": {}}}
        data = set_values(tree, values)
        # A key of the user's own, such as a group's, is no mistake if an interpolation reads it.
        helpers = [key for key in data if key not in StudyConfig.model_fields and is_read(key, data)]
        return {key: value for key, value in _resolved(data).items() if key not in helpers}

    def changes_at(self, axis: str, value: Any) -> list[Change]:
        """What one value of an axis changes."""
        if axis != SETTING:
            return [Change(axis, escaped(value))]
        settings = self._tree({})["sweep"]["settings"]
        setting = settings[value if value in settings else next(name for name in settings if str(name) == value)]
        return [Change(key, entry, self._settings_place) for key, entry in (setting or {}).items()]

    def saved(self) -> dict[str, Any]:
        """The config for config.yaml, ready for JSON. It gives this study again, whatever files are then around."""
        data, carried, owners = dict(self._tree({})), dict[str, Any](), dict[str, str]()
        for axis, values in parse(Sweep, self.value("sweep"), "sweep").axes.items():
            choices = [change for value in values for change in self.changes_at(axis, value) if self.is_choice(change)]
            for group in dict.fromkeys(choice.key for choice in choices):
                trees = {c.value: self._tree({group: c.value}) for c in choices if c.key == group}
                # A file with `# @package _global_` may set any key.
                keys = [k for tree in trees.values() for k in tree if k == group or tree[k] != self._tree({}).get(k)]
                for key in keys:
                    if owners.setdefault(key, group) != group:
                        raise ConfigError(
                            f"its files set {key}, and so do those of {owners[key]}", f"sweep.axes.{axis}"
                        )
                carried |= {f"{group}/{name}": {k: tree[k] for k in keys if k in tree} for name, tree in trees.items()}
                if group == axis and len(choices) == len(values):
                    data.pop(group, None)
        data.pop("out", None)
        return to_json({STANDALONE: True, **data, **({GROUP_FILES: carried} if carried else {})})

    def value(self, key: str) -> Any:
        """One top-level key, before any axis is set."""
        return _resolved(self._tree({}), key)

    def is_choice(self, change: Change) -> bool:
        """Whether a change names a file of a group, which may be one of the user's own."""
        return names_file(change.value) and chooses(self.study, change)

    def is_default(self, key: str) -> bool:
        """Whether only built-in files set this key."""
        return not any(sets(change, key) for change in self.merged.changes)

    @property
    def runs_elsewhere(self) -> bool:
        """Whether this process only submits the study to a cluster."""
        return self.choices.get("hydra/launcher") == "submitit_slurm" and not HydraConfig.initialized()

    @contextmanager
    def with_error_source(self) -> Iterator[None]:
        """Add to any config error the place where its key was set."""
        try:
            yield
        except ConfigError as error:
            place, cause = error.file or blame(self._latest, error.key), error.cause
            is_typed = any(within(change.key, error.key) for change in self.typed)
            if error.key in self.merged.data and error.key not in StudyConfig.model_fields and not is_typed:
                cause += self.study.note()
            raise ConfigError(cause, error.key, place) from None

    def _tree(self, names: Mapping[str, Any]) -> dict[str, Any]:
        """The config before interpolation, with the files that a point chooses and with the clock stopped."""
        key = repr(sorted(names.items()))
        if key not in self._variants:
            self._variants[key] = merged(self.study, self.overrides, names)
        variant = self._variants[key]
        self._latest = variant.changes
        if (stage := (key, HydraConfig.initialized())) not in self._trees:
            # Stand-ins for what Hydra fills in when it starts a job.
            folder = "${hydra.run.dir}" if self.job is None else "${hydra.sweep.dir}/${hydra.sweep.subdir}"
            job = {"num": self.job, "id": self.job, "override_dirname": str(self.job)}
            started = {"runtime": {"cwd": os.getcwd(), "output_dir": folder}, "job": job}
            self._trees[stage] = pin(variant.data, self.study.pinned, merge(variant.settings, started))
        return self._trees[stage]


def _resolved(data: dict[str, Any], only: str | None = None) -> Any:
    """The interpolations under `sweep.settings` stay as written, since each holds only at its own setting."""
    if isinstance(sweep := data.get("sweep"), dict) and "${" in repr(sweep.get("settings")):
        data = data | {"sweep": sweep | {"settings": escaped(sweep["settings"])}}
    return resolve(data, only)


def request_from_python(
    arguments: Sequence[Any], folders: Sequence[str | Path], config_name: Any, default_study: bool = True
) -> Request:
    """The request that `run_study` was given, as `key=value` strings, lists of them, and mappings.

    Without `default_study`, the user's own conf/config.yaml is not read.
    """
    file, functions = None, dict[str, Any]()
    overrides: list[Override] = []
    for given in arguments:
        if not isinstance(given, Mapping):
            overrides += parse_overrides(listed(given), place=PYTHON)[0]
            continue
        entries = _entries_of(given) if isinstance(given, DictConfig) else _plain_entries(named(dict(given), functions))
        if isinstance(given, DictConfig) and {"family", "sweep"} <= set(given) and not (file or config_name):
            folders, choices = _of_running_app(folders)
            file = File(PYTHON, entries, choices)
        elif STANDALONE in entries:
            file = File(PYTHON, entries)
        else:
            overrides += entries.items()
    study = StudyFile(folders, str(config_name) if config_name else None, None, file, default_study)
    request = Request(overrides, place=PYTHON, study=study)
    request.functions = functions
    return request


def _plain_entries(given: Mapping[Any, Any]) -> dict[str, Any]:
    entries = {}
    for key, value in given.items():
        with in_file(PYTHON), at_key(str(key)):
            check_size(value)
            entries[str(key)] = plain(value)
    return entries


def _entries_of(config: DictConfig) -> dict[str, Any]:
    """A config that Hydra composed. Interpolations that stay inside it are kept, so that they follow an axis."""
    try:
        written, entries = plain(OmegaConf.to_container(config)), plain(OmegaConf.to_container(config, resolve=True))
    except OmegaConfBaseException as error:
        raise explained(error, PYTHON) from None
    entries.pop("hydra", None)
    for key, value in entries.items():
        entries[key] = escaped(value)
        with suppress(ConfigError):
            if resolve(written, key) == value:
                entries[key] = written[key]
    return entries


def _of_running_app(folders: Sequence[str | Path]) -> tuple[Sequence[str | Path], list[dict[str, str]]]:
    """The folders with those of the user's Hydra app, and the files that it chose, which name the study's folder."""
    if not HydraConfig.initialized():
        return folders, []
    app = HydraConfig.get().runtime
    folders = [*folders, *(s.path for s in app.config_sources if s.schema == "file" and os.path.isdir(s.path))]
    files = ConfigFiles(folders)
    return folders, [{g: app.choices[g]} for g in GROUPS if app.choices.get(g) and files.find(g, app.choices[g])]
