"""The config of `kind: linear`, and the tasks that it builds."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import PlainValidator, model_validator

from mtlsim.arrays import Array
from mtlsim.families.linear_tasks import LinearClassificationTask, LinearModel, LinearRegressionTask
from mtlsim.families.links import LINKS, Link
from mtlsim.families.marginals import checked_dimension, covariance_entries, covariance_root, names_in_covariance
from mtlsim.families.scope import (
    COORDINATE,
    Names,
    OrFormula,
    evaluate_keys,
    for_each_task,
    names_in,
    read_points,
)
from mtlsim.families.spec import Context, FamilySection, probed_tasks
from mtlsim.families.task import DegreesOfFreedom, LabelNoise, Task
from mtlsim.families.weights import MAX_ENTRIES, DrawnWeights, NonNegative, WeightRule, Weights
from mtlsim.formula import Formula, NumberOrFormula, formula, number_or_formula
from mtlsim.validation import ConfigError, Dimension, at_key, suggest

IDENTITY = "identity"  # the link of a continuous outcome
NAMED_LINKS = (*LINKS, IDENTITY)
PROBED_TASKS, PROBE_POINTS = 50, 256


@dataclass(frozen=True)
class _FormulaLink:
    parsed: Formula
    names: Names

    def __call__(self, u: Array) -> Array:
        return np.broadcast_to(self.parsed({**self.names, "u": u}), u.shape)


def _named_or_formula(link: Any) -> float | str:
    link = number_or_formula(link)
    if isinstance(link, str) and link not in NAMED_LINKS and link.isidentifier():
        raise ValueError(f"must be a formula in u or the name of a link, not '{link}'; {suggest(link, NAMED_LINKS)}")
    return link


def _one_or_each(given: Any) -> Any:
    return [number_or_formula(entry) for entry in given] if isinstance(given, list) else number_or_formula(given)


ByTask = Annotated[Any, PlainValidator(_one_or_each)]  # a number, a formula in t, or a list with one for each task


class LinearFamily(FamilySection):
    """`kind: linear`. Its keys are in docs/families.md."""

    kind: Literal["linear"]
    dim: OrFormula[Dimension] | None = None
    cov: Any = 1.0
    link: Annotated[Any, PlainValidator(_named_or_formula)] = "sign"
    label_noise: OrFormula[LabelNoise] = 0.0
    noise: ByTask | None = None
    noise_df: NumberOrFormula | None = None
    intercept: ByTask = 0.0
    weights: Weights

    @property
    def random_tasks(self) -> bool:
        return isinstance(self.weights, WeightRule)

    @model_validator(mode="after")
    def _noise_suits_the_link(self) -> Self:
        if self.link == IDENTITY and self.label_noise:
            raise ConfigError("is for labels; under link: identity, set it to 0 and give `noise`", "label_noise")
        for key in ("noise", "noise_df"):
            if self.link != IDENTITY and getattr(self, key) is not None:
                raise ConfigError("is for a continuous outcome; add link: identity, or use `label_noise`", key)
        return self

    def _names(self) -> set[str]:
        in_weights = self.weights.names() if isinstance(self.weights, WeightRule) else names_in(self.weights) - {"i"}
        in_link = set() if self.link in NAMED_LINKS else names_in(self.link) - {"u"}
        in_noise = {name for name in names_in(self.noise) if not _varies_with_x(name)}
        in_cov = names_in_covariance(self.cov)
        by_task = in_link | in_noise | in_cov | names_in([self.label_noise, self.noise_df, self.intercept])
        return names_in(self.dim) | ((in_weights | (by_task - {"t"})) - {"d"})

    def _build(self, context: Context) -> list[Task]:
        dim = self._dimension(context.names)
        context = context.with_dimension(dim)
        model = self._model(dim, context)
        if self.link == IDENTITY:
            return self._regression_tasks(model, context.names)
        return self._classification_tasks(model, context.names)

    def _check(self, context: Context) -> None:
        tasks = self._build(context)
        self._check_unused_params()
        for t in probed_tasks(len(tasks), PROBED_TASKS):
            if self.link == IDENTITY and any(map(_varies_with_x, names_in(self.noise))):
                tasks[t].sample(PROBE_POINTS, np.random.default_rng(0))
            tasks[t].exact_bayes_risk()  # scans the link over the whole range of u

    def _model(self, dim: int, context: Context) -> LinearModel:
        with at_key("weights"):
            if isinstance(self.weights, WeightRule):
                drawn = self.weights.draw(dim, context)
            else:
                drawn = DrawnWeights(read_points(self.weights, dim, True, context.names, "vector"))
        count = len(drawn.W)
        intercepts = for_each_task(self.intercept, count, context.names, "intercept") + drawn.intercepts
        used = tuple((name, value) for name, value in context.names.items() if name in names_in(self.cov))
        roots, root_index = _covariance_roots(json.dumps(self.cov), dim, count, used)
        for array in (drawn.W, intercepts, root_index, *roots, *drawn.common.values()):
            array.flags.writeable = False  # a measure must not be able to change the tasks of later cells
        return LinearModel(drawn, intercepts, roots, root_index, context.params)

    def _classification_tasks(self, model: LinearModel, names: Names) -> list[Task]:
        flips = for_each_task(self.label_noise, len(model.weights), names, "label_noise", LabelNoise).tolist()
        listed_cov = isinstance(self.cov, list)
        return [
            LinearClassificationTask(model, t, self._link({**names, "t": float(t)}), flip, listed_cov)
            for t, flip in enumerate(flips)
        ]

    def _regression_tasks(self, model: LinearModel, names: Names) -> list[Task]:
        count, dim = model.weights.shape
        noises: list[Any]
        if isinstance(self.noise, str) and any(map(_varies_with_x, names_in(self.noise))):
            with at_key("noise"):
                formula(self.noise).require([*names, "t", "u", *(f"x{k + 1}" for k in range(dim))])
            noises = [formula(self.noise)] * count
        else:
            noises = for_each_task(
                1.0 if self.noise is None else self.noise, count, names, "noise", NonNegative
            ).tolist()
        degrees: list[Any] = [None] * count
        if self.noise_df is not None:
            degrees = for_each_task(self.noise_df, count, names, "noise_df", DegreesOfFreedom).tolist()
        return [LinearRegressionTask(model, t, noises[t], degrees[t], names) for t in range(count)]

    def _dimension(self, names: Names) -> int:
        if dim := evaluate_keys(self, names, "dim").dim:
            return dim
        vectors = self.weights.vectors() if isinstance(self.weights, WeightRule) else self.weights
        lengths = [len(vector) for vector in vectors if isinstance(vector, list)]
        if lengths:
            with at_key("weights"):
                return checked_dimension(lengths[0])
        if isinstance(self.weights, list):
            raise ConfigError(
                f"write each task's vector as its own list, as in [{self.weights}], or give `dim`", "weights"
            )
        raise ConfigError("this key is required, since no vector is listed", "dim")

    def _link(self, names: Names) -> Link:
        if self.link in LINKS:
            return LINKS[self.link]
        with at_key("link"):
            parsed = formula(str(self.link))
            parsed.require([*names, "u"])
        return _FormulaLink(parsed, names)


def _varies_with_x(name: str) -> bool:
    return name == "u" or bool(COORDINATE.fullmatch(name))


@lru_cache(maxsize=1)  # tasks that are drawn again for each replicate keep their covariances
def _covariance_roots(
    cov_json: str, dim: int, count: int, variables: tuple[tuple[str, float], ...]
) -> tuple[list[Array], Array]:
    """The roots of the distinct covariances, and each task's position among them."""
    cov = json.loads(cov_json)
    roots: list[Array] = []
    positions: dict[bytes, int] = {}
    root_index = np.zeros(count, int)
    count *= "t" in names_in(cov)
    size = dim**2 if np.ndim(np.array(cov, object)) == 2 or "j" in names_in(cov) else dim
    if count * size > MAX_ENTRIES:
        cause = f"uses t, so {count:,} covariances of {size:,} entries would be computed"
        raise ConfigError(f"{cause}, which is past the limit of {MAX_ENTRIES:,} entries (2 GB)", "cov")
    for t in range(count or 1):
        entries = covariance_entries(cov, dim, {**dict(variables), "d": float(dim), "t": float(t)})
        digest = hashlib.sha1(entries.tobytes(), usedforsecurity=False).digest()
        if digest not in positions:
            positions[digest] = len(roots)
            roots.append(covariance_root(entries, dim))
        root_index[t] = positions[digest]
    return roots, root_index
