# Fast rates under Tsybakov's noise condition. The posterior is Lipschitz, with noise exponent alpha.
vars: {alpha: 1}
family:
  kind: posterior
  marginal: {kind: uniform, low: [-1], high: [1]}
  eta: "(1 + sign(x1) * abs(x1)^(1 / alpha)) / 2"
  tasks: [{}]
learners: [neighbours]
learner:
  neighbours: {estimator: neighbours.Neighbours, label: k-NN, params: {k: "round(n^(2/3))"}}
integration: {resolution: 2}
sweep:
  n: [1024, 2048, 4096, 8192, 16384, 32768, 65536]
  replicates: 125
  until_settled: true
  axes: {vars.alpha: [0.25, 0.5, 1]}
claims:
  fast_rate: {quantity: excess_risk, rate: "n^(-(1 + alpha) / 3)", bound: exact, source: Fast rate}
figures:
  rates: {y: excess_risk, panels: alpha, labels: {vars.alpha: $\alpha$}, size: two_columns}
