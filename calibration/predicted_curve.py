"""How close the predicted curve is to the mean excess risk of real samples.

    python -m calibration.predicted_curve [--replicates 400]

Each entry is the predicted value over the sample mean, with the standard error of that ratio.
"""

import argparse

import numpy as np
from pydantic import TypeAdapter

from mtlsim import MultiTaskRidge
from mtlsim.arrays import Array
from mtlsim.families import Family, FamilySpec
from mtlsim.learners.base import KernelEstimator
from mtlsim.losses import SQUARED
from mtlsim.theory.ridge_curves import RidgeCurves
from mtlsim.theory.risks import expansion_risks

SIZES = (100, 300, 1000)
SINE = {
    "kind": "regression",
    "marginal": {"kind": "uniform", "low": -1, "high": 1},
    "mean": "sin(3 * (x1 - shift))",
    "noise": 0.5,
    "tasks": [{"shift": shift} for shift in (0, 0.1, 0.2, 0.3)],
}
NORMAL_X = SINE | {"marginal": {"kind": "normal"}}
LINEAR = {
    "kind": "linear",
    "link": "identity",
    "dim": 20,
    "cov": "0.5^abs(i - j)",
    "weights": {"rule": "centre", "count": 4, "spread": 0.1},
}
UNEQUAL, EQUAL = np.array([0.4, 0.3, 0.2, 0.1]), np.full(4, 0.25)
CASES = {
    "sine, multi-task": (SINE, UNEQUAL, MultiTaskRidge()),
    "sine, own intercepts": (SINE, UNEQUAL, MultiTaskRidge(task_kernel="constant")),
    "sine, λ = 0.01": (SINE, UNEQUAL, MultiTaskRidge(0.01, 0.01)),
    "sine, normal x": (NORMAL_X, UNEQUAL, MultiTaskRidge()),
    "linear, equal shares": (LINEAR, EQUAL, MultiTaskRidge(kernel="linear")),
    "linear, unequal shares": (LINEAR, UNEQUAL, MultiTaskRidge(kernel="linear")),
    "linear, unequal shares, λ1 = 100": (LINEAR, UNEQUAL, MultiTaskRidge(100, kernel="linear")),
}


def sampled_risk(family: Family, p: Array, n: int, learner: KernelEstimator, rng: np.random.Generator) -> float:
    counts = rng.multinomial(n, p)
    X, y = zip(*(task.sample(count, rng) for task, count in zip(family.tasks, counts, strict=True)), strict=True)
    learner.fit(np.vstack(X), np.concatenate(y), np.repeat(np.arange(len(p)), counts))
    return float(p @ expansion_risks(family, learner.functions_for(len(p)), SQUARED).risk.value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replicates", type=int, default=400)
    replicates = parser.parse_args().replicates
    print(f"{'N':34}" + "".join(f"{n:>15,}" for n in SIZES))
    for name, (spec, p, learner) in CASES.items():
        family, rng = Family(TypeAdapter(FamilySpec).validate_python(spec), 0.25), np.random.default_rng(0)
        curves, entries = RidgeCurves(Family(TypeAdapter(FamilySpec).validate_python(spec)), p, learner), []
        for n in SIZES:
            risks = np.array([sampled_risk(family, p, n, learner, rng) for _ in range(replicates)])
            ratio = curves.predicted_risk(n).value / risks.mean()
            entries.append(f"{ratio:.2f} ± {ratio * risks.std() / risks.mean() / np.sqrt(replicates):.2f}")
        print(f"{name:34}" + "".join(f"{entry:>15}" for entry in entries), flush=True)


if __name__ == "__main__":
    main()
