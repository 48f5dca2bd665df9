# Two Gaussians against one, in two dimensions. Each task turns and moves the whole picture.
kind: gaussian_mixture
prior: 0.5
positive: {means: [[0.4, 0], [0, 0.4]], cov: 0.05, weights: [0.6, 0.4]}
negative: {means: [[-0.1, -0.1]], cov: [[0.06, 0.02], [0.02, 0.05]]}
tasks: [{rotate: 0}, {rotate: 10}, {rotate: 20, shift: [0.05, 0]}, {rotate: 30, shift: [0.1, 0]}]
