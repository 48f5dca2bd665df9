"""Run what is missing of the published studies, and write the figures that they declare, with a few small tables."""

import argparse
from pathlib import Path

import pandas as pd

from mtlsim import Study, run_study
from mtlsim.cli import Arguments, guarded
from mtlsim.config.compose import Request
from mtlsim.report.files import OutputFolder, refuse_obstacles, write_csv
from mtlsim.report.gallery import named_chart, write_figure
from mtlsim.report.wording import cautions
from mtlsim.study.backends import run_jobs
from mtlsim.study.plan import Plan
from mtlsim.study.resources import cores_wanted

HERE = Path(__file__).parent
RUNS, PUBLISHED = HERE.parent / "results" / "runs", HERE.parent / "results" / "published"
STUDIES = {path.stem: path for path in sorted(HERE.glob("*.yaml"))}
TABLES = ("summary", "rates", "differences")


def declared_figures(name: str) -> list[str]:
    return list(Plan(Request(config_name=str(STUDIES[name]))).resolved["figures"])


def published_files(figures: list[str]) -> list[str]:
    drawn = [f"{figure}.{kind}" for figure in figures for kind in ("png", "pdf", "csv")]
    return [*drawn, *(f"{title}.csv" for title in TABLES)]


def compact(table: pd.DataFrame) -> pd.DataFrame:
    """Five digits, and no empty columns."""
    rounded = {column: table[column].map("{:.5g}".format).astype(float) for column in table.select_dtypes(float)}
    return table.assign(**rounded).dropna(axis="columns", how="all")


def publish(study: Study, figures: list[str], folder: Path) -> None:
    with OutputFolder(folder, published_files(figures)) as output, output.replacing(outdated=["*"]) as scratch:
        for figure in figures:
            write_figure(named_chart(study, figure), scratch / figure)
        for title in TABLES:
            if len(table := getattr(study, title)):
                write_csv(scratch / f"{title}.csv", compact(table))


def run(name: str, progress: bool) -> Study:
    return run_study(config_name=STUDIES[name], out=RUNS / name, report=False, progress=progress)


def main(arguments: Arguments = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}")
    figures = {}
    for name in parser.parse_args(arguments).studies or STUDIES:
        if name not in STUDIES:
            parser.error(f"no study is named {name}")
        figures[name] = declared_figures(name)
        refuse_obstacles(PUBLISHED / name, published_files(figures[name]))
    # Cells use every core, but a study's tables use one. So new studies run in turn, and stored ones side by side.
    new = {}
    for name in figures:
        if not (RUNS / name / "rates.csv").exists():
            print(name, flush=True)
            new[name] = run(name, progress=True)

    def finish(name: str) -> bool:
        study = new[name] if name in new else run(name, progress=False)
        for caution in cautions(study, f"results/runs/{name}"):
            print(f"warning: {name}: {caution}")
        publish(study, figures[name], PUBLISHED / name)
        return study.succeeded

    succeeded = run_jobs(finish, list(figures), cores_wanted(-1))
    print("Figures and tables are in results/published")
    return 0 if all(succeeded.values()) else 1


if __name__ == "__main__":
    raise SystemExit(guarded(main))
