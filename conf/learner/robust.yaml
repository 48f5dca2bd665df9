# One function for the tasks that agree, and their own for the others.
# mu follows the size of the noise in standardised data.
estimator: robust
label: Robust
params: {mu: "sqrt(N * d) / 2"}
