"""Declared tables, against the rows that they are made from."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import generate, small_study

from mtlsim import ConfigError, Estimate
from mtlsim.plotting.notation import plain
from mtlsim.report.answers import comparisons
from mtlsim.report.declared import named_table
from mtlsim.report.terminal import closing_words


def test_an_estimate_gets_a_table_of_its_performance(estimated):
    table = pd.read_csv(estimated.folder / "tables/main.csv", keep_default_na=False, na_values="")
    assert list(table["setting"].unique()) == ["two", "null"]
    row = table.set_index(["setting", "learner"]).loc["two", "shrunk"]
    errors = estimated.runs.query("setting == 'two' and learner == 'shrunk'")["mu"] - 2
    assert (row["bias"], row["bias se"]) == pytest.approx((errors.mean(), errors.sem()))
    assert (row["empirical SE"], row["RMSE"]) == pytest.approx((errors.std(), np.sqrt((errors**2).mean())))
    assert (row["coverage"], row["width"]) == pytest.approx((0, 2 * 1.959964 / 20**0.5))


def test_the_best_and_its_equals_are_marked_but_no_oracle_or_survivor(estimated):
    table = estimated.table(values="mu_mse", rows="learner", columns="setting").set_index("learner")
    assert table["null mark"].to_dict() == {
        "mean": "",
        "same": "",
        "shrunk": "best",
        "oracle": "",
        "survivor": "incomplete",
    }
    assert sorted(table.loc[["mean", "same"], "two mark"]) == ["best", "tied"]
    assert table.loc["survivor", "two"] < table.loc["mean", "two"]
    assert "best" not in set(
        estimated.table(values="first", columns="setting")["two mark"]
    )  # nothing says what is best
    assert "best" in set(estimated.table(values="mu_mse", where={"learner": ["mean", "same"]})["null mark"])


def test_the_latex_and_the_terminal_show_the_same_cells(estimated):
    table = named_table(estimated, "main", {})
    latex, printed = (estimated.folder / "tables/main.tex").read_text(), closing_words(estimated, "study", False)
    best = [cell.text for _, row in table.rows for cell in row if cell.mark == "best"]
    assert len(best) == latex.count(r"\bfseries") == 6
    assert all(f"{plain(text)}*" in printed for text in best)
    assert "N = 1" not in printed


def test_a_learner_that_always_fails_at_a_size_is_shown_to():
    def small_only(y):
        assert len(y) < 50
        return {"value": Estimate(y.mean(), se=1, truth=0)}

    learners = {"fine": lambda y: {"value": Estimate(y.mean(), se=1, truth=0)}, "small_only": small_only}
    tables = {"t": {"values": "value_rmse", "rows": "learner", "columns": "n"}}
    family = {"kind": "function", "generate": generate}
    study = small_study(family=family, learner=learners, tables=tables, analysis={"baseline": "fine"}, out=False)
    assert [cell.signed for cell in named_table(study, "t", {}).rows[1][1]][1] == "–‡"
    assert "not compared, since some replicates gave no value at N = 64" in plain(comparisons(study)[0])


@pytest.mark.parametrize("digits", [None, 2])
def test_a_cell_is_its_mean_and_error_rounded(built_in, digits):
    table = named_table(built_in, "all", {"values": ["excess_risk", "fit_seconds"], "digits": digits})
    means, errors = (table.numbers.iloc[:, len(table.stub) + k :: 3].to_numpy(float).ravel() for k in (0, 1))
    cells = [cell.text for _, row in table.rows for cell in row]
    assert len(cells) == 2 * 2 * 3
    for text, mean, error in zip(cells, means, errors, strict=True):
        shown, places, shown_error, power = re.fullmatch(r"(\d+\.?(\d*)) \((.*)\)(?:.*\{(.*)\}\$)?", text).groups()
        unit = 10.0 ** int(power or 0)
        assert [float(shown), float(shown_error)] == pytest.approx(
            [mean / unit, error / unit], abs=0.51 / 10 ** len(places)
        )
        assert len(places) == digits if digits else float(shown_error) > 0


def test_whatever_varies_has_a_place_and_headings_span_their_columns(swept):
    table = named_table(swept, "law", {"values": "law", "rows": "learner", "columns": ["q", "n"]})
    assert [[count for _, count in level] for level in table.spans()] == [[3] * 3, [1] * 9]
    assert table.numbers["q = 100, N = 512"].tolist() == pytest.approx([1.5 / np.sqrt(51_200)] * 2)
    assert list(swept.table("law", values="law", rows="learner", columns="q"))[:2] == ["n", "learner"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"values": "exces_risk"}, "tables.t.values: unknown quantity 'exces_risk'; did you mean"),
        ({"rows": "setting"}, "tables.t.rows: 'setting' is not n"),
        ({"rows": "n", "columns": "N"}, "tables.t.columns: N is already given under rows"),
        ({"where": {"n": 17}}, "the study has no n = 17"),
        ({"columns": "task"}, "no numbers for each task"),
        ({"caption": "5$"}, "not closed"),
    ],
)
def test_a_bad_table_is_refused_before_the_study_runs(table, words):
    with pytest.raises(ConfigError, match=words):
        small_study(tables={"t": table}, out="study")
    assert not Path("study").exists()
