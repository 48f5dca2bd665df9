"""What `compare` learns from the whole table, beside the scores. The store keeps it, so the page can be redrawn."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.pipeline import Pipeline

from mtlsim.outcomes import BINARY
from mtlsim.tables.lineup import candidates, ignoring_tiny_tasks
from mtlsim.tables.sentences import say
from mtlsim.tables.table import Table

META_KEY = "comparison"
MODEL_FILE = "model.joblib"
FINDINGS_TABLES = ("heterogeneity", "effects")
TERMS_NAMED = 2  # sentences name the tasks that stand out in this many terms
EFFECT_COLUMNS = ["task", "term", "kind", "class", "estimate", "se", "stands_out"]


@dataclass(frozen=True, eq=False)
class Findings:
    """How the table was read, which model was saved, and how the tasks differ.

    Attributes
    ----------
    saved : str
        The name of the learner in `model.joblib`.
    read_arguments : dict
        The arguments of `read_table` that gave the rows. It is empty if they were passed as a DataFrame.
    classes : list
        The labels, with the positive one last. It is empty for a continuous outcome.
    reading : list of str
        Sentences on the table's size and outcome, on what was left out, and on what may have been misread.
    leaks : list of str
        Warnings that the scores may be too good.
    heterogeneity : DataFrame
        The hierarchical model's test of each `term`, of the `kind` level or slope: whether it `differs` between the
        tasks, the `p_value`, and the `spread`, which is the standard deviation of the tasks' true values.
    effects : DataFrame
        For the level, and each slope that differs: each `task`'s departure from the shared value (`estimate`), its
        standard error `se`, and whether it `stands_out`. They are in the outcome's units, or in log odds of `class`.
    features : list of str
        The columns that the models use, beside the task's.
    """

    saved: str
    read_arguments: dict[str, str]
    classes: list[Any]
    reading: list[str]
    leaks: list[str]
    heterogeneity: pd.DataFrame
    effects: pd.DataFrame
    features: list[str] = field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        """How the tasks differ, and which of them stand out."""
        if self.heterogeneity.empty:
            return []
        tests = self.heterogeneity
        differing = tests[tests["differs"]].sort_values(["kind", "p_value"]).to_dict("records")
        unit = "log odds" if self.classes else "the outcome's units"
        found = [say("heterogeneity", differing, (tests["kind"] == "slope").any(), unit)]
        return [*found, *filter(None, (self._standouts(row["term"], row["kind"]) for row in differing[:TERMS_NAMED]))]

    def snippet(self, model_file: str = MODEL_FILE) -> str:
        """Python that loads the saved model and predicts.

        Parameters
        ----------
        model_file : str
            Its path, as the reader would type it.
        """
        lines = ["import joblib"]
        if self.read_arguments:
            (_, path), *options = self.read_arguments.items()
            arguments = ", ".join([repr(path), *(f"{key}={value!r}" for key, value in options)])
            lines += ["from mtlsim import read_table", f"rows = read_table({arguments})"]
        lines.append(f"model = joblib.load({model_file!r})")
        if self.classes:
            lines.append("model.predict_proba(rows)  # a column for each of model.classes_")
        return "\n".join([*lines, "model.predict(rows)"])

    def _standouts(self, term: str, kind: str) -> str:
        rows = self.effects[(self.effects["term"] == term) & (self.effects["kind"] == kind)]
        class_name = None
        if self.classes and len(rows):  # of several, the one in which a task departs most clearly
            class_name = rows.loc[(rows["estimate"] / rows["se"]).abs().fillna(0).idxmax(), "class"]
            rows = rows[rows["class"] == class_name]
        rows = rows.sort_values("estimate", ascending=False)
        sure = rows[rows["stands_out"]]
        return say(
            "standouts",
            term=term,
            kind=kind,
            class_name=class_name,
            above=sure.loc[sure["estimate"] > 0, "task"].tolist(),
            below=sure.loc[sure["estimate"] < 0, "task"].tolist()[::-1],
        )


def findings_in(meta: Mapping[str, Any]) -> Findings | None:
    """The findings in a study's header, if `compare` made the study."""
    stored = meta.get(META_KEY)
    if stored is None:
        return None
    return Findings(**stored | {name: pd.DataFrame(stored[name]) for name in FINDINGS_TABLES})


def as_meta(findings: Findings) -> dict[str, Any]:
    """The findings as a study's header holds them."""
    tables = {name: getattr(findings, name).to_dict("list") for name in FINDINGS_TABLES}
    return {META_KEY: vars(findings) | tables}


def describe(table: Table, saved: str) -> Findings:
    """The findings on a table, for which the learner `saved` won."""
    spec, read_arguments = table.spec, {}
    if isinstance(spec.path, str):
        given = {"path": spec.path, "separator": spec.separator, "sheet": spec.sheet}
        read_arguments = {key: value for key, value in given.items() if value is not None}
    size = say("size", rows=len(table.y), tasks=len(table), features=len(table.columns.features), weight=spec.weight)
    reading = [size, table.labels.reading, *table.notes]
    classes = [label if isinstance(label, int | float) else str(label) for label in table.labels.classes]
    tables = _differences_between_tasks(table, classes)
    return Findings(saved, read_arguments, classes, reading, table.leaks, *tables, list(table.columns.features))


def _differences_between_tasks(table: Table, classes: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The heterogeneity and the effects, from the hierarchical model fitted to all rows."""
    learner = candidates(table, "risk")["hierarchical"]
    features = _named_features(table.encoder(len(table.y), 0).fit(table.rows), table)
    rows = np.arange(len(table.y))
    if table.has_copies:  # the test takes rows as independent
        rows = rows[~pd.DataFrame({"unit": table.splitter.unit, "y": table.y}).duplicated()]
    data = (features.iloc[rows], table.y[rows], table.rows[table.spec.task].to_numpy()[rows], table.weights_of(rows))
    with ignoring_tiny_tasks():
        model = pkgutil.resolve_name(learner.estimator)(**learner.params).fit(*data)

    heterogeneity, effects = model.heterogeneity(), model.departures().reindex(columns=EFFECT_COLUMNS)
    differing = heterogeneity.loc[heterogeneity["differs"], ["term", "kind"]]
    differs = pd.MultiIndex.from_frame(effects[["term", "kind"]]).isin(pd.MultiIndex.from_frame(differing))
    critical = norm.isf(0.025 / max(differs.sum(), 1))  # Bonferroni's, over every task and term that is looked at
    effects["stands_out"] = differs & (effects["estimate"].abs() > critical * effects["se"])
    if table.outcome is BINARY:
        effects["class"] = classes[-1]
    else:
        effects["class"] = [classes[int(code)] for code in effects["class"]] if classes else None
    return heterogeneity, effects[differs | (effects["kind"] == "level")].reset_index(drop=True)


def _named_features(encoder: Pipeline, table: Table) -> pd.DataFrame:
    """The encoded features under names for a reader, with each number back in its own units."""
    encode = encoder[0]
    features = pd.DataFrame(encode.transform(table.rows), columns=encode.get_feature_names_out())
    if table.columns.numeric_:
        features.iloc[:, encode.output_indices_["numbers"]] *= encode.named_transformers_["numbers"][-1].scale_
    names = {f"gaps__missingindicator_{name}": f"{name} is missing" for name in table.columns.numeric_}
    readable = features.columns.map(lambda name: names.get(name, name.partition("__")[2]))
    return features.set_axis(readable.where(~readable.duplicated(), features.columns), axis=1)
