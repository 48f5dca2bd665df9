# The same in two dimensions, where each task is easy to learn alone.
defaults: [curriculum_wide]
family.dim: 2
vars: {cost: 1}
sweep: {n: [10, 300], replicates: 12}
