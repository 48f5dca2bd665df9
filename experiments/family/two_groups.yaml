# Five half-spaces, in two unrelated groups.
kind: linear
dim: 30
link: sign
label_noise: 0.05
params: {distance: 0.3}
weights: {rule: clusters, count: 5, centres: 2, spread: "distance / sqrt(d)"}
