"""A user's generator as a study's source. A fit is scored on the test set that the generator returns."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import cloudpickle
import numpy as np

from mtlsim.arrays import Array
from mtlsim.config.allotment import target_tasks
from mtlsim.families.frequencies import Linear
from mtlsim.outcomes import BINARY, CONTINUOUS, MULTICLASS, OUTCOMES, Outcome
from mtlsim.store.design import Code, Setting, Shape
from mtlsim.store.streams import Stream, generator, global_state_kept, seed_global_generators
from mtlsim.study.arguments import check_parameter_names, name_of, named_arguments, parameters_of
from mtlsim.study.learners.estimators import resolve
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.study.sampling import Sample
from mtlsim.study.sources import Source
from mtlsim.usercode import helpers_importable, unpack
from mtlsim.validation import MAX_TASKS, ConfigError, at_key, closest, suggest

KEYS = ("X", "y", "task", "truth", "test")
ROW_KEYS = ("X", "y", "task", "mean")  # those of a test set
MAX_ROWS_EQUAL_BY_CHANCE = 20


class FunctionSource(Source):
    """Whatever a function draws. Only a trial call shows the shape of its data and the type of its outcome."""

    scoring = "held_out"

    @property
    def uses_n(self) -> bool:
        return "n" in self.setting.variables_used()

    def load(self, payloads: WorkerPayloads) -> tuple[Setting, dict[str, bytes]]:
        setting, path = self.setting, self.spec.generate
        if not setting.train:
            raise ConfigError("a generator has no known population, so its learners must be trained", "sweep.train")
        if setting.sizes is not None or not isinstance(setting.frequencies, Linear):  # the default
            key = "frequencies" if setting.sizes is None else "sizes"
            raise ConfigError("has no effect, since the generator gives each task its points", key)
        with at_key("family.generate"):
            code = {path: payloads.code(path)}
            if not callable(generate := unpack(code[path])):
                raise ConfigError(f"{path} is not a function")
        with at_key("family.params"):
            check_parameter_names(generate, self.spec.params)
        named = [name for name in parameters_of(generate) if name not in self.spec.params]
        return setting.model_copy(update={"arguments": named}), code

    def checked_shape(self, n: int, code: Code, checked: set[str]) -> Shape:
        data = self._trial(n, 0, code)
        with at_key("family.generate"):
            sample = self._sample(data, self._outcome_of(data), code)
        if self.spec.generate not in checked and len(sample.task) > MAX_ROWS_EQUAL_BY_CHANCE:
            checked.add(self.spec.generate)
            if all(cloudpickle.dumps(self._trial(n, other, code)) == cloudpickle.dumps(data) for other in (1, 2)):
                cause = "gives every replicate the same data; it must draw from its argument `rng`, and set no seed"
                raise ConfigError(f"{self._name(code)} {cause}", "family.generate")
        if sample.p[0] == 0 and np.ndim(sample.truth.get("w", ())) < 2 and not self._has_task_zero(n, code):
            raise ConfigError(f"{self._name(code)} gives task 0 no rows; number the tasks from 0", "family.generate")
        if self.setting.target is not None:
            target_tasks(self.setting.target, self.setting.names(n, sample.shape))
        return sample.shape

    def outcome(self, n: int, code: Code) -> Outcome:
        return self._outcome_of({} if self.spec.outcome else self._trial(n, 0, code))

    def draw(self, n: int, replicate: int, code: Code, sampled: bool = True, bin_width: float | None = None) -> Sample:
        return self._sample(self._generated(n, replicate, code), self.setting.outcome, code)

    def _has_task_zero(self, n: int, code: Code) -> bool:
        """One replicate may lack it by chance, and a target may have test rows alone."""
        trials = (self._trial(n, replicate, code) for replicate in range(30))
        return any(0 in np.asarray(part.get("task", ())) for data in trials for part in (data, data.get("test", {})))

    def _name(self, code: Code) -> str:
        return name_of(unpack(code[self.spec.generate]))

    def _outcome_of(self, data: Mapping[str, Any]) -> Outcome:
        if self.spec.outcome:
            return OUTCOMES[self.spec.outcome]
        outcomes = [part["y"] for part in (data, data.get("test")) if isinstance(part, Mapping) and "y" in part]
        return BINARY if outcomes and all(_are_labels(np.asarray(y)) for y in outcomes) else CONTINUOUS

    def _generated(self, n: int, replicate: int, code: Code) -> Mapping[str, Any]:
        setting, generate = self.setting, unpack(code[self.spec.generate])
        names = {**setting.variables, "n": n}
        with at_key("family.params"):
            params = resolve(deepcopy(self.spec.params), names)
        for name, value in params.items():  # a formula such as n / 4 may be a size
            if isinstance(self.spec.params[name], str) and isinstance(value, float) and value.is_integer():
                params[name] = int(value)
        known = names | {"rng": generator(setting.seed, replicate, Stream.POINTS), "replicate": replicate} | params
        data = generate(**params | {name: known[name] for name in named_arguments(generate, known)})
        if not isinstance(data, Mapping):
            cause = f'must return a dict such as {{"X": X, "y": y, "task": task}}, not a {type(data).__name__}'
            raise ConfigError(f"{name_of(generate)} {cause}")
        return data

    def _trial(self, n: int, replicate: int, code: Code) -> Mapping[str, Any]:
        """A replicate's data as its cell will draw them, and any error as one of the config."""
        with global_state_kept(), helpers_importable(code.values()):
            seed_global_generators(self.setting.seed, replicate, "draw")
            try:
                return self._generated(n, replicate, code)
            except ConfigError as error:
                raise ConfigError(error.cause, error.key or "family.generate") from None
            except Exception as error:
                cause = f"{self._name(code)} raised {type(error).__name__}: {error}"
                raise ConfigError(f"{cause}{f' (at n = {n})' if self.uses_n else ''}", "family.generate") from error

    def _sample(self, data: Mapping[str, Any], outcome: Outcome, code: Code) -> Sample:
        try:
            return _as_sample(data, outcome)
        except ValueError as error:
            raise ConfigError(f"{self._name(code)} returned data in which {error}") from None


def _as_sample(data: Mapping[str, Any], outcome: Outcome) -> Sample:
    for key in data.keys() - KEYS:
        if meant := closest(key, set(KEYS) - data.keys(), 0.85):
            raise ValueError(f"the key '{key}' looks misspelt; did you mean '{meant}'?")
    for key in ("truth", "test"):
        if not isinstance(data.get(key, {}), Mapping):
            raise ValueError(f"{key} is not a dict, but a {type(data[key]).__name__}")
    rows = _rows({key: data[key] for key in ("X", "y", "task") if key in data}, "")
    test = _test_rows(data["test"], rows) if "test" in data else None
    tasks = 1 + max(int(part["task"].max()) for part in (rows, test) if part is not None)
    if (w := data.get("truth", {}).get("w")) is not None:
        if np.ndim(w) not in (1, 2) or (np.ndim(w) == 2 and len(w) < tasks):
            raise ValueError(f"truth['w'] has the shape {np.shape(w)}, and not a row for each task, 0 to {tasks - 1}")
        tasks = len(w) if np.ndim(w) == 2 else tasks
    p = np.bincount(rows["task"], minlength=tasks) / len(rows["task"])

    def sample(part: dict[str, Array], **more: Any) -> Sample:
        size = len(part["task"])
        y = _coded(part["y"], outcome) if "y" in part else np.full(size, np.nan)
        classes = 1 + max(int(each["y"].max()) for each in (rows, test or rows)) if outcome is MULTICLASS else 0
        return Sample(part.get("X", np.empty((size, 0))), y, part["task"], p, outcome, classes=classes, **more)

    if outcome is MULTICLASS and test and "mean" in test:
        raise ValueError("test has a mean, which several classes do not")
    return sample(rows, given={**data, **rows}, held_out=test and sample(test, given=test))


def _rows(part: Mapping[str, Any], prefix: str) -> dict[str, Array]:
    """These entries as arrays with equally many rows. X may stay a DataFrame, and `task` is 0 by default."""
    arrays = {key: each if key == "X" and hasattr(each, "columns") else np.asarray(each) for key, each in part.items()}
    if not arrays.keys() & {"X", "y"}:
        raise ValueError(f"there is neither {prefix}X nor {prefix}y")
    if len({each.shape[:1] for each in arrays.values()}) > 1 or not all(each.ndim for each in arrays.values()):
        shapes = ", ".join(f"{prefix}{key} {each.shape}" for key, each in arrays.items())
        raise ValueError(f"the arrays do not all have a row for each point: {shapes}")
    if not (size := len(next(iter(arrays.values())))):
        raise ValueError(f"{prefix}{next(iter(arrays))} has no rows")
    task = arrays.get("task", np.zeros(size, int))
    if task.ndim > 1 or not _are_counts(task) or task.max() >= MAX_TASKS:
        raise ValueError(f"{prefix}task does not hold each row's task as one of 0, 1, 2, … below {MAX_TASKS:,}")
    return arrays | {"task": task.astype(int, copy=False)}


def _test_rows(test: Mapping[str, Any], training: dict[str, Array]) -> dict[str, Array]:
    for key in test.keys() - ROW_KEYS:
        raise ValueError(f"test has the unknown key '{key}'; {suggest(key, ROW_KEYS)}")
    if "X" not in test or not test.keys() & {"y", "mean"}:
        raise ValueError("test lacks X, or both y and mean")
    if "task" not in test and training["task"].any():
        raise ValueError("test lacks `task`, though there are several tasks")
    rows = _rows(test, "test's ")
    for key in rows.keys() - {"task"}:
        like = "X" if key == "X" else "y"
        if key != "X" and rows[key].dtype.kind not in "biuf":
            raise ValueError(f"test's {key} does not hold numbers")
        if like in training and rows[key].shape[1:] != training[like].shape[1:]:
            raise ValueError(f"test's {key} has the shape {rows[key].shape}, but {like} has {training[like].shape}")
    return rows


def _are_counts(values: Array) -> bool:
    if values.dtype.kind == "f":
        return bool(((values >= 0) & (values % 1 == 0)).all())
    return values.dtype.kind in "biu" and values.min() >= 0


def _are_labels(y: Array) -> bool:
    return y.ndim == 1 and y.dtype.kind in "biuf" and any(((y == 1) | (y == other)).all() for other in (0, -1))


def _coded(y: Array, outcome: Outcome) -> Array:
    """The outcomes as estimators and scores take them, with binary labels as ±1."""
    if outcome is BINARY and not _are_labels(y):
        raise ValueError("y is not binary; for counts or other numbers, set family.outcome=continuous")
    if outcome is MULTICLASS and not (y.ndim == 1 and _are_counts(y)):
        raise ValueError("y does not number its classes 0, 1, 2, …")
    if outcome is BINARY:
        return np.where(y == 1, 1, -1)
    return y.astype(outcome.dtype, copy=False) if y.dtype.kind in "biuf" else y
