# Study 3: eight tasks with Zipf frequencies. The last has 1% of the data under exponent 2.
family: logistic
family.tasks.count: 8
frequencies: zipf
learners: [multitask, single]
decomposition: false
interaction: false
sweep:
  n: [64, 512, 4096]
  replicates: 100
  axes: {frequencies.exponent: [0, 2]}
