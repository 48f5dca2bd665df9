# The tasks on which the multi-task SVM's population curve falls most slowly, from N = 10^4 to 10^10.
defaults:
  - override sweep: population
vars: {span: 0.3}  # of the four thresholds
family: logistic
family.tasks.first.shift: -span / 2
family.tasks.last.shift: span / 2
learners: [multitask]
decomposition: false
sweep: {n: [1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10]}
claims:
  falls: {quantity: population_excess_risk, window: [1e4, 1e10]}
search:
  over:
    vars.span: [0.05, 1.2]
    family.params.steepness: {low: 1, high: 30, log: true}
    family.label_noise: [0, 0.4]
  claim: falls
  budget: 560
