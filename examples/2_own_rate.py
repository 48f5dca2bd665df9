"""
Test a rate of your own
=======================

A claim names a quantity and a formula. Here are two conjectures about one SVM for each task, under smooth label
noise: that its excess risk falls as 1/√n, and that it falls as 1/n².
"""

from mtlsim import run_study

study = run_study(
    family="logistic",
    learners=["single"],
    sweep={"n": [64, 128, 256, 512, 1024, 2048, 4096], "replicates": 30, "outlook": None},
    claims={
        "modest": {"quantity": "excess_risk", "rate": "n^(-1/2)"},
        "bold": {"quantity": "excess_risk", "rate": "n^(-2)"},
    },
    out="results/own_rate",
    report=False,
    progress=False,
)
figure = study.figure("excess_risk", population=False)
figure.savefig("results/own_rate.pdf")

# %%
# Each verdict has a reason. Claims are no part of what is computed, so running this again with another rate fits
# nothing.

for claim in study.claims.query("claim in ['modest', 'bold']").itertuples():
    print(f"{claim.claim}: {claim.verdict}. The excess risk {claim.reason}.")
