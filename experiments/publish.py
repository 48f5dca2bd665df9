"""Run what is missing of the published studies, and write their figures and small tables."""

import argparse
from pathlib import Path

from joblib import Parallel, delayed

from mtlsim import load_study, run_study
from mtlsim.report.files import write_csv, write_text
from mtlsim.report.latex import latex_tables
from mtlsim.report.style import save
from mtlsim.report.wording import cautions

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
}
TABLES = ("rates", "summary", "differences", "task_differences", "crossovers")


def publish(name: str) -> None:
    study, folder = load_study(RUNS / name), PUBLISHED / name
    folder.mkdir(parents=True, exist_ok=True)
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(FIGURES)}")
    names, succeeded = parser.parse_args().studies or list(FIGURES), True
    for name in names:
        print(name, flush=True)
        study = run_study(config_name=HERE / f"{name}.yaml", out=RUNS / name, report=False)
        for caution in cautions(study, f"results/runs/{name}"):
            print(f"warning: {caution}")
        succeeded &= study.succeeded
    Parallel(-1)(delayed(publish)(name) for name in names)
    print("Figures and tables are in results/published")
    return 0 if succeeded else 1


if __name__ == "__main__":
    raise SystemExit(main())
