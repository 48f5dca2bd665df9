# Study 3: five similar tasks, and a sixth that turns away from them.
family: outlier
frequencies: uniform
learners: [multitask, single, pooled]
decomposition: false
interaction: false
integration: {resolution: 0.5}
sweep:
  n: [48, 192, 768, 3072]
  replicates: 40
  axes: {family.tasks.outliers.0.angle: [0, 90, 180]}
