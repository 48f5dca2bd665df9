# Five similar half-spaces in 30 dimensions, and an unrelated one.
defaults: [linear_centre]
weights: {count: 6, outliers: "1 / 6"}
redraw: true
