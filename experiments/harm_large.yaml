# The same search at N = 8,192.
defaults: [harm_small]
sweep.n: [8192]
