"""Functions written as finite sums of kernel sections K(x_j, ·)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from mtlsim import kernels
from mtlsim.arrays import Array, Points, chunks

MANY_FUNCTIONS = 50  # from here on, `at` does not loop over the functions if they are linear or have few centres
FEW_CENTRES = 500
CHUNK = 1000


class Kernel(kernels.Gaussian):
    """What the first release's saved models call their kernel. Loading one turns it into today's."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickle has already made this object, so it has to become the kernel in place.
        kernel = kernels.make_kernel(state["name"], state["gamma"], state["constant"])
        vars(self).update(vars(kernel))
        object.__setattr__(self, "__class__", type(kernel))


@dataclass(frozen=True)
class Expansion:
    """Functions f_t = Σ_j coef[j, t] K(centres[j], ·) + own_t, one for each column of `coef`.

    Parameters
    ----------
    kernel : Kernel
    centres : array or sparse matrix of shape (centres, features)
    coef : array of shape (centres, functions)
    coordinates : array of shape (basis, functions), optional
        The sums in an orthonormal basis. Inner products from there escape the cancellation that large coefficients
        on nearby centres cause.
    own : Expansion, optional
        Each task's own part, where that has a kernel of its own.
    """

    kernel: kernels.Kernel
    centres: Points
    coef: Array
    coordinates: Array | None = None
    own: "Expansion | None" = None

    @classmethod
    def from_weights(cls, kernel: kernels.Kernel, weights: Array, intercepts: Array) -> "Expansion":
        """The functions x ↦ weights[t]·x + intercepts[t] of a linear kernel."""
        functions, d = weights.shape
        # The centres are the weights or the axes, whichever are fewer.
        centres, coef = (weights, np.eye(functions)) if functions <= max(d, MANY_FUNCTIONS) else (np.eye(d), weights.T)
        if kernel.constant:  # each centre brings one constant, and K(0, ·) makes up the difference
            centres = np.vstack([centres, np.zeros(d)])
            coef = np.vstack([coef, intercepts / kernel.constant - coef.sum(axis=0)])
        return cls(kernel, centres, coef)

    @property
    def is_linear(self) -> bool:
        """Whether f_t(x) = weights[t]·x + intercepts[t]."""
        return self.kernel.is_linear and (self.own is None or self.own.is_linear)

    @property
    def weights(self) -> Array:
        """A row w_t for each linear function."""
        weights = self.kernel.weights(self.centres, self.coef)
        return weights if self.own is None else weights + self.own.weights

    @property
    def intercepts(self) -> Array:
        """What the kernel's constant adds to each function."""
        intercepts = self.kernel.constant * self.coef.sum(axis=0)
        return intercepts if self.own is None else intercepts + self.own.intercepts

    def compact(self) -> "Expansion":
        """The same functions, by their weights if they are linear, so that the training points can be forgotten."""
        return self.from_weights(self.kernel, self.weights, self.intercepts) if self.is_linear else self

    def __call__(self, X: Points, column: int) -> Array:
        """One function at every row of X."""
        used = self.coef[:, column] != 0
        values = self.kernel.apply(X, self.centres[used], self.coef[used, column])
        return values if self.own is None else values + self.own(X, column)

    def every(self, X: Points) -> Array:
        """Every function at every row of X, with a column for each function."""
        values = self.kernel.apply(X, self.centres, self.coef)
        return values if self.own is None else values + self.own.every(X)

    def at(self, X: Points, columns: Array) -> Array:
        """f_{columns[i]}(X[i]) for each row."""
        out = np.zeros(X.shape[0])
        centres, functions = self.coef.shape
        if functions > MANY_FUNCTIONS and self.is_linear and not sparse.issparse(X):
            weights = np.ascontiguousarray(self.weights)
            for rows in chunks(len(out), CHUNK):
                out[rows] = np.einsum("ij,ij->i", X[rows], weights[columns[rows]])
            return out + self.intercepts[columns]
        if functions > MANY_FUNCTIONS and centres <= FEW_CENTRES:
            for rows in chunks(len(out), CHUNK):
                out[rows] = np.einsum("ij,ji->i", self.kernel(X[rows], self.centres), self.coef[:, columns[rows]])
            return out if self.own is None else out + self.own.at(X, columns)
        for column, own_rows in enumerate(rows_by_task(columns, functions)):
            if len(own_rows):
                out[own_rows] = self(X[own_rows], column)
        return out

    def gram(self) -> Array:
        """The inner products ⟨f_s, f_t⟩ in the kernel's Hilbert space. They leave out `own`, which has its own."""
        if self.coordinates is not None:
            return self.coordinates.T @ self.coordinates
        return self.coef.T @ self.kernel.apply(self.centres, self.centres, self.coef)

    def squared_norms(self) -> Array:
        """The diagonal of `gram`, without the matrix."""
        if self.coordinates is not None:
            return np.einsum("jt,jt->t", self.coordinates, self.coordinates)
        return np.einsum("jt,jt->t", self.coef, self.kernel.apply(self.centres, self.centres, self.coef))

    def mix(self, weights: Points) -> "Expansion":
        """The functions Σ_s weights[s, t] f_s. With many tasks, `weights` should be a sparse matrix."""
        coordinates = None if self.coordinates is None else self.coordinates @ weights
        own = None if self.own is None else self.own.mix(weights)
        return Expansion(self.kernel, self.centres, self.coef @ weights, coordinates, own)

    def select(self, columns: Array) -> "Expansion":
        """The functions in these columns."""
        coordinates = None if self.coordinates is None else self.coordinates[:, columns]
        own = None if self.own is None else self.own.select(columns)
        return Expansion(self.kernel, self.centres, self.coef[:, columns], coordinates, own)

    def with_sum(self, weights: Array) -> "Expansion":
        """These functions, and last Σ weights[t] f_t without the own parts."""

        def extended(table: Array) -> Array:
            return np.column_stack([table, table @ weights])

        coordinates = None if self.coordinates is None else extended(self.coordinates)
        own = None if self.own is None else self.own.with_sum(np.zeros(len(weights)))
        return Expansion(self.kernel, self.centres, extended(self.coef), coordinates, own)

    @staticmethod
    def total(terms: Sequence["Expansion"]) -> "Expansion":
        """The column-wise sum of expansions in one kernel."""
        parts = [term.centres for term in terms]
        if any(sparse.issparse(part) for part in parts):
            centres = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
        else:
            centres = np.concatenate(parts)
        return Expansion(terms[0].kernel, centres, np.concatenate([term.coef for term in terms]))


def rows_by_task(task: Array, tasks: int) -> list[Array]:
    """The row numbers of each task, in their original order."""
    if tasks == 1:
        return [np.arange(len(task))]
    order = np.argsort(task.astype(np.min_scalar_type(tasks)), kind="stable")
    ends = np.bincount(task, minlength=tasks).cumsum().tolist()
    return [order[start:stop] for start, stop in pairwise([0, *ends])]
