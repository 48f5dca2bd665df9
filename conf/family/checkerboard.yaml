# Squares of side 2 / cells that slide along x1 from task to task. The Bayes risk is label_noise.
kind: posterior
marginal: {kind: uniform, low: [-1, -1], high: [1, 1]}
eta: "(floor(cells * (x1 + 1 - shift) / 2) + floor(cells * (x2 + 1) / 2)) % 2"
params: {cells: 3}
label_noise: 0.1
tasks: {rule: spaced, count: 4, first: {shift: 0}, last: {shift: 0.15}}
