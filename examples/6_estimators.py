"""
From single-task to pooled
==========================

The *share* :math:`s` moves :class:`~mtlsim.MultiTaskSVC` from one function for each task, at 0, to one for all, at 1.
Each line here is one task's fitted boundary.
"""

import matplotlib.pyplot as plt
import numpy as np

from mtlsim import MultiTaskSVC, MultiTaskSVCCV, lambdas_for, sample_table

table = sample_table(120, family="hyperplanes", frequencies="uniform")
X, y, task = table[["x1", "x2"]].to_numpy(), table["label"], table["task"]
x1, x2 = np.meshgrid(*np.linspace(X.min(axis=0), X.max(axis=0), 60).T)
grid = np.column_stack([x1.ravel(), x2.ravel()])

figure, panels = plt.subplots(1, 3, figsize=(8, 3), sharex=True, sharey=True, layout="constrained")
for panel, share in zip(panels, [0, 0.9, 1], strict=True):
    lambda1, lambda2 = lambdas_for(C=1, share=share, tasks=task.nunique())
    model = MultiTaskSVC(lambda1, lambda2, kernel="linear", constant=1).fit(X, y, task=task)
    panel.scatter(*X.T, c=y, cmap="gray", edgecolors="grey", s=14)
    for t in model.tasks_:
        panel.contour(x1, x2, model.decision_function(grid, task=t).reshape(x1.shape), [0], colors=f"C{t}")
    panel.set(title=f"s = {share}", xlabel="$x_1$")
panels[0].set_ylabel("$x_2$")
plt.show()

# %%
# :class:`~mtlsim.MultiTaskSVCCV` chooses the share by cross-validation. These are its accuracies, with a row for each
# cost :math:`C` and a column for each share. The four tasks are alike, so large shares do slightly better.

search = MultiTaskSVCCV(kernel="linear", task_column="task").fit(table.drop(columns="label"), y)
print(search.scores_.round(2))
