# The curriculum in the setting that it was made for: 30 dimensions, and n points for each of six tasks.
sizes: n
kernel: {name: linear}
learners: [curriculum, curriculum_chains, curriculum_random, multitask, single]
learner:
  curriculum: &pentina {params: {C: 10, c_power: 0}}
  curriculum_chains: *pentina
  curriculum_random: *pentina
tol: 1.0e-3
tuning: {folds: 3, scales: [1, 10, 100], shares: [0.1, 0.5, 0.9]}
decomposition: false
interaction: false
sweep:
  n: [10, 30, 100]
  replicates: 30
  axes: {family: [wide_chain, wide_clusters, wide_outlier]}
