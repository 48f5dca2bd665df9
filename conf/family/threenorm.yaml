# Breiman's threenorm, rotated for each task. The Bayes risk is about 0.105. Try kernel.gamma=0.05.
defaults: [twonorm]
positive: {means: ["2 / sqrt(d)", "-2 / sqrt(d)"]}
negative: {means: ["(-1)^(i + 1) * 2 / sqrt(d)"]}
