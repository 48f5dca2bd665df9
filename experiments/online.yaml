# The online learner against the batch solution of the same objective, over the first step's size.
defaults: [{family: linear_centre}, {frequencies: uniform}]
family: {dim: 10, weights: {count: 10}}
sizes: n
vars: {eta0: 1}
learners: [multitask, online, online_passes]
learner:
  online: {label: "Online, one pass", params: {eta0: "eta0"}}
  online_passes: {estimator: online, label: "Online, 20 passes", params: {eta0: "eta0", passes: 20}}
kernel: {name: linear}
lambda1: 100
decomposition: false
population: false
interaction: false
analysis: {baseline: multitask}
sweep:
  n: [20, 200]
  replicates: 12
  axes: {vars.eta0: [0.001, 0.01, 0.1, 1, 10, 100]}
figures:
  steps: {y: excess_risk, x: eta0, panels: n, xlabel: 'first step $\eta_0$', size: two_columns}
