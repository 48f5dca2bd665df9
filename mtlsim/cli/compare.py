"""Should these tasks share? Compare a model for each task, one for all, and several between, on your own table."""

import argparse
import textwrap
from typing import TYPE_CHECKING, Any

from mtlsim.cli import Arguments
from mtlsim.tables.spec import as_flag, naming_flags
from mtlsim.validation import ConfigError

if TYPE_CHECKING:
    from mtlsim.tables.comparison import Comparison


def main(arguments: Arguments = None) -> int:
    """The `compare` command; returns its exit status."""
    options = _parser().parse_args(arguments)
    from mtlsim.tables.comparison import compare_table

    given = {key: value for key, value in vars(options).items() if value is not None}
    if given.get("separator") in ("tab", r"\t"):
        given["separator"] = "\t"
    try:
        with naming_flags():
            found = compare_table(given.pop("file"), **given)
    except ConfigError as error:
        key = {"sweep.replicates": "splits"}.get(error.key, error.key.removeprefix("family."))
        file = error.file if error.file != "run_study" else ""
        raise ConfigError(error.cause, as_flag(key) if key in vars(options) else "", file) from None
    _print(found, options.report)
    return 0 if found.study.succeeded else 1


def _print(found: "Comparison", report: bool) -> None:
    from mtlsim.config.files import shown
    from mtlsim.plotting.notation import plain
    from mtlsim.report.wording import cautions
    from mtlsim.tables.presenter import TablePresenter

    study, findings, folder = found.study, found.findings, shown(found.study.folder)
    assert findings is not None
    _paragraph(findings.reading[:2], before="\n")  # the other notes were printed as the file was read
    _paragraph(found.advice.sentences[:3])
    _paragraph(found.advice.sentences[3:])

    table = [[plain(cell) for cell in row] for row in TablePresenter(study).scores()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in table), "", sep="\n")
    if study.main_quantity.name == "auc":
        _paragraph(
            ["The AUC is taken within each task. The SVMs weight the classes equally, so they make more errors."]
        )

    _paragraph(findings.sentences)
    for caution in (*findings.leaks, *cautions(study, folder)):
        print(f"warning: {caution}\n")
    print(f"{study.label(findings.saved)} is saved, fitted to all rows. To predict with it:\n")
    print(textwrap.indent(findings.snippet(shown(found.model_file.absolute())), "    ") + "\n")
    print(f"Results are in {folder}" + ("; start with report.html" if report else ""))


def _paragraph(sentences: list[str], before: str = "") -> None:
    if sentences:
        print(before + textwrap.fill(" ".join(sentences), 100, break_long_words=False) + "\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mtlsim compare", description=__doc__, allow_abbrev=False)
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    switch: dict[str, Any] = {"action": "store_const", "const": True}

    add = parser.add_argument_group("the table").add_argument
    add("file", help="a CSV or .xlsx file with a header")
    add("--task", required=True, metavar="COL", help="the column that says which task, such as a site, a row is from")
    add("--label", required=True, metavar="COL", help="the column to predict: two classes, several, or a number")
    add("--outcome", choices=["binary", "multiclass", "continuous"], help="by default, the label's values decide")
    add("--positive", **several, metavar="LABEL", help="the positive class; all other labels are then negative")
    add("--weight", metavar="COL", help="a column of row weights, for fitting and scoring")
    add("--drop", **several, metavar="COL", help="columns to leave out, such as an identifier")

    add = parser.add_argument_group("reading it").add_argument
    add("--categories", **several, metavar="COL", help="columns of numbers that are only codes")
    add("--missing", **several, metavar="TEXT", help="further spellings of a missing value")
    add("--na-task", **switch, help="NA is the name of a task, not a missing value")
    add("--separator", metavar="CHAR", help="between fields; by default, it is found from the header")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark: . or ,")
    add("--thousands", metavar="CHAR", help="the mark that groups digits")
    add("--sheet", metavar="NAME", help="of an .xlsx file; by default, the first")

    add = parser.add_argument_group("the comparison").add_argument
    add(
        "--learners", **several, metavar="NAME", help="some of single pooled shared hierarchical boosting majority mean"
    )
    add("--score", choices=["risk", "auc", "log_loss"], help="by default auc if one of two classes is rare, else risk")
    add("--held-out", type=float, metavar="SHARE", help="of each task's rows, for scoring (default 0.25)")
    add("--hold-out-tasks", **switch, help="hold out whole tasks, to ask how well a new one is predicted")
    add("--time", metavar="COL", help="hold out each task's latest rows by this column, to ask about the future")
    add("--splits", type=int, help="random splits (default 20, and 10 above 5,000 rows)")
    add("--seed", type=int, help="fixes the splits (default 0)")
    add("--n-jobs", type=int, help="workers (default: every core)")
    add("--no-report", action="store_false", dest="report", help="write no figures and no page")
    add("--out", metavar="FOLDER", help="by default, results/ and the file's name")
    return parser
