"""
Chen and Gao's error terms
==========================

Chen and Gao split the multi-task SVM's excess hinge loss into three terms. The *sample error* :math:`S` comes from
having only a sample, the *regularization error* :math:`D` from the penalty, and the *frequency error* :math:`F` from
the tasks' shares of the sample differing from their probabilities. Every study with that learner measures all three.
"""

import textwrap

from mtlsim import run_study

study = run_study(
    family="logistic",
    learners=["multitask"],
    sweep={"n": [32, 64, 128, 256, 512, 1024, 2048, 4096], "replicates": 30, "outlook": None},
    interaction=False,
    out="results/decomposition",
    report=False,
    progress=False,
)
figure = study.figure("theorem4_terms")
figure.savefig("results/decomposition.pdf")

# %%
# Their Lemmas 3 to 5 give each term a rate, and each gets a verdict with a reason. Lemma 5 is ``slower``: it claims a
# slope of −1.5 for the frequency error, which falls much more slowly. A verdict of ``inconclusive`` means that this
# short study cannot tell, and its reason says what would.

for claim in study.claims.query("claim in ['lemma3', 'lemma4', 'lemma5']").itertuples():
    print(textwrap.fill(f"{claim.source} is {claim.verdict}: its term {claim.reason}.", 90), end="\n\n")
