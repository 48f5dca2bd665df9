# Tsybakov noise: P(|2 eta - 1| <= t) grows as t^exponent near the boundary. Larger is easier.
kind: posterior
marginal: {kind: uniform, low: [-1], high: [1]}
eta: "(1 + sign(x1 - shift) * min(abs(x1 - shift), 1)^(1 / exponent)) / 2"
params: {exponent: 2}
tasks: {rule: spaced, count: 4, first: {shift: 0}, last: {shift: 0.3}}
