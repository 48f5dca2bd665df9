# Study 3: where sharing helps, as the tasks' thresholds move apart.
family: logistic
learners: [multitask, single, pooled]
decomposition: false
interaction: false
sweep:
  n: [16, 64, 256, 1024, 4096, 16384]
  replicates: 100
  axes: {family.tasks.last.shift: [0, 0.1, 0.2, 0.3, 0.5, 0.8]}
