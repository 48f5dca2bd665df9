"""The manual's examples run, its reference is complete, and imports run one way."""

import ast
import os
import re
import shlex
import shutil
from importlib import import_module

import pytest
from helpers import ROOT, write
from pydantic import BaseModel

from mtlsim.__main__ import COMMANDS
from mtlsim.analysis.results import TABLES
from mtlsim.cli import guarded
from mtlsim.config.compose import Request
from mtlsim.study.measuring import built_in_measures, quantities_of
from mtlsim.study.plan import Plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = """arrays estimates collector intrinsics compiling validation sentences formula usercode kernels losses
    outcomes solvers learners families theory config store execution study measures analysis simulation plotting report
    api simulated_table search tables cli run compare figures preview replay merge __main__
    __init__""".split()  # noqa: SIM905
QUIET = ["n_jobs=1", "report=false"]
NO_REPORT = {"run": QUIET, "search": QUIET, "compare": ["--n-jobs=1", "--no-report"]}
VERDICT_ROW = re.compile(r"^(compatible|slower|faster|plateau|zero|inconclusive) +(\S+)", re.MULTILINE)


def reading_order():
    """The README, and then the pages as the site's menu lists them."""
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    names = re.findall(r"^\w+$", index, re.MULTILINE)
    return [ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in names if name != "api")]


def run_page(page, capsys):
    """A block that starts with a path in a comment is a file. Other Python runs, and so do `mtlsim` commands.

    The verdicts in a block of text must be those that the block before it printed.
    """
    namespace, printed = {}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        if language == "text":
            assert set(VERDICT_ROW.findall(block)) <= set(VERDICT_ROW.findall(printed)), printed
        elif path := re.match(r"# (\S+\.(?:yaml|py))\n", block):
            write(path[1], block)
        elif "Rscript" in block and not (shutil.which("Rscript") or os.environ.get("CI")):
            return  # the rest of the page needs R
        elif language == "python":
            exec(block, namespace)
        elif language == "sh":
            for line in block.replace("\\\n", " ").splitlines():
                if command := re.match(r"(?:python -m mtlsim\.|mtlsim )(\w+) (.*)", line):
                    arguments = [*shlex.split(command[2], comments=True), *NO_REPORT.get(command[1], [])]
                    status = guarded(import_module(f"mtlsim.cli.{command[1]}").main, arguments)
                    assert status == 0, f"{line}\n{capsys.readouterr()}"
        printed = capsys.readouterr().out


@pytest.mark.slow
def test_snippets_run_in_reading_order_in_one_folder(capsys):
    """`MANUAL_PAGES=claims.md,figures.md` runs only those pages."""
    wanted = os.environ.get("MANUAL_PAGES")
    for page in reading_order():
        if not wanted or page.name in wanted.split(","):
            try:
                run_page(page, capsys)
            except Exception as error:
                error.add_note(f"in {page.name}")
                raise


def test_the_menu_lists_every_page():
    assert set(reading_order()) == set(PAGES) - {ROOT / "docs/index.md"}


def documented():
    """The words that the manual sets as code, in its prose and tables."""
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    return {word for code in re.findall(r"`([^`\n]+)`", text) for word in re.findall(r"\w+", code)}


def test_every_table_column_command_and_choice_is_documented():
    groups = ("family", "frequencies", "sweep", "learner")
    choices = [path.stem for group in groups for path in (ROOT / "conf" / group).iterdir()]
    columns = quantities_of([*built_in_measures("integration"), *built_in_measures("held_out")])
    assert {*TABLES, *columns, *COMMANDS, *choices} - documented() == set()


def test_every_config_key_is_documented():
    pending, keys = [BaseModel], set()
    while pending:
        model = pending.pop()
        pending += model.__subclasses__()
        if model.__module__.startswith(("mtlsim.config", "mtlsim.families")):
            keys |= set(model.model_fields)
    assert len(keys) > 50
    assert keys - documented() == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "experiments").glob("*.yaml")), ids=lambda path: path.stem)
def test_published_studies_are_valid(path):
    assert Plan(Request(config_name=str(path))).cells > 0
    assert list((ROOT / "results/published" / path.stem).glob("*.png"))


@pytest.mark.slow
def test_imports_run_one_way():
    for path in (ROOT / "mtlsim").rglob("*.py"):
        top = path.stem if path.stem == "__main__" else path.relative_to(ROOT / "mtlsim").parts[0].removesuffix(".py")
        layer = LAYERS.index(top)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mtlsim."):
                assert LAYERS.index(node.module.split(".")[1]) <= layer, f"{path.name} imports {node.module}"
