# The greedy order among all 120 orders of five tasks, in 30 dimensions.
sizes: n
kernel: {name: linear}
learners: [curriculum]
learner:
  curriculum: {all_orders: true, params: {C: "0.1 * n", c_power: 0}}
tol: 1.0e-3
sweep:
  n: [10, 100]
  replicates: 12
  axes: {family: [turning, two_groups, one_apart]}
figures:
  orders: {size: two_columns}
