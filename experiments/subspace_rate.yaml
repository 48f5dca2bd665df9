# Tripuraneni, Jin and Jordan: how fast the method of moments finds the subspace of many small tasks.
# Task 0 is the new task, which is then fitted within that subspace. It has 2,500 points if n = 5, and 25 if n = 25.
vars: {sources: 100}
family:
  kind: linear
  dim: 100
  link: identity
  noise: 1
  weights: {rule: subspace, count: sources + 1, rank: 5, coefficients: normal}
sizes: "where(t > 0, n, where(n == 5, 2500, 25))"
target: [0]
learners: [moments]
learner:
  moments: {estimator: moments.MethodOfMoments, label: Method of moments, params: {rank: 5}}
risks: false
analysis: {quantity: subspace_error}
sweep:
  n: [5, 25]
  replicates: 20
  axes: {vars.sources: [100, 200, 400, 800, 1600, 3200, 6400]}
claims:
  subspace_rate:
    quantity: subspace_error
    rate: "sources^(-1/2)"
    along: sources
    window: [1600, 6400]
    source: Tripuraneni, Jin and Jordan
figures:
  sources:
    y: [subspace_error, target_parameter_error]
    x: sources
    lines: n
    labels: {vars.sources: number of source tasks}
    size: two_columns
