# Theorem 4 and the decomposition in one dimension: the default study, for the multi-task SVM alone.
family: logistic
learners: [multitask]
interaction: false
sweep: {replicates: 100, outlook: null}
figures:
  theorem4_terms: {}
