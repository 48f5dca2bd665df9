"""Run what is missing of the published studies, and write the figures that they declare, with a few small tables."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from mtlsim import run_search, run_study
from mtlsim.cli import Arguments, guarded
from mtlsim.config.compose import Request
from mtlsim.plotting.gallery import named_chart, write_figure
from mtlsim.report.wording import cautions
from mtlsim.store.files import write_csv
from mtlsim.study.plan import Plan

HERE = Path(__file__).parent
RUNS, PUBLISHED = HERE.parent / "results" / "runs", HERE.parent / "results" / "published"
STUDIES = {path.stem: path for path in sorted(HERE.glob("*.yaml"))}
TABLES = ("summary", "rates", "differences")
SEARCH_FILES = ("worst.csv", "search.csv", "figures/search.pdf", "figures/search.png")


def compact(table: pd.DataFrame) -> pd.DataFrame:
    """Five digits, and no empty columns."""
    rounded = {column: table[column].map("{:.5g}".format).astype(float) for column in table.select_dtypes(float)}
    return table.assign(**rounded).dropna(axis="columns", how="all")


def publish_study(name: str, config: dict[str, Any], folder: Path) -> bool:
    study = run_study(config_name=STUDIES[name], out=RUNS / name, report=False)
    for caution in cautions(study, f"results/runs/{name}"):
        print(f"warning: {name}: {caution}")
    for figure in config["figures"]:
        write_figure(named_chart(study, figure), folder / figure)
    tables = {title: getattr(study, title) for title in TABLES} | {
        title: study.table(title) for title in config["tables"]
    }
    for title, table in tables.items():
        if len(table):
            write_csv(folder / f"{title}.csv", compact(table))
    return study.succeeded


def publish_search(name: str, config: dict[str, Any], folder: Path) -> bool:
    print(run_search(config_name=STUDIES[name], out=RUNS / name))
    for file in SEARCH_FILES:
        shutil.copy(RUNS / name / file, folder)
    return True


def main(arguments: Arguments = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}")
    chosen = parser.parse_args(arguments).studies or list(STUDIES)
    for name in chosen:
        if name not in STUDIES:
            parser.error(f"no study is named {name}")
    # Every study is checked, chosen or not, so that a run of one short study finds a broken file.
    configs = {name: Plan(Request(config_name=str(path))).resolved for name, path in STUDIES.items()}
    succeeded = True
    for name in chosen:
        print(name, flush=True)
        publish = publish_search if configs[name]["search"] else publish_study
        with tempfile.TemporaryDirectory() as scratch:
            succeeded &= publish(name, configs[name], Path(scratch))
            # Git keeps the earlier files, so they need no other protection.
            shutil.copytree(scratch, PUBLISHED / name, dirs_exist_ok=True, copy_function=shutil.copyfile)
    print("Figures and tables are in results/published")
    return 0 if succeeded else 1


if __name__ == "__main__":
    raise SystemExit(guarded(main))
