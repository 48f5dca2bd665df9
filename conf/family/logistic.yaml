# Smooth noise: a logistic posterior whose threshold moves from task to task.
kind: posterior
marginal: {kind: uniform, low: [-1], high: [1]}
eta: "1 / (1 + exp(-steepness * (x1 - shift)))"
params: {steepness: 4}
# Shifts 0, 0.1, 0.2 and 0.3. Sweep family.tasks.count for T, and family.tasks.last.shift for relatedness.
tasks: {rule: spaced, count: 4, first: {shift: 0}, last: {shift: 0.3}}
