"""Families of related tasks with known Bayes rules: sample, posterior, integrate."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from mtlsim.arrays import Array
from mtlsim.families.integration import Rule, integration_rule, value
from mtlsim.families.mixture import MixtureFamily
from mtlsim.families.posterior import PosteriorFamily
from mtlsim.families.task import Task

__all__ = ["Family", "FamilySpec", "Task"]

FamilySpec = Annotated[PosteriorFamily | MixtureFamily, Field(discriminator="kind")]


class Family:
    """The tasks of a spec, with their integration rules."""

    def __init__(self, spec: FamilySpec, resolution: float = 1.0) -> None:
        self.tasks, self.resolution = spec.build(), resolution
        self.dim = self.tasks[0].dim

    def __len__(self) -> int:
        return len(self.tasks)

    @cached_property
    def rules(self) -> list[Rule]:
        return [integration_rule(task, self.resolution, seed) for seed, task in enumerate(self.tasks)]

    @cached_property
    def bayes_parts(self) -> Array:
        """E[min(η, 1 − η)] for each task, by parts."""
        return np.array([np.bincount(r.part, r.weights * np.minimum(r.eta, 1 - r.eta)) for r in self.rules])

    @property
    def bayes_risks(self) -> Array:
        return value(self.bayes_parts)
