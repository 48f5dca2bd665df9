# Five half-spaces, in two unrelated groups.
defaults: [linear_centre]
weights: {rule: clusters, count: 5, centres: 2, spread: "distance / sqrt(d)"}
redraw: true
