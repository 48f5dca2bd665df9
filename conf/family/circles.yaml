# A curved boundary in two dimensions: a disc whose radius grows from task to task.
kind: posterior
marginal: {kind: uniform, low: [-1, -1], high: [1, 1]}
eta: "sigmoid(steepness * (radius - hypot(x1, x2)))"
params: {steepness: 8}
tasks: {rule: spaced, count: 4, first: {radius: 0.6}, last: {radius: 0.8}}
