"""Running the cells that a store lacks."""

import sys
import warnings
from contextlib import closing

from joblib import Parallel, delayed
from tqdm import tqdm

from mtlsim.study.backends import Pool
from mtlsim.study.cell import run_cell
from mtlsim.study.plan import Plan
from mtlsim.study.store import Store

RESTARTS_WITHOUT_PROGRESS = 2


def run_pending(plan: Plan, store: Store, pool: Pool, progress: bool) -> int:
    """Compute and store what is missing, replacing workers that die. Returns the number of cells computed."""
    done = store.done(plan.config.measures)
    pending = sum(1 for _ in plan.pending(done))
    computed = fruitless = 0
    # A log file needs far fewer updates than a terminal.
    interval = 0.2 if sys.stderr.isatty() else 10
    total = plan.cells + plan.outlook_cells
    with tqdm(total=total, initial=total - pending, unit="cell", disable=not progress, mininterval=interval) as bar:
        while computed < pending:
            parallel = Parallel(pool.workers, batch_size=1, pre_dispatch=pool.ahead, return_as="generator_unordered")
            try:
                results = parallel(delayed(run_cell)(cell) for cell in plan.pending(done))
                # Closing the generator ends the workers at once; joblib's warning about that says nothing new.
                with warnings.catch_warnings(), closing(results):
                    warnings.filterwarnings("ignore", module="joblib")
                    for result in results:
                        store.add(result)
                        done[result.point, result.n, result.replicate].update(row.learner for row in result.rows)
                        computed, fruitless = computed + 1, 0
                        bar.update()
            except pool.lost_worker:
                fruitless += 1
                if fruitless > RESTARTS_WITHOUT_PROGRESS:
                    raise ChildProcessError(
                        "workers keep dying: they may lack memory (lower n_jobs), or a learner may crash Python"
                    ) from None
                bar.write("A worker died; starting again from the stored cells.", file=sys.stderr)
    return computed
