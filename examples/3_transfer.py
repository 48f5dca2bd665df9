"""
When a source task hurts
========================

We care about one *target* task, which has 30 points. A *source* task has :math:`n` points, and its boundary lies
``drift`` away from the target's. Should one SVM be fitted to both, or should the target's points be used alone?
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
    sweep={"n": [8, 32, 128, 512], "replicates": 60, "outlook": None, "axes": {"vars.drift": [0, 0.5]}},
    out="results/transfer",
    report=False,
    progress=False,
)
figure = study.figure("transfer", y="target_excess_risk", panels="drift", xlabel="Points of the source task")
figure.savefig("results/transfer.pdf")

# %%
# ``difference`` is the pooled SVM's excess risk on the target minus the single-task one's, on the same samples, and
# ``low`` and ``high`` are its 95% interval. With no drift, a large source ``helps``. With a drift of 0.5 it pulls the
# boundary away from the target's, and ``hurts`` more as it grows. Where the interval covers 0, the effect is
# ``unclear``. The dotted line is what the pooled SVM would reach without sampling noise. The single-task line is not
# quite flat, because that learner weights each task's penalty by the task's fraction of the sample.

columns = ["vars.drift", "n", "learner", "difference", "low", "high", "effect"]
print(study.differences[columns].round(3).to_string(index=False))
