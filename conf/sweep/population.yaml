# D, F and the population curves. They need the task counts at most, and no sample, so N can be huge.
train: false
n: [1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10]
replicates: 100
axes: {}
