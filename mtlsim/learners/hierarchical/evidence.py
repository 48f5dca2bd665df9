"""Learning each part's variance by marginal likelihood.

At the maximum, a part's variance is its weights' squared norm over their degrees of freedom. Iterating that formula
takes hundreds of steps where the data say little, so the steps here are Newton's, with the average information matrix.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import log_expit, log_softmax

from mtlsim.arrays import Array
from mtlsim.learners.hierarchical.arrow import Covariance, Design, Weights, quadratic_forms
from mtlsim.learners.hierarchical.basis import spans

# Variances are in units of a standardised outcome, or of log odds.
FLAT, START, SMALLEST, LARGEST = 1e6, 0.3, 1e-11, 1e3
LEAST_NOISE = 1e-6  # where the fit can match every row, so that rounding would decide anything less
FULL_STEPS, SHORTENING = 30, 0.9
MAX_FALL = 0.95  # of a variance, in one step


class Prior:
    """One variance for each part. The shared constant's is so large that its prior is flat, and it is not learned."""

    def __init__(self, shared_widths: dict[str, int], own_widths: dict[str, int]) -> None:
        self.shared_widths, self.own_widths = shared_widths, own_widths
        self.shared = np.full(sum(shared_widths.values()), START)
        self.own = np.full(sum(own_widths.values()), START)
        self.shared[0] = FLAT

    def penalty(self, weights: Weights) -> float:
        """Minus the log prior density, up to a constant."""
        shared, own = weights.shared**2 / self.shared[:, None], weights.own**2 / self.own[:, None]
        return float(shared.sum() + own.sum()) / 2

    def parts(self) -> list[tuple[str, slice]]:
        """The parts whose variances are learned, each as "shared" or "own" with its features."""
        _, *shared = spans(self.shared_widths).values()
        return [*(("shared", span) for span in shared), *(("own", span) for span in spans(self.own_widths).values())]

    def rescale(self, factors: Array) -> None:
        for (side, span), factor in zip(self.parts(), factors, strict=True):
            variances = getattr(self, side)
            variances[span] = np.clip(factor * variances[span], SMALLEST, LARGEST)

    def variances(self) -> Array:
        return np.array([getattr(self, side)[span.start] for side, span in self.parts()])


@dataclass(frozen=True)
class Posterior:
    """The weights' mode, a covariance for each latent function, and the prior and noise variance that gave them."""

    mean: Weights
    covariances: list[Covariance]
    prior: Prior
    noise: float
    iterations: int
    converged: bool
    dof: float = 0.0  # how many rows the weights use up, under normal noise

    def at(self, shared: Array, own: Array, task: Array, with_variance: bool) -> tuple[Array, Array]:
        """Each latent function's mean and variance at rows that are sorted by task.

        A new task is numbered last. It has only the shared part, and its own weights have their prior.
        """
        known = np.searchsorted(task, len(self.mean.own))
        mean = shared @ self.mean.shared
        mean[:known] += np.einsum("ij,ijk->ik", own[:known], self.mean.own[task[:known]])
        variance = np.zeros_like(mean)
        if with_variance:
            tasks, counts = np.unique(task[:known], return_counts=True)
            design = Design(shared[:known], own[:known], counts)
            for k, each in enumerate(self.covariances):
                variance[:known, k] = each.variance_at(design, tasks)
                variance[known:, k] = quadratic_forms(shared[known:], each.shared) + own[known:] ** 2 @ self.prior.own
        return mean, variance


def independent_share(functions: int) -> float:
    """K classes have K latent functions, of which K − 1 are free, since only their differences matter."""
    return 1.0 if functions == 1 else (functions - 1) / functions


def fit_normal(design: Design, y: Array, weight: Array, prior: Prior, tol: float, max_iter: int) -> Posterior:
    """The exact posterior under normal noise, whose variance is learned too."""
    gram, moments = design.gram(weight), design.correlate((weight * y)[:, None])
    total, noise, ascent = weight @ y**2, START, _Ascent()
    distinct = len(np.unique(y))
    if len(prior.own) <= 1:  # with random intercepts alone, a step costs next to nothing
        tol /= 100
    for iteration in range(1, max_iter + 1):
        covariance = Covariance(gram, prior.shared, prior.own, 1 / noise)
        mean = covariance.times(moments.shared / noise, moments.own / noise)
        squares, dof, information = _evidence_terms(prior, mean, [covariance])
        # The normal equations give the residual sum of squares without another pass over the rows.
        explained = np.vdot(mean.shared, moments.shared) + np.vdot(mean.own, moments.own)
        squares = np.append(squares, max((total - explained) / noise - 2 * prior.penalty(mean), 0))
        dof = np.append(dof, weight.sum() - dof.sum() - 1)
        # Each row of the information sums to its part's squares, which gives the noise's row and column.
        edge = squares[:-1] - information.sum(axis=1)
        information = np.vstack([np.column_stack([information, edge]), [*edge, squares[-1] - edge.sum()]])
        least = np.full(len(dof), SMALLEST)
        if distinct <= weight.sum() - dof[-1] + 1:
            least[-1] = LEAST_NOISE
        factors, gain = ascent.step(np.append(prior.variances(), noise), squares - dof, information, least)
        if gain < tol or iteration == max_iter:
            break
        prior.rescale(factors[:-1])
        noise *= factors[-1]
    return Posterior(mean, [covariance], prior, noise, iteration, gain < tol, weight.sum() - dof[-1])


def fit_classes(design: Design, classes: Array, weight: Array, prior: Prior, tol: float, max_iter: int) -> Posterior:
    """Laplace's approximation, with one Newton step between updates. `classes` has an indicator for each class.

    Two classes have one latent function, the log odds. More classes have one each, under a softmax, and the Hessian
    keeps only each function's own block, scaled so that it is exact where the classes are equally likely.
    """
    functions = 1 if classes.shape[1] == 2 else classes.shape[1]
    mean = Weights(np.zeros((len(prior.shared), functions)), np.zeros((len(design.rows), len(prior.own), functions)))
    log_shares = np.log(weight @ classes + 0.5)
    mean.shared[0] = np.diff(log_shares) if functions == 1 else log_shares - log_shares.mean()
    converged, ascent = False, _Ascent()
    for iteration in range(1, max_iter + 1):
        mean, covariances, decrease = _newton_step(design, classes, weight, prior, mean)
        if iteration == 1 and decrease > 1:  # far from the mode, the weights say little about their variances
            continue
        squares, dof, information = _evidence_terms(prior, mean, covariances)
        factors, gain = ascent.step(prior.variances(), squares - dof, information)
        converged = max(gain, decrease**2) < tol  # a Newton step leaves about the square of what it gained
        if converged or iteration == max_iter:
            break
        prior.rescale(factors)
    return Posterior(mean, covariances, prior, 0.0, iteration, converged)


def log_probabilities(values: Array) -> Array:
    """Each class's log probability, from the latent functions' values."""
    return log_expit(np.hstack([-values, values])) if values.shape[1] == 1 else log_softmax(values, axis=1)


def _newton_step(
    design: Design, classes: Array, weight: Array, prior: Prior, start: Weights
) -> tuple[Weights, list[Covariance], float]:
    """The next weights, the inverse Hessian at the start, and by how much the penalised loss fell."""

    def objective(weights: Weights, values: Array) -> float:
        return prior.penalty(weights) - weight @ (classes * log_probabilities(values)).sum(axis=1)

    values = design.values(start)
    functions = values.shape[1]
    p = np.exp(log_probabilities(values))[:, -functions:]
    score = design.correlate(weight[:, None] * (classes[:, -functions:] - p))
    shared, own = score.shared - start.shared / prior.shared[:, None], score.own - start.own / prior.own[:, None]
    curvature = weight[:, None] * p * (1 - p) / independent_share(functions)
    covariances = [Covariance(design.gram(column), prior.shared, prior.own) for column in curvature.T]
    for k, covariance in enumerate(covariances):
        step = covariance.times(shared[:, [k]], own[..., [k]])
        shared[:, [k]], own[..., [k]] = step.shared, step.own
    if functions > 1:  # at the mode, the functions sum to zero
        shared, own = shared - shared.mean(axis=1, keepdims=True), own - own.mean(axis=2, keepdims=True)

    before, change = objective(start, values), design.values(Weights(shared, own))
    for length in 0.5 ** np.arange(20):
        moved = Weights(start.shared + length * shared, start.own + length * own)
        if (decrease := before - objective(moved, values + length * change)) >= 0:
            return moved, covariances, decrease
    return start, covariances, 0.0


def _evidence_terms(prior: Prior, mean: Weights, covariances: list[Covariance]) -> tuple[Array, Array, Array]:
    """Each part's squared weights over its variance, its degrees of freedom, and twice the average information."""
    parts = prior.parts()
    squares, dof, information = np.zeros(len(parts)), np.zeros(len(parts)), np.zeros((len(parts), len(parts)))
    for k, covariance in enumerate(covariances):
        # For each part, its weights over its variance, with zeros elsewhere.
        pulls = Weights(*(np.zeros((*each.shape[:-1], len(parts))) for each in (mean.shared, mean.own)))
        for j, (side, span) in enumerate(parts):
            weights, variance = getattr(mean, side)[..., span, k], getattr(prior, side)[span.start]
            trace = covariance.own_trace(span) if side == "own" else covariance.shared[span, span].trace()
            squares[j] += np.vdot(weights, weights) / variance
            dof[j] += weights.size - trace / variance
            getattr(pulls, side)[..., span, j] = weights / variance
        moved = covariance.times(pulls.shared, pulls.own)
        information -= pulls.shared.T @ moved.shared + np.einsum("tij,tik->jk", pulls.own, moved.own)
    return squares, dof * independent_share(len(covariances)), information + np.diag(squares)


class _Ascent:
    """Newton steps on the variances. A step that overshoots halves the next one.

    Most fits take under 20 steps. Those that go on drift along a flat ridge or, if the classes are separable, circle
    without end, so later steps shorten until they gain nothing.
    """

    def __init__(self) -> None:
        self.steps, self.length, self.previous, self.rise = 0, 1.0, np.zeros(1), 0.0

    def step(
        self, variances: Array, gradient: Array, information: Array, least: Array | float = SMALLEST
    ) -> tuple[Array, float]:
        """Factors on the variances, and the gain in the log marginal likelihood that a quadratic model expects."""
        if not len(variances):
            return variances, 0.0
        scale = np.sqrt(np.maximum(np.diag(information), 1e-12))
        values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
        root = np.sqrt(np.maximum(values, 1e-3))  # parts that the data cannot tell apart still get a finite step
        lowest, highest = np.maximum(least / variances - 1, -MAX_FALL), LARGEST / variances - 1
        target = vectors.T @ (gradient / scale) / root
        step = vectors @ (target / root)
        if ((step < lowest * scale) | (step > highest * scale)).any():
            step = lsq_linear(root[:, None] * vectors.T, target, (lowest * scale, highest * scale), method="bvls").x
        is_reversed = (gradient * self.previous).sum() < -self.rise / 2
        self.steps += 1
        longest = SHORTENING ** max(self.steps - FULL_STEPS, 0)
        self.length = self.length / 2 if is_reversed else min(1.5 * self.length, longest)
        self.previous = change = self.length * step / scale
        self.rise = gradient @ change
        return 1 + change, self.rise / 2 - change @ information @ change / 4
