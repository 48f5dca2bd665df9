# Cai and Wei's posterior drift: a source of n points, whose signal is that of the target to the power `drift`.
vars: {drift: 1, m: 50}
family:
  kind: posterior
  marginal: {kind: uniform, low: [-1], high: [1]}
  eta: "(1 + sign(x1) * abs(x1)^power) / 2"
  tasks: [{power: drift}, {power: 1}]
sizes: [n, m]
target: [1]
learners: [weighted]
learner:
  weighted: {estimator: neighbours.WeightedNeighbours, label: Weighted k-NN, params: {drift: drift}}
integration: {resolution: 4}
sweep:
  n: [1024, 2048, 4096, 8192, 16384, 32768, 65536]
  replicates: 125
  until_settled: true
  axes: {vars.drift: [0.5, 1, 2]}
claims:
  transfer_rate:
    quantity: target_excess_risk
    rate: "(n^(3 / (2 * drift + 1)) + m)^(-2/3)"
    bound: exact
    source: Cai and Wei
figures:
  rates: {y: target_excess_risk, panels: drift, labels: {vars.drift: $\gamma$}, size: two_columns}
