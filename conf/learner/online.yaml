# The multi-task SVM by one pass of averaged stochastic gradient steps.
estimator: online
label: Online
params: {passes: 1}
