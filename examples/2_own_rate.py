"""
Test a rate of your own
=======================

A claim names a quantity and a rate. Here are two claims about fitting a separate SVM to each task: that its excess
risk is at most of order :math:`n^{-1/2}`, and that it is at most of order :math:`n^{-2}`. ``until_settled`` adds
replicates for as long as a claim is open.
"""

import textwrap

from mtlsim import run_study

study = run_study(
    family="logistic",
    learners=["single"],
    sweep={"n": [64, 128, 256, 512, 1024, 2048, 4096], "replicates": 30, "until_settled": True, "outlook": None},
    claims={
        "modest": {"quantity": "excess_risk", "rate": "n^(-1/2)"},
        "bold": {"quantity": "excess_risk", "rate": "n^(-2)"},
    },
    out="results/own_rate",
    report=False,
    progress=False,
)
figure = study.figure("rates", y="excess_risk", population=False)
figure.savefig("results/own_rate.pdf")

# %%
# The excess risk falls about as :math:`1/n` here. That is faster than the modest claim needs, so this upper bound is
# ``compatible``. It is ``slower`` than the bold claim. Changing a claim and running again does not repeat any fit.

for claim in study.claims.query("claim in ['modest', 'bold']").itertuples():
    print(textwrap.fill(f"{claim.claim} is {claim.verdict}: the excess risk {claim.reason}.", 90), end="\n\n")
