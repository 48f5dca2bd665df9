# Breiman's twonorm, rotated for each task. The Bayes risk is Phi(-2) = 0.02275. Try kernel.gamma=0.025.
kind: gaussian_mixture
dim: 20
positive: {means: ["2 / sqrt(d)"], cov: 1}  # a mean may be a formula in d and the coordinate number i
negative: {means: ["-2 / sqrt(d)"], cov: 1}
tasks: {rule: spaced, count: 4, first: {rotate: 0}, last: {rotate: 90}}
