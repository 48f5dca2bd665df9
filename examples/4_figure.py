"""
A figure and a table for a paper
================================

The penalty :math:`λ_1` pulls the tasks together. This study varies it, and declares a one-column figure. With
``report=True``, the figure is also written into the study's folder, as a PDF, a PNG and a CSV file of its numbers.
"""

from mtlsim import run_study

study = run_study(
    family="logistic",
    learners=["multitask"],
    sweep={"n": [64, 256], "replicates": 20, "axes": {"lambda1": [0.1, 1, 10, 100, 1000]}},
    figures={"sharing": {"x": "lambda1", "y": "excess_risk", "lines": "n", "size": "one_column"}},
    tables={"sharing": {"rows": "lambda1", "columns": "n", "values": "excess_risk"}},
    decomposition=False,
    interaction=False,
    out="results/figure",
    report=False,
    progress=False,
)

# %%
# It comes back as a matplotlib figure, in the current style, for any further change.

figure = study.figure("sharing")
figure.axes[0].axvline(1, color="grey", linestyle=":")  # the default
figure.savefig("results/sharing.pdf")

# %%
# A declared table has the same means with their standard errors. The study's folder has it as LaTeX, in
# ``tables/sharing.tex``.

print(study.table("sharing").round(4).to_string(index=False))
