"""From the learners that a config names to their definitions, as a study stores them."""

import inspect
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mtlsim.config.schema import LearnerSection, StudyConfig
from mtlsim.config.variables import Names
from mtlsim.learners.base import KernelEstimator
from mtlsim.learners.path import SEARCH_TOL
from mtlsim.outcomes import Outcome
from mtlsim.store.design import Learner
from mtlsim.study.arguments import ORACLE_ARGUMENTS, name_of, parameters_of
from mtlsim.study.learners import checks, inheritance
from mtlsim.study.learners.estimators import default_mode, predicts_from_functions
from mtlsim.study.learners.grids import Params
from mtlsim.study.learners.types import LEARNER_TYPES, LearnerType, type_named
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.usercode import unpack
from mtlsim.validation import ConfigError, at_key, parse, suggest

DEFAULT_FOLDS = 5
DEFAULT_LEARNERS = ["multitask", "single", "pooled", "curriculum"]  # as in conf/config.yaml


@dataclass(frozen=True)
class _Draft:
    """A learner's section, with what its `estimator` stands for."""

    name: str
    section: LearnerSection
    kind: LearnerType
    estimator: Any  # a class or a function
    loss: str

    @property
    def is_function(self) -> bool:
        return not inspect.isclass(self.estimator)

    @property
    def fit(self) -> Any:
        """The function that gets the data."""
        return self.estimator if self.is_function else self.estimator.fit


@dataclass(frozen=True)
class Definer:
    """Defines the learners at one point of the axes. `names` has the variables at each n."""

    config: StudyConfig
    outcome: Outcome
    names: Sequence[Names]
    payloads: WorkerPayloads
    integrated: bool  # whether risks are measured against a known Bayes rule

    def learners(self) -> tuple[dict[str, Learner], dict[str, str]]:
        """Each learner's definition, once it is known to work at each n, and each learner's label."""
        drafts = self._taking_part()
        labels = {each.name: each.section.label or each.name for each in drafts}
        return {each.name: self._defined(each) for each in drafts}, labels

    def _taking_part(self) -> list[_Draft]:
        """Default learners must suit the outcome, and those of a population sweep must have a population problem."""
        config, outcome = self.config, self.outcome
        chosen = {name: parse(LearnerSection, config.learner[name], f"learner.{name}") for name in config.learners}
        if config.learners == DEFAULT_LEARNERS:
            chosen = {name: each for name, each in chosen.items() if checks.suits(type_named(each.estimator), outcome)}
        if not config.sweep.train:
            chosen = {name: each for name, each in chosen.items() if self._found(name, each)[0].has_population}
            if not chosen:
                able = checks.in_words(
                    each for each in LEARNER_TYPES.values() if each.has_population and checks.suits(each, outcome)
                )
                raise ConfigError(f"none of these has a population problem, so include one of {able}", "learners")
        return [self._draft(name, section) for name, section in chosen.items()]

    def _found(self, name: str, section: LearnerSection) -> tuple[LearnerType, Any]:
        """A learner's type, and its class or function unless it is built in."""
        path = section.estimator
        if path in LEARNER_TYPES:
            return LEARNER_TYPES[path], None
        with at_key(f"learner.{name}.estimator"):
            if "." not in path:
                raise ConfigError(
                    f"must be a path such as sklearn.svm.SVC, or a built-in; {suggest(path, LEARNER_TYPES)}"
                )
            found = unpack(self.payloads.code(path))
            if not (hasattr(found, "fit") and hasattr(found, "predict") if inspect.isclass(found) else callable(found)):
                raise ConfigError(f"{path} is not an estimator: it must be a function, or a class with fit and predict")
        keeps_abilities = (
            predicts_from_functions(found)
            and section.fit in (None, "with_task")
            and "task" in parameters_of(found.fit)
            and "class_weight" not in section.params | section.tune  # which changes the problem that theory describes
        )
        return type_named(path, found.learner if keeps_abilities else None), found

    def _draft(self, name: str, section: LearnerSection) -> _Draft:
        """A built-in learner follows the study's loss if it can, and otherwise keeps its own."""
        (kind, found), outcome = self._found(name, section), self.outcome
        loss = asked = outcome.checked_loss(self.config.loss)
        if not kind.built_in:
            return _Draft(name, section, kind, found, loss)
        if loss not in kind.estimators:
            loss = next(iter(kind.estimators))
            if not checks.suits(kind, outcome):
                cause = f"`{kind.name}` is a classifier with the {loss} loss, which does not suit {outcome.description}"
                raise ConfigError(f"{cause}; {checks.what_suits(outcome)}", f"learner.{name}")
            if asked != outcome.default_loss:
                warnings.warn(f"{name} does not follow loss={asked}: it minimises the {loss} loss", stacklevel=2)
        return _Draft(name, section, kind, kind.estimators[loss], loss)

    def _defined(self, draft: _Draft) -> Learner:
        section, kind, params = draft.section, draft.kind, self._params(draft)
        with at_key(f"learner.{draft.name}"):
            candidates, options, mode = self._candidates(draft, params), self._options(draft), self._mode(draft)
        model = self._checked_model(draft, params, candidates)
        return Learner(
            estimator=section.estimator,
            base=kind.name if kind.estimators and not kind.built_in else None,
            function=draft.is_function,
            oracle=bool(ORACLE_ARGUMENTS & (parameters_of(draft.fit).keys() - params.keys())),
            fit=mode,
            loss=draft.loss if kind.built_in else self._outside_loss(draft, model),
            params=params,
            candidates=candidates,
            folds=(self.config.tuning.folds or DEFAULT_FOLDS) if candidates else None,
            risks=self.config.risks,
            population=self.config.population,
            **options,
        )

    @cached_property
    def _top_level(self) -> Params:
        return inheritance.top_level_values(self.config, self.names[0], self.payloads.folders)

    @property
    def _tasks(self) -> int:
        return int(self.names[-1]["T"])

    def _params(self, draft: _Draft) -> Params:
        own = draft.section.params
        if not draft.kind.built_in:
            return own
        inherited = inheritance.inherited(draft.name, draft.kind, draft.loss, self._top_level)
        inheritance.check_inherited_formulas({key: inherited[key] for key in inherited.keys() - own}, self.names[0])
        return inherited | own

    def _candidates(self, draft: _Draft, params: Params) -> list[Params]:
        """The learner's own grid or, under `tuning`, the one that its kind declares."""
        tuning, tune, kind = self.config.tuning, draft.section.tune, draft.kind
        if not self.config.sweep.train or not (tuning.folds or tune):
            return []
        scales = len(tuning.scales)
        if tune:
            grid = [dict(zip(tune, values, strict=True)) for values in itertools.product(*tune.values())]
            if tuning.folds and len(grid) != scales:
                warnings.warn(
                    f"tuning is unequal: {draft.name} tries {len(grid)} candidates, not {scales}", stacklevel=2
                )
            return grid
        if kind.grid is None or not kind.built_in:
            raise ConfigError(f"tuning is on for every learner, so this one needs a grid of {scales} values", "tune")
        return kind.grid(draft.estimator().get_params() | params, tuning, self._tasks)

    def _options(self, draft: _Draft) -> Params:
        """The fields of a `Learner` that only some kinds set."""
        config, kind = self.config, draft.kind
        options = kind.options(config, draft.section) if kind.options else {}
        if draft.section.all_orders and not options.get("all_orders"):
            raise ConfigError("is for a learner that takes the tasks in an order", "all_orders")
        if (
            config.tuning.folds
            and config.tuning.shares is not None
            and "tol" in kind.inherits
            and config.tol < SEARCH_TOL
        ):
            options["search_tol"] = SEARCH_TOL
        return options

    def _mode(self, draft: _Draft) -> str:
        mode, takes_task = draft.section.fit, "task" in parameters_of(draft.fit)
        if draft.kind.built_in and mode not in (None, "with_task"):
            raise ConfigError("the built-in learners always take the task; use `single` or `pooled`", "fit")
        if mode == "with_task" and not (takes_task or draft.is_function):
            raise ConfigError(f"{name_of(draft.estimator)}.fit has no `task` argument; use per_task or pooled", "fit")
        if mode == "target_only" and self.config.target is None:
            raise ConfigError("target_only needs the study's `target`", "fit")
        if mode == "pooled" and draft.is_function:
            if takes_task:
                raise ConfigError(f"{name_of(draft.estimator)} takes `task`, so it is not pooled", "fit")
            return "with_task"
        return mode or default_mode(draft.estimator)

    def _checked_model(self, draft: _Draft, params: Params, candidates: list[Params]) -> Any:
        """An unfitted estimator, once every candidate has passed."""
        most_points = int(max(at["N"] for at in self.names)) if self.config.sweep.train else 0
        try:
            for candidate in [{}, *candidates]:
                model, values = checks.checked_model(
                    draft.estimator, params | candidate, self.names, self.payloads.folders
                )
                if draft.kind.built_in:
                    checks.check_built_in(draft.estimator, values, most_points, self.integrated)
                if draft.kind.check:
                    draft.kind.check(values, draft.section, self._tasks)
        except ConfigError as error:
            raise _at_its_source(error, draft.name, draft.section, params) from None
        return model

    def _outside_loss(self, draft: _Draft, model: Any) -> str:
        """The loss of a learner that is named by its path: the study's, unless it is one of mtlsim's classes."""
        with at_key(f"learner.{draft.name}.estimator"):
            checks.check_outcome(model, draft.loss, self.outcome)
        if not isinstance(model, KernelEstimator):
            return draft.loss
        inheritance.note_no_inheritance(draft.name, model, draft.section, self._top_level)
        return model.loss


def _at_its_source(error: ConfigError, name: str, section: LearnerSection, params: Params) -> ConfigError:
    """An error about a parameter, under the config key that set it: at the top level, or in the learner's section."""
    key = error.key.split(".")[0]
    if key in params and key not in section.params | section.tune:
        return ConfigError(error.cause, inheritance.TOP_LEVEL_KEYS.get(key, key))
    if key in LearnerSection.model_fields and key not in params:
        return error.under(f"learner.{name}")
    return error.under(f"learner.{name}.{'tune' if key in section.tune else 'params'}")
