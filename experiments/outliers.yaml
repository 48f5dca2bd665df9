# Equal half-spaces, of which a growing part point in random directions. Every learner is cross-validated.
defaults: [{family: linear_outliers}, {frequencies: uniform}]
family: {dim: 10, weights: {count: 10}}
sizes: n
learners: [single, pooled, multitask, robust]
kernel: {name: linear}
tol: 1.0e-3
decomposition: false
population: false
interaction: false
tuning: {folds: 3, scales: [1, 10], shares: [0.1, 0.5, 0.9]}
sweep:
  n: [60]
  replicates: 12
  axes: {family.weights.outliers: [0, 0.1, 0.2, 0.4, 0.8]}
figures:
  outliers: {y: excess_risk, x: outliers, xlabel: share of outlying tasks, xscale: linear, size: one_column}
