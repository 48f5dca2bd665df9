# Li, Cai and Li's transfer lasso: a sparse target of 150 points, and 20 sources of 100, of which some are informative.
# Those differ from the target in the same 6 coordinates. The others have 32 nonzero weights, unrelated to the target's.
vars: {informative: 0}
family:
  kind: linear
  dim: 500
  link: identity
  noise: 1
  weights:
    rule: contrast
    count: 21
    target: "0.3 * (i <= 16)"
    scale: "t <= informative"
    changed: "where(t <= informative, 6, 32)"
    shared: "where(t <= informative, 6, 0)"
    by: -0.3
sizes: "where(t == 0, 150, n)"
target: [0]
learners: [lasso, naive, adaptive, oracle]
learner:
  lasso: {estimator: translasso.TwoStepLasso, label: Lasso on the target, params: {sources: 0}}
  naive: {estimator: translasso.TwoStepLasso, label: All sources, params: {sources: 20}}
  adaptive: {estimator: translasso.TransLasso, label: Trans-Lasso}
  oracle: {estimator: translasso.TwoStepLasso, label: Informative sources (oracle), params: {sources: informative}}
analysis: {baseline: lasso}
sweep:
  n: [100]
  replicates: 12
  axes: {vars.informative: [0, 4, 12, 20]}
figures:
  informative:
    y: target_excess_risk
    x: informative
    yscale: linear
    ylabel: "target's squared error $\\|\\hat w - w\\|_2^2$"
    labels: {vars.informative: informative sources among 20}
