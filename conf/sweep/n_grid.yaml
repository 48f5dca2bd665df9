# Fit every learner at each sample size.
n: [32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536]
replicates: 100
axes: {}  # further config values to vary, such as {lambda1: [0.1, 1, 10]}
