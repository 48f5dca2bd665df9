"""The hierarchical regressor and classifier, as scikit-learn estimators."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, stdtrit

from mtlsim.arrays import Array
from mtlsim.learners import inputs
from mtlsim.learners.hierarchical import evidence
from mtlsim.learners.hierarchical.arrow import Design
from mtlsim.learners.hierarchical.model import HierarchicalModel
from mtlsim.learners.hierarchical.noise import task_noise
from mtlsim.learners.tasks import TaskClassifierMixin, TaskRegressorMixin


class HierarchicalRegressor(TaskRegressorMixin, HierarchicalModel):
    """Regression that learns how much the tasks share in level, slope and shape.

    A task's function is a shared level, slopes and smooth function, plus its own departures from each. Every part
    has normal weights with one variance, and the variances maximise the marginal likelihood. With
    ``shared=["linear"]`` and ``own=["constant"]``, this is a random-intercept model.

    Parameters
    ----------
    shared : sequence of {"linear", "rbf"}, default=("linear", "rbf")
        The parts that all tasks share, besides a level.
    own : sequence of {"constant", "linear", "rbf"}, default=("constant", "linear", "rbf")
        The parts in which each task may differ: its level, its slopes and its shape.
    task_column : str or int, optional
        The column of X that holds each row's task, in place of the argument `task`.
    shared_features, own_features : int, default=128 and 16
        The number of smooth features in the shared "rbf" part, and in each task's.
    tol : float, default=1e-3
        The fit stops when a further step would add less than this to the log marginal likelihood.
    max_iter : int, default=300
        The largest number of updates of the variances.

    Attributes
    ----------
    tasks_ : ndarray
        The sorted labels of the tasks with data.
    n_iter_ : int
        The number of iterations that the fit took.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlsim import HierarchicalRegressor
    >>> rng = np.random.default_rng(0)
    >>> X, task = rng.normal(size=(600, 2)), np.arange(600) % 20
    >>> y = X[:, 0] + rng.normal(size=20)[task] + 0.5 * rng.normal(size=600)
    >>> HierarchicalRegressor().fit(X, y, task).heterogeneity().query("differs")["term"].tolist()
    ['level']
    """

    def predict(
        self, X: ArrayLike, task: ArrayLike | None = None, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict each row's outcome. A new task gets the shared part, and a larger standard deviation.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows, with the columns that `fit` saw.
        task : array-like of shape (n_rows,) or one label, optional
            Each row's task, unless there is a `task_column` or only one task.
        return_std : bool, default=False
            Whether to return the standard deviation of a new outcome too, which includes its task's noise.

        Returns
        -------
        ndarray of shape (n_rows,), or two of them
        """
        mean, std, _ = self._predictive(X, task, return_std)
        return (mean, std) if return_std else mean

    def predict_interval(self, X: ArrayLike, task: ArrayLike | None = None, coverage: float = 0.9) -> Array:
        """Give an interval for each row's outcome, under normal noise with a variance for each task.

        Parameters
        ----------
        X, task
            As for `predict`.
        coverage : float, default=0.9
            The probability that the interval holds a new outcome.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper ends.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        mean, std, dof = self._predictive(X, task, with_std=True)
        half = stdtrit(dof, (1 + coverage) / 2) * std
        return np.column_stack([mean - half, mean + half])

    def _predictive(self, X: ArrayLike, task: ArrayLike | None, with_std: bool) -> tuple[Array, Array, Array]:
        """The centre, scale and degrees of freedom of a t distribution. A new task has the common noise."""
        mean, variance, codes = self._latent(X, task, with_std)
        variance, dof = variance[:, 0] + self.posterior_.noise, np.full(len(codes), 1e6)
        if self._noise:
            known = codes < len(self.tasks_)
            variance[known] *= self._noise.ratio[codes[known]]
            dof[known] = self._noise.dof[codes[known]]
        return self._centre + self._scale * mean[:, 0], self._scale * np.sqrt(variance), dof

    def _code_outcome(self, y: Array, weight: Array) -> Array:
        y = inputs.numbers(y)
        self._centre = np.average(y, weights=weight)
        varies = np.ptp(y[weight > 0]) > 0
        self._scale = np.sqrt(np.average((y - self._centre) ** 2, weights=weight)) if varies else 1.0
        return (y - self._centre) / self._scale

    def _posterior(self, design: Design, outcome: Array, weight: Array, prior: evidence.Prior) -> evidence.Posterior:
        return evidence.fit_normal(design, outcome, weight, prior, self.tol, self.max_iter)

    def _beyond_shared(self, design: Design, outcome: Array, weight: Array) -> tuple[Array, Array, Array]:
        posterior = self.posterior_
        own = outcome[:, None] - design.shared @ posterior.mean.shared
        self._noise = task_noise(posterior, design, (own - design.own_values(posterior.mean))[:, 0], weight)
        return own, weight[:, None], posterior.noise * self._noise.ratio


class HierarchicalClassifier(TaskClassifierMixin, HierarchicalModel):
    """Logistic regression that learns how much the tasks share in level, slope and shape.

    The log odds follow the model of `HierarchicalRegressor`, and the marginal likelihood is Laplace's approximation.
    Each of several classes has a function of its own, under a softmax. The probabilities allow for the uncertainty
    of the fit, so those of a new task are nearer to even.

    Parameters
    ----------
    shared, own, task_column, shared_features, own_features, tol, max_iter
        As for `HierarchicalRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    tasks_ : ndarray
        The sorted labels of the tasks with data.
    n_iter_ : int
        The number of iterations that the fit took.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlsim import HierarchicalClassifier
    >>> rng = np.random.default_rng(0)
    >>> X, task = rng.normal(size=(300, 2)), np.arange(300) % 10
    >>> y = np.where(2 * X[:, 0] + rng.logistic(size=300) > 0, "ill", "well")
    >>> HierarchicalClassifier().fit(X, y, task).predict([[2, 0], [-2, 0]], task=3).tolist()
    ['ill', 'well']
    """

    __metadata_request__decision_function: ClassVar = {"task": True}
    __metadata_request__predict_proba: ClassVar = {"task": True}

    def decision_function(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Give the log odds of the last class or, with several classes, a score for each.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows, with the columns that `fit` saw.
        task : array-like of shape (n_rows,) or one label, optional
            Each row's task, unless there is a `task_column` or only one task.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        mean, variance, _ = self._latent(X, task, with_variance=True)
        is_binary = mean.shape[1] == 1
        odds_variance = variance if is_binary else 2 * variance.mean(axis=1, keepdims=True)
        # MacKay's approximation to the logistic function's mean under a normal distribution.
        moderated = mean / np.sqrt(1 + np.pi * odds_variance / 8)
        return moderated[:, 0] if is_binary else moderated

    def predict_proba(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Estimate each class's probability.

        Parameters
        ----------
        X, task
            As for `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        values = self.decision_function(X, task)
        if len(self.classes_) == 1:
            return np.ones((len(values), 1))
        return np.exp(evidence.log_probabilities(values.reshape(len(values), -1)))

    def predict(self, X: ArrayLike, task: ArrayLike | None = None) -> Array:
        """Give each row's most probable class.

        Parameters
        ----------
        X, task
            As for `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        values = self.decision_function(X, task)
        return self.classes_[np.where(values >= 0, -1, 0) if values.ndim == 1 else values.argmax(axis=1)]

    def _code_outcome(self, y: Array, weight: Array) -> Array:
        self.classes_ = inputs.sorted_classes(y)
        indicators = y[:, None] == self.classes_
        return np.hstack([~indicators, indicators]) if len(self.classes_) == 1 else indicators

    def _posterior(self, design: Design, outcome: Array, weight: Array, prior: evidence.Prior) -> evidence.Posterior:
        return evidence.fit_classes(design, outcome, weight, prior, self.tol, self.max_iter)

    def _beyond_shared(self, design: Design, outcome: Array, weight: Array) -> tuple[Array, Array, Array]:
        """In the log odds of each class against the rest, linearised at the fit."""
        mean = self.posterior_.mean
        shared, functions = design.shared @ mean.shared, mean.shared.shape[1]
        without, p = (
            np.exp(evidence.log_probabilities(values))[:, -functions:].clip(1e-9, 1 - 1e-9)
            for values in (shared, shared + design.own_values(mean))
        )
        own = logit(p) - logit(without) + (outcome[:, -functions:] - p) / (p * (1 - p))
        return own, weight[:, None] * p * (1 - p), np.ones(len(self.tasks_))
