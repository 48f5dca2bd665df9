"""What the built-in learners inherit from the top level of a config: their kernels, penalties and solver."""

import inspect
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mtlsim.config.nested import TARGET, construct, find_targets
from mtlsim.config.schema import LearnerSection, StudyConfig
from mtlsim.config.variables import Names
from mtlsim.formula import evaluate
from mtlsim.learners.base import KernelEstimator
from mtlsim.study.arguments import parameters_of
from mtlsim.study.learners.estimators import resolve
from mtlsim.study.learners.grids import PENALTIES, Params
from mtlsim.study.learners.types import LearnerType
from mtlsim.validation import ConfigError, at_key

# Where the built-in estimators' parameters stand at the top level of a config, if not under their own names.
TOP_LEVEL_KEYS = {"kernel": "kernel.name", "gamma": "kernel.gamma", "constant": "kernel.constant"}


def top_level_values(config: StudyConfig, names: Names, folders: Sequence[Path]) -> Params:
    """The values that built-in learners may inherit, by the names of the estimators' parameters."""
    kernel, own = config.kernel, config.task_kernel
    values = {key: getattr(config, key) for key in ("solver", "tol", *PENALTIES, "coupling", "graph")}
    with at_key("kernel"):
        values |= {"kernel": _kernel(kernel.name, names, folders), "gamma": kernel.gamma, "constant": kernel.constant}
    if own is not None:
        with at_key("task_kernel"):
            values["task_kernel"] = _kernel(own.name, names, folders)
        if own.gamma is not None or own.constant is not None:
            values["task_kernel"] = {
                TARGET: "mtlsim.kernels.make_kernel",
                "_args_": [values["task_kernel"]],
                "gamma": kernel.gamma if own.gamma is None else own.gamma,
                "constant": kernel.constant if own.constant is None else own.constant,
            }
    return values


def _kernel(kernel: Any, names: Names, folders: Sequence[Path]) -> Any:
    """A kernel's name as it is, or its `_target_` mapping once that is known to give a function."""
    if isinstance(kernel, str):
        return kernel
    found = find_targets(kernel, folders)
    target = found[kernel[TARGET]]
    accepted = parameters_of(target)
    if "gamma" not in accepted:  # it was merged in from the default kernel
        kernel = {key: value for key, value in kernel.items() if key != "gamma"}
    missing = [name for name, each in accepted.items() if each.default is each.empty and name not in kernel]
    if inspect.isfunction(target) and missing and "_args_" not in kernel:  # it is the kernel, and awaits the points
        kernel = {"_partial_": True} | kernel
    arguments = {key: value for key, value in resolve(kernel, names).items() if key not in (TARGET, "_convert_")}
    try:
        built = construct(target, arguments, found, seed=0)
    except Exception as error:
        raise ConfigError(str(error)) from None
    if not callable(built):
        raise ConfigError(f"{kernel[TARGET]} is no kernel: it must give a function (X, Z) → matrix", TARGET)
    return kernel


def inherited(name: str, kind: LearnerType, loss: str, top_level: Params) -> Params:
    """A built-in learner's parameters before its own are applied."""
    if "task_kernel" in top_level and "task_kernel" not in kind.inherits and not kind.pooled:
        warnings.warn(f"{name} ignores task_kernel", stacklevel=3)
    # One class may serve several learners and losses.
    choices = {"penalty": kind.name, "loss": loss}
    params = {key: value for key, value in choices.items() if key in parameters_of(kind.estimators[loss])}
    return params | {key: top_level[key] for key in kind.inherits if key in top_level}


def note_no_inheritance(name: str, model: KernelEstimator, section: LearnerSection, top_level: Params) -> None:
    """Say which top-level values a built-in class does not get, because it was named by its path."""
    unset = [key for key in top_level if key in vars(model) and key not in section.params | section.tune]
    if differing := [key for key in unset if getattr(model, key) != top_level[key]]:
        values = ", ".join(f"{key}={getattr(model, key)!r}" for key in differing)
        warnings.warn(
            f"{name} is named by its path, so it inherits no kernel or penalty from the top level, and has {values}; "
            f"set them in learner.{name}.params",
            stacklevel=3,
        )


def check_inherited_formulas(params: Params, names: Names) -> None:
    """At the top level, a penalty or γ is never a word, so a lone unknown name there is a mistyped variable."""
    for key in (*PENALTIES, "gamma"):
        if params.get(key, "scale") != "scale":
            with at_key(TOP_LEVEL_KEYS.get(key, key)):
                evaluate(params[key], names)
