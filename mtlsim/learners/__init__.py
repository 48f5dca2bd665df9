"""scikit-learn estimators. Each builds a hinge problem and keeps its solution."""

from mtlsim.learners.base import UnseenTaskWarning
from mtlsim.learners.curriculum import CurriculumSVC
from mtlsim.learners.joint import MultiTaskSVC, PooledSVC, SingleTaskSVC
from mtlsim.learners.scoring import task_scorer

__all__ = ["CurriculumSVC", "MultiTaskSVC", "PooledSVC", "SingleTaskSVC", "UnseenTaskWarning", "task_scorer"]
