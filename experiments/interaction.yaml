# Study 4: how far multi-task fits stay from single-task ones, and Eq. (5) against Eq. (7) as printed.
family: logistic
learners: [multitask, multitask_eq7, single]
decomposition: false
analysis: {baseline: multitask}
sweep: {n: [32, 128, 512, 2048, 8192, 32768, 131072], replicates: 50}
