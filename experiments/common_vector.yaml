# Evgeniou and Pontil's simulation in outline: linear tasks around a common vector. Every learner is cross-validated.
defaults: [{family: linear_centre}]
family: {dim: 16}
sizes: n
learners: [multitask, single, pooled]
kernel: {name: linear}
lambda1: "2 * T"  # with lambda2, the cost C = 1/2 at any T
lambda2: 2
tol: 1.0e-3
tuning: {folds: 3, scales: [3, 30], shares: [0.1, 0.5, 0.9]}
decomposition: false
population: false
interaction: false
sweep:
  n: [24]
  replicates: 16
  axes:
    family.params.distance: [0.25, 1, 4]
    family.label_noise: [0.05, 0.2]
    family.weights.count: [2, 8, 32]
figures:
  tasks: {y: excess_risk, x: count, panels: [label_noise, distance], size: two_columns}
