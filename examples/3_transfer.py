"""
When a source task hurts
========================

The target task has 30 points, and a source task has n. Their boundaries lie ``drift`` apart. A pooled SVM gains from
the source while the two agree, and follows it away from the target when they do not.
"""

from mtlsim import run_study

family = {
    "kind": "posterior",
    "marginal": {"kind": "uniform", "low": -1, "high": 1},
    "eta": "sigmoid(4 * (x1 - shift))",
    "tasks": [{"shift": "drift"}, {"shift": 0}],
}
study = run_study(
    family=family,
    vars={"drift": 0},
    sizes=["n", 30],
    target=[1],
    learners=["single", "pooled"],
    sweep={"n": [8, 32, 128, 512], "replicates": 20, "outlook": None, "axes": {"vars.drift": [0, 0.5]}},
    out="results/transfer",
    report=False,
    progress=False,
)
figure = study.figure("transfer", y="target_excess_risk", panels="drift", xlabel="Points of the source task")
figure.savefig("results/transfer.pdf")

# %%
# Both learners see the same samples, so their differences are paired.

study.differences[["vars.drift", "n", "learner", "difference", "low", "high", "effect"]].round(3)
