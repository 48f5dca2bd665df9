"""The cells that continue the population and predicted curves beyond the last sampled N."""

from collections.abc import Iterator, Mapping

from mtlsim.config.schema import Sweep
from mtlsim.families.frequencies import Dirichlet
from mtlsim.store.rows import OUTLOOK
from mtlsim.study.cell import Cell
from mtlsim.study.learners.types import learner_type
from mtlsim.study.point import Point

MAX_POINTS = 6  # combinations of the axes' values
MIN_SIZES = 3  # with fewer, there is no curve to continue


def outlook_cells(points: list[Point], sweep: Sweep, done: Mapping[tuple[str, int, int], set[str]]) -> Iterator[Cell]:
    """A cell at each power of ten beyond the last sampled N, where all replicates share one population."""
    if not sweep.train or sweep.outlook is None or len(sweep.n) < MIN_SIZES:
        return
    sizes = [10**power for power in range(13) if sweep.n[-1] < 10**power <= sweep.outlook]
    for point in points[:MAX_POINTS]:
        setting = point.setting
        if point.source.scoring != "integration":
            continue
        one_population = not setting.family.redraw and not isinstance(setting.frequencies, Dirichlet)
        same_tasks = len({(shape.T, shape.d) for shape in point.shapes.values()}) == 1
        if not (one_population and same_tasks):
            continue
        able = {
            name: spec
            for name, spec in point.learners.items()
            if learner_type(spec).has_population and spec.population and spec.risks and not spec.candidates
        }
        for n in sizes:
            stored = done.get((point.key, n, OUTLOOK), ())
            if missing := {name: spec for name, spec in able.items() if name not in stored}:
                yield Cell(point.key, n, OUTLOOK, setting, missing, dict(point.code))
