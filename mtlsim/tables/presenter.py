"""What a table adds to a study's report: the advice, the methods, and the page of `compare`."""

import re
import shlex
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, ClassVar

import pandas as pd

from mtlsim.plotting.notation import capital, literal, number
from mtlsim.report.presenter import Presenter
from mtlsim.report.tables import without_empty_columns
from mtlsim.tables import charts
from mtlsim.tables.advice import Advice, Lead, advise, as_factor, score_format, task_gains
from mtlsim.tables.findings import FINDINGS_TABLES, Findings, findings_in
from mtlsim.tables.sentences import factor, say
from mtlsim.tables.spec import TableSpec, as_flag

EFFECTS = {"helps": "better", "hurts": "worse"}


class TablePresenter(Presenter):
    CHARTS: ClassVar = {"task_gains": charts.gains, "task_levels": charts.levels}

    @property
    def spec(self) -> TableSpec:
        return self.results.source.setting.family

    @cached_property
    def advice(self) -> Advice | None:
        return advise(self.results)

    @cached_property
    def compared(self) -> Findings | None:
        """What `compare` found, if it made the study."""
        return findings_in(self.results.header.meta)

    def question(self) -> str | None:
        return "Which learner predicts best on this table?" if len(self.results.learners) > 1 else None

    def findings(self) -> list[str]:
        return [literal(sentence) for sentence in self.advice.sentences] if self.advice else []

    def cautions(self) -> list[str]:
        return [say("earlier_test")] if self.compared and not self.compared.features else []

    def data_methods(self) -> list[str]:
        name = PurePath(self.spec.file_name).name if self.results.source.files else None
        stratified = "its splits were stratified by class" in self.results.header.meta.get("old_rules", ())
        return _sentences(say("data_methods", self.spec, name, self.results.tasks["task"].nunique(), stratified))

    def comparison_methods(self) -> list[str]:
        if len(self.results.learners) < 2:
            return []
        tested = bool(self.compared and self.compared.features)
        return _sentences(say("comparison_methods", self.spec, self.advice is not None, tested))

    def csv_tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self.compared, name) for name in FINDINGS_TABLES} if self.compared else {}

    def latex_tables(self) -> dict[str, list[list[str]]]:
        found = {"summary": self.scores(), "task_differences": self._gains()} if self.advice else {}
        return found | ({"heterogeneity": _heterogeneity(self.compared)} if self.compared else {})

    def reproduce(self) -> str | None:
        if not self.compared:
            return None
        results = self.results
        given = self.spec.model_dump(exclude_defaults=True, exclude={"kind", "path"}) | {"score": self.spec.score}
        given |= {"learners": results.learners, "splits": results.runs["replicate"].nunique()}
        given |= {"seed": results.source.setting.seed, "out": "again"}
        if not results.source.files or self.spec.components:  # which has no flag
            table = repr(PurePath(self.spec.file_name).name) if results.source.files else "rows"
            return f"mtlsim.compare_table({table}, {', '.join(f'{key}={value!r}' for key, value in given.items())})"
        words = ["mtlsim", "compare", PurePath(self.spec.file_name).name]
        for key, value in given.items():
            values = [] if value is True else [*map(str, value if isinstance(value, list) else [value])]
            dashed = any(each.startswith("-") for each in values)
            words += [f"{as_flag(key)}={each}" for each in values] if dashed else [as_flag(key), *values]
        return shlex.join(words)

    def page(self, pictures: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
        if not (findings := self.compared):
            return None
        name = "the DataFrame rows"
        if findings.read_arguments:  # a colleague has the file in another place
            name = PurePath(findings.read_arguments["path"]).name
            findings = replace(findings, read_arguments=findings.read_arguments | {"path": name})
        return "tables/comparison.html.jinja", {
            "title": f"Predicting “{self.spec.label}” for each “{self.spec.task}”",
            "table": self.spec,
            "findings": findings,
            "saved": self.results.label(findings.saved),
            "advice": self.findings(),
            "named_pictures": pictures,
            "pictures": [picture for name, picture in pictures.items() if name not in self.CHARTS],
            "reproduce_note": f"It needs {literal(name)} there.",
        }

    def scores(self) -> list[list[str]]:
        """Each learner's scores at the largest size, and how it stands against the best."""
        results, advice, main = self.results, self.advice, self.results.main_quantity
        assert advice is not None
        last = results.runs[results.runs["n"] == results.runs["n"].max()]
        shown = [name for name in dict.fromkeys([main.name, "risk", "auc", "log_loss"]) if results.has(name)]
        means = last.groupby("learner")[shown].mean()
        is_factor, precisely = as_factor(main, advice.score), score_format(advice.score)

        def against_best(lead: Lead) -> list[str]:
            write = (lambda size: factor(1 + size / advice.score)) if is_factor else precisely
            interval = f" [{write(lead.low)}, {write(lead.high)}]" if lead.has_interval else ""
            return [write(lead.size) + interval, "worse" if lead.clear else "not shown worse"]

        standings = {advice.best: ["", "best"]} | {lead.rival: against_best(lead) for lead in advice.leads}
        first, *others = (capital(results.quantity(name).axis_label) for name in shown)
        table = [["Learner", first, "Times the best [95%]" if is_factor else "Behind by [95%]", "Standing", *others]]
        for name, standing in standings.items():
            first, *others = ("" if pd.isna(mean) else score_format(mean)(mean) for mean in means.loc[name])
            table.append([literal(results.label(name)), first, *standing, *others])
        return without_empty_columns(table)

    def _gains(self) -> list[list[str]]:
        assert self.advice is not None
        rival = self.advice.task_rival
        table = [["Task", "Rows", f"Gain over {literal(self.results.label(rival))}", "95% interval", "Effect"]]
        for row in task_gains(self.results, self.advice.best, rival).itertuples():
            interval = "" if pd.isna(row.low) else f"[{number(row.low)}, {number(row.high)}]"
            rows = "" if pd.isna(row.rows) else f"{row.rows:,.0f}"
            table.append([literal(row.task_name), rows, number(row.lead), interval, EFFECTS.get(row.effect, "")])
        return without_empty_columns(table)


def _heterogeneity(findings: Findings) -> list[list[str]]:
    table = [["Term", "Spread", "p-value", "Differs"]]
    for row in findings.heterogeneity.itertuples():
        term = f"slope of {literal(row.term)}" if row.kind == "slope" else row.kind
        p_value = "under 0.001" if row.p_value < 0.001 else number(row.p_value, 2)
        table.append([term, number(row.spread), p_value, "yes" if row.differs else "not shown"])
    return without_empty_columns(table)


def _sentences(text: str) -> list[str]:
    return [literal(sentence) for sentence in re.split(r"(?<=\.) (?=[A-Z])", text)]
