# Duan and Wang's robust multi-task regression: tasks at a set distance from a common vector, with and without outliers.
vars: {distance: 0, outliers: 0}
family:
  kind: linear
  dim: 50
  link: identity
  noise: 1
  weights: {rule: centre, count: 30, centre: "2 * (i == 1)", distance: distance, outliers: outliers}
sizes: n
learners: [armul, single, pooled]
learner:
  armul: {estimator: armul.Armul, label: ARMUL}
  single: {estimator: sklearn.linear_model.Ridge, label: Single-task, fit: per_task, params: {alpha: 0, fit_intercept: false}}
  pooled: {estimator: sklearn.linear_model.Ridge, label: Pooled, fit: pooled, params: {alpha: 0, fit_intercept: false}}
measures: {worst_regular_error: armul.worst_regular_error}
analysis: {quantity: worst_regular_error}
sweep:
  n: [200]
  replicates: 10
  axes:
    vars.distance: [0, 0.1, 0.2, 0.4, 0.7, 1]
    vars.outliers: [0, 0.2]
figures:
  distance:
    y: worst_regular_error
    x: distance
    panels: outliers
    xscale: linear
    yscale: linear
    ylabel: largest error of a regular task
    labels: {vars.distance: 'distance $\delta$ from the common vector', vars.outliers: share of outliers}
    size: two_columns
