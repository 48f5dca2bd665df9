# Theorem 4 and the decomposition in one dimension.
family: logistic
learners: [multitask, single, pooled, curriculum]
interaction: false
sweep: {n: [32, 100, 316, 1000, 3162, 1e4, 31623, 1e5], replicates: 40}
analysis: {window: [1000, 1e5]}
figures:
  decomposition: {size: two_columns}
