"""Run what is missing of the published studies, and write their figures and small tables."""

import argparse
from pathlib import Path

from mtlsim import load_study, run_study
from mtlsim.cli import Arguments, guarded
from mtlsim.report.files import OutputFolder, refuse_obstacles, write_csv, write_text
from mtlsim.report.latex import LATEX_TABLES, latex_tables
from mtlsim.report.style import save
from mtlsim.report.wording import cautions
from mtlsim.study.backends import run_jobs
from mtlsim.study.resources import cores_wanted

HERE = Path(__file__).parent
RUNS, PUBLISHED = HERE.parent / "results" / "runs", HERE.parent / "results" / "published"
FIGURES = {
    "rates_1d": ["excess_risk", "decomposition", "paths", "functions"],
    "rates_2d": ["excess_risk", "decomposition", "functions"],
    "population": ["decomposition", "paths"],
    "sharing_relatedness": ["map_family_tasks_last_shift"],
    "sharing_tuned": ["map_family_tasks_last_shift"],
    "sharing_tasks": ["axis_family_tasks_count"],
    "sharing_rare": ["task_differences"],
    "sharing_outlier": ["task_differences"],
    "interaction": ["interaction", "differences"],
    "curriculum": ["excess_risk", "differences", "bound"],
    "curriculum_orders": ["orders"],
    "subspace": ["axis_family_weights_count"],
    "outliers": ["axis_family_weights_outliers"],
    "online": ["axis_vars_eta0"],
}
TABLES = ("rates", "summary", "differences", "task_differences", "crossovers")


def published_files(name: str) -> list[str]:
    figures = [f"{figure}.{kind}" for figure in FIGURES[name] for kind in ("png", "pdf", "csv")]
    return [*figures, *(f"{title}.csv" for title in TABLES), *(f"{title}.tex" for title in LATEX_TABLES)]


def publish(name: str) -> None:
    with OutputFolder(PUBLISHED / name, published_files(name)) as output, output.replacing(outdated=["*"]) as scratch:
        write(name, scratch)


def write(name: str, folder: Path) -> None:
    study = load_study(RUNS / name)
    for figure in FIGURES[name]:
        save(study.figure(figure), folder / figure)
    for title in TABLES:
        if len(table := getattr(study, title)):
            rounded = {
                column: table[column].map("{:.5g}".format).astype(float) for column in table.select_dtypes(float)
            }
            write_csv(folder / f"{title}.csv", table.assign(**rounded))
    for title, source in latex_tables(study).items():
        write_text(folder / f"{title}.tex", source)


def main(arguments: Arguments = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(FIGURES)}")
    names, succeeded = parser.parse_args(arguments).studies or list(FIGURES), True
    for name in names:
        if name not in FIGURES:
            parser.error(f"no study is named {name}")
        refuse_obstacles(PUBLISHED / name, published_files(name))
    for name in names:
        print(name, flush=True)
        study = run_study(config_name=HERE / f"{name}.yaml", out=RUNS / name, report=False)
        for caution in cautions(study, f"results/runs/{name}"):
            print(f"warning: {caution}")
        succeeded &= study.succeeded
    run_jobs(publish, names, cores_wanted(-1))
    print("Figures and tables are in results/published")
    return 0 if succeeded else 1


if __name__ == "__main__":
    raise SystemExit(guarded(main))
