"""Rules that draw the weight vectors of linear tasks."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Discriminator, Field, Tag

from mtlsim.arrays import Array
from mtlsim.families.generators import Spread, TaskCount, list_or_rule, parsed_directly
from mtlsim.families.scope import Names, OrFormula, names_in, read_points, settle
from mtlsim.families.spec import Context, task_generator
from mtlsim.validation import MAX_TASKS, ConfigError, Count, Number, Section, Seed, Whole, at_key

# One task's weight vector under "w", with what else a measure may want to compare a fit with.
Drawn = dict[str, Any]
Vectors = Annotated[list[Any], Field(min_length=1, max_length=MAX_TASKS)]


def _direction(dim: int, rng: np.random.Generator) -> Array:
    z = rng.standard_normal(dim)
    return z / np.linalg.norm(z)


class WeightRule(Section):
    """`count` vectors. The last of them, a share `outliers`, point in independent random directions."""

    count: TaskCount
    norm: OrFormula[Annotated[Number, Field(ge=0)]] = 1.0
    outliers: OrFormula[Annotated[Number, Field(ge=0, le=1)]] = 0.0
    seed: Seed = 0

    def vectors(self) -> list[Any]:
        """The vectors that the rule lists, whose formulas may use `i`."""
        return []

    def names(self) -> set[str]:
        """The names that the rule's formulas need."""
        return names_in([getattr(self, key) for key in self._number_keys()]) | names_in(self.vectors()) - {"i"}

    def draw(self, dim: int, context: Context) -> list[Drawn]:
        """The tasks. Outliers have their own stream, so that a larger count or share leaves the others alone."""
        rule = settle(self, context.names, *self._number_keys())
        regular_rng, outlier_rng = task_generator(rule.seed, context.draw).spawn(2)
        outliers = int(np.floor(rule.outliers * rule.count + 0.5))
        common, regular = rule._regular(dim, context.names, regular_rng)
        tasks = [task | {"outlier": False} for task in itertools.islice(regular, rule.count - outliers)]
        length = np.linalg.norm(common["centres"], axis=1).mean() if rule.vectors() else rule.norm
        tasks += [{"w": length * _direction(dim, outlier_rng), "outlier": True} for _ in range(outliers)]
        return [common | task for task in tasks]

    def _number_keys(self) -> list[str]:
        return [key for key, given in self if key not in ("rule", "centre") and not isinstance(given, list)]

    def _regular(self, dim: int, names: Names, rng: np.random.Generator) -> tuple[Drawn, Iterator[Drawn]]:
        """What all tasks have in common, and an endless supply of tasks that are no outliers."""
        raise NotImplementedError


class Independent(WeightRule):
    """Random directions, with nothing to share."""

    rule: Literal["independent"]

    def _regular(self, dim: int, names: Names, rng: np.random.Generator) -> tuple[Drawn, Iterator[Drawn]]:
        return {}, ({"w": self.norm * _direction(dim, rng)} for _ in itertools.count())


class Subspace(WeightRule):
    """Random directions within one random subspace."""

    rule: Literal["subspace"]
    rank: OrFormula[Count]

    def _regular(self, dim: int, names: Names, rng: np.random.Generator) -> tuple[Drawn, Iterator[Drawn]]:
        if self.rank > dim:
            raise ConfigError(f"{self.rank} is more than the family's {dim} dimensions", "rank")
        basis = np.linalg.qr(rng.standard_normal((self.rank, dim)).T).Q
        return {"basis": basis}, ({"w": self.norm * basis @ _direction(self.rank, rng)} for _ in itertools.count())


class Sparse(WeightRule):
    """Random directions within `nonzero` coordinates, of which `shared` are the same for all tasks."""

    rule: Literal["sparse"]
    nonzero: OrFormula[Count]
    shared: OrFormula[Annotated[Whole, Field(ge=0)]] | None = None

    def _regular(self, dim: int, names: Names, rng: np.random.Generator) -> tuple[Drawn, Iterator[Drawn]]:
        shared = self.nonzero if self.shared is None else self.shared
        if self.nonzero > dim:
            raise ConfigError(f"{self.nonzero} is more than the family's {dim} dimensions", "nonzero")
        if shared > self.nonzero:
            raise ConfigError(f"{shared} is more than the {self.nonzero} nonzero coordinates", "shared")
        common, others = np.split(rng.permutation(dim), [shared])

        def task() -> Drawn:
            w = np.zeros(dim)
            own = rng.choice(others, self.nonzero - shared, replace=False)
            w[np.concatenate([common, own])] = self.norm * _direction(self.nonzero, rng)
            return {"w": w}

        return {"shared": np.sort(common)}, (task() for _ in itertools.count())


class _Scattered(WeightRule):
    """Normal scatter around centres, which take the tasks in turn. `spread` is each coordinate's deviation."""

    spread: Spread

    def _centres(self, dim: int, names: Names, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def _regular(self, dim: int, names: Names, rng: np.random.Generator) -> tuple[Drawn, Iterator[Drawn]]:
        if self.vectors() and self.norm != 1:
            raise ConfigError("is the length of a random centre; a listed one has its own length", "norm")
        centres = self._centres(dim, names, rng)
        tasks = (
            {"w": centre + self.spread * rng.standard_normal(dim), "centre": centre, "cluster": k}
            for k, centre in itertools.cycle(enumerate(centres))
        )
        return {"centres": centres}, tasks


class Centre(_Scattered):
    """Around one vector: `centre`, or else a random one of length `norm`."""

    rule: Literal["centre"]
    centre: Any = None

    def vectors(self) -> list[Any]:
        return [] if self.centre is None else [self.centre]

    def _centres(self, dim: int, names: Names, rng: np.random.Generator) -> Array:
        if self.centre is None:
            return self.norm * _direction(dim, rng)[None]
        try:
            return read_points([self.centre], dim, True, names, "vector")
        except ConfigError as error:  # the user wrote one vector, not a list of them
            raise ConfigError(error.cause, "centre") from None


class Clusters(_Scattered):
    """Around several vectors: `centres` lists them, or says how many to draw with length `norm`."""

    rule: Literal["clusters"]
    centres: Annotated[
        Annotated[Vectors, Tag("<list>")] | Annotated[TaskCount, Tag("<count>")],
        Discriminator(lambda centres: "<list>" if isinstance(centres, list) else "<count>"),
    ]

    def vectors(self) -> list[Any]:
        return self.centres if isinstance(self.centres, list) else []

    def _centres(self, dim: int, names: Names, rng: np.random.Generator) -> Array:
        if isinstance(self.centres, int):
            return np.array([self.norm * _direction(dim, rng) for _ in range(self.centres)])
        with at_key("centres"):
            return read_points(self.centres, dim, False, names, "vector")


Weights = Annotated[
    Annotated[Vectors, Tag("<list>")]
    | Annotated[Independent | Subspace | Sparse | Centre | Clusters, Field(discriminator="rule"), Tag("<rule>")],
    Discriminator(list_or_rule),
    parsed_directly("centre", Centre),
]
