# Figures for every study, in the form that a study's own `figures` take. One that has nothing to show is left out.
# Without `y`, a figure shows the quantity on which learners are compared.
excess_risk:
  y: excess_risk
  levels: {floor of pooling: pooling_floor}
differences: {show: difference}
ratios: {show: ratio}
task_differences: {show: difference, x: task, lines: learner}
