# Half-spaces whose normals lie in one plane, as the number of tasks grows. Every learner is cross-validated.
defaults: [{family: linear_subspace}, {frequencies: uniform}]
family: {dim: 20}
sizes: n
learners: [single, multitask, subspace]
kernel: {name: linear}
tol: 1.0e-3
decomposition: false
population: false
interaction: false
tuning: {folds: 3, scales: [1, 100], shares: [0.1, 0.5, 0.9]}
sweep:
  n: [24]
  replicates: 20
  axes: {family.weights.count: [2, 4, 8, 16, 32]}
figures:
  tasks: {y: excess_risk, x: count, size: one_column}
