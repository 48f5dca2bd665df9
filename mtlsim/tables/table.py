"""A checked table, with its splits and the encoding of its features."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mtlsim.arrays import Array
from mtlsim.outcomes import BINARY, Outcome
from mtlsim.tables.columns import TypedColumns
from mtlsim.tables.labels import Labels
from mtlsim.tables.spec import TableSpec
from mtlsim.tables.splits import Splitter

MAX_CATEGORIES = 50  # of one column; rarer ones share the last


@dataclass(frozen=True)
class TableTask:
    """A table's task. Its `params` are its `name`, its `rows` and, for two classes, the `minority_rows`."""

    params: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Table:
    """A table that is ready for a study."""

    spec: TableSpec
    rows: pd.DataFrame  # the typed features, and last the name of each row's task
    labels: Labels
    task: Array  # each row's position in `names`
    names: list[str]
    weight: Array | None  # with a mean of 1
    columns: TypedColumns  # reads further rows in the same way
    splitter: Splitter
    notes: list[str]  # what was left out, or may be misread
    leaks: list[str]  # why the scores may be too good

    def __len__(self) -> int:
        return len(self.names)

    @property
    def y(self) -> Array:
        return self.labels.y

    @property
    def outcome(self) -> Outcome:
        return self.labels.outcome

    @property
    def dim(self) -> int:
        """The number of features before categories are one-hot encoded."""
        return self.spec.components or len(self.columns.features)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.task)

    @property
    def shares(self) -> Array:
        """Each task's share of the total weight."""
        return np.bincount(self.task, self.weight) / len(self.y)

    @cached_property
    def tasks(self) -> list[TableTask]:
        params = pd.DataFrame({"name": self.names, "rows": self.sizes})
        if self.outcome is BINARY:
            positives = np.bincount(self.task[self.y > 0], minlength=len(self))
            params["minority_rows"] = np.minimum(positives, self.sizes - positives)
        return [TableTask(each) for each in params.to_dict("records")]

    @property
    def training_rows(self) -> int:
        """The most rows that a split leaves for training."""
        return self.splitter.training_rows

    @property
    def has_copies(self) -> bool:
        return not self.spec.time and self.splitter.unit.max() + 1 < len(self.y)

    @cached_property
    def digest(self) -> str:
        """A hash of the values that are used, however a file spells them."""
        digest = hashlib.sha256(self.y.astype("<i1" if self.outcome.has_classes else "<f8").tobytes())
        for name, column in self.rows.items():
            numeric = name in self.columns.numeric_
            digest.update(column.to_numpy("<f8", na_value=np.inf).tobytes() if numeric else "\0".join(column).encode())
        if self.weight is not None:
            digest.update(self.weight.astype("<f8").tobytes())
        if self.spec.time or self.has_copies:
            digest.update(self.splitter.unit.astype("<i8").tobytes())
        return digest.hexdigest()[:16]

    def weights_of(self, rows: Array) -> Array | None:
        return None if self.weight is None else self.weight[rows]

    def groups_of(self, rows: Array | slice) -> Array | None:
        return self.splitter.unit[rows] if self.has_copies else None

    @property
    def gamma(self) -> float:
        """Of the Gaussian kernel that Nyström features stand for."""
        return 1 / len(self.columns.features)

    def encoder(self, rows: int, seed: int, components: int | None = None) -> Pipeline:
        """From typed features to numbers on one scale; not yet fitted. `rows` is how many it will be fitted to."""
        # These take a tenth of a second to import, and a simulated study needs none of them.
        from sklearn.compose import ColumnTransformer
        from sklearn.impute import MissingIndicator, SimpleImputer
        from sklearn.kernel_approximation import Nystroem

        numeric = self.columns.numeric_
        text = [name for name in self.columns.features if name not in numeric]
        filled = SimpleImputer(strategy="median", keep_empty_features=True)
        levels = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            max_categories=MAX_CATEGORIES,
            sparse_output=False,
            feature_name_combiner=_level_name,
        )
        parts = [
            ("numbers", make_pipeline(filled, StandardScaler()), numeric),
            ("gaps", MissingIndicator(error_on_new=False), numeric),
            ("categories", levels, text),
        ]
        steps: list[Any] = [ColumnTransformer(parts)]
        if components := components or self.spec.components:
            steps.append(Nystroem(gamma=self.gamma, n_components=min(components, rows), random_state=seed))
        return make_pipeline(*steps)


def _level_name(column: str, level: str) -> str:
    return f"{column} = {level}" if level else f"{column} is missing"
