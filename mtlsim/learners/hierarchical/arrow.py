"""Normal posteriors whose precision matrix is an arrow: a shared block, and a block for each task.

Eliminating the tasks' blocks makes the work linear in the rows and in the tasks.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from mtlsim.arrays import Array

JITTER = 1e-13  # of a diagonal: enough to keep a matrix positive definite after rounding


@dataclass(frozen=True)
class Weights:
    """A value for each shared feature, and for each task and own feature. The last axis runs over latent functions."""

    shared: Array
    own: Array


@dataclass(frozen=True)
class Gram:
    """The blocks of a weighted design's Gram matrix: shared × shared, and each task's own × shared and own × own."""

    shared: Array
    cross: Array
    own: Array


class Design:
    """The shared and own features of some rows, which are sorted by task. `counts` holds each task's number of rows."""

    def __init__(self, shared: Array, own: Array, counts: Array) -> None:
        self.shared, self.own = shared, own
        self.task, self.starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        self.rows = [slice(start, start + count) for start, count in zip(self.starts, counts, strict=True)]

    def values(self, weights: Weights) -> Array:
        """Each row's value of each latent function."""
        return self.shared @ weights.shared + self.own_values(weights)

    def own_values(self, weights: Weights) -> Array:
        """The part of `values` that is the task's own."""
        functions = np.moveaxis(weights.own, -1, 0)
        return np.column_stack([np.einsum("ij,ij->i", self.own, own[self.task]) for own in functions])

    def sums(self, values: Array) -> Array:
        """The sum over each task's rows."""
        return np.add.reduceat(values, self.starts)

    def correlate(self, residuals: Array) -> Weights:
        """Each feature's inner product with the residuals."""
        own = [self.sums(self.own * column[:, None]) for column in residuals.T]
        return Weights(self.shared.T @ residuals, np.stack(own, axis=-1))

    def gram(self, weight: Array, batch_rows: int = 1024) -> Gram:
        root = np.sqrt(weight)[:, None]
        shared = np.zeros((self.shared.shape[1],) * 2)
        for start in range(0, len(weight), batch_rows):
            scaled = root[start : start + batch_rows] * self.shared[start : start + batch_rows]
            shared += scaled.T @ scaled
        weighted = weight[:, None] * self.own
        if weighted.shape[1] == 1:  # random intercepts, for which a loop over the tasks would take most of the time
            return Gram(shared, self.sums(weighted * self.shared)[:, None], self.sums(weighted * self.own)[:, None])
        cross = np.stack([weighted[rows].T @ self.shared[rows] for rows in self.rows])
        return Gram(shared, cross, np.stack([weighted[rows].T @ self.own[rows] for rows in self.rows]))


class Covariance:
    """The inverse of `scale` times a Gram matrix plus a diagonal prior precision.

    Attributes
    ----------
    shared : ndarray
        The covariance of the shared weights.
    conditional : ndarray
        The covariance of each task's own weights, given the shared ones.
    gain : ndarray
        How far each task's own weights fall when the shared ones rise.
    """

    def __init__(self, gram: Gram, shared_prior: Array, own_prior: Array, scale: float = 1.0) -> None:
        root = _inverse_roots(scale * gram.own + _diagonal(scale * gram.own, own_prior))
        whitened = (scale * root) @ gram.cross
        self.conditional, self.gain = root.mT @ root, root.mT @ whitened
        schur = scale * gram.shared - _stacked(whitened).T @ _stacked(whitened)
        (root,) = _inverse_roots(schur + _diagonal(scale * gram.shared[None], shared_prior))
        self.shared = root.T @ root

    def times(self, shared: Array, own: Array) -> Weights:
        """The product with several vectors, which run along the last axis."""
        shared = self.shared @ (shared - _stacked(self.gain).T @ _stacked(own))
        return Weights(shared, self.conditional @ own - (_stacked(self.gain) @ shared).reshape(own.shape))

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Columns of normal numbers with the covariance of the shared weights."""
        root = np.linalg.cholesky(self.shared + np.diag(JITTER * self.shared.diagonal()))
        return root @ rng.normal(size=(len(root), count))

    def own_trace(self, span: slice) -> float:
        """The sum of `own_variances` over the tasks and these features, in half the time."""
        gain = _stacked(self.gain[:, span])
        return np.einsum("tii->", self.conditional[:, span, span]) + np.vdot(gain.T @ gain, self.shared)

    def own_variances(self) -> Array:
        """The variance of each task's own weights, with the shared ones integrated out."""
        through_shared = quadratic_forms(_stacked(self.gain), self.shared).reshape(self.gain.shape[:2])
        return np.einsum("tii->ti", self.conditional) + through_shared

    def variance_at(self, design: Design, tasks: Array) -> Array:
        """The variance of the function at each row. `tasks` has the number of each task of the design."""
        through_shared, own = design.shared.copy(), np.empty_like(design.own)
        for rows, task in zip(design.rows, tasks, strict=True):
            through_shared[rows] -= design.own[rows] @ self.gain[task]
            own[rows] = design.own[rows] @ self.conditional[task]
        return quadratic_forms(through_shared, self.shared) + np.einsum("ij,ij->i", own, design.own)


def quadratic_forms(rows: Array, matrix: Array) -> Array:
    return np.einsum("ij,ij->i", rows @ matrix, rows)


def _diagonal(grams: Array, prior: Array) -> Array:
    return np.eye(len(prior)) * (1 / prior + JITTER * np.einsum("tii->ti", grams))[:, None]


def _inverse_roots(matrices: Array) -> Array:
    """The inverse of each matrix's Cholesky factor."""
    if matrices.shape[1] <= 1:
        return matrices**-0.5
    return np.stack([dtrtri(factor.T, overwrite_c=True)[0].T for factor in np.linalg.cholesky(matrices)])


def _stacked(blocks: Array) -> Array:
    return blocks.reshape(blocks.shape[0] * blocks.shape[1], blocks.shape[2])
