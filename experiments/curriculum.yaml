# Study 5: sequential against joint and independent learning, with linear predictors and Pentina's scaling of C.
frequencies: uniform
kernel: {name: linear}
learners: [multitask, single, curriculum, curriculum_chains, curriculum_random]
learner:
  curriculum: &pentina {params: {C: 10, c_power: 0}}
  curriculum_chains: *pentina
  curriculum_random: *pentina
tuning: {folds: 3, scales: [0.1, 1, 10]}
decomposition: false
interaction: false
integration: {resolution: 0.5}
sweep:
  n: [30, 60, 120, 480, 1920]
  replicates: 30
  axes: {family: [chain, clusters, outlier]}
