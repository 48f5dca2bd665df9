# Five similar tasks, and a sixth that is like them or reversed.
family: outlier
family.redraw: true
frequencies: uniform
learners: [multitask, single]
decomposition: false
interaction: false
integration: {resolution: 0.5}
sweep:
  n: [48, 384, 3072]
  replicates: 20
  axes: {family.tasks.outliers.0.angle: [0, 180]}
figures:
  task_differences: {size: two_columns}
