"""The probabilities p_t with which a draw picks each task."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from mtlsim.arrays import Array
from mtlsim.validation import ConfigError, Number, Positive, Section, listed

NEGLIGIBLE = 1e-14  # a smaller probability counts as zero


class _Frequencies(Section):
    def weights(self, tasks: int, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def probabilities(self, tasks: int, rng: np.random.Generator) -> Array:
        weights = self.weights(tasks, rng)
        weights[weights < NEGLIGIBLE * weights.sum()] = 0
        return weights / weights.sum()


class Uniform(_Frequencies):
    kind: Literal["uniform"]

    def weights(self, tasks: int, rng: np.random.Generator) -> Array:
        return np.ones(tasks)


class Linear(_Frequencies):
    kind: Literal["linear"]

    def weights(self, tasks: int, rng: np.random.Generator) -> Array:
        return np.arange(tasks, 0.0, -1)


class Zipf(_Frequencies):
    kind: Literal["zipf"]
    exponent: Annotated[Number, Field(ge=0)] = 1.0

    def weights(self, tasks: int, rng: np.random.Generator) -> Array:
        return np.arange(1.0, tasks + 1) ** -self.exponent


class Fixed(_Frequencies):
    kind: Literal["fixed"]
    p: Annotated[list[Annotated[Number, Field(ge=0)]], BeforeValidator(listed)]

    def weights(self, tasks: int, rng: np.random.Generator) -> Array:
        if abs(sum(self.p) - 1) > 1e-6 * tasks:
            raise ConfigError(f"must sum to 1, but sums to {sum(self.p):.8g}", "p")
        return _one_for_each(self.p, tasks, "p")


class Dirichlet(_Frequencies):
    """Drawn again for each replicate."""

    kind: Literal["dirichlet"]
    alpha: Annotated[list[Positive], BeforeValidator(listed)] = Field(default=[1.0])

    def weights(self, tasks: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(_one_for_each(self.alpha * (tasks if len(self.alpha) == 1 else 1), tasks, "alpha"))


def _one_for_each(values: list[float], tasks: int, key: str) -> Array:
    if len(values) != tasks:
        raise ConfigError(f"has length {len(values)}, but the family has {tasks} tasks", key)
    return np.array(values)


FrequencySpec = Annotated[Uniform | Linear | Zipf | Fixed | Dirichlet, Field(discriminator="kind")]
