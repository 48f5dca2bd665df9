"""A family of tasks with a known distribution, as a study's source."""

import numpy as np

from mtlsim.arrays import Array
from mtlsim.config.allotment import target_tasks
from mtlsim.config.schema import MAX_POPULATION, MAX_SAMPLE
from mtlsim.families import Family
from mtlsim.families.frequencies import Linear
from mtlsim.outcomes import Outcome
from mtlsim.store.design import Code, Learner, Setting, Shape
from mtlsim.study import binning
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.study.sampling import Sample, draw_sample, draw_shares
from mtlsim.study.sources import Source
from mtlsim.usercode import unpack
from mtlsim.validation import ConfigError, at_key


class FamilySource(Source):
    """Simulated tasks, whose risks are integrals against the known distribution."""

    scoring = "integration"

    @property
    def drawable(self) -> bool:
        return not (self.setting.moving or self.spec.code_paths())

    def load(self, payloads: WorkerPayloads) -> tuple[Setting, dict[str, bytes]]:
        with at_key("family.class"):
            return self.setting, {path: payloads.code(path) for path in self.spec.code_paths()}

    def settled(self, n: int, code: Code) -> Setting:
        with at_key("family"):
            spec = self.spec.settled({**self.setting.variables, "n": n, "N": n}, lambda path: unpack(code[path]))
        return self.setting.model_copy(update={"family": spec})

    def checked_shape(self, n: int, code: Code, checked: set[str]) -> Shape:
        setting = self.setting
        family = self._checked_family({"n": n, "N": n}, code, checked)
        shape = setting.shape(n, len(family), family.dim)
        if setting.sizes is None:
            self._probabilities(shape)
        else:
            self._check_sizes(n, shape, self._checked_family({"n": n, "N": shape.N}, code, checked))
        if setting.target is not None:
            target_tasks(setting.target, setting.names(n, shape))
        return shape

    def outcome(self, n: int, code: Code) -> Outcome:
        return self.setting.build(n, 0, code).outcome

    def draw(self, n: int, replicate: int, code: Code, sampled: bool = True, bin_width: float | None = None) -> Sample:
        setting = self.setting
        family = setting.build(n, replicate, code)
        if not sampled:
            p, counts = draw_shares(setting, n, replicate, family)
            X, no_rows = np.empty((0, family.dim)), np.empty(0, int)
            return Sample(X, no_rows, no_rows, p, family.outcome, origin=family, undrawn=counts)
        if bin_width is None:
            return draw_sample(setting, n, replicate, family)
        return binning.draw_binned(setting, n, replicate, family, bin_width)

    def bin_width(self, n: int, replicate: int, code: Code, learner: Learner) -> float | None:
        if self.setting.sizes is None and n <= binning.MAX_UNBINNED:  # most cells, which need no closer look
            return None
        family = self.setting.build(n, replicate, code)
        shape = self.setting.shape(n, len(family), family.dim)
        return binning.bin_width(family, learner, self.setting.names(n, shape))

    def _checked_family(self, size: dict[str, int], code: Code, checked: set[str]) -> Family:
        variables = {**self.setting.variables, **size}
        key = self.spec.model_dump_json() + repr([variables.get(name) for name in sorted(self.spec.variables_used())])
        with at_key("family"):
            if key not in checked:
                self.spec.check(variables, lambda path: unpack(code[path]))
                self.setting.tasks_at(size, 0, code).check_integrable()
                checked.add(key)
            return self.setting.tasks_at(size, 0, code)

    def _probabilities(self, shape: Shape) -> Array:
        with at_key("frequencies"):
            return self.setting.frequencies.probabilities(shape.T, np.random.default_rng(0))

    def _check_sizes(self, n: int, shape: Shape, family: Family) -> None:
        if (len(family), family.dim) != (shape.T, shape.d):
            cause = "N follows from the number of tasks and the dimension, so give those in n, not N"
            raise ConfigError(cause, "sizes")
        limit = MAX_SAMPLE if self.setting.train else MAX_POPULATION
        if limit < shape.N:
            raise ConfigError(f"gives N = {shape.N:.3g} at n = {n:,}, past the limit of {limit:,}", "sizes")
        if isinstance(self.setting.frequencies, Linear):  # the default, which `sizes` replaces
            return
        if not np.allclose(self._probabilities(shape), self.setting.counts(n, shape.T, shape.d) / shape.N):
            cause = "has no effect, since `sizes` gives each task its share; remove one of them"
            raise ConfigError(cause, "frequencies")
