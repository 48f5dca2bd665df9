# Half-spaces that all depend on the same 5 of 30 coordinates.
kind: linear
dim: 30
link: sign
label_noise: 0.05
weights: {rule: sparse, count: 40, nonzero: 5}
