# Logistic tasks in four groups. Each weight vector is about `distance` from its group's, whose length is 4.
kind: linear
dim: 30
link: logistic
params: {distance: 1}
weights: {rule: clusters, count: 40, centres: 4, norm: 4, spread: "distance / sqrt(d)"}
