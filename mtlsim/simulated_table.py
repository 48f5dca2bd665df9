"""A table drawn from a family, for trying what takes real data."""

from typing import Any

import pandas as pd

from mtlsim.config.compose import request_from_python
from mtlsim.study.plan import Plan
from mtlsim.validation import ConfigError


def sample_table(rows: int, **config: Any) -> pd.DataFrame:
    """The first replicate's sample of a study, with the columns x1, x2, …, `task` and `label`.

    The label is ±1, or a number for a regression family.

    Parameters
    ----------
    rows : int
        The study's n.
    **config
        Config keys, such as `family`, `frequencies` and `seed`.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from mtlsim import sample_table
    >>> sample_table(100, family="logistic").columns.tolist()
    ['x1', 'task', 'label']
    """
    point = Plan(request_from_python([config, {"sweep.n": rows}], [], None, default_study=False)).points[0]
    if not point.source.independent:
        raise ConfigError("is a table already", "family")
    sample = point.source.draw(max(point.shapes), 0, point.code)
    features = pd.DataFrame(sample.X, columns=[f"x{k + 1}" for k in range(sample.X.shape[1])])
    return features.assign(task=sample.task, label=sample.y)
