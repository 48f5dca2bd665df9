# Four similar half-spaces, and an unrelated one.
defaults: [linear_centre]
weights: {count: 5, outliers: 0.2}
