"""The penalty Σ A_st ⟨f_s, f_t⟩ that ties tasks together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtlsim.arrays import Array


@dataclass(frozen=True)
class Coupling:
    """A, with its inverse in the form M = diag(own) + loadings · diag(signs) · loadingsᵀ.

    With few columns in `loadings`, a Newton step is linear in the number of tasks.
    """

    A: Array
    own: Array
    loadings: Array
    signs: Array

    @cached_property
    def M(self) -> Array:
        return np.diag(self.own) + (self.loadings * self.signs) @ self.loadings.T

    @classmethod
    def independent(cls, penalties: Array) -> "Coupling":
        """Σ penalties[t] ‖f_t‖², with no transfer."""
        return cls(np.diag(penalties), 1 / penalties, np.zeros((len(penalties), 0)), np.zeros(0))

    @classmethod
    def from_matrix(cls, A: Array, diagonal: Array) -> "Coupling":
        """Any positive definite A; it is cheap to use when A − diag(diagonal) has low rank."""
        scale = 1 / np.sqrt(diagonal)
        values, vectors = np.linalg.eigh(A * np.outer(scale, scale))
        excess = 1 / values - 1
        keep = np.abs(excess) > 1e-13
        loadings = scale[:, None] * vectors[:, keep] * np.sqrt(np.abs(excess[keep]))
        return cls(A, 1 / diagonal, loadings, np.sign(excess[keep]))
