"""What is measured on a fit: the columns of runs.csv, tasks.csv and orders.csv."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from mtlsim.arrays import Array
from mtlsim.families import Family
from mtlsim.families.integration import error, value
from mtlsim.learners.adaptive import Step
from mtlsim.solvers import Expansion
from mtlsim.study.fitting import Fit
from mtlsim.study.sampling import Sample
from mtlsim.theory.decomposition import FitTerms, theorem3_holds
from mtlsim.theory.population import Population
from mtlsim.theory.risks import differences, excess_risks, gibbs_risk


@dataclass
class Row:
    """One learner's result in one cell. `tasks` and `orders` are tables, as columns."""

    learner: str
    run: dict[str, Any] = field(default_factory=lambda: {"status": "ok"})
    tasks: dict[str, list[Any]] = field(default_factory=dict)
    orders: dict[str, list[Any]] = field(default_factory=dict)
    picture: bytes | None = None
    seconds: float = 0.0

    def require(self, converged: bool, message: str) -> None:
        if not converged:
            self.run |= {"status": "unconverged", "message": message}

    def describe_tasks(self, family: Family, p: Array, counts: Array) -> None:
        self.run["bayes_risk"] = float(p @ family.bayes_risks)
        self.tasks |= {"p": p.tolist(), "m": counts.tolist(), "bayes_risk": family.bayes_risks.tolist()}


class Measures:
    """Fills a row from a fit. Each method adds one group of columns."""

    def __init__(self, row: Row, fit: Fit, family: Family, sample: Sample) -> None:
        self.row, self.fit, self.family, self.sample = row, fit, family, sample
        self.values = [fit.values(rule.points, t) for t, rule in enumerate(family.rules)]

    @cached_property
    def _excess(self) -> Array:
        """Excess risk and excess hinge risk, by task and by part."""
        rules = enumerate(self.family.rules)
        return np.stack([excess_risks(rule, self.values[t], self.fit.smooth(t)) for t, rule in rules], axis=1)

    def risks(self) -> None:
        row, p = self.row, self.sample.p
        for name, parts in zip(("excess_risk", "excess_hinge"), self._excess, strict=True):
            row.run |= {name: float(value(p @ parts)), f"{name}_integration_error": float(error(p @ parts))}
            row.tasks[name] = value(parts).tolist()
        row.tasks["excess_risk_integration_error"] = error(self._excess[0]).tolist()
        row.run["worst_task_excess_risk"] = float(value(self._excess[0])[p > 0].max())
        row.run["violations"] = "" if theorem3_holds(*value(self._excess)) else "theorem3"
        if self.fit.built_in:
            row.run |= {"gap": self.fit.model.gap_, "objective": self.fit.model.objective_}
        row.require(self.fit.converged, "the fit stopped short of its tolerance")

    def lemmas(self, population: Population | None) -> None:
        sample, run = self.sample, self.row.run
        terms = FitTerms(self.fit.model, sample.X, sample.y, sample.task, len(sample.p))
        if population is not None:
            run |= terms.decompose(population, sample.p @ self._excess[1], 2 * sample.p @ self.family.bayes_parts)
        run["violations"] = " ".join([*run["violations"].split(), *terms.violations(run.get("optimization_gain"))])

    def interaction(self, single: Fit) -> None:
        """Distances to the single-task fit with the same kernel and λ, weighted by p."""
        p, rules = self.sample.p, list(enumerate(self.family.rules))
        alone = [single.values(rule.points, t) for t, rule in rules]
        disagreement, l2, clipped = value(np.stack([differences(r, self.values[t], alone[t]) for t, r in rules], 1))
        risk_alone = value(np.array([excess_risks(rule, alone[t])[0] for t, rule in rules]))
        gap = Expansion.total([self.fit.functions, single.functions.mix(-np.eye(len(p)))])
        self.row.tasks["disagreement"] = disagreement.tolist()
        self.row.run |= {
            "risk_difference": float(p @ (value(self._excess[0]) - risk_alone)),
            "disagreement": float(p @ disagreement),
            "l2_distance": float(np.sqrt(p @ l2)),
            "clipped_l2_distance": float(np.sqrt(p @ clipped)),
            "rkhs_distance": float(np.sqrt(np.maximum(p @ gap.gram().diagonal(), 0))),
        }
        self.row.require(single.converged, "the single-task fit for the interaction stopped short of its tolerance")

    def curriculum(self, delta: float, grid_size: int) -> None:
        """Pentina's Theorem 1, which weights tasks equally and is undefined if one has no data."""
        model, rules, run = self.fit.model, self.family.rules, self.row.run
        gibbs = [value(gibbs_risk(r, f, self.fit.functions.kernel)) for r, f in zip(rules, self.values, strict=True)]
        run |= {
            "order": " | ".join(" > ".join(map(str, chain)) for chain in model.chains_),
            "chains": len(model.chains_),
            "mean_error": float(np.mean(value(self._excess[0]) + self.family.bayes_risks)),
            "gibbs_risk": float(np.mean(gibbs)),
        }
        if self.sample.counts.all():
            bound = model.bound(delta, grid_size)
            run |= {f"bound_{part}": getattr(bound, part) for part in ("error", "complexity", "confidence", "rhs")}
            run |= {"error_bound": 2 * bound.rhs, "bound_vacuous": int(bound.vacuous)}
            run["bound_exceeded"] = int(run["gibbs_risk"] > bound.rhs)

    def every_order(self, delta: float, grid_size: int) -> None:
        """The bound and the true mean error of each order, and where the learner's own order stands."""
        model, sample, family = self.fit.model, self.sample, self.family
        if not sample.counts.all():
            return

        @cache
        def true_error(step: Step) -> float:
            rule = family.rules[step.task]
            return float(value(excess_risks(rule, step.function(rule.points, 0))[0]) + family.bayes_risks[step.task])

        orders = list(model.every_order(sample.X, sample.y, sample.task))
        errors = np.array([np.mean([true_error(step) for step in steps]) for steps in orders])
        bounds = np.array([2 * model.bound(delta, grid_size, steps).rhs for steps in orders])
        chosen = [[step.task for step in steps] == model.order_ for steps in orders]
        self.row.orders = {
            "order": [" > ".join(str(step.task) for step in steps) for steps in orders],
            "error_bound": bounds.tolist(),
            "mean_error": errors.tolist(),
            "chosen": chosen,
        }
        own, varied = errors[chosen.index(True)], np.ptp(errors) > 0 and np.ptp(bounds) > 0
        self.row.run |= {
            "order_quantile": float(np.mean(errors < own) + np.mean(errors == own) / 2),
            "order_correlation": float(spearmanr(bounds, errors).statistic) if varied else np.nan,
            "best_order_error": float(errors.min()),
            "average_order_error": float(errors.mean()),
            "worst_order_error": float(errors.max()),
        }
        converged = all(step.gap <= model.tol for steps in orders for step in steps)
        self.row.require(converged, "a step of some order stopped short of its tolerance")
