# Massart noise: a threshold, with a tenth of the labels flipped. The Bayes risk is 0.1.
kind: posterior
marginal: {kind: uniform, low: [-1], high: [1]}
eta: "x1 > shift"
label_noise: 0.1
tasks: {rule: spaced, count: 4, first: {shift: 0}, last: {shift: 0.3}}
