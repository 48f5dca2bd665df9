# After sharing, are a task's intervals honest? Ten regressions of n points each, whose slopes move apart.
vars: {spread: 0}
family: {kind: function, generate: intervals.generate, params: {tasks: 10}}
learners: [alone, together, plug_in, integrated]
learner:
  alone: {estimator: intervals.single, label: Single-task}
  together: {estimator: intervals.pooled, label: Pooled}
  plug_in: {estimator: intervals.hierarchical, label: "Hierarchical, spread by REML", params: {plug_in: true}}
  integrated: {estimator: intervals.hierarchical, label: "Hierarchical, spread integrated out", params: {plug_in: false}}
analysis: {quantity: slopes_squared_error, baseline: alone}
sweep:
  n: [10, 100, 1000]
  replicates: 400
  axes: {vars.spread: [0, 0.03, 0.1, 0.3, 1]}
tables:
  farthest: {rows: [n, learner], columns: spread, values: farthest_covered}
figures:
  coverage:
    y: [slopes_covered, farthest_covered]
    x: spread
    panels: n
    labels: {slopes_covered: "coverage, all tasks", farthest_covered: "coverage, farthest task"}
    size: two_columns
