# The curriculum in the setting that it was made for: linear predictors in 30 dimensions, and n points for each of five
# tasks. Every learner is cross-validated over the same costs for each error.
vars: {cost: 0.1}  # as SVC's C
sizes: n
kernel: {name: linear}
learners: [curriculum, curriculum_chains, curriculum_random, multitask, single]
learner:
  curriculum: &pentina {params: {C: "2 * cost * n", c_power: 0}}
  curriculum_chains: *pentina
  curriculum_random: *pentina
lambda1: "T / cost"
lambda2: "1 / cost"
tol: 1.0e-3
tuning: {folds: 3, scales: [0.1, 1, 10], shares: [0.1, 0.5, 0.9]}
decomposition: false
population: false
interaction: false
sweep:
  n: [10, 30, 100]
  replicates: 24
  axes: {family: [turning, two_groups, one_apart]}
figures:
  ratios:
    show: ratio
    panels: family
    xlabel: points for each task
    labels: {turning: a chain, two_groups: two groups, one_apart: one outlier}
    size: two_columns
