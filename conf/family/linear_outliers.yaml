# 32 equal half-spaces, and 8 in random directions.
defaults: [linear_centre]
params: {distance: 0}
weights: {outliers: 0.2}
