# Where sharing helps, as the tasks' thresholds move apart.
family: logistic
learners: [multitask, single]
decomposition: false
population: false
interaction: false
sweep:
  n: [16, 64, 256, 1024, 4096, 16384]
  replicates: 60
  outlook: null
  axes: {family.tasks.last.shift: [0, 0.1, 0.3, 0.8]}
figures:
  ratios: {show: ratio, lines: shift, size: one_column}
