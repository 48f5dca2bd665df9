# Relatedness again, with both learners cross-validated over the cost, and the multi-task one over the share too.
defaults: [sharing_relatedness]
tuning: {folds: 3, scales: [0.1, 1, 10]}
sweep:
  n: [64, 512, 4096]
  replicates: 50
  axes: {family.tasks.last.shift: [0, 0.3, 0.8]}
