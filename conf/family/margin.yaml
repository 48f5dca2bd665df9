# No noise, and no points near the threshold. The Bayes risk is 0.
kind: posterior
marginal: {kind: uniform, low: [-1], high: [1]}
eta: "x1 > shift"
support: "abs(x1 - shift) > margin"
params: {margin: 0.2}
tasks: {rule: spaced, count: 4, first: {shift: 0}, last: {shift: 0.3}}
