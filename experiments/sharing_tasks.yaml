# The same range of thresholds, and the same N, divided among more tasks.
family: logistic
frequencies: uniform
learners: [multitask, single, pooled]
decomposition: false
population: false
interaction: false
sweep:
  n: [64, 4096]
  replicates: 40
  axes: {family.tasks.count: [2, 4, 8, 16]}
figures:
  tasks: {y: excess_risk, x: count, panels: n, size: two_columns}
