# Cai and Wei's posterior drift: a source of n points, whose signal is that of the target to the power `drift`.
vars: {drift: 1, m: 50}
family:
  kind: posterior
  marginal: {kind: uniform, low: [-1], high: [1]}
  eta: "(1 + sign(x1) * abs(x1)^power) / 2"
  tasks: [{power: drift}, {power: 1}]
sizes: [n, m]
target: [1]
learners: [weighted, target_only]
learner:
  weighted: {estimator: neighbours.WeightedNeighbours, label: Weighted $k$-NN, params: {drift: drift}}
  target_only: {estimator: neighbours.Neighbours, label: Target alone, params: {k: "floor(m^(2/3))"}}
sweep:
  n: [128, 512, 2048, 8192, 32768, 131072]
  replicates: 200
  axes: {vars.drift: [0.5, 1, 2]}
analysis: {window: [2048, 131072], baseline: target_only}
claims:
  transfer_rate:
    quantity: target_excess_risk
    rate: "(n^(3 / (2 * drift + 1)) + m)^(-2/3)"
    bound: exact
    learners: [weighted]
figures:
  rates: {y: target_excess_risk, panels: drift, labels: {vars.drift: $\gamma$}, size: two_columns}
