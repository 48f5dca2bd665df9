# D and F up to N = 10^10, under a margin, Massart noise and smooth noise.
defaults:
  - override sweep: population
learners: [multitask]
sweep:
  replicates: 200
  axes: {family: [margin, massart, logistic]}
figures:
  frequency_error: {y: abs_frequency_error, panels: family, size: two_columns}
