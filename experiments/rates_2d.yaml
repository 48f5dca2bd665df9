# Theorem 4 and the decomposition in two dimensions, for a family of each kind.
learners: [multitask]
interaction: false
sweep:
  n: [64, 256, 1024, 4096, 16384]
  replicates: 60
  outlook: null
  axes: {family: [circles, mixture]}
figures:
  decomposition: {size: two_columns}
