# The worst harm that Eq. (5) does against single-task SVMs at N = 64, over the tasks' distance, frequencies and noise.
vars: {span: 0.3}  # of the four thresholds
family: logistic
family.tasks.first.shift: -span / 2
family.tasks.last.shift: span / 2
frequencies: zipf
learners: [multitask, single, curriculum]
sweep: {n: [64]}
search:
  over:
    vars.span: [0, 1.6]
    frequencies.exponent: [0, 3]
    family.params.steepness: {low: 1, high: 100, log: true}
  learner: multitask
  relative_to: single
  budget: 3000
