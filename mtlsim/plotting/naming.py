"""What figures and sentences call a study's learners, quantities, axes and claims."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import axis_values
from mtlsim.plotting.chart import Scale
from mtlsim.plotting.notation import axis_value, capital, literal, symbol, typeset
from mtlsim.study.preflight.figures import label_fault
from mtlsim.study.quantities import Quantity

EFFECTS = {"helps": "better", "hurts": "worse", "lower": "lower", "higher": "higher"}
# Config keys whose last part would say too little, each with its words and its symbol.
WELL_KNOWN = {
    "family.tasks.count": ("number of tasks", "tasks"),
    "family.weights.count": ("number of tasks $T$", "$T$"),
    "family.dim": ("dimension $d$", "$d$"),
}


class Names:
    """Labels for one study. Each may hold mathematics, and is safe to draw."""

    def __init__(self, results: Results, labels: Mapping[str, str] | None = None) -> None:
        self.results, self.labels = results, labels or {}
        self.has_n, self.has_fixed_tasks = results.has_n, results.claim_set.fixed_tasks
        self.size = self.labels.get("n") or self.labels.get("N") or f"${results.claim_set.size_name}$"

    @cached_property
    def tasks(self) -> dict[Any, str]:
        """The names of a table's tasks, by number. Simulated tasks have none."""
        named = self.results.tasks.reindex(columns=["task", "task_name"]).dropna()
        return named.groupby("task")["task_name"].first().to_dict()

    @cached_property
    def _built_in(self) -> dict[str, Quantity]:
        return self.results.source.quantities()

    @cached_property
    def _oracles(self) -> set[str]:
        return {name for (_, name), spec in self.results.header.learners.items() if spec.oracle}

    def learner(self, name: str) -> str:
        """A learner's label."""
        label = self.labels.get(name) or literal(self.results.label(name))
        return f"{label} (oracle)" if name in self._oracles and "oracle" not in label.lower() else label

    def declared(self, column: str) -> Quantity:
        """The quantity behind a column, which may hold its absolute value."""
        quantities = self.results.quantities.values()
        return next((each for each in quantities if each.magnitude == column), self.results.quantity(column))

    def quantity(self, column: str) -> str:
        """A column's label on an axis."""
        if column in self.labels:
            return self.labels[column]
        quantity = self.declared(column)
        label = quantity.axis_label
        # Checking a label loads matplotlib, which a study without figures is spared unless the label is the user's.
        if quantity != self._built_in.get(quantity.name) and label_fault(label):
            label = literal(label)
        if column == quantity.name:
            return label
        return re.sub(r"\$([^$]+)\$$", r"$|\1|$", label) if label.endswith("$") else f"absolute {label}"

    def phrase(self, column: str) -> str:
        """A quantity in the middle of a sentence."""
        quantity = self.declared(column)
        return self.quantity(quantity.name) if quantity.label and not quantity.phrase else literal(quantity.in_words)

    def definition(self, column: str) -> str:
        """A sentence that says what a quantity is, if its measure has one."""
        quantity = self.declared(column)
        verb = "is the size of" if re.search(r"\||absolute", quantity.phrase) and quantity.signed else "is"
        return quantity.meaning and f"{capital(self.phrase(column))} {verb} {literal(quantity.meaning)}."

    def dimension(self, name: str, short: bool = False) -> str:
        """The label of n, of the tasks or of an axis. The short one goes before an equals sign."""
        if name == "n":
            return self.size
        for given, label in self.labels.items():
            if name == given or name.endswith(f".{given}"):
                return label
        if name in WELL_KNOWN:
            return WELL_KNOWN[name][short]
        parts, others = name.split("."), [axis for axis in self.results.axes if axis != name]
        # As many of the key's last parts as it takes to tell it from the other axes.
        for start in reversed(range(len(parts))):
            end = ".".join(parts[start:])
            if not parts[start].isdigit() and not any(f".{axis}".endswith(f".{end}") for axis in others):
                break
        words = [f"${tex}$" if (tex := symbol(part)) else literal(part.replace("_", " ")) for part in parts[start:]]
        return " ".join(words)

    def value(self, dimension: str, value: Any) -> str:
        """One value of a dimension, where the dimension is clear."""
        if dimension == "learner":
            return self.learner(value)
        if dimension == "task" and value in self.tasks:
            return self.labels.get(self.tasks[value]) or literal(self.tasks[value])
        return self.quantity(value) if dimension == "quantity" else self.labels.get(str(value)) or axis_value(value)

    def setting(self, values: Mapping[str, Any]) -> str:
        """Such as "λ₁ = 0.1, task 3". Empty values are left out, and so is n in a study that has none."""
        parts = []
        for name, value in ((name, value) for name, value in values.items() if not pd.isna(value)):
            if name == "n" and not self.has_n:
                continue
            if name in ("learner", "quantity", "family", "setting") or (
                isinstance(value, str) and value in self.labels
            ):
                parts.append(self.value(name, value))
            else:
                sign = " " if name == "task" else " = "
                parts.append(self.dimension(name, short=True) + sign + self.value(name, value))
        return ", ".join(parts)

    def values_at(self, point: str) -> dict[str, Any]:
        """The axis values of one of the study's points."""
        return dict(zip(self.results.axes, axis_values(point, self.results.axes), strict=True))

    def scale(self, dimension: str, values: Iterable[Any], apart: bool = False) -> Scale:
        """An axis that runs along a dimension. It is numeric if these values are, unless they are to stand `apart`."""
        values, label = list(values), "" if dimension in ("learner", "quantity") else self.dimension(dimension)
        if apart or any(isinstance(value, str) for value in values) or (dimension == "task" and self.tasks):
            return Scale(dimension, label, categories=tuple((value, self.value(dimension, value)) for value in values))
        whole = all(float(value).is_integer() for value in values)
        if dimension == "task":
            return Scale(dimension, label, "linear", whole=True)
        return Scale(dimension, label, whole=whole, grid=True)

    def claim(self, name: str) -> str:
        """A claim's source and its rate."""
        claim = self.results.declared_claims[name]
        bound = {"upper": "", "lower": "at least ", "exact": "exactly "}[claim.bound]
        return literal(claim.source) + (f": {bound}{typeset(claim.rate_text)}" if claim.rate or claim.stated else "")
