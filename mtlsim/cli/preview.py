"""Check a family, print its Bayes risks and how far apart its tasks are, and draw them."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from mtlsim.cli import Arguments, config_parser
from mtlsim.validation import ConfigError, at_key, parse

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from mtlsim.config.schema import StudyConfig
    from mtlsim.families import Family, FamilySpec
    from mtlsim.families.scope import Names
    from mtlsim.families.spec import Finder

# A jump in another task's rule falls between this task's nodes, so in one dimension there are more of them.
FINER_IN_ONE_DIMENSION = 16
MAX_ROWS = 100  # of tasks, in the printed tables


def main(arguments: Arguments = None) -> int:
    """Run the command, and return its exit status."""
    options = config_parser("preview", __doc__, arguments).parse_intermixed_args(arguments)

    # Each step imports what it needs, so that help and bad input do not wait for the solvers.
    from mtlsim.config.changes import defines
    from mtlsim.config.compose import Request
    from mtlsim.config.overrides import parse_overrides
    from mtlsim.config.schema import StudyConfig
    from mtlsim.config.study_file import StudyFile
    from mtlsim.families.spec import FamilySection
    from mtlsim.usercode import find

    study = StudyFile(options.config_dir, options.config_name, options.config_path)
    request = Request(parse_overrides(options.overrides)[0], study=study)
    with request.with_error_source():
        config = parse(StudyConfig, request.compose())
        finder = partial(find, folders=request.files.folders)
        spec = config.family
        if not isinstance(spec, FamilySection):
            raise ConfigError(f"a family of kind {spec.kind} has no known Bayes rules to draw", "family.kind")
        spec = cast("FamilySpec", spec)
        variables = _variables(spec, config, finder)
        with at_key("family"):
            spec = spec.settled(variables, finder)
            family = _checked_family(spec, config, variables, finder)

        from mtlsim.plotting.family import family_picture
        from mtlsim.plotting.saving import save
        from mtlsim.store.files import OutputFolder, refuse_obstacles
        from mtlsim.study.folder import folder_path

        is_written_out = any(change.key and defines(change, "family") for change in request.merged.changes)
        name = Path((request.name or "family") if is_written_out else request.choices["family"]).name
        folder = folder_path(config.out or "results/preview")
        names = [f"{name}.png", f"{name}.pdf"]
        refuse_obstacles(folder, names)
        with at_key("family"):
            tables, picture = _tables(family), family_picture(family)

    print(f"{name}: {len(family)} task(s) in {family.dim} dimension(s)")
    if used := sorted(spec.variables_used()):
        print("Shown at", ", ".join(f"{name} = {variables[name]:g}" for name in used))
    if spec.redraw:
        print("This is one draw of the tasks; each replicate has its own")
    print(f"\n{tables}")
    with OutputFolder(folder, names) as output, output.replacing() as scratch:
        save(picture, scratch / name)
    print(f"\nThe tasks are drawn in {folder / name}.png and .pdf")
    return 0


def _variables(spec: FamilySpec, config: StudyConfig, finder: Finder) -> Names:
    """The study's variables at its smallest size."""
    from mtlsim.config.allotment import task_sizes

    n = float(config.sweep.n[0])
    variables = {**config.vars, "n": n, "N": n}
    if config.sizes is not None:
        with at_key("family"):
            tasks = spec.build(variables, find=finder)
        sizes = task_sizes(config.sizes, {**config.vars, "n": n, "T": len(tasks), "d": tasks[0].dim})
        variables["N"] = float(sizes.sum())
    return variables


def _checked_family(spec: FamilySpec, config: StudyConfig, variables: Names, finder: Finder) -> Family:
    from mtlsim.families import Family

    spec.check(variables, finder)
    dim = spec.build(variables, find=finder)[0].dim
    resolution = config.integration.resolution * (FINER_IN_ONE_DIMENSION if dim == 1 else 1)
    family = Family(spec, resolution, variables, find=finder)
    family.check_integrable()
    return family


def _tables(family: Family) -> str:
    """Each task's Bayes risk, and how far it is from the first few tasks."""
    import pandas as pd

    from mtlsim.plotting.style import MAX_POINTS
    from mtlsim.study.pictures import spread
    from mtlsim.study.preflight.resources import require_memory_for_rules
    from mtlsim.theory.risks import bayes_disagreement

    rows, columns = spread(len(family), MAX_ROWS), list(range(min(len(family), MAX_POINTS)))
    if not family.linear or family.exact_bayes_risks is None:
        require_memory_for_rules(family)
    apart: ArrayLike
    if family.linear:
        heading = "Angles between the weight vectors, in degrees"
        apart, digits = family.linear.angles(rows, columns), 1
    elif family.outcome.has_classes:
        heading = "Disagreement: how often the column's Bayes rule differs from the row's, on the row's points"
        apart, digits = bayes_disagreement(family, len(columns))[rows], 3
    else:
        heading = "Mean squared difference between the column's mean and the row's, on the row's points"
        apart, digits = [[_squared_difference(family, t, s) for s in columns] for t in rows], 4
    risks = pd.DataFrame({"Bayes risk": family.bayes_risks, "integration error": family.bayes_errors})
    formats = {"Bayes risk": "{:.6f}".format, "integration error": "{:.0e}".format}
    shown_risks = risks.iloc[rows].rename_axis(columns="task").to_string(formatters=formats)
    shown_apart = pd.DataFrame(apart, rows).rename_axis(columns="task").to_string(float_format=f"%.{digits}f")
    return f"{shown_risks}\n\n{heading}\n{shown_apart}"


def _squared_difference(family: Family, t: int, other: int) -> float:
    import numpy as np

    from mtlsim.families.integration import value

    rule = family.rules[t]
    difference = family.tasks[other].regression_function(rule.points, checked=False) - rule.eta
    return float(value(np.bincount(rule.part, rule.weights * difference**2)))
