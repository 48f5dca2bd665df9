"""
Chen and Gao's error terms
==========================

Their Lemma 2 splits the multi-task SVM's excess hinge risk into a sample error, a regularization error and a
frequency error, and Lemmas 3 to 5 give each a rate. Every study with that learner measures and judges them.
"""

from mtlsim import run_study

study = run_study(
    family="logistic",
    learners=["multitask"],
    sweep={"n": [64, 128, 256, 512, 1024, 2048], "replicates": 20, "outlook": None},
    interaction=False,
    out="results/decomposition",
    report=False,
    progress=False,
)
figure = study.figure("decomposition")
figure.savefig("results/decomposition.pdf")

# %%
# A claim is ``slower`` when the whole interval of the measured slope lies above the claimed slope, by more than 0.1.

study.claims[["claim", "claimed_slope", "slope", "low", "high", "verdict"]].round(2)
