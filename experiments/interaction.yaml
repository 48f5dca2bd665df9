# How far multi-task fits stay from single-task ones, and Eq. (5) against Eq. (7) as printed.
family: logistic
learners: [multitask, multitask_eq7]
decomposition: false
population: false
sweep: {n: [32, 128, 512, 2048, 8192, 32768, 131072], replicates: 30, outlook: null}
analysis: {baseline: multitask}
figures:
  interaction: {y: [abs_risk_difference, l2_distance, rkhs_distance], size: two_columns}
