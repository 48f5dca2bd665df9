"""Computing what a store lacks of a plan. The store may be a folder's, or live in memory."""

import warnings
from collections.abc import Callable
from typing import TypeVar

from joblib.parallel import get_active_backend

from mtlsim.analysis.precision import next_request
from mtlsim.analysis.results import Results
from mtlsim.store.database import Store
from mtlsim.study.identity import conflict, record
from mtlsim.study.plan import Plan
from mtlsim.study.preflight.probe import confirm_quantities
from mtlsim.study.preflight.resources import Budget, budget
from mtlsim.study.runner import open_run, run_pending
from mtlsim.validation import ConfigError

Read = TypeVar("Read", bound=Results)


def prepare(plan: Plan, store: Store) -> int:
    """Check that the plan can run in this store, and record it there. Returns the number of workers for `compute`."""
    with plan.request.with_error_source():
        workers = resources_for(plan).workers
        if cause := conflict(plan, store, store.folder or "the store"):
            raise ConfigError(cause, "out")
        confirm_quantities(plan, store.folder)
    record(plan, store)
    return workers


def resources_for(plan: Plan) -> Budget:
    """As many workers as are wanted and fit in memory. Raises ConfigError if not even one does."""
    _, configured_jobs = get_active_backend()
    if configured_jobs and plan.config.n_jobs == -1:  # `joblib.parallel_config` may set the default
        plan.config = plan.config.model_copy(update={"n_jobs": configured_jobs})
    resources = budget(plan.widest)
    if resources.workers < resources.wanted and not plan.config.backend.address:
        size = f"{resources.worker_bytes / 1e9:.1f} GB"
        note = f"using {resources.workers} of {resources.wanted} workers, since a cell may need {size}"
        warnings.warn(note, stacklevel=2)
    return resources


def compute(plan: Plan, store: Store, workers: int, progress: bool, read: Callable[[], Read]) -> Read:
    """Run a plan that the store has recorded, and whatever its results then ask for. `read` makes those results.

    Every run starts from the request as it was written, so one that is resumed takes the same steps.
    """
    with open_run(plan, workers) as run:
        while True:
            run_pending(plan, store, run, progress)
            results = read()
            if not (more := next_request(results, plan.config.sweep)):
                return results
            plan = plan.with_added(more)
            record(plan, store)
