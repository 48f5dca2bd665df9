"""
Should these tasks share?
=========================

``compare_table`` takes rows with a task and a label, and compares one model for each task, one for all, and one that
shares, on held-out rows. This table is simulated: one of its tasks has the opposite labels to the others.
"""

from mtlsim import compare_table, sample_table

table = sample_table(400, family="outlier", frequencies="uniform")
table.head()

# %%

comparison = compare_table(table, "task", "label", splits=6, out="results/own_table", report=False, progress=False)
print(*comparison.advice.sentences, sep="\n")

figure = comparison.study.figure("risk")
figure.savefig("results/own_table.pdf")

# %%
# The learner with the best mean is then fitted on all rows, with its preprocessing.

comparison.pipeline.predict(table.head())
