"""A trial cell, for what only running users' code can show: its arguments, its results and its columns."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from mtlsim.store.database import FILE_NAME, open_store
from mtlsim.store.design import Code, Learner
from mtlsim.study.arguments import parameters_of
from mtlsim.study.learners.estimators import estimator_of, variables_in
from mtlsim.study.plan import Plan
from mtlsim.study.runner import Sandbox, new_run
from mtlsim.validation import ConfigError, suggest

REFUSAL = f"{ConfigError.__name__}: "  # how a row's message starts when code breaks its contract with the study


def confirm_quantities(plan: Plan, folder: Path | None) -> None:
    """Try the first cell, unless stored rows show that the learners work and that the named quantities exist."""
    _check_variables_are_read(plan)
    first, unconfirmed = plan.points[0], plan.questions.unconfirmed
    known = set(plan.questions.quantities)
    untried = {name for name, spec in first.learners.items() if _takes_data_by_name(spec, first.code)}
    if (unconfirmed or untried) and folder is not None and (folder / FILE_NAME).exists():
        with open_store(folder) as store:
            known = known.union(*store.measured().values())
            untried -= {name for _, name in store.with_results()}
    if not untried and unconfirmed.keys() <= known:
        return
    cell = replace(next(plan.pending({})), pictured=False)
    if unconfirmed.keys() <= known:
        cell = replace(
            cell, learners={name: each for name, each in cell.learners.items() if name in untried}, measures={}
        )
    with closing(Sandbox(new_run(plan))) as sandbox:
        rows = sandbox.run_cell(cell).rows
    for row in rows:
        if (message := row.run.get("message", "")).startswith(REFUSAL):
            raise ConfigError(message.removeprefix(REFUSAL), f"learner.{row.learner}")
    known |= {column for row in rows for given in row.measured.values() for column in given or ()}
    trouble = [row.run["message"] for row in rows if None in row.measured.values() or row.run["status"] == "failed"]
    for name, key in unconfirmed.items():
        if name not in known:
            hint = f"at the smallest n, {trouble[0]}" if trouble else suggest(name, known)
            raise ConfigError(f"no measure or method gives the quantity '{name}'; {hint}", key)


def _check_variables_are_read(plan: Plan) -> None:
    """A generator's argument may have a default, so a misspelt variable would give equal settings in silence."""
    first = plan.points[0].setting
    if not first.arguments or plan.config.measures:  # a measure can read any variable
        return
    pairs = [set(point.setting.variables.items()) for point in plan.points]
    varied = {name for name, _ in set.union(*pairs) - set.intersection(*pairs)}
    unread = varied - variables_in(plan.request.value("vars") or {}, varied)
    for point in plan.points:
        unread -= point.setting.variables_used()
        for params in (each for spec in point.learners.values() for each in (spec.params, *spec.candidates)):
            unread -= variables_in(params, unread)
    for name in sorted(unread):
        cause = f"varies, but neither the generator nor a learner takes it; {suggest(name, first.arguments)}"
        raise ConfigError(cause, f"vars.{name}")


def _takes_data_by_name(spec: Learner, code: Code) -> bool:
    """Whether it is a function, or a class whose `fit` needs more than X, y and the task that it will be given."""
    if spec.function:
        return True
    further = list(parameters_of(estimator_of(spec, code).fit).values())[3:]
    needed = {each.name for each in further if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD}
    return bool(needed - ({"task"} if spec.fit in ("with_task", "target_only") else set()))
