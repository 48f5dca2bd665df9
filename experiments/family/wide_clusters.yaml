# Six half-spaces in 30 dimensions, in two unrelated groups.
defaults: [linear_centre]
weights: {rule: clusters, count: 6, centres: 2, spread: "distance / sqrt(d)"}
redraw: true
