# Study 5: the greedy order among all 720 orders of six tasks.
defaults: [curriculum]
learners: [curriculum]
learner:
  curriculum: {all_orders: true}
tuning: {folds: null}
sweep: {n: [60, 480], replicates: 15}
