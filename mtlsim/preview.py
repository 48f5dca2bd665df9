"""Check a family, print its Bayes risks and how far its tasks disagree, and draw its posteriors."""

import sys
from pathlib import Path

import pandas as pd

from mtlsim.cli import Arguments, config_parser, guarded
from mtlsim.config.compose import Request
from mtlsim.config.overrides import parse_overrides
from mtlsim.config.schema import StudyConfig
from mtlsim.families import Family
from mtlsim.families.integration import error
from mtlsim.report.boundaries import posteriors
from mtlsim.report.style import MOST_POINTS, save
from mtlsim.study.folder import folder_path
from mtlsim.study.resources import require_memory_for_rules
from mtlsim.theory.risks import bayes_disagreement
from mtlsim.validation import at_key, parse


def main(arguments: Arguments = None) -> int:
    options = config_parser("preview", __doc__, arguments).parse_intermixed_args(arguments)
    request = Request(parse_overrides(options.overrides)[0], options.config_dir, options.config_name)
    with request.blaming():
        config = parse(StudyConfig, request.compose())
        with at_key("family"):
            config.family.check()
            dim = config.family.build()[0].dim
            # A jump in another task's rule falls between this task's nodes, so lines get more of them.
            family = Family(config.family, config.integration.resolution * (16 if dim == 1 else 1))
            require_memory_for_rules(family)
            table = pd.DataFrame({"Bayes risk": family.bayes_risks, "integration error": error(family.bayes_parts)})
        name = Path(request.choices["family"]).name
        folder = folder_path(config.out or "results/preview")

    print(f"{name}: {len(family)} task(s) in {dim} dimension(s)\n")
    formats = {"Bayes risk": "{:.6f}".format, "integration error": "{:.0e}".format}
    print(table.rename_axis(columns="task").to_string(formatters=formats))
    print("\nDisagreement: how often the column's Bayes rule differs from the row's, on the row's points")
    disagreement = pd.DataFrame(bayes_disagreement(family, min(len(family), MOST_POINTS)))
    print(disagreement.rename_axis(columns="task").to_string(float_format="{:.3f}".format))
    folder.mkdir(parents=True, exist_ok=True)
    save(posteriors(family), folder / name)
    print(f"\nThe posteriors are drawn in {folder / name}.png and .pdf")
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
