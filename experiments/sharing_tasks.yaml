# Study 3: the same range of thresholds, and the same N, divided among more tasks.
family: logistic
frequencies: uniform
learners: [multitask, single, pooled]
decomposition: false
interaction: false
sweep:
  n: [64, 256, 1024, 4096]
  replicates: 50
  axes: {family.tasks.count: [2, 4, 8, 16, 32]}
