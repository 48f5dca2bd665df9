# Study 2: D and F up to N = 10^10, under a margin, Massart noise and smooth noise.
defaults:
  - override sweep: population
sweep:
  replicates: 200
  axes: {family: [margin, massart, logistic]}
