"""Write a stored study's tables, figures and report again. It fits nothing, and the study may be unfinished."""

import argparse
import sys

from mtlsim.api import load_study
from mtlsim.cli import Arguments, guarded
from mtlsim.report.output import write_report, write_tables
from mtlsim.report.wording import closing_words


def main(arguments: Arguments = None) -> int:
    parser = argparse.ArgumentParser("mtlsim figures", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="folder", help="a study's folder")
    for folder in parser.parse_args(arguments).folders:
        study = load_study(folder)
        write_tables(study)
        write_report(study)
        print(closing_words(study, folder))
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
