# Study 1: Theorem 4 and the decomposition in one dimension, up to N = 10^6.
family: logistic
learners: [multitask, single, pooled, curriculum]
sweep: {n: [32, 100, 316, 1000, 3162, 1e4, 31623, 1e5, 316228, 1e6], replicates: 30}
