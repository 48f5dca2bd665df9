"""The tasks of a family written in Python: wrappers that check what the user's methods return."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mtlsim.arrays import Array, chunks
from mtlsim.families.scope import Names
from mtlsim.families.task import (
    BATCH_ENTRIES,
    DegreesOfFreedom,
    Parametrisation,
    RegressionTask,
    Task,
    probabilities,
)
from mtlsim.validation import MAX_DIMENSION, ConfigError, parse

# A sampler is asked for this many points at a time, so that a sample is a prefix of any larger one however it draws.
BLOCK = 1024
SEEDS = 8  # the uniforms that seed a block
_DEGREES: TypeAdapter[float | None] = TypeAdapter(DegreesOfFreedom | None)
EDGE = 2.0**-53  # keeps uniforms off 0 and 1, where a quantile function may be infinite
# A task's dimension; and whether `sample` draws row by row, so that asking it for fewer gives the same first rows.
Layout = tuple[int, bool]


@contextmanager
def reporting_errors(what: str) -> Iterator[None]:
    """Turn an exception in the user's code into a message with the place where that code raised it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).parent != Path(__file__).parent
        ]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise ConfigError(f"{what} raised {type(error).__name__}: {error}{place}", "class") from error


class PythonTask(Task):
    """Wraps a task that the user's class gave, and checks what its methods return. Messages call it `name`."""

    FUNCTION = "eta"  # the user's method for the regression function

    def __init__(self, own: Any, name: str, params: Names, label_noise: float, layout: Layout | None) -> None:
        self.own, self.name, self.label_noise = own, name, label_noise
        self.transforms = callable(getattr(own, "transform", None))
        if not callable(getattr(own, self.FUNCTION, None)):
            raise self._error(f"this {type(own).__name__} needs a method eta(X) for labels, or mean(X) for regression")
        if not (self.transforms or callable(getattr(own, "sample", None))):
            raise self._error(f"this {type(own).__name__} needs a method sample(size, rng) or transform(U)")
        if not isinstance(own_params := getattr(own, "params", {}), Mapping):
            raise self._error(f"params must be a dict, not a {type(own_params).__name__}")
        self.params = {**params, **({"w": own.w} if hasattr(own, "w") else {}), **own_params}
        self.dim, self.row_by_row = layout or self._layout()
        if not 1 <= self.dim <= MAX_DIMENSION:
            raise self._error(f"has {self.dim} dimensions; the limit is 1 to {MAX_DIMENSION:,}")

    @property
    def uniforms(self) -> int:
        return self.dim + 1 if self.transforms else 2

    def clean_posterior(self, X: Array) -> Array:
        return self._for_each_row("eta", X)

    def checked_posterior(self, X: Array) -> Array:
        eta = self.clean_posterior(X)
        with self._naming_the_task():
            return probabilities(eta, X, "x", "eta")

    def log_density(self, X: Array) -> Array | None:
        return self._for_each_row("log_density", X) if hasattr(self.own, "log_density") else None

    def points(self, u: Array) -> tuple[Array, Array]:
        return self._transformed(u[:, :-1]) if self.transforms else self._sampled(u), u[:, -1]

    def draw(self, u: Array) -> tuple[Array, Array]:
        X, last = self.points(u)
        return X, last < self.checked_posterior(X)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self.transforms or size == 0:
            return super().sample(size, rng)
        rows = (max(min(size - start, BLOCK), SEEDS) for start in range(0, size, BLOCK))
        blocks = [self.draw(rng.random((BLOCK, 2))[:count]) for count in rows]
        X, y = (_joined(column)[:size] for column in zip(*blocks, strict=True))
        return X, self._observed(y.astype(self.outcome.dtype), rng)

    def charts(self) -> list[Parametrisation]:
        return [lambda s: (self._transformed(s), np.ones(len(s)))] if self.transforms else []

    def window(self) -> Array:
        return self._window

    @cached_property
    def _window(self) -> Array:
        low, high = np.quantile(self.sample(BLOCK, np.random.default_rng(0))[0], [0.002, 0.998], axis=0)
        margin = np.where(high > low, 0.05 * (high - low), 1)
        return np.array([low - margin, high + margin])

    def probe(self) -> Array:
        """Some points and the regression function there, after checking that both can be reproduced."""
        first, again = (self.sample(BLOCK, np.random.default_rng(0))[0] for _ in range(2))
        if not np.array_equal(first, again):
            rule = "transform must use only U" if self.transforms else "sample must draw only from the rng it is given"
            raise self._error(f"the same seed gave different points; {rule}")
        if self.transforms and not close(self.sample(7, np.random.default_rng(0))[0], first[:7]):
            raise self._error("transform must map each row of U by itself, whatever the other rows are")
        if not self.transforms and np.array_equal(first, self.sample(BLOCK, np.random.default_rng(1))[0]):
            if np.ptp(first, axis=0).any():  # a single point is a fair marginal
                raise self._error("two seeds gave the same points; sample must draw from the rng it is given")
        elif not self.transforms and _looks_ordered(first):
            raise self._error(
                "the first and the last rows of a sample differ in distribution; "
                "sample must draw each row independently, since a study keeps only the first rows"
            )
        values = self._truth(first)
        if not close(self._truth(first[:64]), values[:64]):
            raise self._error(f"{self.FUNCTION} gave two values at one point; it must depend on that row alone")
        return np.column_stack([first, values])

    def _truth(self, X: Array) -> Array:
        return self.checked_posterior(X)

    def _layout(self) -> Layout:
        if self.transforms:
            if not isinstance(dim := getattr(self.own, "dim", None), Integral):
                raise self._error("with transform(U), the task needs a whole number `dim`")
            return int(dim), False
        with suppress(ConfigError):  # a sampler need not work for a few points
            first, rng = self._points("sample", 5, None, 5, np.random.default_rng(0)), np.random.default_rng(0)
            pieces = np.concatenate([self._points("sample", size, first.shape[1], size, rng) for size in (2, 3)])
            if np.ptp(first, axis=0).any() and np.allclose(pieces, first, rtol=1e-12, atol=0):
                return first.shape[1], True
        return self._points("sample", BLOCK, None, BLOCK, np.random.default_rng(0)).shape[1], False

    def _transformed(self, u: Array) -> Array:
        return self._points("transform", len(u), self.dim, np.clip(u, EDGE, 1 - EDGE))

    def _sampled(self, u: Array) -> Array:
        """Independent points, seeded by the first column of u. The last column is left for the labels."""
        rng = np.random.default_rng(np.ascontiguousarray(u[:SEEDS, 0]).view(np.uint64))
        sizes = (min(len(u) - start, BLOCK) if self.row_by_row else BLOCK for start in range(0, len(u), BLOCK))
        return _joined([self._points("sample", size, self.dim, size, rng) for size in sizes])[: len(u)]

    def _points(self, method: str, size: int, dim: int | None, *arguments: Any) -> Array:
        given = self._call(method, *arguments)
        X = given[:, None] if given.ndim == 1 else given
        if X.ndim != 2 or len(X) != size or dim not in (None, X.shape[1]):
            raise self._error(f"{method} must return an array of shape ({size}, {dim or 'd'}), not {given.shape}")
        if not np.isfinite(X).all():
            raise self._error(f"{method} returned a point that is NaN or infinite")
        return X

    def _for_each_row(self, method: str, X: Array) -> Array:
        values = np.empty(len(X))
        for rows in chunks(len(X), max(BATCH_ENTRIES // self.dim, BLOCK // 4)):
            found, size = self._call(method, X[rows].copy()), len(X[rows])  # a rule's nodes must not change
            if found.shape not in ((size,), (size, 1)):
                raise self._error(f"{method} must return one number for each of {size} rows, not shape {found.shape}")
            values[rows] = found.reshape(-1)
        return values

    def _call(self, method: str, *arguments: Any) -> Array:
        with reporting_errors(f"{self.name}: {method}"):
            given = getattr(self.own, method)(*arguments)
        if given is None or isinstance(given, tuple):
            found = "None" if given is None else "a tuple; mtlsim draws y itself"
            raise self._error(f"{method} must return one array, not {found}")
        try:
            return np.array(given, dtype=float)
        except (TypeError, ValueError):
            raise self._error(f"{method} must return an array of numbers, not {repr(given)[:60]}") from None

    def _error(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.name}: {cause}", "class")

    @contextmanager
    def _naming_the_task(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise (error if error.key == "class" else self._error(error.cause)) from None


class PythonRegressionTask(PythonTask, RegressionTask):
    FUNCTION = "mean"

    def __init__(self, own: Any, name: str, params: Names, label_noise: float, layout: Layout | None) -> None:
        super().__init__(own, name, params, label_noise, layout)
        if label_noise:
            raise ConfigError(f"is for labels, but {name} has a continuous outcome", "label_noise")
        self.noise = getattr(own, "noise", None)
        if not (callable(self.noise) or isinstance(self.noise, Real)):
            raise self._error("needs `noise`, the standard deviation of y given x: a number, or a method noise(X)")
        try:
            self.noise_df = parse(_DEGREES, getattr(own, "noise_df", None))
        except ConfigError as error:
            raise self._error(f"noise_df {error.cause}") from None

    clean_posterior = RegressionTask.clean_posterior
    draw = RegressionTask.draw

    def unchecked_mean(self, X: Array) -> Array:
        return self._for_each_row("mean", X)

    def unchecked_noise(self, X: Array) -> Array:
        return self._for_each_row("noise", X) if callable(self.noise) else np.full(len(X), self.noise, float)

    def mean(self, X: Array) -> Array:
        with self._naming_the_task():
            return super().mean(X)

    def noise_sd(self, X: Array) -> Array:
        with self._naming_the_task():
            return super().noise_sd(X)

    def exact_bayes_risk(self) -> float | None:
        return float(self.noise) ** 2 if isinstance(self.noise, Real) else None

    def _truth(self, X: Array) -> Array:
        if not close(self.noise_sd(X), self.noise_sd(X)):
            raise self._error("noise gave two values at one point; it is a standard deviation, and mtlsim draws y")
        return self.mean(X)


def _joined(blocks: Sequence[Array]) -> Array:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def close(first: Array, second: Array) -> bool:
    """Equal but for rounding, which can depend on the size of a matrix product."""
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-6, atol=1e-9)


def _looks_ordered(X: Array) -> bool:
    """Whether rows are plainly not exchangeable, as when one cluster is stacked on another.

    Independent rows put a quarter of them seven standard errors from the rest with probability 1e-11 for each test.
    """
    features = np.column_stack([X, np.linalg.norm(X - X.mean(axis=0), axis=1)])
    for above in (features > quantile for quantile in np.quantile(features, [0.25, 0.5, 0.75], axis=0)):
        quarters = above.reshape(4, BLOCK // 4, -1).mean(axis=1)
        if np.abs(quarters - above.mean(axis=0)).max() > 7 * np.sqrt(0.25 * 0.75 / (BLOCK // 4)):
            return True
    return False
