# Eight tasks with Zipf frequencies. The last has 1% of the data.
family: logistic
family.tasks.count: 8
frequencies: zipf
frequencies.exponent: 2
learners: [multitask, single]
decomposition: false
population: false
interaction: false
sweep: {n: [64, 512, 4096], replicates: 100, outlook: null}
figures:
  task_differences: {size: one_column}
