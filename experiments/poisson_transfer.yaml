# Tian and Feng's transfer for Poisson regression: a sparse target and five sources, of which some are useful.
vars: {useful: 0}
family: {kind: function, generate: poisson_transfer.generate, params: {p: 500, s: 5, h: 5, sources: 5}}
target: [0]
learners: [lasso, everything, detected, oracle]
learner:
  lasso: {estimator: poisson_transfer.lasso, label: Lasso on the target}
  everything: {estimator: poisson_transfer.transfer, label: All sources}
  detected: {estimator: poisson_transfer.detected, label: Detected sources}
  oracle: {estimator: poisson_transfer.oracle, label: Useful sources}
analysis: {quantity: target_parameter_error, baseline: lasso}
sweep:
  replicates: 16
  axes: {vars.useful: [0, 2, 5]}
tables:
  error: {rows: learner, columns: useful, values: target_parameter_error}
figures:
  error: {show: box, y: target_parameter_error, x: useful, labels: {vars.useful: useful sources among 5}}
