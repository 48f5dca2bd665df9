# One posterior for all tasks; each sees a different part of it.
kind: posterior
marginal: {kind: normal, mean: [centre], sd: 0.4}  # a number here may be a formula in the task's parameters
eta: "(1 + 0.8 * sin(3 * x1)) / 2"
tasks: {rule: spaced, count: 4, first: {centre: -0.6}, last: {centre: 0.6}}
