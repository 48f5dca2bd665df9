# Study 3: the same with every learner cross-validated alike, in case a fixed lambda flatters one.
defaults: [sharing_relatedness]
tuning: {folds: 3}
sweep:
  n: [16, 64, 256, 1024, 4096]
  replicates: 60
  axes: {family.tasks.last.shift: [0, 0.3, 0.8]}
