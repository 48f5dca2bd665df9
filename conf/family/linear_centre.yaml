# Half-spaces around a common one. Each normal is about `distance` from the common normal, whose length is 1.
kind: linear
dim: 30
link: sign
label_noise: 0.05
params: {distance: 0.3}
weights: {rule: centre, count: 40, spread: "distance / sqrt(d)"}
